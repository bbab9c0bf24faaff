//! The connections that have logged in by SASL, and their end when what they logged in with is gone.

use std::sync::{Arc, Weak};

use kraftd_auth::plain;
use kraftd_auth::scram::Mechanism;
use parking_lot::Mutex;

use super::realm::{Realm, Secret};
use crate::call::Client;
use crate::shared::Shared;

/// What a client has shown that it knows.
pub(super) enum Proof {
    Plain { message: Vec<u8> },
    Scram { mechanism: Mechanism, secret: Secret },
}

impl Proof {
    pub fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain { .. } => plain::NAME,
            Self::Scram { mechanism, .. } => mechanism.name(),
        }
    }

    pub fn is_only_for_elections(&self) -> bool {
        matches!(self, Self::Scram { secret: Secret::Presumed(_), .. })
    }

    /// Whether the same login would succeed in `realm`.
    pub fn holds(&self, realm: &Realm, listener: &str, user: &str) -> bool {
        let offering = realm.listener(listener).filter(|it| it.lifetime_ms(self.mechanism()).is_some());
        offering.is_some_and(|offering| match self {
            Self::Plain { message } => {
                offering.plain_users.as_ref().is_some_and(|it| plain::check(message, it).is_some())
            }
            Self::Scram { mechanism, secret: secret @ Secret::Presumed(_) } => {
                realm.presumed(listener, user, *mechanism).as_ref() == Some(secret)
            }
            Self::Scram { mechanism, secret } => realm.secret(listener, user, *mechanism).as_ref() == Some(secret),
        })
    }

    /// Whether the user can still log in this way, with whatever password. A new password ends no session, since
    /// applications get it only after the cluster has.
    pub fn has_user(&mut self, realm: &Realm, listener: &str, user: &str) -> bool {
        let offering = realm.listener(listener).filter(|it| it.lifetime_ms(self.mechanism()).is_some());
        offering.is_some_and(|offering| match self {
            Self::Plain { .. } => offering.plain_users.as_ref().is_some_and(|it| plain::has_user(user, it)),
            Self::Scram { mechanism, secret } => secret.follow(realm.secret(listener, user, *mechanism).as_ref()),
        })
    }
}

/// The connections that have logged in. Those that have closed are dropped before the list grows.
#[derive(Default)]
pub(super) struct Sessions(Mutex<Vec<Weak<Client>>>);

impl Sessions {
    pub fn add(&self, client: &Arc<Client>) {
        let mut clients = self.0.lock();
        if clients.len() == clients.capacity() {
            clients.retain(|client| client.strong_count() > 0);
            let open = clients.len();
            clients.reserve(open);
        }
        clients.push(Arc::downgrade(client));
    }

    fn open(&self) -> Vec<Arc<Client>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

/// Looks at every session, once for each change of the realm.
#[derive(Default)]
pub(crate) struct Patrol {
    checked: Option<Arc<Realm>>,
}

impl Patrol {
    pub fn end_void_sessions(&mut self, shared: &Shared) {
        let realm = Realm::current(shared);
        if self.checked.replace(realm.clone()).is_some_and(|checked| Arc::ptr_eq(&checked, &realm)) {
            return;
        }
        for client in shared.security.sessions.open() {
            if let Err(reason) = client.session.lock().review(shared, &realm) {
                client.expel(reason);
            }
        }
    }
}
