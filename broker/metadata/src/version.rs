//! `metadata.version`: its levels, their names, and the formats that each of them selects.

use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use kraftd_protocol::MetadataRecord;

/// The oldest level that any Kafka 4 knows. A log can hold such levels from before an upgrade.
const FIRST_LEVEL: i16 = 7;

/// Each level's name, from [`FIRST_LEVEL`], and whether it changed the format of the metadata.
const LEVELS: [(&str, bool); 27] = [
    ("3.3-IV3", true),
    ("3.4-IV0", true),
    ("3.5-IV0", false),
    ("3.5-IV1", false),
    ("3.5-IV2", true),
    ("3.6-IV0", false),
    ("3.6-IV1", true),
    ("3.6-IV2", true),
    ("3.7-IV0", true),
    ("3.7-IV1", false),
    ("3.7-IV2", true),
    ("3.7-IV3", false),
    ("3.7-IV4", false),
    ("3.8-IV0", false),
    ("3.9-IV0", false),
    ("4.0-IV0", false),
    ("4.0-IV1", true),
    ("4.0-IV2", false),
    ("4.0-IV3", false),
    ("4.1-IV0", false),
    ("4.1-IV1", false),
    ("4.2-IV0", false),
    ("4.2-IV1", false),
    ("4.3-IV0", true),
    ("4.4-IV0", false),
    ("4.4-IV1", true),
    ("4.4-IV2", true),
];

/// A level of the `metadata.version` feature that Kafka 4.4 knows. kraftd runs from [`Self::MINIMUM`] upwards.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MetadataVersion(i16);

impl MetadataVersion {
    /// 3.9-IV0.
    pub const MINIMUM: Self = Self(21);
    /// 4.4-IV2.
    pub const LATEST: Self = Self(33);

    pub(crate) const V4_0_IV0: Self = Self(22);
    pub(crate) const V4_0_IV1: Self = Self(23);
    pub(crate) const V4_0_IV2: Self = Self(24);
    const V4_0_IV3: Self = Self(25);
    pub(crate) const V4_1_IV0: Self = Self(26);
    const V4_1_IV1: Self = Self(27);
    pub(crate) const V4_2_IV0: Self = Self(28);
    pub(crate) const V4_2_IV1: Self = Self(29);
    const V4_3_IV0: Self = Self(30);
    pub(crate) const V4_4_IV0: Self = Self(31);
    const V4_4_IV2: Self = Self(33);

    /// `None` for a level that Kafka 4.4 does not know.
    pub fn from_level(level: i16) -> Option<Self> {
        (FIRST_LEVEL..=Self::LATEST.0).contains(&level).then_some(Self(level))
    }

    /// The number in records and requests.
    pub const fn level(self) -> i16 {
        self.0
    }

    /// Whether kraftd can run at this level.
    pub fn is_supported(self) -> bool {
        self >= Self::MINIMUM
    }

    /// The levels that kraftd can run at, oldest first.
    pub fn supported() -> impl DoubleEndedIterator<Item = Self> {
        (Self::MINIMUM.0..=Self::LATEST.0).map(Self)
    }

    /// The version of the Fetch requests between replicas, which Kafka's brokers do not negotiate.
    pub fn fetch_version(self) -> i16 {
        17 + i16::from(self >= Self::V4_1_IV1)
    }

    /// The version of the ListOffsets requests between replicas.
    pub fn list_offsets_version(self) -> i16 {
        9 + i16::from(self >= Self::V4_0_IV3) + i16::from(self >= Self::V4_2_IV1)
    }

    /// Whether brokers report cordoned log directories (KIP-1066).
    pub fn has_cordoned_log_dirs(self) -> bool {
        self >= Self::V4_3_IV0
    }

    /// Whether a controller's registration can be removed.
    pub fn has_controller_unregistration(self) -> bool {
        self >= Self::V4_4_IV2
    }

    /// Whether going down to `older` crosses a change of format, and so could lose metadata.
    pub fn downgrade_loses_metadata(self, older: Self) -> bool {
        (older.0 + 1..=self.0).any(|level| Self(level).row().1)
    }

    /// The value of `record` in a log or a snapshot at this level.
    pub fn encode(self, record: &MetadataRecord) -> Bytes {
        record.encode(match record {
            MetadataRecord::RegisterBroker(_) => 3 + i16::from(self.has_cordoned_log_dirs()),
            MetadataRecord::BrokerRegistrationChange(_) => 2 + i16::from(self.has_cordoned_log_dirs()),
            MetadataRecord::Partition(_) | MetadataRecord::PartitionChange(_) => 1 + i16::from(self >= Self::V4_0_IV1),
            _ => 0,
        })
    }

    fn row(self) -> (&'static str, bool) {
        LEVELS[usize::from(self.0.abs_diff(FIRST_LEVEL))]
    }
}

impl fmt::Display for MetadataVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.row().0)
    }
}

impl fmt::Debug for MetadataVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Text that names no supported [`MetadataVersion`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a metadata.version that kraftd supports. Use a release, such as 4.4, or one of {all}",
    all = MetadataVersion::supported().map(|version| version.to_string()).collect::<Vec<_>>().join(", ")
)]
pub struct UnsupportedVersion(pub String);

impl FromStr for MetadataVersion {
    type Err = UnsupportedVersion;

    /// Takes a level's name, or a release (`4.0`, `4.0.1`) for the newest level that it has.
    fn from_str(text: &str) -> Result<Self, UnsupportedVersion> {
        let wanted = text.match_indices('.').nth(1).map_or(text, |(second_dot, _)| &text[..second_dot]);
        Self::supported()
            .rfind(|version| {
                let name = version.row().0;
                name == wanted || name.split('-').next() == Some(wanted)
            })
            .ok_or_else(|| UnsupportedVersion(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(name: &str) -> MetadataVersion {
        name.parse().unwrap()
    }

    #[test]
    fn a_release_means_its_newest_level() {
        for (text, level) in [("3.9", 21), ("3.9-IV0", 21), ("4.0", 25), ("4.0.1", 25), ("4.0-IV1", 23), ("4.4.0", 33)]
        {
            assert_eq!(version(text).level(), level, "{text}");
        }
    }

    #[test]
    fn an_unsupported_name_is_refused_with_the_supported_ones() {
        for text in ["3.8", "4.5", "4.0-IV9", "4", ""] {
            assert!(text.parse::<MetadataVersion>().unwrap_err().to_string().contains("3.9-IV0, 4.0-IV0"), "{text}");
        }
    }

    #[test]
    fn replica_request_versions_follow_the_level() {
        for (name, expected) in [("3.9", (17, 9)), ("4.0", (17, 10)), ("4.1", (18, 10)), ("4.2", (18, 11))] {
            assert_eq!((version(name).fetch_version(), version(name).list_offsets_version()), expected, "{name}");
        }
    }

    #[test]
    fn only_a_downgrade_across_a_change_of_format_loses_metadata() {
        assert!(!version("4.2").downgrade_loses_metadata(version("4.0-IV1")));
        assert!(version("4.2").downgrade_loses_metadata(version("4.0-IV0")));
        assert!(version("4.3").downgrade_loses_metadata(version("4.2")));
    }
}
