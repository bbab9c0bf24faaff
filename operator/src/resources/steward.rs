//! One cluster's task. It works in rounds: each reads the cluster once, settles who its tenants are, and visits the
//! namespaces that were edited, and then those that are due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use kraftd_api::Tenants;
use kraftd_client::admin::Verdict as Answer;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{debug, warn};

use super::access::{Absence, Absent, Cluster};
use super::actual::{ActualTopics, ActualUsers};
use super::admission::{self, InUse, Verdict, not_admitted};
use super::catalog::{Catalog, Coverage, Identities, Kind, Roll};
use super::departures::Departures;
use super::item::{Obstacle, Summary};
use super::outsiders::Access;
use super::register::{self, Holding};
use super::removals::Removals;
use super::sharing::{self, Offer, Shares};
use super::tenancy::{Place, Standing};
use super::usage::Usage;
use super::users::Users;
use super::{outsiders, remarks, topics};
use crate::context::Context;
use crate::metrics::Resources;
use crate::names::Names;

/// How often drift is looked for, how soon unfinished work is, and how long a burst of edits is gathered.
const IDLE_INTERVAL: Duration = Duration::from_secs(30);
const BUSY_INTERVAL: Duration = Duration::from_secs(2);
const GATHERING: Duration = Duration::from_millis(300);
/// Among many tenants drift is looked for less often, since each user takes two calls of the API server.
const INTERVAL_FOR_EACH_RESOURCE: Duration = Duration::from_millis(60);
/// What was read at its start gets old.
const LONGEST_ROUND: Duration = Duration::from_secs(5);

/// What has happened since the last round began.
#[derive(Default)]
pub struct Inbox {
    edited: Mutex<BTreeSet<String>>,
    posted: Notify,
}

impl Inbox {
    fn edited(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.edited.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks for a round, and for a visit to the namespace in it.
    pub fn post(&self, edited: Option<String>) {
        self.edited().extend(edited);
        self.posted.notify_one();
    }
}

/// What a visit to a namespace depends on, besides its own resources.
#[derive(PartialEq)]
struct Basis {
    standing: Standing,
    shares: Shares,
    unknown_users: BTreeSet<String>,
    /// A digest of what the cluster puts into Secrets. Empty while it does not answer.
    entrances: String,
}

struct Visit {
    basis: Basis,
    due: Instant,
    /// Topics, and users.
    not_ready: [usize; 2],
}

/// What a round has read.
struct Reading {
    cluster: Result<Cluster, Absent>,
    topics: Result<ActualTopics, Obstacle>,
    users: Result<ActualUsers, Obstacle>,
    holdings: Vec<(Holding, bool)>,
    coverage: Coverage,
    /// Each after the namespace that makes it.
    offers: Vec<(String, Offer)>,
    roll: Roll,
    /// The cluster is there, and tenants or the removal of users wait for its answers.
    is_unfinished: bool,
}

impl Reading {
    fn absence(&self) -> Option<Absence> {
        self.cluster.as_ref().err().map(|absent| absent.absence)
    }

    /// Whom the spec admits, unless that could not be read.
    fn tenants(&self) -> Option<&[Tenants]> {
        match &self.cluster {
            Ok(cluster) => Some(&cluster.resource.spec.tenants),
            Err(absent) => absent.tenants.as_deref(),
        }
    }
}

pub struct Steward {
    context: Arc<Context>,
    catalog: Arc<Catalog>,
    names: Names,
    users: Users,
    departures: Departures,
    visits: BTreeMap<String, Visit>,
    /// The edited namespaces that a round has had no time for.
    waiting: BTreeSet<String>,
    usage: Option<Usage>,
    survey: JoinSet<Option<Usage>>,
    next_survey: Instant,
}

impl Steward {
    pub fn new(context: &Arc<Context>, catalog: &Arc<Catalog>, names: Names) -> Self {
        Self {
            context: context.clone(),
            catalog: catalog.clone(),
            users: Users::new(context, &names),
            departures: Departures::new(&context.client, &names),
            names,
            visits: BTreeMap::new(),
            waiting: BTreeSet::new(),
            usage: None,
            survey: JoinSet::new(),
            next_survey: Instant::now(),
        }
    }

