use std::io::Write;

use bytes::Bytes;

use super::*;
use crate::{LeaderEpoch, Offset, ProducerId};

const NOW: i64 = 1_700_000_000_000;

fn sample(codec: Compression) -> Bytes {
    let mut builder = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).compression(codec);
    builder.push_with_headers(NOW, Some(b"a"), Some(&[7; 70_000]), &[("h", Some(b"v")), ("null", None)]);
    builder.push(NOW + 5, None, None);
    builder.push(NOW - 5, Some(b""), Some(b"last"));
    builder.finish()
}

fn contents(bytes: &[u8]) -> Vec<String> {
    let batch = Batch::parse(bytes).unwrap();
    batch.verify().unwrap();
    let show =
        |r: Record<'_>| format!("{:?}", (r.offset, r.timestamp, r.key, r.value.map(crc32c), Vec::from_iter(r.headers)));
    batch.records(&mut Scratch::default()).unwrap().map(|record| show(record.unwrap())).collect()
}

/// `bytes` with a changed header or body, and the checksum to match.
fn edited(bytes: &[u8], edit: impl FnOnce(&mut header::HeaderBuf, &mut Vec<u8>)) -> Bytes {
    let mut header = Header::parse(bytes).unwrap().to_buf();
    let mut body = bytes[HEADER_LEN..].to_vec();
    edit(&mut header, &mut body);
    header.seal(&body);
    [&header.0[..], &body].concat().into()
}

fn check(bytes: Bytes, rules: Rules) -> Result<Vec<u8>, Rejection> {
    validate(bytes, &rules, NOW, &mut Scratch::default()).map(|valid| valid.parts().concat())
}

#[test]
fn checksum_is_castagnoli() {
    assert_eq!(crc32c(b"123456789"), 0xe306_9283);
}

#[test]
fn a_record_is_laid_out_as_the_protocol_says() {
    let mut builder = BatchBuilder::new(Offset(0), LeaderEpoch(0));
    builder.push(0, None, None);
    builder.push_with_headers(-65, Some(b"k"), None, &[("h", Some(b"v"))]);
    let second = [24, 0, 0x81, 1, 2, 2, b'k', 1, 2, 2, b'h', 2, b'v'];
    assert_eq!(builder.finish()[HEADER_LEN..], [&[12, 0, 0, 0, 1, 1, 0][..], &second].concat());
}

#[test]
fn every_codec_converts_to_every_other_and_keeps_the_records() {
    let expected = contents(&sample(Compression::None));
    for sent in Compression::ALL {
        for stored in Compression::ALL {
            let bytes = check(sample(sent), Rules { compression: Some(stored), ..Rules::default() }).unwrap();
            assert_eq!(Header::parse(&bytes).unwrap().compression(), Ok(stored));
            assert_eq!(contents(&bytes), expected);
        }
    }
}

#[test]
fn an_accepted_batch_shares_the_bytes_that_were_sent() {
    let sent = sample(Compression::Zstd);
    let mut valid = validate(sent.clone(), &Rules::default(), NOW, &mut Scratch::default()).unwrap();
    valid.assign(Offset(40), LeaderEpoch(3));
    assert_eq!(valid.parts()[1].as_ptr(), sent[HEADER_LEN..].as_ptr());
    let stored = valid.parts().concat();
    let batch = Batch::parse(&stored).unwrap();
    assert_eq!((batch.verify(), batch.last_offset(), batch.leader_epoch()), (Ok(()), Offset(42), LeaderEpoch(3)));
}

#[test]
fn the_framings_of_other_clients_are_read() {
    let plain = sample(Compression::None);
    let framed = |codec, compress: &dyn Fn(&[u8]) -> Vec<u8>| {
        edited(&plain, |header, body| {
            header.set_compression(codec);
            *body = compress(body);
        })
    };
    let raw_snappy = framed(Compression::Snappy, &|body| snap::raw::Encoder::new().compress_vec(body).unwrap());
    let streamed_zstd = framed(Compression::Zstd, &|body| zstd::stream::encode_all(body, 1).unwrap());
    let checksummed_lz4 = framed(Compression::Lz4, &|body| {
        let info = lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max4MB);
        let info = info.block_checksums(true).content_checksum(true).content_size(Some(body.len() as u64));
        let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(info, Vec::new());
        encoder.write_all(body).unwrap();
        encoder.finish().unwrap()
    });
    for bytes in [raw_snappy, streamed_zstd, checksummed_lz4] {
        assert_eq!(contents(&bytes), contents(&plain));
    }
}

#[test]
fn decompression_stops_at_the_limit() {
    for codec in &Compression::ALL[1..] {
        let refused = validate(sample(*codec), &Rules::default(), NOW, &mut Scratch::with_limit(60_000)).unwrap_err();
        assert_eq!(refused.code, ErrorCode::MESSAGE_TOO_LARGE, "{codec}");
    }
}

#[test]
fn the_broker_sets_the_max_timestamp() {
    let lying = edited(&sample(Compression::Lz4), |header, _| header.set(header::MAX_TIMESTAMP, [0xff; 8]));
    assert_eq!(check(lying, Rules::default()).unwrap(), sample(Compression::Lz4));
}

#[test]
fn log_append_time_overrides_every_record() {
    let rules = Rules { timestamp_type: TimestampType::LogAppendTime, timestamp_after_max_ms: 0, ..Rules::default() };
    let stored = check(sample(Compression::Gzip), rules).unwrap();
    assert!(contents(&stored).iter().all(|record| record.contains(&NOW.to_string())));
}

