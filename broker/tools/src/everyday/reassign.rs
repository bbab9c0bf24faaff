//! `kraftd reassign`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args, Subcommand};
use futures::future::join_all;
use kraftd_client::admin::{Edit, ReplicationFactor, Resource, by_topic};
use kraftd_placement::{Candidate, Weighed, rebalance};
use kraftd_wire::{NodeId, TopicPartition};
use serde_json::json;

use super::plan::{self, Plan};
use crate::output::{Output, Table, count, fail_if_any, first_few, ids, note, row, size};
use crate::progress;
use crate::remote::{Cluster, Partition, View};

const THROTTLED: [&str; 2] = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
pub const RATES: [&str; 2] = ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Subcommand)]
pub enum Action {
    /// Propose a plan that spreads topics evenly over brokers, with few moves. With --output json, the plan alone is printed
    Generate(Generate),
    /// Start the moves of a plan
    Execute {
        #[command(flatten)]
        file: PlanFile,
        /// The most that a broker sends or takes for the moves. `verify` lifts it
        #[arg(long, value_name = "BYTES_PER_SECOND", value_parser = clap::value_parser!(i64).range(1..))]
        throttle: Option<i64>,
        /// Go ahead although other moves are under way, as to change the throttle
        #[arg(long)]
        additional: bool,
    },
    /// Show whether a plan has been carried out, and then lift its throttle. It fails while any move is unfinished
    Verify {
        #[command(flatten)]
        file: PlanFile,
        /// Show progress until the moves have ended
        #[arg(long)]
        wait: bool,
        /// Leave the throttle in place
        #[arg(long)]
        preserve_throttles: bool,
    },
    /// Show the moves that are under way
    List,
    /// Take back the unfinished moves of a plan, and lift its throttle
    Cancel(PlanFile),
}

#[derive(Args)]
pub struct PlanFile {
    /// The plan, in Kafka's JSON; - for standard input
    #[arg(long, value_name = "FILE")]
    reassignment_json_file: PathBuf,
}

#[derive(Args)]
#[command(group = ArgGroup::new("topics").required(true))]
pub struct Generate {
    /// A topic to move; may be repeated
    #[arg(long, group = "topics")]
    topic: Vec<String>,
    /// The topics, in Kafka's JSON; - for standard input
    #[arg(long, group = "topics", value_name = "FILE")]
    topics_to_move_json_file: Option<PathBuf>,
    /// The brokers to spread them over
    #[arg(long, required = true, value_name = "ID,...", value_delimiter = ',')]
    broker_list: Vec<i32>,
    /// Take no notice of racks
    #[arg(long)]
    disable_rack_aware: bool,
}

impl Action {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        match self {
            Self::Generate(flags) => flags.run(cluster, output).await,
            Self::Execute { file, throttle, additional } => {
                execute(cluster, &file.read()?, throttle, additional, output).await
            }
            Self::Verify { file, wait, preserve_throttles } => {
                let plan = file.read()?;
                if wait {
                    follow(cluster, &plan).await?;
                }
                verify(cluster, &plan, preserve_throttles, output).await
            }
            Self::List => {
                let mut table = Table::new(&["topic", "partition", "replicas", "adding", "removing"]);
                for (name, it) in cluster.reassignments().await? {
                    let [all, adding, removing] = [it.replicas, it.adding_replicas, it.removing_replicas];
                    row!(table, &*name.topic, name.partition, ids(&all), ids(&adding), ids(&removing));
                }
                Ok(table.print(output, "No move is under way.")?)
            }
            Self::Cancel(file) => {
                let plan = file.read()?;
                let moves = cluster.reassignments().await?;
                let moving = Vec::from_iter(plan.keys().filter(|name| moves.contains_key(name)));
                alter(cluster, moving.iter().map(|name| (*name, None))).await?;
                lift_throttle(cluster, &plan).await?;
                let json = json!({"cancelled": Vec::from_iter(moving.iter().map(ToString::to_string))});
                Ok(output.either(format!("Cancelled {}.", count(moving.len(), "move")), &json)?)
            }
        }
    }
}

impl PlanFile {
    fn read(&self) -> Result<Plan> {
        plan::read_plan(&self.reassignment_json_file)
    }
}