    /// Looks after the cluster's resources, until it has had none for a while.
    pub async fn serve(mut self, inbox: Arc<Inbox>) {
        let mut was_woken = true;
        loop {
            tokio::time::sleep(GATHERING).await;
            inbox.posted.notified().now_or_never();
            self.waiting.append(&mut inbox.edited());
            let next = Box::pin(self.round(&inbox)).await;
            if next.is_none() && !was_woken && inbox.edited().is_empty() {
                return;
            }
            let next = next.unwrap_or_else(|| Instant::now() + IDLE_INTERVAL);
            was_woken = tokio::time::timeout_at(next, inbox.posted.notified()).await.is_ok();
        }
    }

    /// Gives when the next is due, unless there is nothing to look after.
    async fn round(&mut self, inbox: &Inbox) -> Option<Instant> {
        let coverage = self.catalog.coverage();
        let counts = self.catalog.counts(&self.names.key());
        self.departures.note_vanished(self.catalog.take_vanished(&self.names.key()));
        let has_tenants = self.visits.values().any(|visit| visit.basis.standing.tenancy().is_some());
        let has_removals =
            async || !Removals::read(&self.context.client, &self.names).await.is_ok_and(|it| it.users.is_empty());
        if counts.is_empty()
            && !has_tenants
            && self.departures.is_settled()
            && !has_removals().await
            && !Cluster::has_tenants(&self.context, &self.names).await
        {
            self.rest();
            return None;
        }
        let mut reading = self.read(coverage).await;
        let standings = self.standings(&mut reading, &counts).await;
        if counts.is_empty() && reading.absence() == Some(Absence::Gone) && self.departures.is_settled() {
            self.rest();
            return None;
        }
        self.note_warnings(&reading, &counts);
        let bases = bases(&mut reading, standings);
        self.visits.retain(|namespace, _| bases.contains_key(namespace));
        self.waiting.retain(|namespace| bases.contains_key(namespace));
        self.users.keep_only(|namespace| counts.contains_key(namespace), reading.cluster.is_ok());
        let resources = u32::try_from(counts.values().sum::<usize>()).unwrap_or(u32::MAX);
        let interval = IDLE_INTERVAL.max(INTERVAL_FOR_EACH_RESOURCE * resources);
        let is_done = self.visit_in_turn(&mut reading, bases, interval, inbox).await;
        self.survey_usage(&reading, interval);
        self.note_figures(&counts);
        let retry = reading.is_unfinished.then(|| Instant::now() + BUSY_INTERVAL);
        let next = self.visits.values().map(|visit| visit.due).chain(retry).min().filter(|_| is_done);
        Some(next.unwrap_or_else(Instant::now))
    }

    fn rest(&mut self) {
        self.visits.clear();
        self.context.memory.note_resizes(&self.names, Default::default());
        self.context.memory.note_warnings(&self.names, Vec::new());
        self.context.metrics.note_resources(&self.names, None);
    }

    async fn read(&self, coverage: Coverage) -> Reading {
        let mut cluster = Cluster::reach(&self.context, &self.names).await;
        let (mut topics, users) = match &mut cluster {
            Ok(cluster) => (ActualTopics::read(&mut cluster.connection).await, ActualUsers::read(cluster).await),
            Err(absent) => (Err(absent.obstacle.clone()), Err(absent.obstacle.clone())),
        };
        // The ACLs say whose a topic is.
        if let (Ok(cluster), Err(obstacle)) = (&cluster, &users)
            && !cluster.resource.spec.tenants.is_empty()
        {
            topics = Err(obstacle.clone());
        }
        let held = users.iter().flat_map(|users| register::holdings(users.rights.acls()));
        let is_unfinished =
            cluster.as_ref().is_err_and(|absent| absent.absence != Absence::Gone && absent.tenants.is_some());
        let holdings = held.map(|holding| (holding, true)).collect();
        let offers = self.catalog.offers(&self.names.key());
        let roll = self.catalog.roll(&self.names.key());
        Reading { cluster, topics, users, holdings, coverage, offers, roll, is_unfinished }
    }

