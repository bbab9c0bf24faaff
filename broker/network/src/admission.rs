//! Who gets in: how many connections may be open, in all and from one address, and the way past that for nodes.
//!
//! Only its first requests show whether a connection is a node's. So past a limit, a listener that nodes use takes
//! whoever comes on trial, in seats that are kept for this. A node keeps its seat, and anybody else is closed. When those
//! seats are taken too, a newcomer displaces one who is still on trial, so saying nothing holds no seat either.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kraftd_config::{BrokerConfig, broker};
use kraftd_wire::Instant;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::world::Runtime;

/// How long a connection on trial cannot be displaced: before its first byte, and then for its handshakes. Nothing is
/// accepted meanwhile, so longer times would let a crowd fill the kernel's queue in front of a node.
const SILENT_GRACE: Duration = Duration::from_millis(10);
const SPEAKING_GRACE: Duration = Duration::from_millis(100);
/// Of this many who have been on trial for longest, the one whose address has the most trials is displaced. An
/// address that has a node's connection comes last.
const CANDIDATES: usize = 32;

pub struct Admission {
    /// What the descriptors allow for whoever comes.
    capacity: usize,
    /// How many the listeners of nodes may have without a trial, however full the others are.
    floor: usize,
    /// The seats for trials, and for the nodes that have passed one.
    reserve: usize,
    open: Mutex<Open>,
    /// A trial has ended, or a seat of the reserve is free.
    changed: Notify,
}

#[derive(Default)]
struct Open {
    ordinary: usize,
    /// Those of them that are on the listeners of nodes.
    between_nodes: usize,
    reserved: usize,
    /// Those of them that have passed their trial.
    nodes: usize,
    by_address: BTreeMap<IpAddr, FromAddress>,
    trials: BTreeMap<Turn, (IpAddr, Arc<Notify>)>,
    trials_begun: u64,
}

#[derive(Default)]
struct FromAddress {
    ordinary: usize,
    all: usize,
    on_trial: usize,
    /// Those that have shown themselves to be a node's, within the limits or past them.
    nodes: usize,
}

/// From when a connection on trial can be displaced, and its number.
type Turn = (Instant, u64);

/// One connection's place. Dropping it frees that.
pub struct Seat {
    admission: Arc<Admission>,
    address: IpAddr,
    is_between_nodes: bool,
    /// `None` for one that is within the limits.
    trial: Option<Trial>,
    /// Is set once a request has shown whose the connection is.
    is_node: OnceLock<bool>,
}

struct Trial {
    /// The limit that was in the way.
    obstacle: String,
    turn: Mutex<Turn>,
    displaced: Arc<Notify>,
}

enum Decision {
    Seated(Seat),
    Refused(String),
    /// Ask again then, or when something has changed.
    Wait(Instant),
}

/// The limits that the settings give, with host names resolved.
#[derive(Default)]
pub struct Rules {
    total: usize,
    per_address: usize,
    overrides: Vec<(String, usize)>,
    resolved: BTreeMap<IpAddr, usize>,
}

impl Rules {
    /// Follows a change of the settings. Names are looked up only when the overrides have changed.
    pub async fn update(&mut self, settings: &BrokerConfig, runtime: &dyn Runtime) {
        let count = |number: i32| usize::try_from(number).unwrap_or_default();
        self.total = count(settings.get(broker::MAX_CONNECTIONS));
        self.per_address = count(settings.get(broker::MAX_CONNECTIONS_PER_IP));
        let overrides = settings.connection_limits_by_host().unwrap_or_default();
        if overrides == self.overrides {
            return;
        }
        self.resolved.clear();
        for (host, limit) in &overrides {
            match runtime.resolve(host).await {
                Ok(addresses) => self.resolved.extend(addresses.iter().map(|address| (address.to_canonical(), *limit))),
                Err(error) => {
                    tracing::warn!("max.connections.per.ip.overrides has {host:?}, which is unknown: {error}")
                }
            }
        }
        self.overrides = overrides;
    }
}

impl Admission {
    pub fn new(capacity: usize, reserved: usize) -> Arc<Self> {
        let floor = reserved / 4;
        Arc::new(Self { capacity, floor, reserve: reserved - floor, open: Mutex::default(), changed: Notify::new() })
    }

    /// Gives a connection a seat, or says which limit is in its way. It waits only while another is displaced.
    ///
    /// `passed_limit` is one that the caller has found it to be past.
    pub async fn enter(
        self: &Arc<Self>,
        address: IpAddr,
        rules: &Rules,
        is_between_nodes: bool,
        passed_limit: Option<&str>,
        runtime: &dyn Runtime,
    ) -> Result<Seat, String> {
        loop {
            let changed = pin!(self.changed.notified());
            let deadline = match self.decide(address, rules, is_between_nodes, passed_limit, runtime.now()) {
                Decision::Seated(seat) => return Ok(seat),
                Decision::Refused(obstacle) => return Err(obstacle),
                Decision::Wait(deadline) => deadline,
            };
            futures::future::select(changed, runtime.sleep_until(deadline)).await;
        }
    }

