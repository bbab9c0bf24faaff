//! The cluster's ACLs and quotas as this node enforces them.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use kraftd_auth::acl::Acls;
use kraftd_auth::quota::{self, ConnectionRates, Kind, Quotas, Usage};
use kraftd_config::broker as key;
use kraftd_metadata::Image;
use parking_lot::Mutex;

use crate::shared::Shared;

const USAGE_SHARDS: usize = 32;

/// A node's view of the cluster's ACLs and quotas.
pub(crate) struct Policies {
    pub(super) shared: Arc<Shared>,
    /// `None` if no authorizer is configured, and so everyone may do everything.
    pub(super) authorizer: Option<Authorizer>,
    /// As it was last needed. See [`Policies::of`].
    known: ArcSwap<Policy>,
    /// An account's hash picks its shard, so that clients seldom wait for each other.
    usage: [Mutex<Usage>; USAGE_SHARDS],
}

pub(super) struct Authorizer {
    pub super_users: BTreeSet<String>,
    /// `allow.everyone.if.no.acl.found`.
    pub allows_unlisted: bool,
}

/// The ACLs and quotas of one image, arranged for lookups.
#[derive(Default)]
pub(super) struct Policy {
    source: Image,
    pub acls: Acls,
    quotas: Quotas,
    connection_rates: Arc<ConnectionRates>,
}

impl Policies {
    pub fn new(shared: &Arc<Shared>) -> Self {
        let settings = &shared.config.settings;
        let super_users = settings.get(key::SUPER_USERS).unwrap_or_default();
        let authorizer = (!settings.get(key::AUTHORIZER_CLASS_NAME).is_empty()).then(|| Authorizer {
            super_users: super_users.split(';').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect(),
            allows_unlisted: settings.get(key::ALLOW_EVERYONE_IF_NO_ACL_FOUND),
        });
        let burst = quota::burst(settings.get(key::QUOTA_WINDOW_NUM), settings.get(key::QUOTA_WINDOW_SIZE_SECONDS));
        let usage = std::array::from_fn(|_| Mutex::new(Usage::new(burst)));
        Self { shared: shared.clone(), authorizer, known: ArcSwap::default(), usage }
    }

    pub fn has_authorizer(&self) -> bool {
        self.authorizer.is_some()
    }

    pub(super) fn of(&self, image: &Image) -> arc_swap::Guard<Arc<Policy>> {
        let known = self.known.load();
        if known.source.shares_acls_and_quotas_with(image) {
            return known;
        }
        let policy = Arc::new(Policy {
            source: image.clone(),
            acls: image.acls().collect(),
            quotas: image.quotas().collect(),
            connection_rates: ConnectionRates::of(image.quotas()),
        });
        self.known.store(policy.clone());
        arc_swap::Guard::from_inner(policy)
    }

    pub fn has_quotas(&self) -> bool {
        !self.of(&self.shared.metadata.peek().image).quotas.is_empty()
    }

    pub fn connection_rates(&self) -> Arc<ConnectionRates> {
        self.of(&self.shared.metadata.peek().image).connection_rates.clone()
    }

    /// Charges a client for `amount`, and gives how long it must wait to be back within its quota.
    pub fn charge(&self, user: &str, client_id: &str, kind: Kind, amount: f64) -> Duration {
        let policy = self.of(&self.shared.metadata.peek().image);
        let quota = (!policy.quotas.is_empty()).then(|| policy.quotas.find(kind, user, client_id));
        let Some((account, rate)) = quota.flatten() else { return Duration::ZERO };
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&account);
        self.usage[hash as usize % USAGE_SHARDS].lock().charge(account, amount, rate, self.shared.now().instant)
    }
}
