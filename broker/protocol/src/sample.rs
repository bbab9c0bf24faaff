//! Random messages, and the check that every message's table gets.

use fastrand::Rng;

use crate::Message;
use crate::schema::prelude::*;

pub(crate) trait Sample {
    fn sample(rng: &mut Rng, version: i16) -> Self;
}

macro_rules! samples {
    ($rng:ident; $($type:ty => $value:expr,)*) => {$(
        impl Sample for $type {
            fn sample($rng: &mut Rng, _: i16) -> Self {
                $value
            }
        }
    )*};
}

samples! { rng;
    bool => rng.bool(),
    i8 => rng.i8(..),
    i16 => rng.i16(..),
    u16 => rng.u16(..),
    i32 => rng.i32(..),
    u32 => rng.u32(..),
    i64 => rng.i64(..),
    f64 => rng.i32(..).into(),
    ErrorCode => ErrorCode(rng.i16(..)),
    LeaderEpoch => LeaderEpoch(rng.i32(..)),
    NodeId => NodeId(rng.i32(..)),
    Offset => Offset(rng.i64(..)),
    Uuid => Uuid(rng.u128(..)),
    String => (0..rng.usize(..4)).map(|_| rng.char(..)).collect(),
    Bytes => (0..rng.usize(..4)).map(|_| rng.u8(..)).collect(),
    Records => Bytes::sample(rng, 0).into(),
}

impl<T: Sample> Sample for Option<T> {
    fn sample(rng: &mut Rng, version: i16) -> Self {
        Some(T::sample(rng, version))
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(rng: &mut Rng, version: i16) -> Self {
        (0..rng.usize(1..3)).map(|_| T::sample(rng, version)).collect()
    }
}

pub(crate) fn check<M: Message + Sample>() {
    let mut rng = Rng::with_seed(1);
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
