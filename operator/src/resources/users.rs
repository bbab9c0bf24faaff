//! Brings a cluster's users to what their KafkaUsers say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Secret;
use kraftd_api::{KafkaUser, KafkaUserSpec, KafkaUserStatus, UserQuotas};
use kraftd_auth::scram::Mechanism;
use kraftd_client::Connection;
use kraftd_wire::ErrorCode;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use tracing::warn;

use super::access::{Absent, Cluster};
use super::credential::Proof;
use super::item::{self, Obstacle, Summary};
use super::removals::Removals;
use super::rights::Rights;
use super::secret::{Keeper, Known};
use super::{acl_slips, secret};
use crate::context::Context;
use crate::names::Names;

type Item = item::Item<KafkaUserSpec, KafkaUserStatus>;

/// Kafka shows no password, so one that was changed behind the operator's back is mended by setting it again.
const SET_AGAIN_AFTER: Duration = Duration::from_secs(600);

/// The password that each user was last given in Kafka, and when.
type Applied = BTreeMap<String, (String, Instant)>;

/// A cluster that cannot be reached may come back on older volumes, with older passwords.
fn forget_doubtful(applied: &mut Applied, is_reached: bool) {
    applied.retain(|_, (_, when)| is_reached && when.elapsed() < SET_AGAIN_AFTER);
}

/// One cluster's users, and what lasts from one reconcile of them to the next.
pub struct Users {
    context: Arc<Context>,
    names: Names,
    secrets: Api<Secret>,
    applied: Applied,
    /// By the UID of the KafkaUser.
    known: BTreeMap<String, Known>,
}

/// What a cluster has.
struct Actual {
    rights: Rights,
    /// By user, the mechanisms for which it has a password.
    passwords: BTreeMap<String, Vec<Mechanism>>,
}

impl Actual {
    async fn read(cluster: &mut Cluster) -> Result<Self, Obstacle> {
        let enforces_acls = cluster.enforces_acls();
        let passwords = cluster.connection.scram_users().await?;
        let rights = Rights::read(&mut cluster.connection, enforces_acls).await?;
        Ok(Self { rights, passwords })
    }

    fn has_password(&self, name: &str, mechanism: Mechanism) -> bool {
        self.passwords.get(name).is_some_and(|mechanisms| mechanisms.contains(&mechanism))
    }
}

fn kafka_name(item: &Item) -> String {
    Cluster::user_name(&item.name(), item.spec.authentication.kind)
}

impl Users {
    pub fn new(context: &Arc<Context>, names: &Names) -> Self {
        Self {
            context: context.clone(),
            names: names.clone(),
            secrets: Api::namespaced(context.client.clone(), &names.namespace),
            applied: Applied::new(),
            known: BTreeMap::new(),
        }
    }

    /// The Secret of the user whose certificate ends first, and that second.
    pub fn first_end(&self) -> Option<(String, i64)> {
        let ends = self.known.values().filter_map(|known| match &known.credential.proof {
            Proof::Certificate(certificate) => Some((certificate.end()?, &known.secret_name)),
            Proof::Password(_) => None,
        });
        ends.min().map(|(end, name)| (name.clone(), end))
    }

    pub async fn reconcile(
        &mut self,
        cluster: &mut Result<Cluster, Absent>,
        objects: &[Arc<DynamicObject>],
    ) -> Summary {
        let kind = ApiResource::erase::<KafkaUser>(&());
        let mut items: Vec<_> = objects.iter().map(|object| Item::new(&self.context.client, &kind, object)).collect();
        item::set_finalizers(&mut items, |_| true).await;
        forget_doubtful(&mut self.applied, cluster.is_ok());
        let uids: BTreeSet<_> = objects.iter().filter_map(|object| object.uid()).collect();
        self.known.retain(|uid, _| uids.contains(uid));
        for item in &mut items {
            item.is_released = item.is_deleted() && !item.has_finalizer();
        }
        let served = items.iter().filter(|item| !item.is_deleted() && item.status.secret_name.is_some());
        let served = served.map(kafka_name).collect();
        let mut active: Vec<_> = items.iter_mut().filter(|item| item.obstacle.is_none() && !item.is_released).collect();
        let outcome = match cluster {
            Ok(cluster) => self.synchronise(cluster, &mut active, &served).await,
            Err(absent) if absent.is_gone => self.put_off_removals(&mut active).await.and(Err(absent.obstacle.clone())),
            // They keep their finalizers, since the cluster is there to return.
            Err(absent) if absent.is_stopped => self.list_deleted(&active).await.and(Err(absent.obstacle.clone())),
            Err(absent) => Err(absent.obstacle.clone()),
        };
        active.iter_mut().for_each(|item| item.note(outcome.clone()));
        let mut summary = item::report_all(&self.context, &items).await;
        // A removal that failed may have no resource left to say so, and clients wait for it.
        if let (Ok(_), Err(obstacle)) = (cluster, outcome) {
            warn!("cannot keep the users of {}/{}: {}", self.names.namespace, self.names.cluster, obstacle.message);
            summary.is_busy = true;
        }
        summary
    }

    /// Their passwords and ACLs must not work when the cluster returns.
    async fn list_deleted(&self, items: &[&mut Item]) -> Result<(), Obstacle> {
        let deleted: Vec<_> = items.iter().filter(|item| item.is_deleted()).map(|item| kafka_name(item)).collect();
        if deleted.is_empty() {
            return Ok(());
        }
        let client = &self.context.client;
        Removals::read(client, &self.names).await?.add(client, &self.names, deleted).await
    }

