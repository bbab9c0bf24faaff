//! Record batches to send, and the records that come back, with text for keys and values.

use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use kraftd_wire::batch::{BatchBuilder, Compression, Producer, Scratch, batches};
use kraftd_wire::{LeaderEpoch, Offset, ProducerId, Records};

/// One batch. Its records carry the time at which the test binary first made one, unless they are given others.
#[derive(Debug, Clone)]
pub struct Batch {
    values: Vec<String>,
    keys: Vec<String>,
    times: Vec<i64>,
    compression: Compression,
    producer: Option<(Producer, i32)>,
    transactional: bool,
}

/// The time, in milliseconds since 1970.
pub fn now() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}

/// The time of the first call, which can be many minutes ago. It stays, so that equal batches have equal bytes.
pub fn recent_time() -> i64 {
    static TIME: LazyLock<i64> = LazyLock::new(now);
    *TIME
}

fn owned(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    texts.into_iter().map(|text| text.as_ref().to_owned()).collect()
}

impl Batch {
    pub fn of(values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            values: owned(values),
            keys: Vec::new(),
            times: Vec::new(),
            compression: Compression::None,
            producer: None,
            transactional: false,
        }
    }

    pub fn keys(self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { keys: owned(keys), ..self }
    }

    pub fn times(self, times: impl IntoIterator<Item = i64>) -> Self {
        Self { times: times.into_iter().collect(), ..self }
    }

    pub fn compressed(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    pub fn producer(self, id: ProducerId, epoch: i16, sequence: i32) -> Self {
        Self { producer: Some((Producer { id, epoch }, sequence)), ..self }
    }

    pub fn transactional(self) -> Self {
        Self { transactional: true, ..self }
    }

    pub fn encode(&self) -> Bytes {
        let mut builder = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).compression(self.compression);
        if let Some((producer, sequence)) = self.producer {
            builder = builder.producer(producer, sequence);
        }
        if self.transactional {
            builder = builder.transactional();
        }
        for (index, value) in self.values.iter().enumerate() {
            let time = self.times.get(index).copied().unwrap_or_else(recent_time);
            builder.push(time, self.keys.get(index).map(String::as_bytes), Some(value.as_bytes()));
        }
        builder.finish()
    }
}

/// A record as it was fetched.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<String>,
    pub value: Option<String>,
}

/// The bytes of a fetched partition.
pub fn bytes(records: &Option<Records>) -> Bytes {
    records.clone().unwrap_or_default().into_bytes().expect("what was decoded is in memory")
}

/// The records of a fetched partition, without its control batches. Every checksum must hold.
pub fn decode(records: &Option<Records>) -> Vec<Stored> {
    let text = |bytes: Option<&[u8]>| bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    let (bytes, mut scratch, mut stored) = (bytes(records), Scratch::default(), Vec::new());
    for batch in batches(&bytes) {
        let batch = batch.and_then(|batch| batch.verify().map(|()| batch)).expect("a broker serves valid batches");
        if batch.is_control() {
            continue;
        }
        for record in batch.records(&mut scratch).expect("a broker serves batches that decompress") {
            let record = record.expect("a broker serves valid records");
            let (offset, timestamp) = (record.offset, record.timestamp);
            stored.push(Stored { offset, timestamp, key: text(record.key), value: text(record.value) });
        }
    }
    stored
}

/// The offset after the last whole batch of a fetched partition.
pub(crate) fn next_offset(records: &Option<Records>) -> Option<Offset> {
    batches(&bytes(records)).flatten().last().map(|batch| batch.next_offset())
}
