//! Takes away the tenants' users that were deleted, or whose namespace has left, also when that happens in the
//! cluster's absence. They are then listed among its [`Removals`], so that it returns closed to clients.
//!
//! The list has a user's namespace and name. What Kafka calls it follows from the holdings there, and so from nothing
//! that a tenant could write.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::UserCredential;
use kube::Client;

use super::access::{Absence, Cluster};
use super::actual::ActualUsers;
use super::catalog::{Roll, UserState};
use super::item::Obstacle;
use super::register::{Holding, user_name};
use super::removals::Removals;
use super::tenancy::Standing;
use crate::names::Names;

type Standings = BTreeMap<String, Standing>;

pub struct Departures {
    client: Client,
    names: Names,
    /// Those whose resource is gone, and that are neither listed nor removed yet. A tenant can take a finalizer off.
    vanished: BTreeSet<String>,
}

/// Those of the roll that must not log in again. A KafkaCluster that is gone admits nobody, but may be applied again.
fn departed<'a>(roll: &'a Roll, standings: &'a Standings, absence: Absence) -> impl Iterator<Item = &'a String> {
    let has_departed = move |user: &str, state: UserState| {
        let standing = user.split_once('/').and_then(|(namespace, _)| standings.get(namespace));
        match (standing, state) {
            (None | Some(Standing::Owner), _) | (_, UserState::New) => false,
            (Some(_), UserState::Deleted) => true,
            (Some(standing), UserState::Served) => {
                matches!(standing, Standing::Outsider(_)) && absence != Absence::Gone
            }
        }
    };
    roll.iter().filter(move |(user, state)| has_departed(user, **state)).map(|(user, _)| user)
}

/// Every name that Kafka may have for a namespace's KafkaUser.
fn names_in_kafka(namespace: &str, name: &str, holdings: &[(Holding, bool)]) -> Vec<String> {
    let own = holdings.iter().map(|(holding, _)| holding).filter(|holding| holding.namespace == namespace);
    own.flat_map(|holding| UserCredential::ALL.map(|kind| user_name(namespace, &holding.prefix, name, kind))).collect()
}

/// Whether a user of Kafka could be the KafkaUser `name` under some prefix.
fn could_be(in_kafka: &str, name: &str) -> bool {
    in_kafka.strip_suffix(name).is_some_and(|prefix| prefix.ends_with(['.', '-', '_']))
}

impl Departures {
    pub fn new(client: &Client, names: &Names) -> Self {
        Self { client: client.clone(), names: names.clone(), vanished: BTreeSet::new() }
    }

    pub fn note_vanished(&mut self, mut users: BTreeSet<String>) {
        self.vanished.append(&mut users);
    }

    /// Whether nothing is known only here.
    pub fn is_settled(&self) -> bool {
        self.vanished.is_empty()
    }

    /// For a cluster that cannot be told.
    pub async fn list(&mut self, roll: &Roll, standings: &Standings, absence: Absence) -> Result<(), Obstacle> {
        let users = Vec::from_iter(departed(roll, standings, absence).chain(&self.vanished).cloned());
        if !users.is_empty() && absence != Absence::NotOurs {
            Removals::read(&self.client, &self.names).await?.add(&self.client, &self.names, users).await?;
        }
        self.vanished.clear();
        Ok(())
    }

    /// For one that answers. Each namespace that loses a user is added to `to_visit`, since it may have that name anew.
    pub async fn remove(
        &mut self,
        cluster: &mut Cluster,
        actual: &mut ActualUsers,
        holdings: &[(Holding, bool)],
        roll: &Roll,
        to_visit: &mut BTreeSet<String>,
    ) -> Result<(), Obstacle> {
        let removals = Removals::read(&self.client, &self.names).await?;
        let due = BTreeSet::from_iter(removals.of_tenants().chain(&self.vanished).cloned());
        if due.is_empty() {
            return Ok(());
        }
        let in_kafka = BTreeSet::from_iter(actual.names().map(str::to_owned));
        let mut done = BTreeSet::new();
        let mut outcome = Ok(());
        for user in due {
            let Some((namespace, name)) = user.split_once('/') else { continue };
            let is_admitted = holdings.iter().any(|(it, is_admitted)| *is_admitted && it.namespace == namespace);
            let is_back = is_admitted && roll.get(&user) == Some(&UserState::Served);
            let mut names = BTreeSet::from_iter(names_in_kafka(namespace, name, holdings));
            names.retain(|name| !is_back && in_kafka.contains(name));
            to_visit.extend(names.first().map(|_| namespace.to_owned()));
            let removal = if !cluster.enforces_acls() && in_kafka.iter().any(|it| could_be(it, name)) {
                Err(Obstacle::lasting(
                    "AuthorizationOff",
                    format!("Without authorization, nothing says who {user} was."),
                ))
            } else {
                actual.remove_all(&mut cluster.connection, &names).await?
            };
            if removal.is_ok() {
                self.vanished.remove(&user);
                done.insert(user);
            }
            outcome = outcome.and(removal);
        }
        removals.strike(&self.names, &done).await.and(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_that_was_served_departs_when_it_is_deleted_or_its_namespace_is_known_to_match_no_more() {
        let why = || Obstacle::passing("", "");
        let standings = Standings::from([
            ("kafka".to_owned(), Standing::Owner),
            ("left".to_owned(), Standing::Outsider(why())),
            ("shop".to_owned(), Standing::Unknown(why())),
        ]);
        let states = [UserState::New, UserState::Served, UserState::Deleted];
        let roll =
            Roll::from_iter(standings.keys().flat_map(|it| states.map(|state| (format!("{it}/{state:?}"), state))));
        let during = |absence| Vec::from_iter(departed(&roll, &standings, absence));
        assert_eq!(during(Absence::Silent), ["left/Deleted", "left/Served", "shop/Deleted"]);
        assert_eq!(during(Absence::Gone), ["left/Deleted", "shop/Deleted"]);
    }

    #[test]
    fn a_listed_user_stands_only_for_names_under_its_own_namespaces_prefix() {
        let holding = |namespace: &str, prefix: &str| Holding {
            namespace: namespace.to_owned(),
            uid: "1".to_owned(),
            prefix: prefix.to_owned(),
            has_lasting_logins: false,
        };
        let holdings = [(holding("shop", "s-"), false), (holding("bank", "bank."), true)];
        assert_eq!(names_in_kafka("shop", "api", &holdings), ["s-api", "CN=s-api", "system:serviceaccount:shop:api"]);
        assert_eq!(names_in_kafka("stranger", "admin", &holdings), [""; 0]);
        assert_eq!(["s-api", "api", "rapi"].map(|it| could_be(it, "api")), [true, false, false]);
    }
}
