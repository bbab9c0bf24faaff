//! What is written to a dead-letter topic for a record that a group has given up (KIP-1191).

use std::collections::BTreeMap;

use bytes::Bytes;
use kraftd_config::{BrokerConfig, broker, topic};
use kraftd_metadata::{ConfigResource, Image, Topic};
use kraftd_wire::batch::{BatchBuilder, BatchError, Scratch, batches};
use kraftd_wire::{LeaderEpoch, Offset, TopicPartition};

use super::partition::{Cause, DeadLetters};

/// The most letters in one batch.
const MAX_LETTERS: i64 = 1000;
/// The most bytes that a record adds to a batch besides its key, value and headers, and that a header adds.
const FRAMING: usize = 32;

/// Where a group's dead letters go.
pub enum Destination<'a> {
    Existing { topic: &'a Topic, max_batch_bytes: usize },
    ToBeCreated,
}

impl<'a> Destination<'a> {
    /// Whoever may configure a group could otherwise write to any topic. The error says which setting forbids it.
    pub fn of(name: &str, config: &BrokerConfig, image: &'a Image) -> Result<Self, String> {
        let prefix = config.get(broker::ERRORS_DEADLETTERQUEUE_TOPIC_NAME_PREFIX);
        if name.starts_with("__") || !name.starts_with(&prefix) {
            return Err(format!("{name} does not begin with errors.deadletterqueue.topic.name.prefix, {prefix:?}"));
        }
        let settings = config.topic(image.configs(&ConfigResource::topic(name)).iter());
        match image.topic(name) {
            Some(topic) if settings.get(topic::ERRORS_DEADLETTERQUEUE_GROUP_ENABLE) => {
                let max_batch_bytes = settings.get(topic::MAX_MESSAGE_BYTES).try_into().unwrap_or(0);
                Ok(Self::Existing { topic, max_batch_bytes })
            }
            Some(_) => Err(format!("{name} lacks the setting errors.deadletterqueue.group.enable=true")),
            None if config.get(broker::ERRORS_DEADLETTERQUEUE_AUTO_CREATE_TOPICS_ENABLE) => Ok(Self::ToBeCreated),
            None => {
                Err(format!("{name} does not exist, and errors.deadletterqueue.auto.create.topics.enable is false"))
            }
        }
    }
}

type Contents = [Option<Vec<u8>>; 2];

impl DeadLetters {
    /// A batch for the first of these letters, and the offset after the last that it stands for.
    ///
    /// They get their keys and values from `originals`, whole batches of the source, and end where those do. A letter
    /// that is too large for `max_bytes`, or whose record is gone, has only its headers.
    pub fn to_batch(
        &self,
        group: &str,
        source: &TopicPartition,
        originals: &[u8],
        max_bytes: usize,
        now_ms: i64,
    ) -> Result<(Bytes, Offset), BatchError> {
        let (contents, end) = self.contents(originals, max_bytes)?;
        let mut builder = BatchBuilder::new(Offset(0), LeaderEpoch::NONE);
        for offset in (self.offsets.start.0..end.0).map(Offset) {
            let headers = self.headers(group, source, offset);
            let bare_bytes = FRAMING + headers.iter().map(|(key, value)| key.len() + value.len() + 4).sum::<usize>();
            let original = contents.get(&offset);
            let copy_bytes: usize = original.into_iter().flatten().flatten().map(Vec::len).sum();
            let fits = builder.size() + bare_bytes + copy_bytes <= max_bytes;
            if !fits && !builder.is_empty() {
                return Ok((builder.finish(), offset));
            }
            let [key, value] = original.filter(|_| fits).map_or([None; 2], |it| it.each_ref().map(Option::as_deref));
            let headers = headers.each_ref().map(|(key, value)| (*key, Some(value.as_bytes())));
            builder.push_with_headers(now_ms, key, value, &headers);
        }
        Ok((builder.finish(), end))
    }

    /// The keys and values for one batch of letters, and where that ends at the latest.
    fn contents(&self, originals: &[u8], max_bytes: usize) -> Result<(BTreeMap<Offset, Contents>, Offset), BatchError> {
        let wanted = self.offsets.start..self.offsets.end.min(self.offsets.start + MAX_LETTERS);
        let mut contents = BTreeMap::new();
        let mut bytes = 0;
        let mut end = wanted.end;
        let mut scratch = Scratch::default();
        for batch in batches(originals) {
            let batch = batch?;
            if batch.base_offset() >= wanted.end {
                return Ok((contents, wanted.end));
            }
            end = batch.next_offset().clamp(wanted.start + 1, wanted.end);
            for record in batch.records(&mut scratch)? {
                let record = record?;
                if wanted.contains(&record.offset) {
                    let parts = [record.key, record.value];
                    bytes += parts.iter().flatten().map(|part| part.len()).sum::<usize>();
                    contents.insert(record.offset, parts.map(|part| part.map(<[u8]>::to_vec)));
                    if bytes > max_bytes {
                        return Ok((contents, record.offset + 1));
                    }
                }
            }
        }
        Ok((contents, end))
    }

    /// Readers of the topic go by these names and texts, which are Apache Kafka's.
    fn headers(&self, group: &str, source: &TopicPartition, offset: Offset) -> [(&'static str, String); 6] {
        let message = match self.cause {
            Cause::Rejected => "Offset rejected by client.",
            Cause::DeliveryLimit => "Offset delivery count exceeded the threshold.",
        };
        [
            ("__dlq.errors.topic", source.topic.to_string()),
            ("__dlq.errors.partition", source.partition.to_string()),
            ("__dlq.errors.offset", offset.to_string()),
            ("__dlq.errors.group", group.to_owned()),
            ("__dlq.errors.delivery.count", self.deliveries.to_string()),
            ("__dlq.errors.message", message.to_owned()),
        ]
    }
}
