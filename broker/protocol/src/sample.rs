//! Messages of every shape, for tests and fuzzing. The code is generic, so the broker itself compiles none of it.

use crate::schema::prelude::*;

/// Where a sample's values come from.
pub trait Source {
    /// Narrower fields take its low bits.
    fn number(&mut self) -> i64;
    fn text(&mut self) -> String;
    fn bytes(&mut self) -> Bytes;
    fn records(&mut self) -> Bytes;
    fn id(&mut self) -> Uuid;
    fn length(&mut self) -> usize;
    fn is_null(&mut self) -> bool;
}

pub(crate) trait Sample {
    fn sample(source: &mut impl Source, version: i16) -> Self;
}

macro_rules! samples {
    ($source:ident; $($type:ty => $value:expr,)*) => {$(
        impl Sample for $type {
            fn sample($source: &mut impl Source, _: i16) -> Self {
                $value
            }
        }
    )*};
}

samples! { source;
    bool => source.number() & 1 == 1,
    i8 => source.number() as i8,
    i16 => source.number() as i16,
    u16 => source.number() as u16,
    i32 => source.number() as i32,
    u32 => source.number() as u32,
    i64 => source.number(),
    f64 => source.number() as f64,
    BrokerEpoch => BrokerEpoch(source.number()),
    ErrorCode => ErrorCode(source.number() as i16),
    LeaderEpoch => LeaderEpoch(source.number() as i32),
    NodeId => NodeId(source.number() as i32),
    Offset => Offset(source.number()),
    ProducerId => ProducerId(source.number()),
    Uuid => source.id(),
    String => source.text(),
    Bytes => source.bytes(),
    Records => source.records().into(),
}

impl<T: Sample> Sample for Option<T> {
    fn sample(source: &mut impl Source, version: i16) -> Self {
        (!source.is_null()).then(|| T::sample(source, version))
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(source: &mut impl Source, version: i16) -> Self {
        (0..source.length()).map(|_| T::sample(source, version)).collect()
    }
}

/// Leaves no field out.
#[cfg(test)]
impl Source for fastrand::Rng {
    fn number(&mut self) -> i64 {
        self.i64(..)
    }

    fn text(&mut self) -> String {
        (0..self.usize(..4)).map(|_| self.char(..)).collect()
    }

    fn bytes(&mut self) -> Bytes {
        (0..self.usize(..4)).map(|_| self.u8(..)).collect()
    }

    fn records(&mut self) -> Bytes {
        self.bytes()
    }

    fn id(&mut self) -> Uuid {
        Uuid(self.u128(..))
    }

    fn length(&mut self) -> usize {
        self.usize(1..3)
    }

    fn is_null(&mut self) -> bool {
        false
    }
}

/// The check that every message's table gets.
#[cfg(test)]
pub(crate) fn check<M: crate::Message + Sample>() {
    let mut rng = fastrand::Rng::with_seed(1);
    for version in M::VERSIONS.min..=M::VERSIONS.max {
        let message = M::sample(&mut rng, version);
        let bytes = message.encode(version);
        assert_eq!(M::decode(bytes.clone(), version).as_ref(), Ok(&message), "version {version}");
        for len in 0..bytes.len() {
            assert!(M::decode(bytes.slice(..len), version).is_err(), "version {version} cut to {len} bytes");
            // A damaged message may well be another valid one. It must not panic.
            let mut damaged = bytes.to_vec();
            damaged[len] = rng.u8(..);
            drop(M::decode(damaged.into(), version));
        }
    }
}
