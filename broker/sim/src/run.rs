//! One run from start to end, and many of them side by side.

use std::fmt;
use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::channel::oneshot;
use kraftd_node::Lane;
use parking_lot::Mutex;
use tracing::info;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;

use crate::bucket::Mood;
use crate::checks::{self, Event, Invariant, Reached, Violation};
use crate::cluster::Cluster;
use crate::executor::{Executor, Seat, Stuck, Thread};
use crate::faults;
use crate::full_disks::fill_disks;
use crate::plan::{Faults, Plan};
use crate::refusals;
use crate::workload::{self, Workload};

/// How long each step of starting or recovering may take, in virtual time.
pub(crate) const RECOVERY_LIMIT: Duration = Duration::from_secs(90);
/// Longer than a session, so that a late fencing still counts against the stall.
const AFTERMATH: Duration = Duration::from_secs(10);

/// What came of one run.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub plan: Plan,
    pub violation: Option<Violation>,
    pub reached: Reached,
    /// A digest of every step taken and every byte sent.
    pub trace: u64,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plan { seed, faults, sabotage, .. } = &self.plan;
        let Some(violation) = &self.violation else { return write!(f, "seed {seed} passed") };
        write!(f, "seed {seed}: {violation}\n  replay: cargo run --profile seeds -p kraftd-sim -- {seed} --log info")?;
        if *faults == Faults::DataStall {
            f.write_str(" --data-stall")?;
        }
        if self.plan.is_tiered {
            f.write_str(" --tiered")?;
        }
        match sabotage.as_ref().and_then(clap::ValueEnum::to_possible_value) {
            Some(name) => write!(f, " --sabotage {}", name.get_name()),
            None => Ok(()),
        }
    }
}

/// Runs the plan until it ends or an invariant breaks.
pub fn run(plan: Plan) -> Outcome {
    let executor = Executor::new(plan.seed);
    run_on(plan, executor, direct)
}

/// As [`run`], and prints what `filter` selects of the log, with virtual times.
pub fn run_with_log(plan: Plan, filter: EnvFilter) -> Outcome {
    let executor = Executor::new(plan.seed);
    with_log(&executor, filter, || run_on(plan, executor.clone(), direct))
}

pub(crate) fn with_log(executor: &Executor, filter: EnvFilter, run: impl FnOnce() -> Outcome) -> Outcome {
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).with_target(false);
    tracing::subscriber::with_default(log.with_timer(Stamp(executor.clone())).finish(), run)
}

/// Runs the plan of each seed, on every core, and hands each outcome to `take` as it comes.
pub fn run_many(seeds: Range<u64>, plan: impl Fn(u64) -> Plan + Sync, take: impl FnMut(Outcome) + Send) {
    let (seeds, take) = (Mutex::new(seeds), Mutex::new(take));
    let next = || seeds.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                std::iter::from_fn(next).map(|seed| run(plan(seed))).for_each(|outcome| take.lock()(outcome))
            });
        }
    });
}

struct Stamp(Executor);

impl FormatTime for Stamp {
    fn format_time(&self, writer: &mut Writer<'_>) -> fmt::Result {
        write!(writer, "{:10.6} {:<15}", self.0.elapsed().as_secs_f64(), self.0.current().to_string())
    }
}

/// Runs the plan's cluster until `direct` ends, which fails with what did not recover.
pub(crate) fn run_on<F>(plan: Plan, executor: Executor, direct: impl FnOnce(Arc<Cluster>) -> F) -> Outcome
where
    F: Future<Output = Result<(), String>> + Send + 'static,
{
    info!("{plan:?}");
    let cluster = Cluster::new(plan.clone(), executor.clone());
    let (done, mut is_done) = oneshot::channel();
    let directed = cluster.clone();
    let directing = direct(cluster.clone());
    cluster.spawn(async move {
        if let Err(detail) = directing.await {
            directed.findings.violate(Invariant::Recovers, detail);
        }
        done.send(()).ok();
    });
    while cluster.findings.violation().is_none() && is_done.try_recv() == Ok(None) {
        let what = match executor.step() {
            Ok(Some(Seat { node, thread: Thread::Lane(Lane::Data) | Thread::Pool(_) })) => {
                checks::inspect_replicas(&cluster, node);
                continue;
            }
            // No other thread may touch a partition, which is an invariant too.
            Ok(_) => continue,
            Err(Stuck::Panicked(message)) => format!("panicked: {message}"),
            Err(Stuck::Spinning) => "is one of tasks that wake each other without end".to_owned(),
            Err(Stuck::Idle) => "was the last to run".to_owned(),
        };
        cluster.findings.violate(Invariant::NoNodeFails, format!("a task of {} {what}", executor.current()));
    }
    let (violation, reached) = (cluster.findings.violation(), cluster.findings.reached());
    let outcome = Outcome { plan, violation, reached, trace: executor.trace() };
    cluster.dismantle();
    outcome
}

