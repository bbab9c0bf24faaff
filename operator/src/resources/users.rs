//! Brings a cluster's users to what their KafkaUsers say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kraftd_api::{KafkaUser, KafkaUserSpec, KafkaUserStatus, UserQuotas};
use kraftd_auth::scram::{ITERATIONS, Mechanism};
use kraftd_client::Connection;
use kraftd_protocol::alter_user_scram_credentials_request::{ScramCredentialDeletion, ScramCredentialUpsertion};
use kraftd_protocol::{AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest};
use kraftd_wire::ErrorCode;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, ResourceExt};

use super::access::{Absent, Cluster};
use super::item::{self, Obstacle};
use super::rights::Rights;
use super::secret;

type Item = item::Item<KafkaUserSpec, KafkaUserStatus>;

/// Kafka shows no password, so one that was changed behind the operator's back is mended by setting it again.
const SET_AGAIN_AFTER: Duration = Duration::from_secs(600);

/// The password that each user was last given in Kafka, and when.
#[derive(Default)]
pub struct Applied(BTreeMap<String, (String, Instant)>);

/// What a cluster has.
struct Actual {
    rights: Rights,
    credentials: BTreeSet<(String, i8)>,
}

/// Says whether there is unfinished work.
pub async fn reconcile(
    client: &Client,
    cluster: &mut Result<Cluster, Absent>,
    objects: &[Arc<DynamicObject>],
    applied: &mut Applied,
) -> bool {
    let kind = ApiResource::erase::<KafkaUser>(&());
    let mut items: Vec<_> = objects.iter().map(|object| Item::new(client, &kind, object)).collect();
    item::set_finalizers(&mut items, |_| true).await;
    applied.0.retain(|_, (_, when)| when.elapsed() < SET_AGAIN_AFTER);
    let is_gone = cluster.as_ref().is_err_and(|absent| absent.is_gone);
    for item in &mut items {
        item.is_released = item.is_deleted() && (is_gone || !item.has_finalizer());
    }
    let mut active: Vec<_> = items.iter_mut().filter(|item| item.obstacle.is_none() && !item.is_released).collect();
    let outcome = match cluster {
        Ok(cluster) => synchronise(client, cluster, &mut active, applied).await,
        Err(absent) => Err(absent.obstacle.clone()),
    };
    active.iter_mut().for_each(|item| item.note(outcome.clone()));
    item::report_all(&items).await
}

async fn synchronise(
    client: &Client,
    cluster: &mut Cluster,
    items: &mut [&mut Item],
    applied: &mut Applied,
) -> Result<(), Obstacle> {
    if items.is_empty() {
        return Ok(());
    }
    let users = cluster.connection.call(&DescribeUserScramCredentialsRequest::default()).await?;
    Obstacle::check(users.error_code, users.error_message.as_deref())?;
    let credentials =
        users.results.iter().flat_map(|it| it.credential_infos.iter().map(|info| (it.user.clone(), info.mechanism)));
    let enforces_acls = cluster.enforces_acls();
    let actual = Actual {
        credentials: credentials.collect(),
        rights: Rights::read(&mut cluster.connection, enforces_acls).await?,
    };
    for item in items {
        let name = Cluster::user_name(&item.name(), item.spec.authentication.kind);
        if item.is_deleted() {
            item.note(remove(&mut cluster.connection, &actual, &name, enforces_acls).await);
            item.is_released = item.obstacle.is_none();
            continue;
        }
        let (kafka, principal) = (&mut cluster.connection, format!("User:{name}"));
        item.note(actual.rights.set_quotas(kafka, &name, &item.spec.quotas).await);
        if enforces_acls {
            item.note(actual.rights.set_acls(kafka, &principal, &item.spec.acls).await);
        } else if !item.spec.acls.is_empty() {
            let message = "The cluster enforces no ACLs, so this user can do everything. Set its spec.authorization.";
            item.note(Err(Obstacle::lasting("AuthorizationOff", message)));
        }
        let secrets = Api::namespaced(client.clone(), &item.object.namespace().unwrap_or_default());
        let secret_name = item.spec.secret_name.clone().unwrap_or_else(|| item.name());
        let outcome = match secret::ensure(&secrets, cluster, (&item.object, &item.spec), &secret_name).await {
            Ok(Some(password)) => set_password(&mut cluster.connection, &actual, applied, &name, password).await,
            other => other.map(drop),
        };
        item.note(outcome);
        if cluster.entrance(item.spec.authentication.kind).bootstrap_servers.is_none() {
            let message = format!(
                "The cluster has no listener with the authentication {:?}. Add one.",
                item.spec.authentication.kind
            );
            item.note(Err(Obstacle::lasting("NoListener", message)));
        }
        (item.status.principal, item.status.secret_name) = (Some(principal), Some(secret_name));
    }
    Ok(())
}

/// A request can change a user only once, so each mechanism takes its own.
async fn set_password(
    kafka: &mut Connection,
    actual: &Actual,
    applied: &mut Applied,
    name: &str,
    password: String,
) -> Result<(), Obstacle> {
    let is_complete = Mechanism::ALL.iter().all(|&it| actual.credentials.contains(&(name.to_owned(), it as i8)));
    if is_complete && applied.0.get(name).is_some_and(|(known, _)| *known == password) {
        return Ok(());
    }
    for mechanism in Mechanism::ALL {
        let (salt, iterations) = (secret::random(), *ITERATIONS.start());
        let upsertions = vec![ScramCredentialUpsertion {
            name: name.to_owned(),
            mechanism: mechanism as i8,
            iterations,
            salt: salt.to_vec().into(),
            salted_password: mechanism.salt_password(password.as_bytes(), &salt, iterations).into(),
            ..Default::default()
        }];
        alter(kafka, &AlterUserScramCredentialsRequest { upsertions, ..Default::default() }).await?;
    }
    applied.0.insert(name.to_owned(), (password, Instant::now()));
    Ok(())
}

async fn remove(kafka: &mut Connection, actual: &Actual, name: &str, with_acls: bool) -> Result<(), Obstacle> {
    for mechanism in Mechanism::ALL {
        let deletions =
            vec![ScramCredentialDeletion { name: name.to_owned(), mechanism: mechanism as i8, ..Default::default() }];
        alter(kafka, &AlterUserScramCredentialsRequest { deletions, ..Default::default() }).await?;
    }
    if with_acls {
        actual.rights.set_acls(kafka, &format!("User:{name}"), &[]).await?;
    }
    actual.rights.set_quotas(kafka, name, &UserQuotas::default()).await
}

async fn alter(kafka: &mut Connection, request: &AlterUserScramCredentialsRequest) -> Result<(), Obstacle> {
    let results = kafka.call(request).await?.results;
    let mut failures = results.iter().filter(|it| it.error_code != ErrorCode::RESOURCE_NOT_FOUND);
    failures.try_for_each(|it| Obstacle::check(it.error_code, it.error_message.as_deref()))
}
