//! Client quotas (KIP-13, KIP-124, KIP-546): which limit applies to a client, and how long it must wait.

use std::collections::BTreeMap;
use std::time::Duration;

use kraftd_protocol::ClientQuotaRecord;
use kraftd_wire::Instant;

pub const USER: &str = "user";
pub const CLIENT_ID: &str = "client-id";
pub const IP: &str = "ip";

/// How much unused rate a client can save up.
const BURST: Duration = Duration::from_secs(1);

/// What a quota limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    ProducedBytes,
    FetchedBytes,
    /// Hundredths of a second of handling, for each second.
    RequestTime,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::ProducedBytes, Self::FetchedBytes, Self::RequestTime];

    pub fn key(self) -> &'static str {
        match self {
            Self::ProducedBytes => "producer_byte_rate",
            Self::FetchedBytes => "consumer_byte_rate",
            Self::RequestTime => "request_percentage",
        }
    }
}

/// How a quota names users, or client ids.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Selector {
    Named(String),
    /// Each of them, with a quota of its own.
    Default,
    /// All of them together.
    Absent,
}

/// Those who share one quota.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Account {
    kind: Kind,
    user: Option<String>,
    client_id: Option<String>,
}

/// A cluster's quotas.
#[derive(Debug, Default)]
pub struct Quotas(BTreeMap<(Kind, Selector, Selector), f64>);

impl<'a> FromIterator<&'a ClientQuotaRecord> for Quotas {
    fn from_iter<I: IntoIterator<Item = &'a ClientQuotaRecord>>(records: I) -> Self {
        let quotas = records.into_iter().filter_map(|record| {
            let selector = |kind| match record.entity.iter().find(|part| part.entity_type == kind) {
                Some(part) => part.entity_name.clone().map_or(Selector::Default, Selector::Named),
                None => Selector::Absent,
            };
            let kind = Kind::ALL.into_iter().find(|kind| kind.key() == record.key)?;
            Some(((kind, selector(USER), selector(CLIENT_ID)), record.value))
        });
        Self(quotas.filter(|(_, rate)| *rate > 0.0).collect())
    }
}

impl Quotas {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The most specific quota for this client, with the user counting before the client id, and its rate a second.
    pub fn find(&self, kind: Kind, user: &str, client_id: &str) -> Option<(Account, f64)> {
        let selectors = |name: &str| [Selector::Named(name.to_owned()), Selector::Default, Selector::Absent];
        let mut keys =
            selectors(user).into_iter().flat_map(|user| selectors(client_id).map(|id| (kind, user.clone(), id)));
        let ((_, by_user, by_client), rate) = keys.find_map(|key| self.0.get_key_value(&key))?;
        let part = |selector: &Selector, name: &str| (*selector != Selector::Absent).then(|| name.to_owned());
        Some((Account { kind, user: part(by_user, user), client_id: part(by_client, client_id) }, *rate))
    }
}

/// What each account has used, as the time until which its rate has been spent.
#[derive(Debug, Default)]
pub struct Usage {
    spent_until: BTreeMap<Account, Instant>,
    size_after_sweep: usize,
}

impl Usage {
    /// Charges `amount`, and gives how long the client must wait to be back within `rate`.
    pub fn charge(&mut self, account: Account, amount: f64, rate: f64, now: Instant) -> Duration {
        // Clients choose their own ids, so accounts that owe nothing must not pile up.
        if self.spent_until.len() >= 2 * self.size_after_sweep.max(64) {
            self.spent_until.retain(|_, until| *until > now - BURST);
            self.size_after_sweep = self.spent_until.len();
        }
        let until = self.spent_until.entry(account).or_default();
        *until = (*until).max(now - BURST) + Duration::try_from_secs_f64(amount / rate).unwrap_or(Duration::MAX);
        *until - now
    }

    /// Forgets all debts, which were counted at rates that no longer hold.
    pub fn clear(&mut self) {
        self.spent_until.clear();
    }
}

#[cfg(test)]
mod tests {
    use kraftd_protocol::client_quota_record::EntityData;

    use super::*;

    fn quota(entity: &[(&str, Option<&str>)], value: f64) -> ClientQuotaRecord {
        let part = |&(kind, name): &(&str, Option<&str>)| EntityData {
            entity_type: kind.to_owned(),
            entity_name: name.map(str::to_owned),
            ..Default::default()
        };
        let key = Kind::ProducedBytes.key().to_owned();
        ClientQuotaRecord { entity: entity.iter().map(part).collect(), key, value, ..Default::default() }
    }

    #[test]
    fn the_most_specific_quota_applies_and_the_user_counts_first() {
        let records = [
            quota(&[(USER, Some("ann")), (CLIENT_ID, Some("app"))], 1.0),
            quota(&[(USER, Some("ann"))], 2.0),
            quota(&[(USER, None)], 3.0),
            quota(&[(CLIENT_ID, Some("app"))], 4.0),
        ];
        let quotas = Quotas::from_iter(&records);
        let find = |user, client| quotas.find(Kind::ProducedBytes, user, client).unwrap();
        assert_eq!([find("ann", "app").1, find("ann", "x").1, find("bob", "app").1], [1.0, 2.0, 3.0]);
        assert_eq!(find("ann", "x").0, find("ann", "y").0, "a user's clients share the user's quota");
        assert_ne!(find("bob", "x").0, find("eve", "x").0, "a default gives each user a quota of its own");
        assert_eq!(quotas.find(Kind::FetchedBytes, "ann", "app"), None);
    }

    #[test]
    fn a_client_that_waits_as_told_sends_at_its_rate() {
        let (account, rate) =
            Quotas::from_iter(&[quota(&[(USER, None)], 1000.0)]).find(Kind::ProducedBytes, "a", "").unwrap();
        let mut usage = Usage::default();
        let start = Instant::ZERO + Duration::from_secs(100);
        let end = (0..100).fold(start, |now, _| now + usage.charge(account.clone(), 500.0, rate, now));
        assert_eq!(end - start, Duration::from_secs(50) - BURST);
    }
}
