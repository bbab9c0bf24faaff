//! `make operator-chaos`: random steps against the operator, under a checking load, each followed by five checks.

mod client;
mod judge;
mod load;
mod mirror;
mod objects;
mod outages;
mod schema;
mod step;
mod trial;

use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use fastrand::Rng;

pub use step::Kind;

use objects::{RESOURCES, kind_of};
use outages::Outages;
use schema::Schema;
use step::{Step, Tools};
use trial::Trial;

/// Then the next seed begins, on a fresh cluster.
const STEPS_OF_A_SEED: u32 = 25;

/// What a run came to.
#[derive(Debug, Default)]
pub struct Summary {
    pub steps: u32,
    /// The steps since the last failure.
    pub clean: u32,
    pub failures: Vec<String>,
    time: Duration,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { steps, clean, failures, time } = self;
        failures.iter().try_for_each(|failure| writeln!(f, "{failure}"))?;
        let mean = *time / (*steps).max(1);
        write!(
            f,
            "{steps} steps in {time:.0?}, {mean:.1?} each: {} failed, and the last {clean} passed",
            failures.len()
        )
    }
}

/// The load runs in this process, which only the project's own Kubernetes lets reach Services and volumes.
pub fn can_run() -> bool {
    rustix::system::uname().nodename() == c"hub"
}

/// Takes `steps` steps with faults of these kinds, and prints each. A failure ends its seed, and not the run.
pub fn run(first_seed: u64, steps: u32, kinds: &[Kind]) -> Summary {
    assert!(can_run(), "this needs the project's own Kubernetes; see docs/kubernetes-testing.md");
    let began = Instant::now();
    let schemas = RESOURCES.map(kind_of).map(|kind| (kind, Schema::of(kind))).into();
    let mut tools = Tools { outages: Outages::new(), schemas };
    let mut summary = Summary::default();
    let mut seed = first_seed;
    while summary.steps < steps {
        let taken = summary.steps;
        run_seed(seed, (steps - summary.steps).min(STEPS_OF_A_SEED), kinds, &mut tools, &mut summary);
        // If no cluster can be founded, further seeds would only say so again.
        if summary.steps == taken {
            break;
        }
        seed += 1;
    }
    Summary { time: began.elapsed(), ..summary }
}

fn run_seed(seed: u64, steps: u32, kinds: &[Kind], tools: &mut Tools, summary: &mut Summary) {
    let mut trial = Trial::begin(seed);
    let mut rng = Rng::with_seed(seed);
    let mut lines = String::new();
    // Step 0 is the founding.
    for number in 0..=steps {
        let began = Instant::now();
        let mut story =
            if number == 0 { vec![format!("found a cluster in {}", trial.cluster.name)] } else { Vec::new() };
        let kinds = if number == 0 { &[] } else { kinds };
        let step = || Step::new(&mut trial, tools, rng.fork(), &mut story).take(kinds);
        let failure = match panic::catch_unwind(AssertUnwindSafe(step)) {
            Ok(verdict) => verdict.err().map(|violation| violation.to_string()),
            Err(_) => Some("the test itself panicked".to_owned()),
        };
        let outcome = if failure.is_some() { "FAILED" } else { "ok" };
        let line = format!(
            "seed {seed} step {number:2} {:5.1}s {outcome}: {}",
            began.elapsed().as_secs_f32(),
            story.join("; ")
        );
        println!("{line}");
        lines += &format!("{line}\n");
        let Some(failure) = failure else {
            summary.steps += u32::from(number > 0);
            summary.clean += u32::from(number > 0);
            continue;
        };
        let directory = crate::target_dir().join(format!("e2e/operator-chaos/seed-{seed}"));
        fs::create_dir_all(&directory)
            .and_then(|()| fs::write(directory.join("steps.log"), lines + &failure))
            .expect("the target directory can be written");
        trial.save_evidence(&directory);
        tools.outages.heal();
        println!("  {failure}\n  The evidence is in {}", directory.display());
        summary.steps += u32::from(number > 0);
        summary.clean = 0;
        return summary.failures.push(format!("seed {seed} step {number}: {failure}"));
    }
}
