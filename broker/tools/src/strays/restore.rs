//! Writes strays' records to a topic, each exactly once.
//!
//! The topic itself is the only note of progress: its end says how many records have been written, and their producer
//! id, which is made of the stray's name, says that they came from this stray.

use anyhow::{Context, Result, bail, ensure};
use kraftd_client::admin::{Mark, NewTopic, accept};
use kraftd_directories::Stray;
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_protocol::produce_request::{PartitionProduceData, TopicProduceData};
use kraftd_protocol::{FetchRequest, ProduceRequest};
use kraftd_wire::batch::{self, Producer};
use kraftd_wire::{ErrorCode, NodeId, Offset, ProducerId, Records, TopicPartition};

use super::copies::{self, Lists};
use super::records::{Contents, Packed, Packer};
use super::{Local, Selection};
use crate::output::{Output, Table, count, fail_if_any, first_few, note, row};
use crate::progress;
use crate::remote::{Cluster, code_of, only};

/// A controller hands out producer ids from 0 upwards, and never gets here.
const FIRST_PRODUCER_ID: ProducerId = ProducerId(1 << 62);
/// The old settings went with the metadata. These lose no record, however old it is and whether or not it has a key.
const KEEPING_ALL: [(&str, &str); 4] = [
    ("cleanup.policy", "delete"),
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    ("message.timestamp.type", "CreateTime"),
];
const USE_ANOTHER: &str = "Restore to a new topic, with --to.";

pub async fn run(
    cluster: &Cluster,
    local: &Local,
    lists: &Lists,
    selection: &Selection,
    to: &str,
    output: Output,
) -> Result<()> {
    let view = cluster.view_of(&[], false).await?;
    let unheard = Vec::from_iter(view.brokers.keys().filter(|id| !lists.contains_key(&id.0)));
    ensure!(
        unheard.is_empty(),
        "Another broker may have a more complete copy, and the lists of these are missing: {}. Put what `strays list \
         --output json` prints on each broker in one file, and give that as --lists.",
        first_few(unheard)
    );
    let chosen = copies::choose(lists, selection)?;
    let partitions = chosen.keys().last().map_or(1, |last| last.saturating_add(1));
    provide_topic(cluster, to, partitions).await?;

    let mut table = Table::new(&["broker", "topic", "partition", "records", "writtenNow", "undecided", "sameOffsets"]);
    let mut failures = Vec::new();
    for (stray, copy) in local.strays.iter().filter(|(_, copy)| chosen.get(&copy.partition) == Some(&copy)) {
        let name = TopicPartition::new(to, copy.partition);
        match restore(cluster, stray, &name).await {
            Ok((it, written)) => {
                row!(table, copy.broker, to, copy.partition, it.committed, written, it.undecided, it.keeps_offsets());
            }
            Err(error) => failures.push(format!("{name}: {error:#}")),
        }
    }
    table.print(output, &format!("Broker {} has restored no partition.", local.broker))?;
    fail_if_any(&failures)
}

/// Creates the topic unless it is there, and waits until it is known.
async fn provide_topic(cluster: &Cluster, name: &str, partitions: i32) -> Result<()> {
    ensure!(
        !["__consumer_offsets", "__transaction_state", "__share_group_state"].contains(&name),
        "Only the coordinators write to {name}. Discard these strays, or read them in another topic, with --to."
    );
    let configs = KEEPING_ALL.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let topic = NewTopic { name: name.to_owned(), partitions: Some(partitions), configs, ..Default::default() };
    match cluster.ask(async |it| it.create_topic(topic).await).await? {
        Ok(_) => {
            note(format!("Created {name} with {}. It keeps its records for ever.", count(partitions, "partition")))
        }
        Err(error) if error.code == ErrorCode::TOPIC_ALREADY_EXISTS => {}
        Err(error) => return Err(error).with_context(|| format!("cannot create {name:?}")),
    }
    let look = async || {
        let view = cluster.view_of(&[name], false).await?;
        let unknown = || ErrorCode::LEADER_NOT_AVAILABLE.with(format!("{name} is not known yet"));
        Ok(view.topics.get(name).ok_or_else(unknown)?.partitions.len())
    };
    let present = cluster.patiently(look).await?;
    ensure!(
        i32::try_from(present).unwrap_or(i32::MAX) >= partitions,
        "{name} has {}, and the strays need {partitions}. Add partitions to it. Or: {USE_ANOTHER}",
        count(present, "partition")
    );
    Ok(())
}

/// Stands for a stray, whose name has a random part.
pub fn name_digest(stray: &Stray) -> u32 {
    batch::crc32c(stray.path.file_name().unwrap_or_default().as_encoded_bytes())
}

