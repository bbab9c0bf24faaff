//! Reads the rules that others have set for a cluster's namespace.

use k8s_openapi::api::core::v1::LimitRange;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::ListParams;
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};

use crate::names::Names;
use crate::site::{Platform, Site};

pub async fn survey(client: &Client, names: &Names, platform: &Platform) -> kube::Result<Site> {
    let all = ListParams::default();
    let policies = Api::<NetworkPolicy>::namespaced(client.clone(), &names.namespace).list(&all).await?;
    let ranges = Api::<LimitRange>::namespaced(client.clone(), &names.namespace).list(&all).await?;
    let own = [names.egress_policy(), names.backup_egress_policy()];
    let others = policies.into_iter().filter(|policy| !own.contains(&policy.name_any()));
    Ok(Site {
        platform: platform.clone(),
        operator_namespace: client.default_namespace().to_owned(),
        confined: others.filter_map(confined_by).collect(),
        ranged: ranges.into_iter().flat_map(ranged_by).collect(),
    })
}

fn confined_by(policy: NetworkPolicy) -> Option<Selector> {
    let spec = policy.spec?;
    let limits_egress = spec.policy_types?.iter().any(|kind| kind == "Egress");
    Selector::try_from(spec.pod_selector.unwrap_or_default()).ok().filter(|_| limits_egress)
}

/// The API server derives `defaultRequest` from any default limit, maximum or minimum.
fn ranged_by(range: LimitRange) -> impl Iterator<Item = String> {
    let items = range.spec.into_iter().flat_map(|spec| spec.limits).filter(|item| item.type_ == "Container");
    items.flat_map(|item| item.default_request.unwrap_or_default().into_keys())
}
