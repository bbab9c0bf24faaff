//! `kraftd transactions`, with the flags of `kafka-transactions.sh` (KIP-664).

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use kraftd_client::admin::{Transaction, printable};
use kraftd_protocol::ListTransactionsRequest;
use kraftd_wire::{NodeId, Offset, TopicPartition};
use serde_json::json;

use crate::output::{Output, Table, note, row};
use crate::remote::Cluster;
use crate::remote::transactions::Writer;

const MINUTE_MS: i64 = 60_000;

#[derive(Subcommand)]
pub enum Action {
    /// List the transactional ids and their states
    List(Filter),
    /// Show what the coordinator knows of a transactional id
    Describe(Id),
    /// Show the producers that a partition remembers, and where their open transactions begin
    DescribeProducers {
        #[command(flatten)]
        place: Place,
        /// Ask this replica [default: the leader]
        #[arg(long, value_name = "ID")]
        broker_id: Option<i32>,
    },
    /// Find open transactions that no coordinator will ever end. They hold read_committed consumers back
    FindHanging(Search),
    /// Abort a hanging transaction in one partition
    Abort(Abort),
    /// Have the coordinator abort a transactional id's transaction everywhere, and fence its producer
    #[command(alias = "forceTerminateTransaction")]
    Terminate(Id),
}

#[derive(Args)]
pub struct Id {
    /// The producer's transactional.id
    #[arg(long, alias = "transactionalId", value_name = "ID")]
    transactional_id: String,
}

#[derive(Args)]
pub struct Place {
    /// The partition's topic
    #[arg(long)]
    topic: String,
    /// Its number
    #[arg(long)]
    partition: i32,
}

#[derive(Args)]
pub struct Filter {
    /// Only those in this state, such as Ongoing; may be repeated
    #[arg(long)]
    state: Vec<String>,
    /// Only those whose transaction began longer ago than this
    #[arg(long, value_name = "MS", allow_negative_numbers = true)]
    duration_filter: Option<i64>,
    /// Only those whose id matches this regular expression
    #[arg(long, value_name = "REGEX")]
    transactional_id_pattern: Option<String>,
}

#[derive(Args)]
pub struct Search {
    /// Look only at this broker's replicas [default: at every partition's leader]
    #[arg(long, value_name = "ID")]
    broker_id: Option<i32>,
    /// Look only at this topic
    #[arg(long)]
    topic: Option<String>,
    /// Look only at this partition of it
    #[arg(long, requires = "topic")]
    partition: Option<i32>,
    /// Leave out producers that have written in this time. Give the brokers' transaction.max.timeout.ms
    #[arg(long, value_name = "MINUTES", default_value_t = 15)]
    max_transaction_timeout: u32,
}

#[derive(Args)]
pub struct Abort {
    #[command(flatten)]
    place: Place,
    /// Where the transaction begins, as find-hanging shows it
    #[arg(long, value_name = "OFFSET", value_parser = clap::value_parser!(i64).range(0..))]
    start_offset: i64,
    /// Do not ask the coordinators whether it hangs. If it does not, it may commit in its other partitions
    #[arg(long)]
    force: bool,
}

impl Action {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        match self {
            Self::List(filter) => filter.run(cluster, output).await,
            Self::Describe(Id { transactional_id }) => describe(cluster, &transactional_id, output).await,
            Self::DescribeProducers { place, broker_id } => {
                let writers = cluster.patiently(async || place.writers(cluster, broker_id.map(NodeId)).await).await?;
                Ok(producers(&writers).print(output, "The partition remembers no producer.")?)
            }
            Self::FindHanging(search) => search.run(cluster, output).await,
            Self::Abort(abort) => abort.run(cluster, output).await,
            Self::Terminate(Id { transactional_id }) => terminate(cluster, &transactional_id, output).await,
        }
    }
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

