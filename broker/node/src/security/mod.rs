//! Who a connection's client is, what it may do, and how fast.

mod access;
mod callers;
mod credentials;
mod describe;
mod failures;
mod guards;
mod login;
mod realm;
mod sasl;
mod sessions;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use kraftd_auth::acl::Acls;
use kraftd_auth::quota::{Kind, Ledger, Quotas};
use kraftd_config::{NodeConfig, broker as key};
use kraftd_metadata::Image;
use kraftd_protocol::ApiKey;
use parking_lot::Mutex;

pub use access::Access;
pub use callers::Caller;
pub(crate) use callers::caller;
pub(crate) use credentials::alter_user_scram_credentials;
pub(crate) use describe::{change_acls, describe_acls, describe_client_quotas, describe_user_scram_credentials};
pub(crate) use guards::{Guarded, Ruling};
pub(crate) use realm::{check_sasl_change, login_for, note_refusal};
pub(crate) use sasl::{SASL_APIS, Session, authenticate};
pub(crate) use sessions::Patrol;

use crate::call::{Call, Reply};
use crate::shared::{Fatal, Shared};

const LEDGERS: usize = 32;

/// A node's security settings, and its view of the cluster's ACLs and quotas.
pub struct Security {
    /// `None` if no authorizer is configured, and so everyone may do everything.
    authorizer: Option<Authorizer>,
    /// As it was last needed. See [`realm::Realm::current`].
    realm: Mutex<Arc<realm::Realm>>,
    sessions: sessions::Sessions,
    pub(crate) failed_logins: failures::FailedLogins,
    policy: ArcSwap<Policy>,
    /// An account's hash picks its ledger, so that clients seldom wait for each other.
    ledgers: [Mutex<Ledger>; LEDGERS],
}

struct Authorizer {
    super_users: BTreeSet<String>,
    /// `allow.everyone.if.no.acl.found`.
    allows_unlisted: bool,
}

/// The ACLs and quotas of one image, arranged for lookups.
#[derive(Default)]
struct Policy {
    source: Image,
    acls: Acls,
    quotas: Quotas,
}

impl Security {
    pub(crate) fn new(config: &NodeConfig) -> Result<Self, Fatal> {
        let settings = &config.settings;
        let super_users = settings.get(key::SUPER_USERS).unwrap_or_default();
        let authorizer = (!settings.get(key::AUTHORIZER_CLASS_NAME).is_empty()).then(|| Authorizer {
            super_users: super_users.split(';').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect(),
            allows_unlisted: settings.get(key::ALLOW_EVERYONE_IF_NO_ACL_FOUND),
        });
        Ok(Self {
            authorizer,
            realm: Mutex::new(Arc::new(realm::Realm::from_file(config)?)),
            sessions: sessions::Sessions::default(),
            failed_logins: failures::FailedLogins::new(config),
            policy: ArcSwap::default(),
            ledgers: Default::default(),
        })
    }

    fn policy(&self, image: &Image) -> arc_swap::Guard<Arc<Policy>> {
        let known = self.policy.load();
        if known.source.shares_acls_and_quotas_with(image) {
            return known;
        }
        if !known.source.quotas().eq(image.quotas()) {
            self.ledgers.iter().for_each(|ledger| ledger.lock().clear());
        }
        let policy =
            Arc::new(Policy { source: image.clone(), acls: image.acls().collect(), quotas: image.quotas().collect() });
        self.policy.store(policy.clone());
        arc_swap::Guard::from_inner(policy)
    }
}

/// Whether the time of this request could count against a quota. What brokers ask of each other never does.
pub(crate) fn is_metered(shared: &Shared, call: &Call) -> bool {
    let is_exempt = matches!(
        (call.header.key, call.version()),
        (ApiKey::ApiVersions | ApiKey::WriteTxnMarkers, _) | (ApiKey::AddPartitionsToTxn, 4..)
    );
    !call.on_controller && !is_exempt && !shared.security.policy(&shared.metadata.peek().image).quotas.is_empty()
}

/// Charges the client for the time that `handling` keeps a thread busy, and not for the time that it waits.
pub(crate) async fn metered(shared: &Shared, call: &Call, handling: impl Future<Output = Reply>) -> Reply {
    let (mut handling, mut busy) = (std::pin::pin!(handling), Duration::ZERO);
    let reply = std::future::poll_fn(|context| {
        let started = shared.now().instant;
        let progress = handling.as_mut().poll(context);
        busy += shared.now().instant - started;
        progress
    });
    let reply = reply.await;
    if !matches!(&reply, Reply::Now(response) if response.exempt) {
        charge(shared, call, Kind::RequestTime, busy.as_secs_f64() * 100.0);
    }
    reply
}

/// Charges the client of `call` for `amount`, and gives how long it must wait to be back within its quota.
pub(crate) fn charge(shared: &Shared, call: &Call, kind: Kind, amount: f64) -> Duration {
    let policy = shared.security.policy(&shared.metadata.peek().image);
    let quota =
        (!policy.quotas.is_empty()).then(|| policy.quotas.find(kind, &call.client.principal.name, call.client_id()));
    let Some((account, rate)) = quota.flatten() else { return Duration::ZERO };
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&account);
    shared.security.ledgers[hash as usize % LEDGERS].lock().charge(account, amount, rate, shared.now().instant)
}