#[test]
fn bad_records_are_named_by_their_index() {
    let faults = |rules| {
        let refused = check(sample(Compression::Snappy), rules).unwrap_err();
        (refused.code, Vec::from_iter(refused.record_errors.iter().map(|error| error.index)))
    };
    let compacted = Rules { compacted: true, ..Rules::default() };
    assert_eq!(faults(compacted), (ErrorCode::INVALID_RECORD, vec![1]));
    assert_eq!(faults(Rules { timestamp_before_max_ms: 4, ..compacted }), (ErrorCode::INVALID_TIMESTAMP, vec![1, 2]));
    assert_eq!(
        faults(Rules { timestamp_after_max_ms: 4, ..Rules::default() }),
        (ErrorCode::INVALID_TIMESTAMP, vec![1])
    );
}

#[test]
fn bad_batches_get_kafkas_codes() {
    let good = sample(Compression::None);
    let with = |at, value: [u8; 4]| edited(&good, |header, _| header.set(at, value));
    let mut flipped = good.to_vec();
    flipped[100] ^= 1;
    let invalid = [
        Bytes::new(),
        good.slice(..good.len() - 1),
        [&good[..], &good[..]].concat().into(),
        with(header::BASE_OFFSET, [0, 0, 0, 1]),
        with(header::RECORD_COUNT, [0, 0, 0, 2]),
        with(header::PRODUCER_ID, [0; 4]),
        with(header::MAGIC, [1; 4]),
        edited(&good, |_, body| body.push(0)),
        edited(&good, |_, body| body.truncate(body.len() - 1)),
        Marker { commit: true, coordinator_epoch: 0 }.to_batch(Producer { id: ProducerId(1), epoch: 0 }, NOW),
    ];
    for (case, bytes) in invalid.into_iter().enumerate() {
        assert_eq!(check(bytes, Rules::default()).unwrap_err().code, ErrorCode::INVALID_RECORD, "case {case}");
    }
    assert_eq!(check(flipped.into(), Rules::default()).unwrap_err().code, ErrorCode::CORRUPT_MESSAGE);
    let small = Rules { max_batch_bytes: 1000, ..Rules::default() };
    assert_eq!(check(good, small).unwrap_err().code, ErrorCode::MESSAGE_TOO_LARGE);
    let expanding = Rules { compression: Some(Compression::None), ..small };
    assert_eq!(check(sample(Compression::Zstd), expanding).unwrap_err().code, ErrorCode::MESSAGE_TOO_LARGE);
}

#[test]
fn whatever_damaged_input_is_accepted_reads_back_whole() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut scratch = Scratch::with_limit(1 << 20);
    let samples = Compression::ALL.map(sample);
    for round in 0..2000 {
        let damaged = edited(&samples[round % 5], |header, body| {
            let target = if rng.bool() { &mut header.0[..] } else { &mut body[..] };
            target[rng.usize(..target.len().min(200))] = rng.u8(..);
        });
        if let Ok(valid) = validate(damaged, &Rules::default(), NOW, &mut scratch) {
            assert_eq!(contents(&valid.parts().concat()).len(), 3);
        }
    }
}

#[test]
fn iteration_ends_quietly_at_a_partial_batch() {
    let one = sample(Compression::Zstd);
    for cut in 0..one.len() {
        let bytes = [&one[..], &one[..cut]].concat();
        let mut found = batches(&bytes);
        assert_eq!(found.by_ref().map(Result::unwrap).count(), 1);
        assert_eq!(found.rest().len(), cut);
    }
}

#[test]
fn a_marker_reads_back() {
    let marker = Marker { commit: false, coordinator_epoch: 9 };
    let valid = ValidBatch::trusted(marker.to_batch(Producer { id: ProducerId(4), epoch: 2 }, NOW)).unwrap();
    assert_eq!(valid.marker(), Some(marker));
    assert!(valid.header().is_transactional());
}

#[test]
fn a_replacement_keeps_offsets_sequences_and_times() {
    let mut builder =
        BatchBuilder::new(Offset(10), LeaderEpoch(1)).producer(Producer { id: ProducerId(1), epoch: 0 }, i32::MAX);
    (0..3).for_each(|n| builder.push(NOW + n, Some(b"k"), None));
    let bytes = builder.finish();
    let original = Batch::parse(&bytes).unwrap();
    let mut builder = BatchBuilder::replacing(*original, Some(NOW + 99)).unwrap();
    builder.push_record(&original.records(&mut Scratch::default()).unwrap().nth(1).unwrap().unwrap());
    let replacement = builder.finish();
    let header = Header::parse(&replacement).unwrap();
    assert_eq!(
        (header.last_offset(), header.last_sequence(), header.delete_horizon()),
        (Offset(12), 1, Some(NOW + 99))
    );
    assert_eq!(contents(&replacement), contents(&bytes)[1..2]);
}

#[test]
fn the_limit_on_a_decompressed_record_spares_uncompressed_batches() {
    let rules = Rules { max_record_bytes: 70_000, ..Rules::default() };
    assert_eq!(check(sample(Compression::Lz4), rules).unwrap_err().code, ErrorCode::INVALID_RECORD);
    assert!(check(sample(Compression::Lz4), Rules { max_record_bytes: 70_100, ..rules }).is_ok());
    assert!(check(sample(Compression::None), rules).is_ok());
}
