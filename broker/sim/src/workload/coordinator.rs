//! Requests to a group's or a transactional id's coordinator, wherever it is.

use kraftd_protocol::{FindCoordinatorRequest, Request};
use kraftd_wire::{ErrorCode, NodeId};

use super::client::Client;

/// A key, and the broker that was last said to coordinate it.
pub struct Coordinator {
    pub key: String,
    key_type: i8,
    pub broker: Option<NodeId>,
}

impl Coordinator {
    pub fn of_group(key: String) -> Self {
        Self { key, key_type: 0, broker: None }
    }

    pub fn of_transactions(key: String) -> Self {
        Self { key, key_type: 1, broker: None }
    }

    /// Sends `request` until it succeeds, or fails in a way that no retry mends.
    pub async fn call<R: Request>(
        &mut self,
        client: &mut Client,
        request: &R,
        version: i16,
        error_of: fn(&R::Response) -> Option<ErrorCode>,
    ) -> Result<R::Response, ErrorCode> {
        loop {
            let broker = self.find(client).await;
            if let Some(response) = client.call(broker, request, version).await {
                match error_of(&response).unwrap_or(ErrorCode::UNKNOWN_SERVER_ERROR) {
                    ErrorCode::NONE => return Ok(response),
                    ErrorCode::CONCURRENT_TRANSACTIONS => {}
                    error if error.is_retriable() => client.tolerate(error, R::NAME),
                    error => return Err(error),
                }
            }
            self.broker = None;
            client.back_off().await;
        }
    }

    async fn find(&mut self, client: &mut Client) -> NodeId {
        loop {
            if let Some(broker) = self.broker {
                return broker;
            }
            let request =
                FindCoordinatorRequest { key: self.key.clone(), key_type: self.key_type, ..Default::default() };
            let asked = client.any_broker();
            match client.call(asked, &request, 3).await {
                Some(found) if found.error_code.is_ok() => return *self.broker.insert(found.node_id),
                Some(refused) => client.tolerate(refused.error_code, "FindCoordinator"),
                None => {}
            }
            client.back_off().await;
        }
    }
}
