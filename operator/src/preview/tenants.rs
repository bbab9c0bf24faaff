//! The namespaces that an edit would no longer admit. They are let go beside the plan.

use k8s_openapi::api::core::v1::Namespace;
use kraftd_api::{Change, Deed, Tenants, Verdict};
use kube::{Api, Client, ResourceExt};

use super::account::change;
use crate::names::first_few;

pub async fn eviction(client: &Client, own: &str, old: &[Tenants], new: &[Tenants]) -> kube::Result<Option<Change>> {
    if old.iter().all(|old| new.iter().any(|new| new.namespace_selector == old.namespace_selector)) {
        return Ok(None);
    }
    let namespaces = Api::<Namespace>::all(client.clone()).list_metadata(&Default::default()).await?;
    let leaving = namespaces.into_iter().filter(|namespace| {
        let is_among = |tenants: &[Tenants]| tenants.iter().any(|it| it.selects(namespace.labels()));
        namespace.name_any() != own && is_among(old) && !is_among(new)
    });
    let names = first_few(leaving.map(|namespace| namespace.name_any()));
    let message =
        format!("Removing the users and rights of {names}, which would be admitted no more. Their topics stay");
    Ok((!names.is_empty())
        .then(|| Change { risk: Verdict::Destructive, ..change(Deed::RemoveTenants, "tenants", message) }))
}