    fn decide(
        self: &Arc<Self>,
        address: IpAddr,
        rules: &Rules,
        is_between_nodes: bool,
        passed_limit: Option<&str>,
        now: Instant,
    ) -> Decision {
        let open = &mut *self.open.lock();
        let trial = match self.obstacle(open, address, rules, is_between_nodes).or(passed_limit.map(str::to_owned)) {
            None => None,
            Some(obstacle) if !is_between_nodes || open.nodes >= self.reserve => return Decision::Refused(obstacle),
            Some(_) if open.reserved >= self.reserve => return Decision::Wait(open.displace(now)),
            Some(obstacle) => Some(open.begin_trial(address, obstacle, now)),
        };
        let from_there = open.by_address.entry(address).or_default();
        from_there.all += 1;
        from_there.on_trial += usize::from(trial.is_some());
        if trial.is_none() {
            from_there.ordinary += 1;
            open.ordinary += 1;
            open.between_nodes += usize::from(is_between_nodes);
        }
        Decision::Seated(Seat { admission: self.clone(), address, is_between_nodes, trial, is_node: OnceLock::new() })
    }

    /// As in Kafka, `max.connections` does not hold on the listeners of nodes.
    fn obstacle(&self, open: &Open, address: IpAddr, rules: &Rules, is_between_nodes: bool) -> Option<String> {
        let from_there = open.by_address.get(&address).map_or(0, |it| it.ordinary);
        let is_below_floor = is_between_nodes && open.between_nodes < self.floor;
        if open.ordinary >= self.capacity && !is_below_floor {
            return Some(format!("{} connections are open, which is all that `ulimit -n` has room for", open.ordinary));
        }
        if open.ordinary >= rules.total && !is_between_nodes {
            return Some(format!("max.connections is {}", rules.total));
        }
        (from_there >= rules.resolved.get(&address).copied().unwrap_or(rules.per_address))
            .then(|| format!("this address has {from_there} connections, all that max.connections.per.ip allows"))
    }
}

impl Open {
    fn begin_trial(&mut self, address: IpAddr, obstacle: String, now: Instant) -> Trial {
        self.reserved += 1;
        self.trials_begun += 1;
        let turn = (now + SILENT_GRACE, self.trials_begun);
        let displaced = Arc::new(Notify::new());
        self.trials.insert(turn, (address, displaced.clone()));
        Trial { obstacle, turn: Mutex::new(turn), displaced }
    }

    /// Tells one who is on trial to go, or else gives the time from which that is fair. Its seat is free only when it
    /// has closed its socket.
    fn displace(&mut self, now: Instant) -> Instant {
        let is_one_leaving = self.trials.len() + self.nodes < self.reserved;
        let rank = |address| self.by_address.get(address).map(|it| (it.nodes > 0, std::cmp::Reverse(it.on_trial)));
        let chosen = self.trials.iter().take(CANDIDATES).min_by_key(|(_, (address, _))| rank(address));
        let Some((&turn, (_, displaced))) = chosen.filter(|_| !is_one_leaving) else { return Instant::NEVER };
        if now < turn.0 {
            return turn.0;
        }
        displaced.notify_one();
        self.trials.remove(&turn);
        Instant::NEVER
    }
}

impl Seat {
    fn pending_trial(&self) -> Option<&Trial> {
        self.trial.as_ref().filter(|_| !self.is_node())
    }

    fn is_node(&self) -> bool {
        self.is_node.get() == Some(&true)
    }

    /// Whether it matters whose the connection is, and no request has shown that yet.
    pub fn awaits_verdict(&self) -> bool {
        self.is_between_nodes && self.is_node.get().is_none()
    }

    pub fn note_client(&self) {
        _ = self.is_node.set(false);
    }

    /// The limit that this connection is past, until it has shown itself to be a node's.
    pub fn obstacle(&self) -> Option<&str> {
        self.pending_trial().map(|trial| trial.obstacle.as_str())
    }

    /// Gives a connection on trial the time for its handshakes.
    pub fn note_first_byte(&self, now: Instant) {
        let Some(trial) = self.pending_trial() else { return };
        let mut open = self.admission.open.lock();
        let mut turn = trial.turn.lock();
        if let Some(entry) = open.trials.remove(&turn) {
            turn.0 = now + SPEAKING_GRACE;
            open.trials.insert(*turn, entry);
        }
    }

    /// Ends the trial of a node, if it has one. If it has just been displaced it stays, and another must go.
    pub fn note_node(&self) {
        if self.is_node.set(true).is_err() {
            return;
        }
        let mut open = self.admission.open.lock();
        let from_there = open.by_address.entry(self.address).or_default();
        from_there.nodes += 1;
        let Some(trial) = &self.trial else { return };
        from_there.on_trial -= 1;
        open.trials.remove(&trial.turn.lock());
        open.nodes += 1;
        drop(open);
        self.admission.changed.notify_waiters();
    }