impl Filter {
    async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let filter = ListTransactionsRequest {
            state_filters: self.state,
            duration_filter: self.duration_filter.unwrap_or(-1),
            transactional_id_pattern: self.transactional_id_pattern,
            ..Default::default()
        };
        let listed = cluster.patiently(async || cluster.list_transactions(&filter).await).await;
        let mut table = Table::new(&["transactionalId", "coordinator", "producerId", "state"]);
        for (coordinator, it) in listed.context("cannot list the transactions")? {
            row!(table, it.transactional_id, coordinator.0, it.producer_id.0, it.transaction_state);
        }
        Ok(table.print(output, "No transactional id was found.")?)
    }
}

async fn find(cluster: &Cluster, id: &str) -> Result<(NodeId, Transaction)> {
    let find = async || {
        let coordinator = cluster.transaction_coordinator(id).await?;
        Ok((coordinator, cluster.transaction(id, coordinator).await?))
    };
    match cluster.patiently(find).await.with_context(|| format!("cannot describe the transactional id {id:?}"))? {
        (coordinator, Some(transaction)) => Ok((coordinator, transaction)),
        (_, None) => {
            bail!("There is no transactional id {id:?}. `kraftd transactions list` shows those that there are.")
        }
    }
}

async fn describe(cluster: &Cluster, id: &str, output: Output) -> Result<()> {
    let (coordinator, it) = find(cluster, id).await?;
    let mut table = Table::new(&[
        "transactionalId",
        "coordinator",
        "producerId",
        "producerEpoch",
        "state",
        "timeoutMs",
        "startTimeMs",
        "partitions",
    ]);
    let partitions = Vec::from_iter(it.partitions.iter().map(ToString::to_string));
    row!(
        table,
        id,
        coordinator.0,
        it.producer_id.0,
        it.producer_epoch,
        it.state,
        it.timeout_ms,
        it.start_time_ms,
        partitions
    );
    Ok(table.print(output, "")?)
}

async fn terminate(cluster: &Cluster, id: &str, output: Output) -> Result<()> {
    // Fencing would create an id that was misspelt.
    let (_, transaction) = find(cluster, id).await?;
    let fence = async || {
        let coordinator = cluster.transaction_coordinator(id).await?;
        Ok(cluster.ask_broker(coordinator, async |it| it.fence_producer(id, transaction.timeout_ms).await).await??)
    };
    cluster.patiently(fence).await.with_context(|| format!("cannot terminate the transaction of {id:?}"))?;
    let text = format!("{} has no open transaction now, and its producer is fenced.", printable(id));
    Ok(output.either(text, &json!({"terminated": id}))?)
}

impl Place {
    fn name(&self) -> TopicPartition {
        TopicPartition::new(self.topic.as_str(), self.partition)
    }

    async fn writers(&self, cluster: &Cluster, broker: Option<NodeId>) -> Result<Vec<Writer>> {
        let view = cluster.view_of(&[&self.topic], false).await?;
        cluster.writers(&[view.partition(&self.name())?], broker).await
    }
}

fn producers(writers: &[Writer]) -> Table {
    let mut table = Table::new(&[
        "topic",
        "partition",
        "producerId",
        "producerEpoch",
        "coordinatorEpoch",
        "lastSequence",
        "lastTimestamp",
        "startOffset",
    ]);
    for Writer { partition, state: it } in writers {
        let start = it.current_txn_start_offset.known().map(|offset| offset.0);
        row!(
            table,
            &*partition.topic,
            partition.partition,
            it.producer_id.0,
            it.producer_epoch,
            it.coordinator_epoch,
            it.last_sequence,
            it.last_timestamp,
            start
        );
    }
    table
}

