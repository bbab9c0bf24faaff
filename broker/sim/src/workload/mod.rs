//! The clients of a run. They speak Kafka's protocol over the simulated network.

pub mod admin;
pub mod client;
mod consumer;
pub mod coordinator;
mod fetch;
mod member;
pub mod offsets;
pub mod producer;
pub mod sharer;
mod streams;
pub mod table;
pub mod transactions;
mod voters;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kraftd_wire::Offset;
use parking_lot::Mutex;

use crate::checks::{Invariant, Write};
use crate::cluster::Cluster;
pub use admin::{create_doomed_topic, delete_doomed_topic};
use client::Client;
pub use client::PATIENCE;
use consumer::Consumer;
use member::Member;
use sharer::Sharer;
use streams::Streamer;
use transactions::Transactor;
pub use voters::replace_disk;

/// Numbers the transactional writers apart from the others.
const FIRST_TRANSACTOR: u32 = 100;

const CALM_PAUSE_MS: u64 = 700;

/// The running clients.
#[derive(Default)]
pub struct Workload {
    is_ending: AtomicBool,
    working: Mutex<BTreeSet<String>>,
}

/// One client's part in the workload, which lasts until this is dropped.
pub struct Shift {
    workload: Arc<Workload>,
    name: String,
    has_had_last_round: AtomicBool,
}

impl Shift {
    /// Pauses between two rounds. Every client does one more after the workload is told to end, to show that it can.
    async fn goes_on(&self, client: &mut Client, longest_pause_ms: u64) -> bool {
        let is_ending = self.workload.is_ending.load(Ordering::Relaxed);
        if !is_ending {
            // A follower that fetches a batch at a time could otherwise stay behind the quickest producers for ever.
            let least = if client.cluster.is_recovering.load(Ordering::Relaxed) { CALM_PAUSE_MS } else { 0 };
            client.pause(longest_pause_ms.max(least)).await;
        }
        !self.has_had_last_round.swap(is_ending, Ordering::Relaxed)
    }
}

impl Drop for Shift {
    fn drop(&mut self) {
        self.workload.working.lock().remove(&self.name);
    }
}

impl Workload {
    /// Creates the plan's topics and starts its clients.
    pub async fn start(cluster: &Arc<Cluster>) -> Arc<Self> {
        let mut administrator = Client::new(cluster, "creator".to_owned());
        for (name, partitions) in &cluster.plan.topics {
            admin::create_topic(&mut administrator, name, *partitions).await;
        }
        for name in cluster.plan.topics_that_shrink() {
            admin::create_topic(&mut administrator, name, 1).await;
        }
        if cluster.plan.wipes_voters {
            voters::make_dynamic(&mut administrator).await;
        }
        if cluster.plan.sharers > 0 {
            sharer::create_group(&mut administrator).await;
        }
        let workload = Arc::new(Self::default());
        let partitions = cluster.plan.partitions();
        // The first partition has two producers, so that their batches interleave.
        for (writer, partition) in (0..).zip(partitions.iter().chain(partitions.first())) {
            let (client, shift) = workload.hire(cluster, format!("producer-{writer}"));
            cluster.history.lock().keep_from(partition, writer, Offset(0));
            cluster.spawn(producer::produce(client, writer, partition.clone(), shift));
        }
        for partition in partitions {
            let (client, shift) = workload.hire(cluster, format!("consumer-{partition}"));
            cluster.spawn(Consumer::new(client, partition, administrator.rng.bool()).follow(shift));
        }
        if let Some(compaction) = cluster.plan.table {
            let (client, shift) = workload.hire(cluster, "table-writer".to_owned());
            cluster.spawn(table::write(client, shift));
            let (client, shift) = workload.hire(cluster, "table-reader".to_owned());
            cluster.spawn(table::read(client, shift));
            if let Some(after) = compaction.ends_after {
                let (client, shift) = workload.hire(cluster, "table-owner".to_owned());
                cluster.spawn(table::end_compaction(client, after, shift));
            }
        }
        if cluster.plan.has_brief_topic {
            let (client, shift) = workload.hire(cluster, "brief-writer".to_owned());
            cluster.spawn(producer::produce_briefly(client, shift));
        }
        for writer in (FIRST_TRANSACTOR..).take(cluster.plan.transactors) {
            let (client, shift) = workload.hire(cluster, format!("transactor-{writer}"));
            cluster.spawn(Transactor::new(client, writer).run(shift));
        }
        for number in 0..cluster.plan.sharers {
            let (client, shift) = workload.hire(cluster, format!("sharer-{number}"));
            cluster.spawn(Sharer::new(client, number).run(shift));
        }
        if cluster.plan.commits_offsets {
            let (client, shift) = workload.hire(cluster, "committer".to_owned());
            let last = offsets::LastCommit::default();
            cluster.spawn(offsets::commit(client, shift, last.clone()));
            let (client, shift) = workload.hire(cluster, "onlooker".to_owned());
            cluster.spawn(offsets::read_back(client, shift, last));
        }
        for (number, protocol) in cluster.plan.members.iter().enumerate() {
            let (client, shift) = workload.hire(cluster, format!("member-{number}"));
            cluster.spawn(Member::new(client, number, *protocol).run(shift));
        }
        for number in 0..cluster.plan.streamers {
            let (client, shift) = workload.hire(cluster, format!("streamer-{number}"));
            cluster.spawn(Streamer::new(client, number).run(shift));
        }
        if !cluster.plan.chores.is_empty() {
            let (client, shift) = workload.hire(cluster, "administrator".to_owned());
            cluster.spawn(admin::do_chores(client, shift));
        }
        workload
    }