async fn direct(cluster: Arc<Cluster>) -> Result<(), String> {
    let cluster = &cluster;
    form(cluster).await?;
    let starting = cluster.executor.within(RECOVERY_LIMIT, Workload::start(cluster));
    let workload = starting.await.ok_or("the topics cannot be created")?;
    cluster.bucket.set_mood(if cluster.plan.faults == Faults::Random { Mood::Erratic } else { Mood::Sound });
    match cluster.plan.faults {
        Faults::Random => {
            refusals::perhaps_inject(cluster).await;
            faults::inject(cluster).await;
        }
        Faults::DataStall => stall(cluster).await,
        Faults::FullDisks => fill_disks(cluster).await,
    }
    recover(cluster, &workload).await
}

fn all_in_sync(cluster: &Cluster) -> Result<(), String> {
    cluster.plan.brokers.iter().try_for_each(|broker| checks::is_in_sync(cluster, *broker))
}

/// Starts every node, and waits until all brokers serve.
pub(crate) async fn form(cluster: &Arc<Cluster>) -> Result<(), String> {
    cluster.machines.keys().for_each(|id| cluster.start(*id));
    cluster.eventually(RECOVERY_LIMIT, || all_in_sync(cluster)).await
}

/// Requires the cluster to mend and its clients to finish, and reads everything back.
pub(crate) async fn recover(cluster: &Arc<Cluster>, workload: &Workload) -> Result<(), String> {
    let all_in_sync = || all_in_sync(cluster);
    info!("The faults have ended");
    cluster.is_recovering.store(true, Relaxed);
    cluster.bucket.set_mood(Mood::Sound);
    // With a few hundred bytes to a fetch, a follower that starts empty gains little on the producers.
    let fetch_bytes = cluster.plan.settings.get("replica.fetch.max.bytes").and_then(|it| it.parse::<u32>().ok());
    let is_slow = fetch_bytes.is_some_and(|bytes| bytes < 1000);
    cluster.eventually(RECOVERY_LIMIT * if is_slow { 4 } else { 1 }, all_in_sync).await?;
    workload.end();
    cluster.eventually(RECOVERY_LIMIT, || workload.has_ended()).await?;
    cluster.eventually(RECOVERY_LIMIT, || all_in_sync().and_then(|()| checks::have_converged(cluster))).await?;
    if cluster.plan.is_tiered {
        cluster.eventually(RECOVERY_LIMIT, || checks::is_tiering_at_rest(cluster)).await?;
    }
    Ok(cluster.executor.within(RECOVERY_LIMIT, workload::audit(cluster)).await.ok_or("the topics cannot be read")?)
}

async fn stall(cluster: &Arc<Cluster>) {
    let epochs =
        || cluster.machines.values().filter_map(|machine| Some(machine.node()?.shared().quorum.get().epoch)).max();
    let state = || (epochs(), cluster.findings.reached().count(Event::BrokerFenced));
    cluster.executor.sleep(AFTERMATH).await;
    let before = state();
    // A stall that let writes through would prove nothing. A client counts the answers that it has had only once it
    // gives up on the rest of its pipeline.
    let (grace, margin) = (workload::PATIENCE, Duration::from_secs(1));
    let acknowledged = || cluster.findings.reached().count(Event::RecordAcknowledged);
    let watch = async {
        cluster.executor.sleep(grace + margin).await;
        let at_first = acknowledged();
        cluster.executor.sleep(cluster.plan.duration - grace - margin * 2).await;
        assert_eq!(acknowledged(), at_first, "records were acknowledged during the stall");
    };
    futures::future::join(faults::stall_data(cluster), watch).await;
    cluster.executor.sleep(AFTERMATH).await;
    if state() != before {
        let detail = format!("(quorum epoch, fencings) went from {before:?} to {:?}", state());
        cluster.findings.violate(Invariant::StallCostsNoLeadership, detail);
    }
}
