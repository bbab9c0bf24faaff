//! Listing and describing transactions.

use kraftd_coordinator::transaction::ListFilter;
use kraftd_protocol::describe_transactions_response::TransactionState;
use kraftd_protocol::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, ListTransactionsRequest, ListTransactionsResponse,
};
use kraftd_wire::ErrorCode;

use crate::call::Call;
use crate::coordinators::Transactions;

pub(super) async fn describe_transactions(
    transactions: &Transactions,
    _: &Call,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let mut response = DescribeTransactionsResponse::default();
    for transactional_id in request.transactional_ids {
        let described = transactions.describe(&transactional_id).await;
        let refusal = |error_code| TransactionState { error_code, transactional_id, ..Default::default() };
        response.transaction_states.push(described.unwrap_or_else(refusal));
    }
    response
}

pub(super) async fn list_transactions(
    transactions: &Transactions,
    _: &Call,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let refusal = |error_code| ListTransactionsResponse { error_code, ..Default::default() };
    list(transactions, &request).await.unwrap_or_else(refusal)
}

async fn list(
    transactions: &Transactions,
    request: &ListTransactionsRequest,
) -> Result<ListTransactionsResponse, ErrorCode> {
    let filter = ListFilter::new(request)?;
    let unknown_state_filters = filter.unknown_states().to_vec();
    let transaction_states = transactions.list(filter).await?;
    Ok(ListTransactionsResponse { unknown_state_filters, transaction_states, ..Default::default() })
}