    fn hire(self: &Arc<Self>, cluster: &Arc<Cluster>, name: String) -> (Client, Shift) {
        self.working.lock().insert(name.clone());
        let shift = Shift { workload: self.clone(), name: name.clone(), has_had_last_round: AtomicBool::new(false) };
        (Client::new(cluster, name), shift)
    }

    pub fn end(&self) {
        self.is_ending.store(true, Ordering::Relaxed);
    }

    pub fn has_ended(&self) -> Result<(), String> {
        let working = self.working.lock();
        if working.is_empty() { Ok(()) } else { Err(format!("{working:?} cannot finish")) }
    }
}

/// Reads every partition and offset afresh, and compares them with all that clients were told.
pub async fn audit(cluster: &Arc<Cluster>) {
    let auditor = || Client::new(cluster, "auditor".to_owned());
    let mut shown = BTreeSet::new();
    for partition in cluster.plan.partitions() {
        let (records, committed) = Consumer::new(auditor(), partition.clone(), true).read_all().await;
        cluster.findings.note(cluster.history.lock().see_all(&partition, &records));
        if partition == sharer::partition() {
            let history = cluster.history.lock();
            cluster
                .findings
                .note(history.shares.see_all(records.range(history.start(&partition)..).map(|(at, _)| *at)));
        }
        // Replicas have the same batches, but each has its own index of aborted transactions.
        let replicas = if cluster.plan.transactors > 0 { cluster.quorum.lock().replicas(&partition) } else { vec![] };
        for replica in replicas {
            let (_, its) = Consumer::new(auditor(), partition.clone(), true).of_replica(replica).read_all().await;
            if let Some(id) = its.symmetric_difference(&committed).next() {
                let detail = format!("broker {replica} and the leader of {partition} differ on whether {id:?} shows");
                cluster.findings.violate(Invariant::TransactionsAreAtomic, detail);
            }
        }
        shown.extend(committed.into_iter().map(Write::Record));
    }
    let (mut client, groups) = (auditor(), cluster.history.lock().transactions.groups());
    for group in groups {
        if offsets::is_committed(&mut client, &group).await {
            shown.insert(Write::Offset(group));
        }
    }
    cluster.findings.note(cluster.history.lock().transactions.see_all(&shown));
    if cluster.plan.table.is_some() {
        let end = Consumer::new(auditor(), table::partition(), false).find_end().await;
        table::audit(&mut client, end).await;
    }
    let groups = cluster.history.lock().groups.clone();
    for group in groups {
        if !offsets::is_committed(&mut client, &group).await {
            cluster.findings.violate(Invariant::NoCommittedOffsetLost, format!("{group} has no offset"));
        }
    }
}
