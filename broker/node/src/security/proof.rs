//! What a client has logged in with, and whether that still holds.

use kraftd_auth::scram::Mechanism;
use kraftd_auth::token::expiry_ms;
use kraftd_auth::{bearer, plain};

use super::realm::{Realm, Secret};

/// What a client has shown that it knows.
pub(super) enum Proof {
    Plain {
        message: Vec<u8>,
    },
    Scram {
        mechanism: Mechanism,
        secret: Secret,
    },
    Token {
        mechanism: Mechanism,
        id: String,
    },
    /// A JWT. Nothing takes it back before its end.
    Bearer {
        until_ms: i64,
    },
}

impl Proof {
    pub fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain { .. } => plain::NAME,
            Self::Bearer { .. } => bearer::NAME,
            Self::Scram { mechanism, .. } | Self::Token { mechanism, .. } => mechanism.name(),
        }
    }

    pub fn is_only_for_elections(&self) -> bool {
        matches!(self, Self::Scram { secret: Secret::Presumed(_), .. })
    }

    /// How long a JWT still counts. A client renews its session in time, so one that does not is only refused.
    pub fn bearer_left_ms(&self, unix_ms: i64) -> Option<i64> {
        let Self::Bearer { until_ms } = self else { return None };
        Some(until_ms.saturating_sub(unix_ms).max(1))
    }

    /// How long a delegation token still counts, which is not above zero once it has expired or is gone. `None` for a password.
    pub fn time_left_ms(&self, realm: &Realm, unix_ms: i64) -> Option<i64> {
        let Self::Token { id, .. } = self else { return None };
        Some(realm.token(id).map_or(0, |token| expiry_ms(token).saturating_sub(unix_ms)))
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
            Self::Token { id, .. } => realm.token(id).is_some(),
            Self::Bearer { .. } => true,
        })
    }

    /// Whether the user can still log in this way, with whatever password. A new password ends no session, since
    /// applications get it only after the cluster has.
    pub fn has_user(&mut self, realm: &Realm, listener: &str, user: &str) -> bool {
        let offering = realm.listener(listener).filter(|it| it.lifetime_ms(self.mechanism()).is_some());
        offering.is_some_and(|offering| match self {
            Self::Plain { .. } => offering.plain_users.as_ref().is_some_and(|it| plain::has_user(user, it)),
            Self::Scram { mechanism, secret } => secret.follow(realm.secret(listener, user, *mechanism).as_ref()),
            Self::Token { id, .. } => realm.token(id).is_some(),
            Self::Bearer { .. } => true,
        })
    }
}
