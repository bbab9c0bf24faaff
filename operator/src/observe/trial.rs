//! Asks the API server, by a dry run, whether it would take a pod: before the one that it is to replace is stopped.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, Pod};
use kraftd_wire::NodeId;
use kube::api::PostParams;
use kube::{Api, Client};

use super::{Refusal, sidecars};
use crate::quantity::amount;

/// A quota goes on counting a pod for a moment after it has gone.
const QUOTA_TRIES: usize = 6;
const QUOTA_PAUSE: Duration = Duration::from_millis(500);

/// `old` is the pod that has the name now.
pub async fn try_out(client: &Client, namespace: &str, node: NodeId, new: &Pod, old: Option<&Pod>) -> Option<Refusal> {
    let api = Api::<Pod>::namespaced(client.clone(), namespace);
    let refusal = |message: String, is_final| Some(Refusal { node, message, is_final });
    let mut tries = 0;
    loop {
        tries += 1;
        let status = match api.create(&PostParams { dry_run: true, ..Default::default() }, new).await {
            Ok(_) => return None,
            // The name is looked at last.
            Err(kube::Error::Api(status)) if status.is_already_exists() => return None,
            Err(kube::Error::Api(status)) => status,
            Err(error) => return refusal(error.to_string(), false),
        };
        match (Excess::parse(&status.message), old) {
            (Some(excess), Some(old)) if excess.fits_without(old) => return None,
            (Some(_), None) if tries < QUOTA_TRIES => tokio::time::sleep(QUOTA_PAUSE).await,
            _ => return refusal(status.message.clone(), matches!(status.code, 400 | 403 | 422)),
        }
    }
}

/// The amounts in a quota's refusal, by resource.
struct Excess<'a> {
    requested: BTreeMap<&'a str, f64>,
    used: BTreeMap<&'a str, f64>,
    limited: BTreeMap<&'a str, f64>,
}

impl<'a> Excess<'a> {
    fn parse(message: &'a str) -> Option<Self> {
        let (_, rest) = message.split_once("exceeded quota: ")?.1.split_once(", requested: ")?;
        let (requested, rest) = rest.split_once(", used: ")?;
        let (used, limited) = rest.split_once(", limited: ")?;
        let amounts = |list: &'a str| {
            let pairs = list.split(',').map(|pair| pair.split_once('='));
            pairs.map(|pair| pair.and_then(|(key, value)| Some((key, amount(value)?)))).collect::<Option<_>>()
        };
        Some(Self { requested: amounts(requested)?, used: amounts(used)?, limited: amounts(limited)? })
    }

    /// A dry run counts the new pod beside the old one, which will be gone by then.
    fn fits_without(&self, old: &Pod) -> bool {
        const ROUNDING: f64 = 1e-4;
        self.requested.iter().all(|(key, requested)| {
            let limits = self.used.get(key).zip(self.limited.get(key));
            limits.is_some_and(|(used, limited)| used - usage(old, key) + requested <= limited + ROUNDING)
        })
    }
}

/// What a quota charges a pod under this key.
fn usage(pod: &Pod, key: &str) -> f64 {
    if ["pods", "count/pods"].contains(&key) {
        return 1.0;
    }
    let of = |container: &Container| {
        let resources = container.resources.as_ref()?;
        let (amounts, name) = match key.strip_prefix("limits.") {
            Some(name) => (&resources.limits, name),
            None => (&resources.requests, key.trim_start_matches("requests.")),
        };
        amount(&amounts.as_ref()?.get(name)?.0)
    };
    // An init container runs beside the native sidecars before it, and the containers run beside them all.
    let mut native = 0.0;
    let mut peak: f64 = 0.0;
    for container in pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten()) {
        let together = native + of(container).unwrap_or_default();
        peak = peak.max(together);
        if sidecars::is_native(container) {
            native = together;
        }
    }
    peak.max(native + pod.spec.iter().flat_map(|spec| &spec.containers).filter_map(of).sum::<f64>())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_native_sidecar_counts_beside_everything_that_starts_after_it() {
        let asking = |cpu: &str| json!({"name": "a", "resources": {"requests": {"cpu": cpu}}});
        let mut native = asking("2");
        native["restartPolicy"] = json!("Always");
        let charged = |first: serde_json::Value| {
            let pod = json!({"spec": {"initContainers": first, "containers": [asking("1"), asking("3")]}});
            usage(&serde_json::from_value(pod).unwrap(), "requests.cpu").to_string()
        };
        assert_eq!(charged(json!([asking("1"), native])), "6");
        assert_eq!(charged(json!([asking("7"), native])), "7");
        assert_eq!(charged(json!([native, asking("7")])), "9");
    }

    #[test]
    fn a_full_quota_admits_a_pod_that_is_no_larger_than_the_one_that_it_replaces() {
        let resources = json!({"requests": {"cpu": "100m"}, "limits": {"memory": "1Gi"}});
        let container = json!({"name": "kraftd", "resources": resources});
        let old = json!({"spec": {"containers": [container], "initContainers": [container]}});
        let old = serde_json::from_value(old).unwrap();
        let fits = |memory: &str| {
            let message = format!(
                "pods \"a\" is forbidden: exceeded quota: q, requested: limits.memory={memory},pods=1,requests.cpu=100m, \
                 used: limits.memory=3Gi,pods=3,requests.cpu=300m, limited: limits.memory=3Gi,pods=3,requests.cpu=300m"
            );
            Excess::parse(&message).unwrap().fits_without(&old)
        };
        assert_eq!(["512Mi", "1Gi", "1025Mi"].map(fits), [true, true, false]);
    }
}