    /// With no KafkaCluster, deleted users are let go.
    async fn put_off_removals(&self, items: &mut [&mut Item]) -> Result<(), Obstacle> {
        self.list_deleted(items).await?;
        for item in items.iter_mut().filter(|item| item.is_deleted()) {
            self.release(item).await;
        }
        Ok(())
    }

    async fn release(&self, item: &mut Item) {
        if item.obstacle.is_none() {
            let outcome = secret::delete_copy(&self.secrets, item).await;
            item.is_released = outcome.is_ok();
            item.note(outcome);
        }
    }

    /// `served` are the users whose present KafkaUsers have had credentials, and so came after any removal.
    async fn synchronise(
        &mut self,
        cluster: &mut Cluster,
        items: &mut [&mut Item],
        served: &BTreeSet<String>,
    ) -> Result<(), Obstacle> {
        let removals = Removals::read(&self.context.client, &self.names).await?;
        if items.is_empty() && removals.users.is_empty() {
            return Ok(());
        }
        let mut actual = Actual::read(cluster).await?;
        for name in removals.users.difference(served) {
            remove(cluster, &actual, name).await?;
            actual.passwords.remove(name);
            actual.rights.forget(name);
            cluster
                .tell(&self.context, "UserRemoved", format!("Removing the user {name}, whose KafkaUser was deleted"))
                .await;
        }
        removals.clear().await?;
        for item in items {
            if item.is_deleted() {
                item.note(remove(cluster, &actual, &kafka_name(item)).await);
                self.release(item).await;
                if item.is_released {
                    item.tell("UserRemoved", "Removing the user's password, ACLs and quotas".to_owned());
                }
            } else {
                self.keep(cluster, &actual, item).await;
            }
        }
        Ok(())
    }

    async fn keep(&mut self, cluster: &mut Cluster, actual: &Actual, item: &mut Item) {
        let name = kafka_name(item);
        let principal = format!("User:{name}");
        let outcome = self.keep_credential(cluster, actual, item, &name).await;
        item.note(outcome);
        item.note(actual.rights.set_quotas(&mut cluster.connection, &name, &item.spec.quotas).await);
        if cluster.enforces_acls() {
            item.note(actual.rights.set_acls(&mut cluster.connection, &principal, &item.spec.acls).await);
        } else if !item.spec.acls.is_empty() {
            let message = "The cluster enforces no ACLs, so this user can do everything. Set its spec.authorization.";
            item.note(Err(Obstacle::lasting("AuthorizationOff", message)));
        }
        item.note(acl_slips::check(&item.spec.acls));
        let kind = item.spec.authentication.kind;
        if cluster.listener(kind).is_none() {
            let message = format!("The cluster has no listener with the authentication {kind:?}. Add one.");
            item.note(Err(Obstacle::lasting("NoListener", message)));
        } else if cluster.entrance(kind).is_ok_and(|entrance| entrance.bootstrap_servers.is_none()) {
            item.note(Err(Obstacle::passing("NoListener", "The listener for this user has no address yet.")));
        }
        item.status.principal = Some(principal);
    }

    async fn keep_credential(
        &mut self,
        cluster: &mut Cluster,
        actual: &Actual,
        item: &mut Item,
        name: &str,
    ) -> Result<(), Obstacle> {
        let uid = item.object.uid().unwrap_or_default();
        let can_log_in = Mechanism::ALL.iter().any(|&mechanism| actual.has_password(name, mechanism));
        let known = Keeper { api: &self.secrets, cluster, known: self.known.get(&uid), can_log_in }.keep(item).await?;
        let proof = known.credential.proof.clone();
        self.known.insert(uid, known);
        match proof {
            Proof::Password(password) => {
                set_password(&mut cluster.connection, actual, &mut self.applied, name, password).await
            }
            Proof::Certificate(_) => Ok(()),
        }
    }
}

async fn set_password(
    kafka: &mut Connection,
    actual: &Actual,
    applied: &mut Applied,
    name: &str,
    password: String,
) -> Result<(), Obstacle> {
    let is_complete = Mechanism::ALL.iter().all(|&it| actual.has_password(name, it));
    if is_complete && applied.get(name).is_some_and(|(known, _)| *known == password) {
        return Ok(());
    }
    for mechanism in Mechanism::ALL {
        kafka.set_password(name, mechanism, &password, &secret::random()).await?;
    }
    applied.insert(name.to_owned(), (password, Instant::now()));
    Ok(())
}

async fn remove(cluster: &mut Cluster, actual: &Actual, name: &str) -> Result<(), Obstacle> {
    let with_acls = cluster.enforces_acls();
    let kafka = &mut cluster.connection;
    for mechanism in Mechanism::ALL {
        match kafka.delete_password(name, mechanism).await {
            Err(error) if error.code() == Some(ErrorCode::RESOURCE_NOT_FOUND) => {}
            outcome => outcome?,
        }
    }
    if with_acls {
        actual.rights.set_acls(kafka, &format!("User:{name}"), &[]).await?;
    }
    actual.rights.set_quotas(kafka, name, &UserQuotas::default()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_set_again_after_the_cluster_was_out_of_reach() {
        let mut applied = Applied::from([("ann".to_owned(), ("password".to_owned(), Instant::now()))]);
        forget_doubtful(&mut applied, true);
        assert_eq!(applied.len(), 1);
        forget_doubtful(&mut applied, false);
        assert!(applied.is_empty());
    }
}