    /// Those of every namespace that has resources or a prefix. The users that have departed are removed, or listed.
    async fn standings(
        &mut self,
        reading: &mut Reading,
        counts: &BTreeMap<String, usize>,
    ) -> BTreeMap<String, Standing> {
        let applicants =
            BTreeSet::from_iter(counts.keys().map(String::as_str).filter(|it| *it != self.names.namespace));
        let namespaces = self.catalog.namespaces();
        let mut standings = BTreeMap::from([(self.names.namespace.clone(), Standing::Owner)]);
        let outcome = match self.admit(reading, namespaces.as_deref(), &applicants).await {
            Ok(decided) => {
                standings.extend(decided);
                self.remove_departed(reading).await
            }
            Err(obstacle) => {
                reading.is_unfinished |= reading.cluster.is_ok();
                let guess = |namespace: &str| self.guess(reading, namespaces.as_deref(), namespace, &obstacle);
                standings.extend(applicants.iter().map(|&namespace| (namespace.to_owned(), guess(namespace))));
                let absence = reading.absence().unwrap_or(Absence::Silent);
                let listing = self.departures.list(&reading.roll, &standings, absence).await;
                listing.inspect_err(|_| standings.values_mut().for_each(Standing::suspend))
            }
        };
        if let Err(obstacle) = outcome {
            warn!("cannot remove tenants' users from {}: {}", self.names.cluster, obstacle.message);
            reading.is_unfinished = true;
        }
        standings
    }

    async fn remove_departed(&mut self, reading: &mut Reading) -> Result<(), Obstacle> {
        let Reading { cluster: Ok(cluster), users: Ok(users), holdings, roll, .. } = reading else { return Ok(()) };
        self.departures.remove(cluster, users, holdings, roll, &mut self.waiting).await
    }

    /// Without an answer from Kafka, a namespace that the spec does not select still learns nothing of that.
    fn guess(
        &self,
        reading: &Reading,
        namespaces: Option<&Identities>,
        namespace: &str,
        obstacle: &Obstacle,
    ) -> Standing {
        let Some((tenants, namespaces)) = reading.tenants().zip(namespaces) else { return Standing::Unknown(unread()) };
        match namespaces.get(namespace).and_then(|identity| admission::terms_for(tenants, identity)) {
            Some(_) => Standing::Unknown(Obstacle { lasting: false, ..obstacle.clone() }),
            None => Standing::Outsider(not_admitted(&self.names)),
        }
    }

    /// Decides who the tenants are, removes the users of those that are no more, and records the rest in Kafka.
    async fn admit(
        &self,
        reading: &mut Reading,
        namespaces: Option<&Identities>,
        applicants: &BTreeSet<&str>,
    ) -> Result<BTreeMap<String, Standing>, Obstacle> {
        let cluster = reading.cluster.as_mut().map_err(|absent| absent.obstacle.clone())?;
        let users = reading.users.as_mut().map_err(|obstacle| obstacle.clone())?;
        if applicants.is_empty() && reading.holdings.is_empty() {
            return Ok(BTreeMap::new());
        }
        let topics = reading.topics.as_ref().map_err(Obstacle::clone)?;
        let held = Vec::from_iter(reading.holdings.iter().map(|(holding, _)| holding.clone()));
        let in_use = InUse {
            topics: topics.by_name.keys().map(String::as_str).collect(),
            resources: users
                .rights
                .acls()
                .filter(|it| it.principal.starts_with("User:"))
                .map(|it| &*it.resource_name)
                .collect(),
            users: users.names().chain(cluster.super_users()).collect(),
            guests: reading.offers.iter().filter_map(|(own, offer)| offer.guest().filter(|it| it != own)).collect(),
        };
        // One whose resources are not known yet may have some.
        let unlisted = held.iter().map(|it| &*it.namespace).filter(|it| !reading.coverage.has(it));
        let applicants = applicants.iter().copied().chain(unlisted).collect();
        let laxity = admission::laxity(&cluster.resource, cluster.running.has_permissive_node);
        let mut verdict = admission::decide(
            &cluster.resource,
            laxity,
            namespaces.ok_or_else(unread)?,
            &applicants,
            held.clone(),
            &in_use,
        );
        // In this order, an operator that dies halfway leaves nothing without its record.
        reading.is_unfinished |= !self.evict(&mut verdict, cluster, users).await?;
        self.record(&verdict, cluster).await?;
        reading.holdings = verdict.holdings;
        Ok(verdict.standings)
    }

    /// Says whether the users of all lapsed holdings are gone. One that Kafka refuses holds up no other tenant.
    async fn evict(
        &self,
        verdict: &mut Verdict,
        cluster: &mut Cluster,
        users: &mut ActualUsers,
    ) -> Result<bool, Obstacle> {
        let mut is_done = true;
        for holding in verdict.lapsed.clone() {
            let namespace = &holding.namespace;
            let names = users.of(&holding);
            if let Err(refusal) = users.remove_all(&mut cluster.connection, &names).await? {
                warn!("cannot remove the users of {namespace} from {}: {}", self.names.cluster, refusal.message);
                verdict.put_off(&holding);
                is_done = false;
            } else if !names.is_empty() {
                let message = format!("Removing the users of the namespace {namespace}, which is no tenant any more");
                cluster.tell(&self.context, "TenantRemoved", message).await;
            }
        }
        Ok(is_done)
    }

