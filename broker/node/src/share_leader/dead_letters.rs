//! Writing the records that a share group has given up to its dead-letter topic.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_coordinator::share::{DeadLetters, Destination, ShareSettings};
use kraftd_metadata::Topic;
use kraftd_protocol::ProduceRequest;
use kraftd_protocol::produce_request::{PartitionProduceData, TopicProduceData};
use kraftd_wire::{ErrorCode, Offset, Records};

use super::led::Led;
use crate::auto_create::TopicCreator;
use crate::host::Pool;
use crate::peer::Dialer;
use crate::shared::Shared;
use crate::tiering::Tiering;
use crate::to_brokers::ToBrokers;

const READ_BYTES: usize = 1 << 20;
const PRODUCE_TIMEOUT_MS: u16 = 10_000;
const PAUSE: Duration = Duration::from_millis(500);

/// It produces as a client does, so under an authorizer the brokers need the right to write to the topic.
pub(super) struct DeadLetterWriter {
    shared: Arc<Shared>,
    topic_creator: Arc<TopicCreator>,
    tiering: Arc<Tiering>,
    to_leaders: ToBrokers,
}

impl DeadLetterWriter {
    pub fn new(dialer: &Dialer, topic_creator: &Arc<TopicCreator>, tiering: &Arc<Tiering>) -> Self {
        let to_leaders = ToBrokers::new(dialer, "dead-letters");
        Self {
            shared: dialer.shared.clone(),
            topic_creator: topic_creator.clone(),
            tiering: tiering.clone(),
            to_leaders,
        }
    }

    /// Writes the first of `letters`, and gives the offset after them. After a failure that may pass, it pauses and
    /// gives `None`. An error is the reason why they can never be written.
    pub async fn write(
        &self,
        led: &Led,
        letters: &DeadLetters,
        settings: &ShareSettings,
    ) -> Result<Option<Offset>, String> {
        let name = settings.dead_letter_topic.as_deref().ok_or("the group no longer has a dead-letter topic")?;
        let metadata = self.shared.metadata.get();
        let written = match Destination::of(name, &self.shared.settings(&metadata.image), &metadata.image)? {
            Destination::Existing { topic, max_batch_bytes } => {
                async {
                    let (batch, end) =
                        self.compose(led, letters, settings.copies_dead_letters, max_batch_bytes).await?;
                    self.produce(topic, led.key.partition, batch).await.map(|()| end)
                }
                .await
            }
            Destination::ToBeCreated => {
                self.topic_creator.create_dead_letter_topic(name);
                Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
            }
        };
        match written {
            Ok(end) => Ok(Some(end)),
            Err(code) if code.is_retriable() => {
                tracing::debug!(share_partition = %led.key, topic = name, %code, "dead letters must be sent again");
                self.shared.sleep(PAUSE).await;
                Ok(None)
            }
            Err(code) => Err(format!("{name} refuses them with {code}")),
        }
    }

    async fn compose(
        &self,
        led: &Led,
        letters: &DeadLetters,
        copies: bool,
        max_bytes: usize,
    ) -> Result<(Bytes, Offset), ErrorCode> {
        let mut letters = letters.clone();
        let tiered = led.partition.try_inspect(|log| log.start_offset()..log.local_start_offset())?;
        let log_start = tiered.start;
        let originals = if letters.offsets.start < log_start {
            // Retention has taken these, so they go without their contents.
            letters.offsets.end = letters.offsets.end.min(log_start);
            Bytes::new()
        } else if copies && tiered.contains(&letters.offsets.start) {
            self.tiering.read_bytes(&led.partition, letters.offsets.start, READ_BYTES).await?
        } else if copies {
            let read = led.partition.read_bytes(letters.offsets.start, READ_BYTES).await;
            read.or(Err(ErrorCode::KAFKA_STORAGE_ERROR))?
        } else {
            Bytes::new()
        };
        let group = led.key.group.clone();
        let source = led.partition.name.clone();
        let now_ms = self.shared.now().unix_ms;
        let build = move || {
            let build_from = |originals| letters.to_batch(&group, &source, originals, max_bytes, now_ms);
            build_from(&originals).or_else(|_| build_from(&[])).map_err(|error| error.code())
        };
        self.shared.blocking(Pool::Unpacking, build).await
    }

    async fn produce(&self, topic: &Topic, source_index: i32, batch: Bytes) -> Result<(), ErrorCode> {
        let count = i32::try_from(topic.partition_count()).unwrap_or(i32::MAX);
        let index = source_index.checked_rem(count).unwrap_or(0);
        let leader = topic.partition(index).and_then(|it| it.leader.known()).ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?;
        let data = TopicProduceData {
            name: topic.name.to_string(),
            topic_id: topic.id,
            partition_data: vec![PartitionProduceData {
                index,
                records: Some(Records::Memory(batch)),
                ..Default::default()
            }],
            ..Default::default()
        };
        let request = ProduceRequest {
            acks: -1,
            timeout_ms: PRODUCE_TIMEOUT_MS.into(),
            topic_data: vec![data],
            ..Default::default()
        };
        let deadline = self.shared.after(kraftd_wire::millis(PRODUCE_TIMEOUT_MS) * 2);
        let response = self.to_leaders.call(leader, &request, deadline).await?;
        let answer = response.responses.first().and_then(|topic| topic.partition_responses.first());
        answer.map_or(ErrorCode::NETWORK_EXCEPTION, |answer| answer.error_code).into_result()
    }
}