    /// Ends, with the reason, when the connection must go: it is still on trial, and displaced or out of `time`.
    pub async fn lost(&self, time: impl Future<Output = ()>) -> String {
        if let Some(trial) = self.pending_trial() {
            futures::future::select(pin!(trial.displaced.notified()), pin!(time)).await;
        }
        match self.obstacle() {
            Some(obstacle) => obstacle.to_owned(),
            None => std::future::pending().await,
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut open = self.admission.open.lock();
        let from_there = open.by_address.entry(self.address).or_default();
        from_there.all -= 1;
        from_there.on_trial -= usize::from(self.pending_trial().is_some());
        from_there.nodes -= usize::from(self.is_node());
        from_there.ordinary -= usize::from(self.trial.is_none());
        if from_there.all == 0 {
            open.by_address.remove(&self.address);
        }
        let Some(trial) = &self.trial else {
            open.ordinary -= 1;
            open.between_nodes -= usize::from(self.is_between_nodes);
            return;
        };
        open.trials.remove(&trial.turn.lock());
        open.reserved -= 1;
        open.nodes -= usize::from(self.is_node());
        drop(open);
        self.admission.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const START: Instant = Instant::ZERO;

    fn knock(admission: &Arc<Admission>, host: u8, is_between_nodes: bool, now: Instant) -> Decision {
        let rules = Rules { total: usize::MAX, per_address: usize::MAX, ..Rules::default() };
        admission.decide([10, 0, 0, host].into(), &rules, is_between_nodes, None, now)
    }

    fn seat(admission: &Arc<Admission>, host: u8, is_between_nodes: bool) -> Seat {
        let Decision::Seated(seat) = knock(admission, host, is_between_nodes, START) else { panic!("no seat") };
        seat
    }

    fn is_displaced(seat: &Seat) -> bool {
        seat.lost(std::future::pending()).now_or_never().is_some()
    }

    #[test]
    fn a_crowd_on_another_listener_leaves_room_on_that_of_the_nodes() {
        let admission = Admission::new(1, 4);
        let _client = seat(&admission, 1, false);
        assert!(matches!(knock(&admission, 1, false, START), Decision::Refused(_)));
        let within_floor = seat(&admission, 2, true);
        assert_eq!(within_floor.obstacle(), None);
        assert!(seat(&admission, 2, true).obstacle().is_some());
    }

    #[test]
    fn a_newcomer_displaces_one_from_the_busiest_address_once_that_has_had_its_time() {
        let admission = Admission::new(0, 3);
        let [lone, first, second] = [1, 2, 2].map(|host| seat(&admission, host, true));
        first.note_first_byte(START);
        let due = START + SILENT_GRACE;
        assert!(matches!(knock(&admission, 3, true, START), Decision::Wait(until) if until == due));
        assert!(!is_displaced(&second));
        for _ in 0..2 {
            assert!(matches!(knock(&admission, 3, true, due), Decision::Wait(Instant::NEVER)));
        }
        assert_eq!([&lone, &first, &second].map(is_displaced), [false, false, true]);
        drop(second);
        assert!(matches!(knock(&admission, 3, true, due), Decision::Seated(_)));
    }

    #[test]
    fn connections_within_the_limits_do_not_count_against_an_address() {
        let admission = Admission::new(3, 3);
        let _within = [1, 1, 1].map(|host| seat(&admission, host, true));
        let trials = [1, 2, 2].map(|host| seat(&admission, host, true));
        knock(&admission, 3, true, START + SILENT_GRACE);
        assert_eq!(trials.each_ref().map(is_displaced), [false, true, false]);
    }

    #[test]
    fn an_address_is_displaced_last_while_it_has_a_nodes_connection() {
        let admission = Admission::new(1, 3);
        let node = seat(&admission, 1, true);
        node.note_node();
        let [first, second, stranger] = [1, 1, 2].map(|host| seat(&admission, host, true));
        knock(&admission, 3, true, START + SILENT_GRACE);
        assert_eq!([&first, &second, &stranger].map(is_displaced), [false, false, true]);
        drop((node, stranger));
        let [_within, stranger] = [3, 2].map(|host| seat(&admission, host, true));
        knock(&admission, 3, true, START + SILENT_GRACE);
        assert_eq!([&first, &second, &stranger].map(is_displaced), [true, false, false]);
    }

    #[test]
    fn a_node_is_never_displaced_and_its_seat_is_free_when_it_leaves() {
        let admission = Admission::new(0, 1);
        let node = seat(&admission, 1, true);
        let late = START + SPEAKING_GRACE;
        assert!(matches!(knock(&admission, 2, true, late), Decision::Wait(_)));
        node.note_node();
        assert!(matches!(knock(&admission, 2, true, late), Decision::Refused(_)));
        assert!(!is_displaced(&node));
        drop(node);
        drop(seat(&admission, 2, true));
        assert!(admission.open.lock().by_address.is_empty());
    }
}
