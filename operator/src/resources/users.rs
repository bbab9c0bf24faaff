//! Brings a cluster's users to what their KafkaUsers say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Secret;
use kraftd_api::{KafkaUser, KafkaUserSpec, KafkaUserStatus, UserCredential};
use kraftd_auth::scram::Mechanism;
use kraftd_client::Connection;
use kraftd_client::admin::Verdict;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use tracing::warn;

use super::access::{Absence, Absent, Cluster};
use super::actual::ActualUsers;
use super::credential::Proof;
use super::item::{self, Obstacle, Summary};
use super::register::{Holding, user_name};
use super::removals::Removals;
use super::secret::{Keeper, Known};
use super::sharing::Shares;
use super::tenancy::{Place, Tenancy};
use super::usage::Usage;
use super::{acl_slips, confinement, rights, secret};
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
    applied: Applied,
    /// By namespace, and by the UID of the KafkaUser.
    known: BTreeMap<String, BTreeMap<String, Known>>,
}

/// One namespace's turn.
struct Turn<'a> {
    cluster: &'a mut Cluster,
    actual: &'a mut ActualUsers,
    place: Place<'a>,
    shares: &'a Shares,
    usage: Option<&'a Usage>,
}

fn kafka_name(item: &Item, place: Place) -> String {
    user_name(place.namespace, place.prefix(), &item.name(), item.spec.authentication.kind)
}

/// Refuses the users whose names are another's, and those beyond a tenant's limit. Those that it has already stay.
fn settle_names(items: &mut [Item], place: Place, super_users: &[&str]) {
    items.sort_by_key(|it| (it.status.principal.is_none(), it.object.metadata.creation_timestamp.clone(), it.name()));
    let most = place.tenancy.and_then(|tenancy| tenancy.terms.max_users).unwrap_or(u32::MAX);
    let mut count = 0;
    for item in items.iter_mut().filter(|item| item.is_readable) {
        let name = kafka_name(item, place);
        let refusal = if let Some(tenant) = place.other_holder_of_user(&name) {
            (
                "Conflict",
                format!("The name {name} is under the prefix of the tenant {}. Choose another.", tenant.namespace),
            )
        } else if place.tenancy.is_some() && super_users.contains(&name.as_str()) {
            ("Conflict", format!("The name {name} is taken. Choose another."))
        } else if item.status.principal.is_none() && count >= most {
            ("OverLimit", format!("This namespace has its maxUsers, {most}, already. Delete one of them."))
        } else {
            count += u32::from(!item.is_deleted());
            continue;
        };
        item.status.principal = None;
        item.status.rights.clear();
        item.is_released = item.is_deleted();
        item.note(Err(Obstacle::lasting(refusal.0, refusal.1)));
    }
}

impl Users {
    pub fn new(context: &Arc<Context>, names: &Names) -> Self {
        Self { context: context.clone(), names: names.clone(), applied: Applied::new(), known: BTreeMap::new() }
    }

    /// The Secret of the user whose certificate ends first, and that second.
    pub fn first_end(&self) -> Option<(String, i64)> {
        let all = self.known.iter().flat_map(|(namespace, known)| known.values().map(move |it| (namespace, it)));
        let ends = all.filter_map(|(namespace, known)| Some((known.certificate_end?, namespace, &known.secret_name)));
        let (end, namespace, name) = ends.min()?;
        Some((if *namespace == self.names.namespace { name.clone() } else { format!("{namespace}/{name}") }, end))
    }

    /// Forgets the other namespaces, and the passwords that Kafka may no longer have.
    pub fn keep_only(&mut self, has_resources: impl Fn(&str) -> bool, is_reached: bool) {
        self.known.retain(|namespace, _| has_resources(namespace));
        forget_doubtful(&mut self.applied, is_reached);
    }

