//! Client quotas (KIP-13, KIP-124, KIP-546, KIP-599, KIP-612): which limit applies to a client, and how long it must wait.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kraftd_protocol::ClientQuotaRecord;
use kraftd_wire::Instant;

pub const USER: &str = "user";
pub const CLIENT_ID: &str = "client-id";
pub const IP: &str = "ip";

/// The one quota of an address: new connections a second.
pub const CONNECTION_RATE: &str = "connection_creation_rate";

/// How much unused rate a client can save up. Kafka measures a rate over all of its windows but the one that is filling.
pub fn burst(windows: i32, window_seconds: i32) -> Duration {
    Duration::from_secs(window_seconds.unsigned_abs().into()) * windows.unsigned_abs().saturating_sub(1).max(1)
}

/// What a quota limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    ProducedBytes,
    FetchedBytes,
    /// Hundredths of a second of handling, for each second.
    RequestTime,
    /// Partitions that are created or deleted.
    Mutations,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::ProducedBytes, Self::FetchedBytes, Self::RequestTime, Self::Mutations];

    pub fn key(self) -> &'static str {
        match self {
            Self::ProducedBytes => "producer_byte_rate",
            Self::FetchedBytes => "consumer_byte_rate",
            Self::RequestTime => "request_percentage",
            Self::Mutations => "controller_mutation_rate",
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

/// How many connections a second each address may open.
#[derive(Debug, Default, PartialEq)]
pub struct ConnectionRates {
    /// For each address that has none of its own.
    pub default: Option<f64>,
    /// By address, or by the name of a host.
    pub by_host: Vec<(String, f64)>,
}

impl ConnectionRates {
    pub fn of<'a>(records: impl Iterator<Item = &'a ClientQuotaRecord>) -> Arc<Self> {
        let mut rates = Self::default();
        for record in records.filter(|record| record.key == CONNECTION_RATE && record.value > 0.0) {
            match record.entity.iter().find(|part| part.entity_type == IP).map(|part| &part.entity_name) {
                Some(Some(host)) => rates.by_host.push((host.clone(), record.value)),
                Some(None) => rates.default = Some(record.value),
                None => {}
            }
        }
        Arc::new(rates)
    }
}

/// What each account has used.
#[derive(Debug)]
pub struct Usage<A = Account> {
    /// How much of its rate an account can save up. A new one has all of that.
    burst: Duration,
    debts: BTreeMap<A, Debt>,
    size_after_sweep: usize,
}

#[derive(Debug)]
struct Debt {
    /// When the account will have saved up all that it can.
    paid_at: Instant,
    rate: f64,
}

impl<A: Ord> Usage<A> {
    pub fn new(burst: Duration) -> Self {
        Self { burst, debts: BTreeMap::new(), size_after_sweep: 0 }
    }

    /// Charges `amount`, and gives how long the client must wait to be back within `rate`.
    pub fn charge(&mut self, account: A, amount: f64, rate: f64, now: Instant) -> Duration {
        let limit = now + self.burst;
        let paid_at = self.paid_at(account, rate, now);
        *paid_at += cost(amount, rate);
        *paid_at - limit
    }

    /// Charges `amount` only if that keeps the account within `rate`. Otherwise it gives the time until it would.
    pub fn try_charge(&mut self, account: A, amount: f64, rate: f64, now: Instant) -> Result<(), Duration> {
        let limit = now + self.burst;
        let paid_at = self.paid_at(account, rate, now);
        let after = *paid_at + cost(amount, rate);
        if after > limit {
            return Err(after - limit);
        }
        *paid_at = after;
        Ok(())
    }

    /// What was counted at another rate is forgiven.
    fn paid_at(&mut self, account: A, rate: f64, now: Instant) -> &mut Instant {
        // Clients choose their own ids, so accounts that owe nothing must not pile up.
        if self.debts.len() >= 2 * self.size_after_sweep.max(64) {
            self.debts.retain(|_, debt| debt.paid_at > now);
            self.size_after_sweep = self.debts.len();
        }
        let debt = self.debts.entry(account).or_insert(Debt { paid_at: now, rate });
        if debt.paid_at < now || debt.rate != rate {
            *debt = Debt { paid_at: now, rate };
        }
        &mut debt.paid_at
    }
}

fn cost(amount: f64, rate: f64) -> Duration {
    Duration::try_from_secs_f64(amount / rate).unwrap_or(Duration::MAX)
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
        let mut usage = Usage::new(burst(11, 1));
        let start = Instant::ZERO;
        let end = (0..100).fold(start, |now, _| now + usage.charge(account.clone(), 500.0, rate, now));
        assert_eq!(end - start, Duration::from_secs(40), "ten seconds had been saved up");
    }

    #[test]
    fn what_is_refused_costs_nothing_and_a_new_rate_forgives() {
        let mut usage = Usage::new(burst(3, 1));
        let mut knock = |rate, seconds| usage.try_charge("a", 1.0, rate, Instant::ZERO + Duration::from_secs(seconds));
        let wait = Err(Duration::from_secs(1));
        assert_eq!([0, 0, 0, 0, 1, 1].map(|second| knock(1.0, second)), [Ok(()), Ok(()), wait, wait, Ok(()), wait]);
        assert_eq!(knock(2.0, 1), Ok(()));
    }
}
