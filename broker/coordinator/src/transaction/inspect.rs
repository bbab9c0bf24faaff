//! DescribeTransactions and ListTransactions.

use std::collections::BTreeSet;

use kraftd_protocol::ListTransactionsRequest;
use kraftd_protocol::describe_transactions_response::{TopicData, TransactionState as Described};
use kraftd_protocol::list_transactions_response::TransactionState as Listed;
use kraftd_wire::{ErrorCode, Now, ProducerId};

use crate::re2::{Alphabet, Pattern};

use super::TransactionShard;
use super::state::{Phase, Transaction};

/// States that Kafka has names for, but in which no transaction is ever seen.
const FLEETING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

/// Which transactions a ListTransactions asks for.
#[derive(Debug)]
pub struct ListFilter {
    states: BTreeSet<String>,
    unknown_states: Vec<String>,
    producer_ids: BTreeSet<ProducerId>,
    longer_than_ms: Option<i64>,
    pattern: Option<Pattern>,
}

impl ListFilter {
    pub fn new(request: &ListTransactionsRequest) -> Result<Self, ErrorCode> {
        let states: BTreeSet<String> = request.state_filters.iter().cloned().collect();
        let is_known =
            |state: &str| Phase::ALL.iter().map(|(_, name)| name).chain(&FLEETING_STATES).any(|name| *name == state);
        let pattern = request.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
        Ok(Self {
            unknown_states: states.iter().filter(|state| !is_known(state)).cloned().collect(),
            states,
            producer_ids: request.producer_id_filters.iter().copied().collect(),
            longer_than_ms: (request.duration_filter >= 0).then_some(request.duration_filter),
            pattern: pattern.map(whole_match).transpose()?,
        })
    }

    /// The states asked for that do not exist.
    pub fn unknown_states(&self) -> &[String] {
        &self.unknown_states
    }

    fn admits(&self, id: &str, transaction: &Transaction, now_ms: i64) -> bool {
        (self.states.is_empty() || self.states.contains(transaction.phase.name()))
            && (self.producer_ids.is_empty() || self.producer_ids.contains(&transaction.producer.id))
            && self.longer_than_ms.is_none_or(|least| now_ms.saturating_sub(transaction.started_ms) > least)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.matches(id))
    }
}

fn whole_match(pattern: &str) -> Result<Pattern, ErrorCode> {
    Pattern::new(pattern, Alphabet::Unicode).map_err(|_| ErrorCode::INVALID_REGULAR_EXPRESSION)
}

impl TransactionShard {
    pub fn describe(&self, id: &str) -> Result<Described, ErrorCode> {
        let transaction = self.transactions.get(id).ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)?;
        let topics = transaction.topics().into_iter();
        Ok(Described {
            transactional_id: id.to_owned(),
            transaction_state: transaction.phase.name().to_owned(),
            transaction_timeout_ms: transaction.timeout_ms,
            transaction_start_time_ms: transaction.started_ms,
            producer_id: transaction.producer.id,
            producer_epoch: transaction.producer.epoch,
            topics: topics.map(|(topic, partitions)| TopicData { topic, partitions, ..Default::default() }).collect(),
            ..Default::default()
        })
    }

    pub fn list(&self, filter: &ListFilter, now: Now) -> Vec<Listed> {
        let admitted = self.transactions.iter().filter(|(id, transaction)| filter.admits(id, transaction, now.unix_ms));
        admitted
            .map(|(id, transaction)| Listed {
                transactional_id: id.clone(),
                producer_id: transaction.producer.id,
                transaction_state: transaction.phase.name().to_owned(),
                ..Default::default()
            })
            .collect()
    }
}
