//! Tells the cluster's own connections from those of clients, for when there is no room for all.

use kraftd_auth::acl::Operation;
use kraftd_protocol::ApiKey;

use super::access::Access;
use super::client::Client;
use super::policies::Policies;
use crate::shared::Shared;

/// Whose a request is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// A broker or a controller, of kraftd or Apache Kafka, or the operator.
    Node,
    Client,
    /// It has yet to log in.
    Unknown,
}

/// A node has a node's name and a node's rights. The name alone proves nothing, and the rights alone are everybody's in
/// a cluster without an authorizer.
pub(crate) fn caller(shared: &Shared, policies: &Policies, client: &Client, frame: &[u8]) -> Caller {
    let logged_in = client.session.lock().client();
    if client.needs_sasl && logged_in.is_none() {
        return Caller::Unknown;
    }
    let client = logged_in.as_deref().unwrap_or(client);
    let on_controller = shared.config.controller_listeners.iter().any(|it| it.name == client.listener);
    let is_node = client_id(frame).is_some_and(|id| names_a_node(id, on_controller))
        && Access::of(policies, client, ApiKey::Fetch).allows_on_cluster(Operation::ClusterAction);
    if is_node { Caller::Node } else { Caller::Client }
}

/// It follows the key, the version and the correlation id in every header, also in versions that this node lacks.
fn client_id(frame: &[u8]) -> Option<&str> {
    let (length, rest) = frame.get(8..)?.split_first_chunk()?;
    str::from_utf8(rest.get(..usize::from(u16::from_be_bytes(*length)))?).ok()
}

fn names_a_node(client_id: &str, on_controller: bool) -> bool {
    let Some(start) = client_id.find(|it: char| it.is_ascii_digit()) else { return client_id == "kraftd-operator" };
    let (before, rest) = client_id.split_at(start);
    let after = rest.trim_start_matches(|it: char| it.is_ascii_digit());
    match before {
        "kraftd-" => after.starts_with('-'),
        // The rest are Apache Kafka's. Its brokers call a controller under their bare id.
        "broker-" => after.starts_with("-fetcher-") || after == "-txn-marker-sender",
        "raft-client-" | "AddPartitionsManager-client-" => after.is_empty(),
        "" => on_controller && after.is_empty(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use kraftd_protocol::{ApiVersionsRequest, encode_request};

    use super::*;

    fn is_node(name: Option<&str>, on_controller: bool) -> bool {
        let frame = encode_request(&ApiVersionsRequest::default(), 4, 7, name);
        client_id(&frame).is_some_and(|id| names_a_node(id, on_controller))
    }

    #[test]
    fn the_nodes_of_both_programs_and_the_operator_are_known_by_name() {
        let kafka =
            ["broker-12-fetcher-0", "broker-1-txn-marker-sender", "raft-client-3", "AddPartitionsManager-client-1"];
        for name in kafka.into_iter().chain(["kraftd-0-fetcher", "kraftd-operator"]) {
            assert!(is_node(Some(name), false), "{name}");
        }
        assert!(is_node(Some("12"), true));
        for name in [None, Some(""), Some("12"), Some("kraftd"), Some("producer-1"), Some("broker-1"), Some("rdkafka")]
        {
            assert!(!is_node(name, false), "{name:?}");
        }
    }
}