/// Gives what the stray holds, and how many of its records this run has written.
async fn restore(cluster: &Cluster, stray: &Stray, name: &TopicPartition) -> Result<(Contents, i64)> {
    let _lock = super::lock(stray)?;
    progress::busy(format!("Checking {}", stray.path.display()));
    let contents = Contents::of(stray).context(
        "this copy cannot be read. If another broker has one, discard this one, with --partition, and restore again",
    )?;
    if contents.torn_bytes > 0 {
        let bytes = count(contents.torn_bytes, "byte");
        note(format!(
            "{} ends in {bytes} that are no whole batch, as after a crash. They are left out.",
            stray.path.display()
        ));
    }
    let producer = Producer { id: FIRST_PRODUCER_ID + i64::from(name_digest(stray)), epoch: 0 };
    let end = only(Vec::from_iter(cluster.all_offsets(std::slice::from_ref(name), Mark::HighWatermark).await?))?.1;
    let written = end.min(Offset(contents.committed));
    if written.0 > 0 {
        let writer = cluster.patiently(async || writer_of(cluster, name, written - 1).await).await?;
        ensure!(
            writer == Some(producer),
            "It has or had records that are not known to come from this stray, so none were added. {USE_ANOTHER}"
        );
    }
    let missing = contents.committed - written.0;
    if missing > 0 {
        let mut packer = Packer::new(stray, &contents, producer, written);
        let mut leader = None;
        while let Some(packed) = packer.next_batch()? {
            let text = format!("{name}: {} of {}", packed.offset, count(contents.committed, "record"));
            progress::part(packed.offset.0.unsigned_abs(), contents.committed.unsigned_abs(), text);
            write(cluster, name, &mut leader, &packed).await?;
        }
    }
    Ok((contents, missing))
}

async fn leader_of(cluster: &Cluster, name: &TopicPartition) -> Result<NodeId> {
    cluster.view_of(&[&name.topic], false).await?.partition(name)?.led_by()
}

/// `None` if the record at `offset` has been deleted.
async fn writer_of(cluster: &Cluster, name: &TopicPartition, offset: Offset) -> Result<Option<Producer>> {
    let wanted = FetchPartition {
        partition: name.partition,
        fetch_offset: offset,
        partition_max_bytes: 1,
        ..Default::default()
    };
    let topics = vec![FetchTopic { topic: name.topic.to_string(), partitions: vec![wanted], ..Default::default() }];
    let request = FetchRequest { max_bytes: 1, topics, ..Default::default() };
    let answer = cluster.call_leader(leader_of(cluster, name).await?, &request).await?;
    accept(answer.error_code, None)?;
    let data = only(only(answer.responses)?.partitions)?;
    if data.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
        return Ok(None);
    }
    accept(data.error_code, None)?;
    let bytes = data.records.unwrap_or_default().into_bytes()?;
    let first = batch::batches(&bytes).next().transpose()?;
    Ok(first.filter(|batch| batch.base_offset() <= offset).map(|batch| batch.producer()))
}

async fn write(cluster: &Cluster, name: &TopicPartition, leader: &mut Option<NodeId>, packed: &Packed) -> Result<()> {
    let records = Some(Records::Memory(packed.bytes.clone()));
    let partition_data = vec![PartitionProduceData { index: name.partition, records, ..Default::default() }];
    let topic_data = vec![TopicProduceData { name: name.topic.to_string(), partition_data, ..Default::default() }];
    let request = ProduceRequest { acks: -1, timeout_ms: cluster.timeout_ms(), topic_data, ..Default::default() };
    let attempt = async || {
        let broker = match leader.take() {
            Some(broker) => broker,
            None => leader_of(cluster, name).await?,
        };
        let answer = only(only(cluster.call_leader(broker, &request).await?.responses)?.partition_responses)?;
        accept(answer.error_code, answer.error_message)?;
        *leader = Some(broker);
        Ok(answer.base_offset)
    };
    match cluster.patiently(attempt).await {
        Ok(offset) if offset == packed.offset => Ok(()),
        Ok(_) => bail!("Something else writes to it too. {USE_ANOTHER}"),
        Err(error) if code_of(&error) == Some(ErrorCode::MESSAGE_TOO_LARGE) => {
            let bytes = packed.bytes.len();
            Err(error.context(format!("raise the topic's max.message.bytes to {bytes} or more, and restore again")))
        }
        Err(error) => Err(error.context(format!("stopped at offset {}. Restore again to go on", packed.offset))),
    }
}
