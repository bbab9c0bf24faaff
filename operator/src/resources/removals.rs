//! The users whose KafkaUsers were deleted while the cluster was down, stopped or gone. A Secret lists them, and the
//! cluster returns closed to clients until that is deleted.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use kube::api::ListParams;
use kube::core::Status;
use kube::{Api, Client};

use super::item::Obstacle;
use crate::certificates::store;
use crate::names::Names;
use crate::observe::removals::{USERS, is_tenants, listed};
use crate::observe::roster;

pub struct Removals {
    api: Api<Secret>,
    secret: Option<Secret>,
    /// The cluster's own by their names in Kafka, and the tenants' as `NAMESPACE/NAME`.
    pub users: BTreeSet<String>,
}

fn is_namespace_terminating(status: &Status) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == "NamespaceTerminating")
}

impl Removals {
    pub async fn read(client: &Client, names: &Names) -> Result<Self, Obstacle> {
        let api = Api::<Secret>::namespaced(client.clone(), &names.namespace);
        let secret = api.get_opt(&names.removed_users()).await?;
        let users = secret.as_ref().and_then(listed);
        Ok(Self { api, secret: secret.filter(|_| users.is_some()), users: users.unwrap_or_default() })
    }

    pub fn own(&self) -> impl Iterator<Item = &String> {
        self.users.iter().filter(|user| !is_tenants(user))
    }

    pub fn of_tenants(&self) -> impl Iterator<Item = &String> {
        self.users.iter().filter(|user| is_tenants(user))
    }

    /// Adds to the list, unless the cluster has left no claim to return from.
    pub async fn add(mut self, client: &Client, names: &Names, users: Vec<String>) -> Result<(), Obstacle> {
        if users.iter().all(|user| self.users.contains(user)) {
            return Ok(());
        }
        let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &names.namespace);
        let claims = claims.list_metadata(&ListParams::default()).await?;
        let claims = Vec::from_iter(claims.iter().map(|claim| &claim.metadata));
        if roster::find(&names.home(), &Default::default(), &claims, &[]).is_empty() {
            return Ok(());
        }
        self.users.extend(users);
        self.write(names).await
    }

    /// Kafka has none of these any more.
    pub async fn strike(mut self, names: &Names, users: &BTreeSet<String>) -> Result<(), Obstacle> {
        let Some(secret) = &self.secret else { return Ok(()) };
        self.users.retain(|user| !users.contains(user));
        match self.users.is_empty() {
            true => Ok(store::delete(&self.api, secret).await?),
            false => self.write(names).await,
        }
    }

    async fn write(self, names: &Names) -> Result<(), Obstacle> {
        let entries = [(USERS.to_owned(), Vec::from_iter(self.users).join("\n"))].into();
        let wanted = store::shaped(self.secret.as_ref(), &names.removed_users(), names, &entries, None);
        match store::put(&self.api, self.secret.as_ref(), wanted).await {
            // The claims go with the namespace.
            Err(kube::Error::Api(status)) if is_namespace_terminating(&status) => Ok(()),
            Err(kube::Error::Api(status)) if status.is_already_exists() => {
                let message = format!(
                    "The Secret {} is in the way of noting this user's removal. Remove it.",
                    names.removed_users()
                );
                Err(Obstacle::lasting("NameTaken", message))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }
}
