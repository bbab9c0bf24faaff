//! `Available` agrees with what a client sees.

use serde_json::Value;

use super::Violation;
use crate::kubernetes::chaos::client::Placement;
use crate::kubernetes::chaos::objects::condition;
use crate::kubernetes::text;

/// Whether the two agree at one moment. Each lags behind the cluster, so only a lasting difference is a fault.
pub fn check(cluster: &Value, seen: &Result<Placement, String>, operator_cut_off: bool) -> Result<(), Violation> {
    let setting = |key: &str| cluster["status"]["effective"]["config"][key].as_str()?.parse::<usize>().ok();
    let factor = setting("default.replication.factor").unwrap_or(1);
    let minimum = setting("min.insync.replicas").unwrap_or(1).min(factor);
    let trouble = match seen {
        Ok(placement) if placement.brokers.len() < minimum => Some("too few brokers run to write to a new topic"),
        Ok(_) => None,
        Err(error) => Some(error.as_str()),
    };
    // A new topic may be placed on a broker that is down, but a client cannot tell that from one that never joined.
    let may_lack_brokers = seen.as_ref().is_ok_and(|placement| placement.brokers.len() < factor);
    let available = condition(cluster, "Available");
    match (text(available, "/status"), trouble) {
        ("True", None) | ("False", Some(_)) => Ok(()),
        ("False", None) if may_lack_brokers && available["reason"] == "TooFewBrokers" => Ok(()),
        ("Unknown", _) if operator_cut_off => Ok(()),
        (status, _) => Err(Violation::Availability(format!(
            "Available is {status} ({}: {}), and the client says: {}",
            text(available, "/reason"),
            text(available, "/message"),
            trouble.unwrap_or("all is well")
        ))),
    }
}

#[cfg(test)]
mod tests {
    use kraftd_wire::Endpoint;
    use serde_json::json;

    use super::*;

    fn agreeing(seen: &Result<Placement, String>, operator_cut_off: bool) -> Vec<&'static str> {
        let effective = json!({"config": {"default.replication.factor": "3", "min.insync.replicas": "2"}});
        let cluster =
            |it| json!({"status": {"effective": effective, "conditions": [{"type": "Available", "status": it}]}});
        let agrees = |status: &&'static str| check(&cluster(*status), seen, operator_cut_off).is_ok();
        ["True", "False", "Unknown"].into_iter().filter(agrees).collect()
    }

    fn served_by(brokers: i64) -> Result<Placement, String> {
        Ok(Placement { brokers: (0..brokers).map(|id| (id, Endpoint::new("b", 1))).collect(), ..Placement::default() })
    }

    #[test]
    fn one_status_agrees_with_each_view_and_unknown_only_while_the_operator_is_cut_off() {
        assert_eq!(agreeing(&served_by(3), false), ["True"]);
        assert_eq!(agreeing(&served_by(2), false), ["True"]);
        assert_eq!(agreeing(&served_by(1), false), ["False"]);
        assert_eq!(agreeing(&Err("timed out".into()), false), ["False"]);
        assert_eq!(agreeing(&served_by(3), true), ["True", "Unknown"]);
    }
}
