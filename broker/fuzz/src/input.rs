//! A fuzzer's bytes, read as choices. Most choices give a value that the node knows, so that requests get far.

use bytes::Bytes;
use kraftd_protocol::Source;
use kraftd_wire::batch::{BatchBuilder, Compression, Producer};
use kraftd_wire::{LeaderEpoch, Offset, ProducerId, Uuid};

use crate::files;

const NUMBERS: [i64; 24] = [
    0,
    0,
    0,
    0,
    0,
    0,
    1,
    1,
    1,
    1,
    -1,
    -1,
    -1,
    2,
    2,
    3,
    4,
    -2,
    1000,
    30_000,
    i32::MAX as i64,
    i32::MIN as i64,
    i64::MAX,
    i64::MIN,
];
const TEXTS: &str = "kept kept kept kept compacted new  1 1 0 * g g g plain committed aborted __consumer_offsets \
    __transaction_state __cluster_metadata __cluster_metadata consumer range uniform user client-id ip User:reader reader \
    retention.ms segment.bytes cleanup.policy compact log.retention.ms min.insync.replicas producer_byte_rate \
    metadata.version kraft.version group.version PLAINTEXT CONTROLLER localhost /data/0 PLAIN k.* ( -1 9223372036854775807";

/// Past its end it gives zeros.
pub struct Input<'a>(pub &'a [u8]);

/// Seeds for the targets whose every input means something.
pub fn noise() -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..200).map(|_| (0..rng.usize(..1000)).map(|_| rng.u8(..)).collect()).collect()
}

impl<'a> Input<'a> {
    pub fn byte(&mut self) -> u8 {
        self.take(1).first().copied().unwrap_or(0)
    }

    pub fn take(&mut self, most: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(most.min(self.0.len()));
        taken
    }

    /// A number below `count`, which is 65,536 at most.
    pub fn below(&mut self, count: usize) -> usize {
        let high = if count > 256 { self.byte() } else { 0 };
        usize::from(u16::from_be_bytes([high, self.byte()])) % count.max(1)
    }

    /// True one time in `odds`, and never past the end.
    pub fn rarely(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    /// Overwrites a few of the bytes, or cuts them short.
    pub fn damage(&mut self, bytes: &mut Vec<u8>) {
        let position = self.below(bytes.len());
        let length = self.below(5);
        if length == 0 {
            return bytes.truncate(position);
        }
        bytes.iter_mut().skip(position).zip(self.take(length)).for_each(|(old, new)| *old = *new);
    }
}

impl Source for Input<'_> {
    fn number(&mut self) -> i64 {
        match self.rarely(8) {
            true => self.take(2).iter().fold(0, |number, &byte| number << 8 | i64::from(byte)),
            false => NUMBERS[self.below(NUMBERS.len())],
        }
    }

    fn text(&mut self) -> String {
        if self.rarely(16) {
            return String::from_utf8_lossy(&self.bytes()).into_owned();
        }
        let known = Vec::from_iter(TEXTS.split(' ').chain([files::cluster_id()]));
        known[self.below(known.len())].to_owned()
    }

    fn bytes(&mut self) -> Bytes {
        let length = self.below(40);
        Bytes::copy_from_slice(self.take(length))
    }

    fn records(&mut self) -> Bytes {
        let codec = Compression::from_id(self.byte() % 5).unwrap_or(Compression::None);
        let mut batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).compression(codec);
        if self.rarely(2) {
            batch = batch.producer(
                Producer { id: ProducerId(self.number()), epoch: self.number() as i16 },
                self.number() as i32,
            );
        }
        if self.rarely(4) {
            batch = batch.transactional();
        }
        batch.push(self.number(), Some(b"key"), Some(&self.bytes()));
        batch.finish()
    }

    fn id(&mut self) -> Uuid {
        [files::topic_id(), files::topic_id(), Uuid::ZERO, Uuid::METADATA_TOPIC, Uuid(7 << 64)][self.below(5)]
    }

    fn length(&mut self) -> usize {
        [0, 1, 1, 1, 1, 1, 2, 3][self.below(8)]
    }

    fn is_null(&mut self) -> bool {
        self.rarely(3)
    }
}
