//! Runs that follow a script, for states that random faults seldom reach.
//!
//! A scenario sets its state up, and asserts that it got there. Every invariant is checked meanwhile. Afterwards the
//! faults are lifted, the usual clients run, and the cluster must recover and pass the audit.

mod cold_reads;
mod compaction;
mod coordinators;
mod damage;
mod fencing;
mod forwarding;
mod full_disks;
mod producers;
mod quorum;
mod quotas;
mod replicas;
mod requests;
mod shares;
mod stage;
mod tiering;

use std::time::Duration;

use kraftd_wire::NodeId;
use tracing_subscriber::EnvFilter;

use crate::executor::Executor;
use crate::plan::Plan;
use crate::run::{self, RECOVERY_LIMIT};
use stage::Stage;

/// The brokers. The first leads the topic, and all hold it.
const A: NodeId = NodeId(0);
const B: NodeId = NodeId(1);
const C: NodeId = NodeId(2);
/// Further brokers, in the plans that have them.
const D: NodeId = NodeId(3);
const E: NodeId = NodeId(4);
const CONTROLLER: NodeId = NodeId(90);
/// The plan's topic, which has one partition.
const TOPIC: &str = "topic0";
const SECOND: Duration = Duration::from_secs(1);

/// A scenario must not depend on the order of tasks and packets, so it is played under several.
const SEEDS: u64 = 3;

/// Three brokers and a controller under Kafka's defaults and these settings, with no administrator.
fn plan(seed: u64, settings: &[(&'static str, &str)]) -> Plan {
    let all = [("log.dirs", "/data/0"), ("metadata.log.dir", "/metadata")].iter().chain(settings);
    Plan {
        brokers: vec![A, B, C],
        controllers: vec![CONTROLLER],
        release: None,
        synced_writes: false,
        short_timeouts: false,
        settings: all.map(|(key, value)| (*key, (*value).to_owned())).collect(),
        topics: [(TOPIC.to_owned(), 1)].into(),
        table: None,
        has_brief_topic: false,
        is_tiered: false,
        transactors: 0,
        sharers: 0,
        streamers: 0,
        members: Vec::new(),
        wipes_voters: false,
        chores: Vec::new(),
        damages_metadata: false,
        late_retries: true,
        ..Plan::new(seed)
    }
}

/// Plays `script` on the plan's cluster, once that has formed. `KRAFTD_LOG=info` prints the log.
#[track_caller]
fn play<F>(plan: impl Fn(u64) -> Plan, script: fn(Stage) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    for seed in 0..SEEDS {
        let executor = Executor::new(seed);
        let perform = || {
            run::run_on(plan(seed), executor.clone(), move |cluster| async move {
                run::form(&cluster).await?;
                let stage = Stage::new(&cluster);
                let scene = async {
                    stage.create_topics().await;
                    script(stage.clone()).await;
                    stage.clear();
                    stage.start_clients().await
                };
                let workload = cluster.executor.within(4 * RECOVERY_LIMIT, scene).await;
                run::recover(&cluster, &*workload.ok_or("the scenario does not end")?).await
            })
        };
        let outcome = match EnvFilter::try_from_env("KRAFTD_LOG") {
            Ok(filter) => run::with_log(&executor, filter, perform),
            Err(_) => perform(),
        };
        if let Some(violation) = outcome.violation {
            panic!("under seed {seed}: {violation}");
        }
    }
}

#[test]
#[should_panic(expected = "waited in vain until B leads")]
fn a_scenario_that_misses_its_state_fails() {
    play(
        |seed| plan(seed, &[]),
        |stage| async move { stage.until("B leads", || stage.state(TOPIC).leader == B).await },
    );
}
