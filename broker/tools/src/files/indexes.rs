//! Dumps of the files beside a segment: its indexes, and the snapshots of producers' state.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kraftd_protocol::{AbortedTxn, Message, ProducerSnapshot};
use kraftd_wire::batch::{HEADER_LEN, Header, crc32c};

use super::batches::base_offset;
use super::dump::{Dump, Line};

const MAX_SNAPSHOT_BYTES: u64 = 1 << 30;

/// Calls `show` for each entry. A running Apache Kafka's index ends in zeros, which are none.
fn entries<const N: usize>(path: &Path, mut show: impl FnMut([u8; N]) -> Result<()>) -> Result<usize> {
    let mut file = BufReader::new(File::open(path)?);
    let mut entry = [0; N];
    for count in 0.. {
        match file.read_exact(&mut entry) {
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error.into()),
            Ok(()) if entry != [0; N] => show(entry)?,
            _ => return Ok(count),
        }
    }
    Ok(0)
}

/// Checks each entry against the segment too.
pub fn offsets(path: &Path, dump: &mut Dump) -> Result<()> {
    let base = base_offset(path)?;
    let segment = path.with_extension("log");
    let segment = File::open(&segment).with_context(|| format!("cannot read {}", segment.display()))?;
    let count = entries(path, |entry| {
        let entry = u64::from_be_bytes(entry);
        let offset = base.saturating_add((entry >> 32) as i64);
        let position = entry & u64::from(u32::MAX);
        let mut bytes = [0; HEADER_LEN];
        let header = segment.read_exact_at(&mut bytes, position).ok().and_then(|()| Header::parse(&bytes).ok());
        // One entry may stand for several batches that were appended together.
        if header.is_none_or(|header| header.last_offset().0 > offset) {
            dump.fault(format!("it has offset {offset} at position {position}, and the segment does not"));
        }
        Ok(dump.line("offsetIndex", Line::default().with("offset", offset).with("position", position))?)
    })?;
    Ok(if count == 0 { dump.remark(format!("{} is empty.", path.display())) } else { Ok(()) }?)
}

pub fn times(path: &Path, dump: &mut Dump) -> Result<()> {
    let base = base_offset(path)?;
    let mut latest = i64::MIN;
    let show = |[time @ .., a, b, c, d]: [u8; 12]| {
        let time = i64::from_be_bytes(time);
        let offset = base.saturating_add(u32::from_be_bytes([a, b, c, d]).into());
        if time <= std::mem::replace(&mut latest, time) {
            dump.fault(format!("the time of offset {offset} is not after the one before"));
        }
        Ok(dump.line("timeIndex", Line::default().with("timestamp", time).with("offset", offset))?)
    };
    entries(path, show).map(drop)
}

pub fn aborted(path: &Path, dump: &mut Dump) -> Result<()> {
    let show = |entry: [u8; 34]| {
        let (it, version) = AbortedTxn::decode_prefixed(Bytes::copy_from_slice(&entry))?;
        let line = Line::default().with("version", version).with("producerId", it.producer_id.0);
        let line = line.with("firstOffset", it.first_offset.0).with("lastOffset", it.last_offset.0);
        Ok(dump.line("abortedTransaction", line.with("lastStableOffset", it.last_stable_offset.0))?)
    };
    entries(path, show).map(drop)
}

pub fn producers(path: &Path, dump: &mut Dump) -> Result<()> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_SNAPSHOT_BYTES).read_to_end(&mut bytes)?;
    // It covers all but the version and itself.
    let crc = crc32c(bytes.get(6..).unwrap_or_default());
    let (snapshot, _) = ProducerSnapshot::decode_prefixed(bytes.into())?;
    ensure!(snapshot.crc == crc, "its CRC is {}, but its bytes give {crc}", snapshot.crc);
    for it in snapshot.producer_entries {
        let mut line = Line::default()
            .with("producerId", it.producer_id.0)
            .with("producerEpoch", it.epoch)
            .with("coordinatorEpoch", it.coordinator_epoch)
            .optional("currentTxnFirstOffset", it.current_txn_first_offset.known().map(|offset| offset.0))
            .with("lastTimestamp", it.timestamp);
        if it.last_offset.known().is_some() {
            line = line
                .with("firstSequence", it.last_sequence.wrapping_sub(it.offset_delta) & i32::MAX)
                .with("lastSequence", it.last_sequence)
                .with("lastOffset", it.last_offset.0)
                .with("offsetDelta", it.offset_delta)
                .with("timestamp", it.timestamp);
        }
        dump.line("producer", line)?;
    }
    Ok(())
}