    async fn record(&self, verdict: &Verdict, cluster: &mut Cluster) -> Result<(), Obstacle> {
        let granted = Vec::from_iter(verdict.granted.iter().map(Holding::to_acl));
        let forgotten =
            Vec::from_iter(verdict.forgotten.iter().flat_map(Holding::acls).filter(|it| !granted.contains(it)));
        if !granted.is_empty() {
            cluster.connection.create_acls(granted).await?.into_iter().collect::<Answer>()?;
        }
        if !forgotten.is_empty() {
            cluster.connection.delete_acls(forgotten).await?.into_iter().collect::<Answer>()?;
        }
        for Holding { namespace, prefix, .. } in &verdict.granted {
            cluster
                .tell(
                    &self.context,
                    "TenantAdmitted",
                    format!("Admitting the namespace {namespace}, with the prefix {prefix}"),
                )
                .await;
        }
        Ok(())
    }

    /// Says whether it has got to all that were due. Looking for drift gives way to any edit.
    async fn visit_in_turn(
        &mut self,
        reading: &mut Reading,
        bases: BTreeMap<String, Basis>,
        interval: Duration,
        inbox: &Inbox,
    ) -> bool {
        let began = Instant::now();
        let mut turns = Vec::new();
        for (namespace, basis) in bases {
            let last = self.visits.get(&namespace);
            // Rights that are shared come first, so that they hold by the time that their topic is Ready.
            let rank = match last {
                Some(last) if last.basis.shares != basis.shares || last.basis.standing != basis.standing => 0,
                _ if self.waiting.contains(&namespace) => 1,
                Some(last) if last.basis == basis && last.due > began => continue,
                _ => 2,
            };
            turns.push((rank, last.map(|last| last.due), namespace, basis));
        }
        turns.sort_by_key(|(rank, due, ..)| (*rank, *due));
        let mut has_looked_for_drift = false;
        for (rank, _, namespace, basis) in turns {
            if began.elapsed() > LONGEST_ROUND || has_looked_for_drift && !inbox.edited().is_empty() {
                return false;
            }
            has_looked_for_drift |= rank == 2;
            self.waiting.remove(&namespace);
            let [topics, users] = self.visit(reading, &namespace, &basis).await;
            let idle = if basis.standing == Standing::Owner { IDLE_INTERVAL } else { interval };
            let is_busy = match basis.standing {
                // Rounds go on meanwhile, and the first that has a verdict changes the basis.
                Standing::Unknown(_) => false,
                Standing::Owner if reading.is_unfinished => true,
                _ => topics.is_busy || users.is_busy,
            };
            let due = began + if is_busy { BUSY_INTERVAL } else { idle };
            self.visits.insert(namespace, Visit { basis, due, not_ready: [topics.not_ready, users.not_ready] });
        }
        true
    }

    async fn visit(&mut self, reading: &mut Reading, namespace: &str, basis: &Basis) -> [Summary; 2] {
        // Any of those may share a topic with this one.
        let holders = reading.holdings.iter().filter(|(_, is_admitted)| *is_admitted).map(|(it, _)| &*it.namespace);
        let is_busy = holders.chain([namespace, &self.names.namespace]).any(|it| reading.coverage.awaits(it));
        if is_busy || !reading.coverage.has(namespace) {
            return [Summary { is_busy, not_ready: 0 }; 2];
        }
        let [topics, users] =
            [Kind::Topic, Kind::User].map(|kind| self.catalog.objects(&self.names.key(), namespace, kind));
        let context = &self.context;
        if let Standing::Outsider(obstacle) | Standing::Unknown(obstacle) = &basis.standing {
            let access = match basis.standing {
                Standing::Unknown(_) => Access::Unknown,
                _ if reading.absence() == Some(Absence::Gone) => Access::Dormant,
                _ => Access::Ended,
            };
            return outsiders::tell(context, [&topics, &users], obstacle, access).await;
        }
        let Reading { cluster, topics: actual_topics, users: actual_users, holdings, .. } = reading;
        let tenancy = basis.standing.tenancy();
        let kept = tenancy.zip(actual_topics.as_ref().ok());
        let kept = kept.map(|(tenancy, actual)| remarks::kept_topics(actual, &tenancy.holding.prefix, &topics));
        let kept_topics = &kept.unwrap_or_default();
        let place = Place { namespace, tenancy, holdings, kept_topics, unknown_users: &basis.unknown_users };
        let usage = self.usage.as_ref().filter(|_| place.tenancy.is_some());
        let topics = topics::reconcile(context, &self.names, cluster, actual_topics, place, usage, &topics).await;
        let users = self.users.reconcile(cluster, actual_users, place, &basis.shares, usage, &users).await;
        [topics, users]
    }