impl Generate {
    async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let topics = self.topics_to_move_json_file.as_deref().map_or(Ok(self.topic), plan::read_topics)?;
        let view = cluster.view().await?;
        let candidate = |id: i32| {
            let running = || format!("Broker {id} is not running. These are: {}.", first_few(view.brokers.keys()));
            let rack = view.brokers.get(&NodeId(id)).with_context(running)?.rack.as_deref();
            Ok(Candidate { id: NodeId(id), rack: rack.filter(|_| !self.disable_rack_aware), fenced: false })
        };
        let brokers = BTreeSet::from_iter(self.broker_list).into_iter().map(candidate).collect::<Result<Vec<_>>>()?;
        let topics = BTreeSet::from_iter(topics.iter().map(String::as_str));
        let moves = cluster.reassignments().await?;
        let settled = |it: &Partition| {
            let is_staying = |id: &NodeId| moves.get(&it.name).is_none_or(|it| !it.removing_replicas.contains(id));
            (it.name.clone(), it.replicas.iter().copied().filter(is_staying).collect())
        };
        let all: Plan = view.partitions().map(settled).collect();
        let mut current = Plan::new();
        for topic in &topics {
            for Partition { name, .. } in &view.topic(topic)?.partitions {
                let factor = all[name].len();
                let given = count(brokers.len(), "broker");
                ensure!(factor <= brokers.len(), "{topic} has {factor} replicas, but --broker-list names {given}.");
                current.insert(name.clone(), all[name].clone());
            }
        }
        // The other topics count towards the brokers' load. Sizes do not, so that the same question gets the same plan.
        let weighed = Vec::from_iter(all.iter().map(|(name, replicas)| Weighed {
            topic: &name.topic,
            replicas,
            bytes: 0,
            pinned: !topics.contains(&*name.topic),
        }));
        let names = Vec::from_iter(all.keys());
        let mut proposed = current.clone();
        proposed.extend(rebalance(&brokers, &weighed).into_iter().map(|(at, replicas)| (names[at].clone(), replicas)));
        let current = plan::to_json(&current);
        let proposed = plan::to_json(&proposed);
        let text = format!(
            "Current partition replica assignment\n{current}\n\nProposed partition reassignment configuration\n{proposed}"
        );
        Ok(output.either(text, &proposed)?)
    }
}

async fn execute(cluster: &Cluster, plan: &Plan, rate: Option<i64>, additional: bool, output: Output) -> Result<()> {
    let view = cluster.view().await?;
    let moves = cluster.reassignments().await?;
    if !additional && !moves.is_empty() {
        bail!("Moves are under way: {}. Wait for them, or add --additional.", first_few(moves.keys()));
    }
    let mut before = Plan::new();
    for (name, replicas) in plan {
        let mut present = view.partition(name)?.replicas.clone();
        present.retain(|id| moves.get(name).is_none_or(|it| !it.adding_replicas.contains(id)));
        if let Some(id) = replicas.iter().find(|id| !view.brokers.contains_key(id) && !present.contains(id)) {
            bail!("The plan moves {name} to broker {id}, which is not running. Nothing was changed.");
        }
        before.insert(name.clone(), present);
    }
    if let Some(rate) = rate {
        throttle(cluster, &view, &before, plan, rate).await?;
    }
    let started = alter(cluster, plan.iter().map(|(name, replicas)| (name, Some(replicas.clone())))).await;
    // Also after a failure, since the other moves have begun.
    let undo = plan::to_json(&before);
    output.either(format!("This plan undoes it:\n{undo}"), &undo)?;
    started?;
    let lifts = if rate.is_some() { ", and then lifts the throttle" } else { "" };
    note(format!("Started {}. `reassign verify --wait` follows them{lifts}.", count(plan.len(), "move")));
    Ok(())
}

async fn alter(cluster: &Cluster, targets: impl Iterator<Item = (&TopicPartition, Option<Vec<NodeId>>)>) -> Result<()> {
    let moves = Vec::from_iter(targets.map(|(name, replicas)| (name.clone(), replicas)));
    let verdicts = cluster.ask(async |it| it.reassign(&moves, ReplicationFactor::MayChange).await).await??;
    let failures = verdicts.into_iter().filter_map(|(name, verdict)| Some(format!("{name}: {}", verdict.err()?)));
    fail_if_any(&Vec::from_iter(failures))
}

/// Slows what the present replicas send and the new ones take. Replicas in the ISR are never held back by it.
async fn throttle(cluster: &Cluster, view: &View, before: &Plan, plan: &Plan, rate: i64) -> Result<()> {
    let sides = by_topic(plan.iter().map(|(name, replicas)| {
        let entry = |id: &NodeId| format!("{}:{id}", name.partition);
        let new = replicas.iter().filter(|id| !before[name].contains(id));
        (name, [Vec::from_iter(before[name].iter().map(entry)), new.map(entry).collect()])
    }));
    for (topic, sides) in sides {
        let lists = [0, 1].map(|side| Vec::from_iter(sides.iter().flat_map(|it| it[side].clone())).join(","));
        let edits = THROTTLED.iter().zip(&lists).filter(|(_, list)| !list.is_empty());
        let edits = Vec::from_iter(edits.map(|(key, list)| Edit::Append(key, list)));
        cluster.edit_settings(&Resource::Topic(topic), &edits).await?;
    }
    let rate = rate.to_string();
    let involved = BTreeSet::from_iter(before.values().chain(plan.values()).flatten());
    for broker in involved.into_iter().filter(|id| view.brokers.contains_key(id)) {
        cluster.edit_settings(&Resource::Broker(*broker), &RATES.map(|key| Edit::Set(key, &rate))).await?;
    }
    Ok(())
}

