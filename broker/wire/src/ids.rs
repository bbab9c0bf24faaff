//! The identifiers that Kafka passes around, each as its own type so that two numbers cannot be swapped.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::GeneralPurpose;
use base64::engine::{DecodePaddingMode, GeneralPurposeConfig};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $inner);

        impl $name {
            /// How the protocol says that there is none.
            pub const NONE: Self = Self(-1);

            /// `None` for the negative values with which the protocol says so.
            pub fn known(self) -> Option<Self> {
                (self.0 >= 0).then_some(self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// A broker's or a controller's `node.id`.
    NodeId(i32)
}
number! {
    /// A record's position in a partition. Arithmetic saturates, since offsets come from sockets and disks.
    Offset(i64)
}
number! {
    /// Counts the leaders that a partition, or the quorum, has had.
    LeaderEpoch(i32)
}
number! {
    /// Tells one registration of a broker from the next, so that what an earlier process sent can be refused.
    BrokerEpoch(i64)
}
number! {
    /// Names an idempotent or transactional producer. The controller hands them out in blocks, counting from 0.
    ProducerId(i64)
}

impl Add<i64> for Offset {
    type Output = Self;
    fn add(self, records: i64) -> Self {
        Self(self.0.saturating_add(records))
    }
}

impl AddAssign<i64> for Offset {
    fn add_assign(&mut self, records: i64) {
        *self = *self + records;
    }
}

impl Sub<i64> for Offset {
    type Output = Self;
    fn sub(self, records: i64) -> Self {
        Self(self.0.saturating_sub(records))
    }
}

impl Sub for Offset {
    type Output = i64;
    fn sub(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl LeaderEpoch {
    /// The epoch after this one.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl BrokerEpoch {
    /// The epoch of a broker whose registration is at `offset` of the metadata log.
    pub fn registered_at(offset: Offset) -> Self {
        Self(offset.0)
    }

    /// Where the registration that began this epoch is in the metadata log.
    pub fn registration_offset(self) -> Offset {
        Offset(self.0)
    }
}

impl ProducerId {
    /// The id `count` after this one, unless the ids end before it.
    pub fn checked_add(self, count: i64) -> Option<Self> {
        self.0.checked_add(count).map(Self)
    }
}

/// Saturates, since ids come from sockets and disks.
impl Add<i64> for ProducerId {
    type Output = Self;
    fn add(self, count: i64) -> Self {
        Self(self.0.saturating_add(count))
    }
}

/// The id of a cluster, a topic, a directory or an incarnation. Its text is 22 characters of URL-safe base64.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub u128);

const UUID_TEXT: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::URL_SAFE,
    GeneralPurposeConfig::new()
        .with_encode_padding(false)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

impl Uuid {
    /// How the protocol says that there is none.
    pub const ZERO: Self = Self(0);
    /// The topic id of `__cluster_metadata`.
    pub const METADATA_TOPIC: Self = Self(1);
    /// A replica's directory, in metadata from before directories had ids.
    pub const DIRECTORY_MIGRATING: Self = Self(0);
    /// A replica's directory, until its broker has chosen one.
    pub const DIRECTORY_UNASSIGNED: Self = Self(1);
    /// A replica's directory, when it is offline and its broker cannot tell which it was.
    pub const DIRECTORY_LOST: Self = Self(2);

    /// A version 4 id. It is never a reserved one, and its text never starts with a dash, which would read as a flag.
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        const DASH: u128 = 62;
        loop {
            let bits = rng.u128(..) & !(0xf << 76) & !(0b11 << 62) | (4 << 76) | (0b10 << 62);
            if bits >> 122 != DASH {
                return Self(bits);
            }
        }
    }

    /// Whether this is one of the first hundred ids, which Kafka keeps for special meanings.
    pub fn is_reserved(self) -> bool {
        self.0 < 100
    }

    /// `None` for [`Uuid::ZERO`].
    pub fn known(self) -> Option<Self> {
        (self != Self::ZERO).then_some(self)
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&UUID_TEXT.encode(self.0.to_be_bytes()))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Text that is not a [`Uuid`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a Kafka id: expected 22 characters of URL-safe base64, as `kraftd storage random-uuid` prints")]
pub struct InvalidUuid(pub String);

impl FromStr for Uuid {
    type Err = InvalidUuid;

    fn from_str(text: &str) -> Result<Self, InvalidUuid> {
        let bytes = UUID_TEXT.decode(text).ok().and_then(|bytes| <[u8; 16]>::try_from(bytes).ok());
        bytes.map(|bytes| Self(u128::from_be_bytes(bytes))).ok_or_else(|| InvalidUuid(text.to_owned()))
    }
}

/// A partition, by the name of its topic.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub topic: Arc<str>,
    pub partition: i32,
}

impl TopicPartition {
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Where a listener can be reached. An IPv6 host is kept without its brackets.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self { host: host.into(), port }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

/// Text that is not an [`Endpoint`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an address: expected HOST:PORT or [IPV6]:PORT, with a port from 0 to 65535")]
pub struct InvalidEndpoint(pub String);

impl FromStr for Endpoint {
    type Err = InvalidEndpoint;

    fn from_str(text: &str) -> Result<Self, InvalidEndpoint> {
        let parsed = text.rsplit_once(':').and_then(|(host, port)| {
            let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
            let plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "-%._:".contains(c));
            Some(Self::new(host, port.parse().ok().filter(|_| plain)?))
        });
        parsed.ok_or_else(|| InvalidEndpoint(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uuid_text_is_kafkas() {
        assert_eq!(Uuid::METADATA_TOPIC.to_string(), "AAAAAAAAAAAAAAAAAAAAAQ");
        assert_eq!("AAAAAAAAAAAAAAAAAAAAAQ".parse(), Ok(Uuid(1)));
        assert!("too-short".parse::<Uuid>().is_err());
    }

    #[test]
    fn random_uuids_round_trip_and_never_look_like_flags() {
        let mut rng = fastrand::Rng::with_seed(1);
        for id in std::iter::repeat_with(|| Uuid::random(&mut rng)).take(1000) {
            assert!(!id.is_reserved() && !id.to_string().starts_with('-'), "{id}");
            assert_eq!(id.to_string().parse(), Ok(id));
        }
    }

    #[test]
    fn endpoints_round_trip_with_brackets_only_around_ipv6() {
        for text in ["a.example:9092", "[::1]:9092", ":9092"] {
            assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), text);
        }
        for text in ["host", "host:65536", "two words:1"] {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }
}