    pub async fn reconcile(
        &mut self,
        cluster: &mut Result<Cluster, Absent>,
        actual: &mut Result<ActualUsers, Obstacle>,
        place: Place<'_>,
        shares: &Shares,
        usage: Option<&Usage>,
        objects: &[Arc<DynamicObject>],
    ) -> Summary {
        let kind = ApiResource::erase::<KafkaUser>(&());
        let mut items: Vec<_> = objects.iter().map(|object| Item::new(&self.context.client, &kind, object)).collect();
        item::set_finalizers(&mut items, |_| true).await;
        let uids: BTreeSet<_> = objects.iter().filter_map(|object| object.uid()).collect();
        self.known.entry(place.namespace.to_owned()).or_default().retain(|uid, _| uids.contains(uid));
        for (index, item) in items.iter_mut().enumerate() {
            item.status.kept_topics = place.kept_topics_at(index);
            item.is_released = item.is_deleted() && !item.has_finalizer();
            item.status.tenancy = place.tenancy.map(Tenancy::describe);
        }
        settle_names(&mut items, place, &Vec::from_iter(cluster.iter().flat_map(Cluster::super_users)));
        let served = items
            .iter()
            .filter(|item| !item.is_deleted() && item.status.principal.is_some() && item.status.secret_name.is_some());
        let served = served.map(|item| kafka_name(item, place)).collect();
        let mut active: Vec<_> = items.iter_mut().filter(|item| item.obstacle.is_none() && !item.is_released).collect();
        let outcome = match (&mut *cluster, actual) {
            (Ok(cluster), Ok(actual)) => {
                self.synchronise(Turn { cluster, actual, place, shares, usage }, &mut active, &served).await
            }
            (Err(absent), _) if absent.absence == Absence::Gone => {
                self.put_off_removals(&mut active, place).await.and(Err(absent.obstacle.clone()))
            }
            // They keep their finalizers, since the cluster is there to return.
            (Err(Absent { obstacle, .. }), _) | (_, Err(obstacle)) => {
                self.list_deleted(&active, place).await.and(Err(obstacle.clone()))
            }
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

    fn secrets(&self, place: Place) -> Api<Secret> {
        Api::namespaced(self.context.client.clone(), place.namespace)
    }

    /// Their passwords and ACLs must not work when the cluster returns.
    async fn list_deleted(&self, items: &[&mut Item], place: Place<'_>) -> Result<(), Obstacle> {
        let deleted: Vec<_> =
            items.iter().filter(|item| item.is_deleted()).map(|item| kafka_name(item, place)).collect();
        if deleted.is_empty() {
            return Ok(());
        }
        let client = &self.context.client;
        Removals::read(client, &self.names).await?.add(client, &self.names, deleted).await
    }

    /// With no KafkaCluster, deleted users are let go.
    async fn put_off_removals(&self, items: &mut [&mut Item], place: Place<'_>) -> Result<(), Obstacle> {
        self.list_deleted(items, place).await?;
        for item in items.iter_mut().filter(|item| item.is_deleted()) {
            self.release(item, place).await;
        }
        Ok(())
    }

    async fn release(&self, item: &mut Item, place: Place<'_>) {
        if item.obstacle.is_none() {
            let outcome = secret::delete_copy(&self.secrets(place), item).await;
            item.is_released = outcome.is_ok();
            item.note(outcome);
        }
    }

    /// `served` are the users whose present KafkaUsers have had credentials, and so came after any removal.
    async fn synchronise(
        &mut self,
        mut turn: Turn<'_>,
        items: &mut [&mut Item],
        served: &BTreeSet<String>,
    ) -> Result<(), Obstacle> {
        match turn.place.tenancy {
            Some(tenancy) => tidy_tenant(&mut turn, tenancy, items, served).await?,
            None => self.remove_listed(&mut turn, served).await?,
        }
        for item in items {
            if item.is_deleted() {
                item.note(turn.actual.remove(&mut turn.cluster.connection, &kafka_name(item, turn.place)).await);
                self.release(item, turn.place).await;
                if item.is_released {
                    item.tell("UserRemoved", "Removing the user's password, ACLs and quotas".to_owned());
                }
            } else {
                self.keep(&mut turn, item).await;
            }
        }
        Ok(())
    }

    async fn remove_listed(&self, turn: &mut Turn<'_>, served: &BTreeSet<String>) -> Result<(), Obstacle> {
        let removals = Removals::read(&self.context.client, &self.names).await?;
        let own = BTreeSet::from_iter(removals.own().cloned());
        for name in own.difference(served) {
            turn.actual.remove(&mut turn.cluster.connection, name).await?;
            let message = format!("Removing the user {name}, whose KafkaUser was deleted");
            turn.cluster.tell(&self.context, "UserRemoved", message).await;
        }
        removals.strike(&self.names, &own).await
    }

    async fn keep(&mut self, turn: &mut Turn<'_>, item: &mut Item) {
        let name = kafka_name(item, turn.place);
        let principal = format!("User:{name}");
        let (mut rules, quotas) = match turn.place.tenancy {
            None => (item.spec.acls.clone(), item.spec.quotas.clone()),
            Some(Tenancy { holding, terms }) => {
                let (rules, of_rules) = confinement::rules(&item.spec.acls, &holding.prefix);
                let (quotas, of_quotas) = confinement::quotas(&item.spec.quotas, &terms.quotas);
                item.note(of_rules.and(of_quotas));
                (rules, quotas)
            }
        };
        rules.extend(turn.shares.get(&item.name()).into_iter().flatten().cloned());
        let outcome = self.keep_credential(turn, item, &name).await;
        item.note(outcome);
        let Turn { cluster, actual, .. } = turn;
        item.note(actual.rights.set_quotas(&mut cluster.connection, &name, &quotas).await);
        if cluster.enforces_acls() {
            item.note(actual.rights.set_acls(&mut cluster.connection, &principal, &rules).await);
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
        item.status.rights = rights::describe(if cluster.enforces_acls() { &rules } else { &[] });
        if let Some(usage) = turn.usage {
            item.status.groups = usage.groups(turn.place.prefix(), &rules);
        }
    }

    async fn keep_credential(&mut self, turn: &mut Turn<'_>, item: &mut Item, name: &str) -> Result<(), Obstacle> {
        let uid = item.object.uid().unwrap_or_default();
        let api = &self.secrets(turn.place);
        let all_known = self.known.entry(turn.place.namespace.to_owned()).or_default();
        let keeper = Keeper {
            api,
            cluster: turn.cluster,
            known: all_known.get(&uid),
            login: name.strip_prefix("CN=").unwrap_or(name),
            can_log_in: Mechanism::ALL.iter().any(|&mechanism| turn.actual.has_password(name, mechanism)),
        };
        if item.spec.authentication.kind == UserCredential::ServiceAccount {
            return keeper.keep_settings(item).await;
        }
        let known = keeper.keep(item).await?;
        let proof = known.credential.proof.clone();
        all_known.insert(uid, known);
        match proof {
            Proof::Password(password) => {
                set_password(&mut turn.cluster.connection, turn.actual, &mut self.applied, name, password).await
            }
            Proof::Certificate(_) => Ok(()),
        }
    }
}

/// Removes the tenant's users that have no resource: it can take a finalizer off its own, and would get round its limit.
/// Records that it has logins which cannot be taken back, before it gets the first.
async fn tidy_tenant(
    turn: &mut Turn<'_>,
    tenancy: &Tenancy,
    items: &[&mut Item],
    served: &BTreeSet<String>,
) -> Result<(), Obstacle> {
    let kafka = &mut turn.cluster.connection;
    let wanted = BTreeSet::from_iter(items.iter().map(|item| kafka_name(item, turn.place)));
    for name in
        turn.actual.of(&tenancy.holding).iter().filter(|name| !wanted.contains(*name) && !served.contains(*name))
    {
        turn.actual.remove(kafka, name).await?;
    }
    if !tenancy.holding.has_lasting_logins
        && items.iter().any(|item| item.spec.authentication.kind != UserCredential::Scram)
    {
        let record = Holding { has_lasting_logins: true, ..tenancy.holding.clone() }.to_acl();
        kafka.create_acls(vec![record]).await?.into_iter().collect::<Verdict>()?;
    }
    Ok(())
}

async fn set_password(
    kafka: &mut Connection,
    actual: &ActualUsers,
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
