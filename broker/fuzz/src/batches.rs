//! Record batches from a producer, in every codec.

use kraftd_wire::batch::{BatchBuilder, Compression, Header, Rules, Scratch, TimestampType, batches, crc32c, validate};
use kraftd_wire::{LeaderEpoch, Offset};

const CRC: std::ops::Range<usize> = 17..21;

/// Gives every whole batch the checksum of its bytes.
pub fn seal(mut bytes: &mut [u8]) {
    while let Ok(size) = Header::parse(bytes).map(|header| header.size())
        && let Some((batch, rest)) = bytes.split_at_mut_checked(size)
    {
        let crc = crc32c(&batch[CRC.end..]);
        batch[CRC].copy_from_slice(&crc.to_be_bytes());
        bytes = rest;
    }
}

/// The first byte picks the topic's settings. Whatever is accepted must be readable as it is stored.
pub fn validate_and_read(input: &[u8]) {
    let Some((&settings, batch)) = input.split_first() else { return };
    let rules = Rules {
        compression: Compression::from_id(settings & 7).ok(),
        compacted: settings & 8 != 0,
        timestamp_type: if settings & 16 == 0 { TimestampType::CreateTime } else { TimestampType::LogAppendTime },
        ..Rules::default()
    };
    let (mut batch, scratch) = (batch.to_vec(), &mut Scratch::default());
    seal(&mut batch);
    let Ok(valid) = validate(batch.into(), &rules, 0, scratch) else { return };
    let stored = valid.parts().concat();
    let batch = batches(&stored).next().and_then(Result::ok).expect("a valid batch is whole");
    assert_eq!(batch.verify(), Ok(()));
    let records = batch.records(scratch).expect("a valid batch can be decompressed");
    assert_eq!(records.map_while(Result::ok).count(), batch.record_count() as usize);
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |codec: Compression, settings: u8| {
        let mut batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).compression(codec);
        batch.push(1, Some(b"key"), Some(&[b'v'; 80]));
        batch.push(2, None, None);
        [&[settings][..], &batch.finish()].concat()
    };
    let codecs = (0..5).filter_map(|id| Compression::from_id(id).ok());
    codecs.flat_map(|codec| [0, 3, 7, 23].map(|settings| seed(codec, settings))).collect()
}
