//! Runs the tasks of a whole cluster on one thread, in virtual time, in an order that the seed picks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures::future::{BoxFuture, Either, select};
use kraftd_node::{Lane, Pool};
use kraftd_wire::{Instant, NodeId};
use parking_lot::Mutex;

/// More steps than this at one instant are a loop that never waits.
const MAX_STEPS_AT_ONE_INSTANT: u32 = 100_000;

/// Which of a process's threads a task would run on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Thread {
    Main,
    Lane(Lane),
    Pool(Pool),
    /// The simulator's own, which no pause stops.
    Observer,
}

/// Whose a task is. Clients and faults belong to [`NodeId::NONE`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat {
    pub node: NodeId,
    pub thread: Thread,
}

impl Seat {
    pub const OUTSIDE: Self = Self { node: NodeId::NONE, thread: Thread::Observer };
}

impl fmt::Display for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.thread {
            Thread::Observer => f.write_str("simulator"),
            Thread::Main => write!(f, "node {} Main", self.node),
            Thread::Lane(lane) => write!(f, "node {} {lane:?}", self.node),
            Thread::Pool(pool) => write!(f, "node {} {pool:?}", self.node),
        }
    }
}

/// Which of a node's threads stand still.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freeze {
    Process,
    /// The data lane, and every pool that touches a data directory.
    Data,
    /// Only those pools, as behind a disk that takes writes into its cache and finishes nothing.
    Disk,
    /// Only the thread that compacts.
    #[cfg(test)]
    Background,
}

/// Why the executor cannot go on.
#[derive(Debug, PartialEq, Eq)]
pub enum Stuck {
    Panicked(String),
    Spinning,
    /// No task is ready and no timer is set.
    Idle,
}

struct Wakeup {
    task: usize,
    queued: AtomicBool,
    ready: Arc<Mutex<Vec<usize>>>,
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        if !self.queued.swap(true, Ordering::Relaxed) {
            self.ready.lock().push(self.task);
        }
    }
}

struct Task {
    seat: Seat,
    wakeup: Arc<Wakeup>,
    /// `None` while it is being polled.
    future: Option<BoxFuture<'static, ()>>,
}

struct State {
    now: Instant,
    rng: Rng,
    /// Indexes are never reused, so a late wake-up finds nothing.
    tasks: Vec<Option<Task>>,
    timers: BTreeMap<(Instant, u64), Waker>,
    timers_made: u64,
    frozen: BTreeSet<(NodeId, Freeze)>,
    parked: Vec<usize>,
    current: Seat,
    steps_at_this_instant: u32,
    trace: u64,
}

impl State {
    fn is_frozen(&self, seat: Seat) -> bool {
        let has = |freeze| self.frozen.contains(&(seat.node, freeze));
        match seat.thread {
            Thread::Observer => false,
            Thread::Main | Thread::Lane(Lane::Control) | Thread::Pool(Pool::Metadata) => has(Freeze::Process),
            Thread::Lane(Lane::Data) => has(Freeze::Process) || has(Freeze::Data),
            #[cfg(test)]
            Thread::Pool(Pool::Background) if has(Freeze::Background) => true,
            Thread::Pool(_) => has(Freeze::Process) || has(Freeze::Data) || has(Freeze::Disk),
        }
    }

    fn mix(&mut self, value: u64) {
        self.trace = (self.trace.rotate_left(5) ^ value).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }
}

/// A handle to the executor, its clock and its source of chance.
#[derive(Clone)]
pub struct Executor {
    state: Arc<Mutex<State>>,
    ready: Arc<Mutex<Vec<usize>>>,
}

impl Executor {
    pub fn new(seed: u64) -> Self {
        let state = State {
            now: Instant::ZERO,
            rng: Rng::with_seed(seed),
            tasks: Vec::new(),
            timers: BTreeMap::new(),
            timers_made: 0,
            frozen: BTreeSet::new(),
            parked: Vec::new(),
            current: Seat::OUTSIDE,
            steps_at_this_instant: 0,
            trace: 0,
        };
        Self { state: Arc::new(Mutex::new(state)), ready: Arc::default() }
    }

    pub fn now(&self) -> Instant {
        self.state.lock().now
    }

    pub fn elapsed(&self) -> Duration {
        self.now() - Instant::ZERO
    }

    /// The seat of the task that is running, or that ran last.
    pub fn current(&self) -> Seat {
        self.state.lock().current
    }

    /// A generator of the caller's own.
    pub fn rng(&self) -> Rng {
        self.state.lock().rng.fork()
    }

    /// A digest of every step so far and of all that was given to [`Executor::record`].
    pub fn trace(&self) -> u64 {
        self.state.lock().trace
    }

    pub fn record(&self, bytes: &[u8]) {
        self.state.lock().mix(kraftd_wire::batch::crc32c(bytes).into());
    }

    pub fn spawn(&self, seat: Seat, future: BoxFuture<'static, ()>) {
        let mut state = self.state.lock();
        let task = state.tasks.len();
        let wakeup = Arc::new(Wakeup { task, queued: AtomicBool::new(true), ready: self.ready.clone() });
        state.tasks.push(Some(Task { seat, wakeup, future: Some(future) }));
        self.ready.lock().push(task);
    }

    pub fn sleep_until(&self, deadline: Instant) -> Sleep {
        Sleep { state: self.state.clone(), deadline, timer: None }
    }

    pub fn sleep(&self, duration: Duration) -> Sleep {
        self.sleep_until(self.now() + duration)
    }