/// Leaves in place what other moves still need.
async fn lift_throttle(cluster: &Cluster, plan: &Plan) -> Result<()> {
    let view = cluster.view().await?;
    let moves = cluster.reassignments().await?;
    let is_idle = |topic: &&str| view.topics.contains_key(*topic) && !moves.keys().any(|it| &*it.topic == *topic);
    for topic in BTreeSet::from_iter(plan.keys().map(|name| &*name.topic)).into_iter().filter(is_idle) {
        cluster.edit_settings(&Resource::Topic(topic.to_owned()), &THROTTLED.map(Edit::Delete)).await?;
    }
    for broker in view.brokers.keys().filter(|id| !moves.values().any(|it| it.replicas.contains(id))) {
        cluster.edit_settings(&Resource::Broker(*broker), &RATES.map(Edit::Delete)).await?;
    }
    Ok(())
}

async fn follow(cluster: &Cluster, plan: &Plan) -> Result<()> {
    loop {
        let mut moves = cluster.patiently(async || cluster.reassignments().await).await?;
        moves.retain(|name, _| plan.contains_key(name));
        if moves.is_empty() {
            return Ok(());
        }
        let view = cluster.patiently(async || cluster.view().await).await?;
        let sizes = sizes(cluster, &view).await;
        let mut left = 0;
        for (name, it) in &moves {
            let on = |broker: &NodeId| sizes.get(&(name.clone(), *broker)).copied().unwrap_or(0);
            let whole = it.replicas.iter().map(on).max().unwrap_or(0);
            left = it.adding_replicas.iter().fold(left, |left: i64, id| left.saturating_add(whole - on(id)));
        }
        let done = plan.len() - moves.len();
        let text = format!("{done} of {} moved; {} left to copy", count(plan.len(), "partition"), size(left));
        progress::part(done as u64, plan.len() as u64, text);
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// The bytes of each replica, as far as the brokers say.
async fn sizes(cluster: &Cluster, view: &View) -> BTreeMap<(TopicPartition, NodeId), i64> {
    let mut sizes = BTreeMap::new();
    for (broker, dirs) in view.brokers.keys().zip(join_all(view.brokers.keys().map(|id| cluster.log_dirs(*id))).await) {
        for topic in dirs.into_iter().flatten().flat_map(|dir| dir.topics) {
            for it in topic.partitions.iter().filter(|it| !it.is_future_key) {
                let name = TopicPartition::new(topic.name.as_str(), it.partition_index);
                sizes.insert((name, *broker), it.partition_size.max(0));
            }
        }
    }
    sizes
}

async fn verify(cluster: &Cluster, plan: &Plan, preserve_throttles: bool, output: Output) -> Result<()> {
    let moves = cluster.reassignments().await?;
    let differs =
        |view: &View, name| !moves.contains_key(name) && view.partition(name).is_ok_and(|it| it.replicas != plan[name]);
    let mut view = cluster.view().await?;
    // A broker hears of a move's end a moment after the controller.
    if plan.keys().any(|name| differs(&view, name)) {
        tokio::time::sleep(2 * POLL_INTERVAL).await;
        view = cluster.view().await?;
    }
    let mut table = Table::new(&["topic", "partition", "state", "replicas", "planned"]);
    let mut unfinished = 0;
    for (name, planned) in plan {
        let replicas = &view.partition(name)?.replicas;
        let state = match moves.contains_key(name) {
            true => "Moving",
            false if replicas == planned => "Complete",
            false => "NotAsPlanned",
        };
        unfinished += usize::from(state != "Complete");
        row!(table, &*name.topic, name.partition, state, ids(replicas), ids(planned));
    }
    table.print(output, "")?;
    if !preserve_throttles && !plan.keys().any(|name| moves.contains_key(name)) {
        lift_throttle(cluster, plan).await.context("cannot lift the throttle")?;
    }
    ensure!(unfinished == 0, "Not complete: {unfinished} of {}.", count(plan.len(), "partition"));
    Ok(())
}