    /// It runs beside the rounds, so that a silent broker delays no edit.
    fn survey_usage(&mut self, reading: &Reading, interval: Duration) {
        match self.survey.try_join_next() {
            Some(Ok(usage)) => self.usage = usage.or(self.usage.take()),
            Some(Err(error)) => warn!("cannot measure the tenants of {}: {error}", self.names.cluster),
            None => {}
        }
        let prefixes = Vec::from_iter(
            reading.holdings.iter().filter(|(_, is_admitted)| *is_admitted).map(|(it, _)| it.prefix.clone()),
        );
        let is_due = self.survey.is_empty() && !prefixes.is_empty() && self.next_survey <= Instant::now();
        if let Some(cluster) = reading.cluster.as_ref().ok().filter(|_| is_due) {
            self.next_survey = Instant::now() + interval / 2;
            let survey = Usage::survey(cluster.brokers.clone(), cluster.options.clone(), prefixes);
            self.survey
                .spawn(survey.map(|usage| usage.inspect_err(|error| debug!("cannot measure tenants: {error}")).ok()));
        }
    }

    fn note_warnings(&self, reading: &Reading, counts: &BTreeMap<String, usize>) {
        let namespaces = self.catalog.namespaces().filter(|_| self.context.platform.read_namespaces);
        let Some((tenants, namespaces)) = reading.tenants().zip(namespaces) else { return };
        let holders = reading.holdings.iter().map(|(holding, _)| &*holding.namespace);
        let holders = Vec::from_iter(holders.filter(|namespace| counts.contains_key(*namespace)));
        let warnings = remarks::selector_warnings(tenants, &self.names.namespace, &namespaces, &holders);
        self.context.memory.note_warnings(&self.names, warnings);
    }

    /// Anyone can name a cluster in a resource, so outsiders do not count.
    fn note_figures(&self, counts: &BTreeMap<String, usize>) {
        let counted = self.visits.iter().filter(|(namespace, visit)| {
            counts.contains_key(*namespace) && !matches!(visit.basis.standing, Standing::Outsider(_))
        });
        let not_ready = counted.map(|(_, visit)| visit.not_ready).reduce(|sum, it| [sum[0] + it[0], sum[1] + it[1]]);
        let figures = not_ready.map(|[topics_not_ready, users_not_ready]| Resources {
            topics_not_ready,
            users_not_ready,
            first_end: self.users.first_end(),
        });
        self.context.metrics.note_resources(&self.names, figures);
    }
}

fn bases(reading: &mut Reading, standings: BTreeMap<String, Standing>) -> BTreeMap<String, Basis> {
    let offers = std::mem::take(&mut reading.offers);
    // A share is not taken back for a passing doubt: without a verdict, no tenant is visited either.
    let prefix_of = |namespace: &str| match standings.get(namespace)? {
        Standing::Unknown(_) => {
            let mut admitted = reading.holdings.iter().filter(|(_, is_admitted)| *is_admitted);
            admitted.find(|(it, _)| it.namespace == namespace).map(|(it, _)| &*it.prefix)
        }
        known => known.prefix(),
    };
    let is_inside = |namespace: &str| !matches!(standings.get(namespace), None | Some(Standing::Outsider(_)));
    let exists = |user: &str| reading.roll.contains_key(user) && user.split('/').next().is_some_and(is_inside);
    let mut unknown = sharing::unknown_users(&offers, exists);
    let mut shares = sharing::shares(offers, prefix_of);
    let entrances = reading.cluster.as_ref().map(Cluster::entrances).unwrap_or_default();
    let basis = |(namespace, standing): (String, Standing)| {
        let shares = shares.remove(&namespace).unwrap_or_default();
        let unknown_users = unknown.remove(&namespace).unwrap_or_default();
        (namespace, Basis { standing, shares, unknown_users, entrances: entrances.clone() })
    };
    standings.into_iter().map(basis).collect()
}

fn unread() -> Obstacle {
    Obstacle::passing("Retrying", "The operator cannot tell yet whether this namespace is admitted.")
}