    /// What `work` gives, unless it takes longer than `limit`.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), self.sleep(limit)).await {
            Either::Left((value, _)) => Some(value),
            Either::Right(_) => None,
        }
    }

    pub fn freeze(&self, node: NodeId, freeze: Freeze) {
        self.state.lock().frozen.insert((node, freeze));
    }

    pub fn thaw(&self, node: NodeId, freeze: Freeze) {
        let mut state = self.state.lock();
        state.frozen.remove(&(node, freeze));
        self.ready.lock().append(&mut state.parked);
    }

    /// Drops every task whose seat `matches`.
    pub fn cancel(&self, matches: impl Fn(Seat) -> bool) {
        let mut state = self.state.lock();
        let cancelled: Vec<Task> =
            state.tasks.iter_mut().filter_map(|slot| slot.take_if(|task| matches(task.seat))).collect();
        // Their destructors cancel timers.
        drop(state);
        drop(cancelled);
    }

    /// Polls one task that is ready and gives its seat, or else moves the clock to the next timer.
    pub fn step(&self) -> Result<Option<Seat>, Stuck> {
        let mut state = self.state.lock();
        let picked = {
            let mut ready = self.ready.lock();
            let count = ready.len();
            // Drawn as 32 bits, so that a seed means the same on every platform.
            (count > 0).then(|| ready.swap_remove(state.rng.u32(..count as u32) as usize))
        };
        let Some(index) = picked else {
            let ((deadline, _), waker) = state.timers.pop_first().ok_or(Stuck::Idle)?;
            if deadline > state.now {
                (state.now, state.steps_at_this_instant) = (deadline, 0);
            }
            drop(state);
            waker.wake();
            return Ok(None);
        };
        let Some(seat) = state.tasks[index].as_ref().map(|task| task.seat) else { return Ok(None) };
        if state.is_frozen(seat) {
            state.parked.push(index);
            return Ok(None);
        }
        state.current = seat;
        state.mix(index as u64);
        state.steps_at_this_instant += 1;
        if state.steps_at_this_instant > MAX_STEPS_AT_ONE_INSTANT {
            return Err(Stuck::Spinning);
        }
        let task = state.tasks[index].as_mut().expect("it was there a moment ago");
        let (future, wakeup) = (task.future.take().expect("steps do not nest"), task.wakeup.clone());
        drop(state);
        self.poll(future, wakeup).map(|()| Some(seat))
    }

    fn poll(&self, mut future: BoxFuture<'static, ()>, wakeup: Arc<Wakeup>) -> Result<(), Stuck> {
        let index = wakeup.task;
        wakeup.queued.store(false, Ordering::Relaxed);
        let waker = Waker::from(wakeup);
        let polled = catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(&mut Context::from_waker(&waker))));
        let mut state = self.state.lock();
        match (&polled, &mut state.tasks[index]) {
            (Ok(Poll::Pending), Some(task)) => task.future = Some(future),
            (_, slot) => *slot = None,
        }
        drop(state);
        polled.map(drop).map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Stuck::Panicked(text.unwrap_or_default().to_owned())
        })
    }
}

/// Ends when the virtual clock reaches its deadline.
pub struct Sleep {
    state: Arc<Mutex<State>>,
    deadline: Instant,
    timer: Option<u64>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { state, deadline, timer } = self.get_mut();
        let mut state = state.lock();
        if *deadline <= state.now {
            // A task that sleeps in a loop until a time that has passed never yields, so `step` cannot catch it.
            state.steps_at_this_instant += 1;
            assert!(state.steps_at_this_instant <= 2 * MAX_STEPS_AT_ONE_INSTANT, "a task spins on a past deadline");
            return Poll::Ready(());
        }
        if *deadline != Instant::NEVER {
            state.timers_made += 1;
            let id = *timer.get_or_insert(state.timers_made);
            state.timers.insert((*deadline, id), context.waker().clone());
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(id) = self.timer {
            self.state.lock().timers.remove(&(self.deadline, id));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn run(executor: &Executor) -> Stuck {
        std::iter::repeat_with(|| executor.step()).find_map(Result::err).unwrap()
    }

    #[test]
    fn a_data_freeze_holds_the_data_lane_and_lets_the_control_lane_run() {
        let (executor, node, woken) = (Executor::new(1), NodeId(1), Arc::new(Mutex::new(Vec::new())));
        for lane in [Lane::Control, Lane::Data] {
            let (sleep, woken) = (executor.sleep(SECOND), woken.clone());
            let task = async move {
                sleep.await;
                woken.lock().push(lane);
            };
            executor.spawn(Seat { node, thread: Thread::Lane(lane) }, Box::pin(task));
        }
        executor.freeze(node, Freeze::Data);
        assert_eq!((run(&executor), executor.elapsed()), (Stuck::Idle, SECOND));
        assert_eq!(*woken.lock(), [Lane::Control]);
        executor.thaw(node, Freeze::Data);
        run(&executor);
        assert_eq!(*woken.lock(), [Lane::Control, Lane::Data]);
    }

    #[test]
    fn a_task_that_never_waits_is_reported() {
        let executor = Executor::new(1);
        let spin = std::future::poll_fn(|context| {
            context.waker().wake_by_ref();
            Poll::Pending
        });
        executor.spawn(Seat::OUTSIDE, Box::pin(spin));
        assert_eq!(run(&executor), Stuck::Spinning);
    }
}