impl Search {
    async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let hanging = cluster.patiently(async || self.hanging(cluster).await).await?;
        producers(&hanging).print(output, "No transaction hangs.")?;
        if let Some(Writer { partition, state }) = hanging.first().filter(|_| output == Output::Table) {
            let TopicPartition { topic, partition } = partition;
            let start = state.current_txn_start_offset;
            note(format!(
                "Abort each as in: kraftd transactions abort --topic {topic} --partition {partition} --start-offset {start}"
            ));
        }
        Ok(())
    }

    async fn hanging(&self, cluster: &Cluster) -> Result<Vec<Writer>> {
        let broker = self.broker_id.map(NodeId);
        let view = match &self.topic {
            Some(topic) => cluster.view_of(&[topic], false).await?,
            None => cluster.view().await?,
        };
        let mut partitions = match (&self.topic, self.partition) {
            (Some(topic), Some(index)) => vec![view.partition(&TopicPartition::new(topic.as_str(), index))?],
            (Some(topic), None) => view.topic(topic)?.partitions.iter().collect(),
            (None, _) => view.partitions().collect(),
        };
        if let Some(broker) = broker {
            anyhow::ensure!(view.brokers.contains_key(&broker), "Broker {broker} is not running.");
            partitions.retain(|partition| partition.replicas.contains(&broker));
        }

        // The time is the producer's own, so one that lies ahead proves nothing.
        let now = now_ms();
        let recent = now - i64::from(self.max_transaction_timeout) * MINUTE_MS + 1..now;
        let mut open = cluster.writers(&partitions, broker).await?;
        open.retain(|it| it.has_open_transaction() && !recent.contains(&it.state.last_timestamp));
        let owners = cluster.owners(&open).await?;
        let key = |it: &Writer| (it.partition.clone(), it.state.producer_id, it.state.current_txn_start_offset);
        let ownerless = open.iter().zip(owners).filter(|(_, owner)| owner.is_none());
        let suspects = BTreeSet::from_iter(ownerless.map(|(it, _)| key(it)));

        // One that ended between the two questions has no owner either.
        let names = BTreeSet::from_iter(suspects.iter().map(|(name, ..)| name));
        partitions.retain(|partition| names.contains(&partition.name));
        let mut hanging = cluster.writers(&partitions, broker).await?;
        hanging.retain(|it| suspects.contains(&key(it)));
        Ok(hanging)
    }
}

impl Abort {
    async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let name = self.place.name();
        let start = self.start_offset;
        if !self.force {
            let writers = [self.writer(cluster).await?];
            let owners = cluster.patiently(async || cluster.owners(&writers).await).await;
            let owners = owners.context("cannot tell whether the transaction hangs (--force does not ask)")?;
            if let Some(id) = owners.into_iter().flatten().next() {
                bail!(
                    "That transaction does not hang: the coordinator of {id:?} will end it. To abort it in all its \
                     partitions, run `kraftd transactions terminate`. Nothing was changed."
                );
            }
        }
        // Looked up only now, and sent once: a marker ends whatever transaction the producer has open.
        let writer = self.writer(cluster).await?;
        let leader = cluster.view_of(&[&self.place.topic], false).await?.partition(&name)?.led_by()?;
        let written = cluster.ask_broker(leader, async |it| it.write_abort_marker(&name, &writer.state).await).await?;
        written.with_context(|| format!("cannot abort the transaction in {name}"))?;
        let producer = writer.state.producer_id;
        let text = format!("Aborted the transaction of producer {producer} that began at offset {start} of {name}.");
        let json =
            json!({"topic": &*name.topic, "partition": name.partition, "producerId": producer.0, "startOffset": start});
        Ok(output.either(text, &json)?)
    }

    async fn writer(&self, cluster: &Cluster) -> Result<Writer> {
        let start = Offset(self.start_offset);
        let writers = cluster.patiently(async || self.place.writers(cluster, None).await).await?;
        writers.into_iter().find(|it| it.state.current_txn_start_offset == start).with_context(|| {
            let name = self.place.name();
            format!("No open transaction begins at offset {start} of {name}. `describe-producers` shows those that are open.")
        })
    }
}
