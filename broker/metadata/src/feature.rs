//! The features of KIP-584: what kraftd supports, and what a new cluster starts with.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use kraftd_protocol::FeatureLevelRecord;

use crate::MetadataVersion;

pub const METADATA_VERSION: &str = "metadata.version";
/// Kept in the quorum's control records, and never in the image.
pub const KRAFT_VERSION: &str = "kraft.version";
pub const TRANSACTION_VERSION: &str = "transaction.version";
pub const GROUP_VERSION: &str = "group.version";
pub const ELR_VERSION: &str = "eligible.leader.replicas.version";
pub const SHARE_VERSION: &str = "share.version";
pub const STREAMS_VERSION: &str = "streams.version";

/// A feature that Kafka 4.4 knows.
#[derive(Debug)]
pub struct Feature {
    pub name: &'static str,
    /// The levels that kraftd can run at.
    pub supported: RangeInclusive<i16>,
    /// The release from which a new cluster gets the highest supported level.
    default_from: MetadataVersion,
    /// The `metadata.version` that any level above 0 needs.
    needs: MetadataVersion,
}

const fn feature(name: &'static str, max: i16, default_from: MetadataVersion) -> Feature {
    Feature { name, supported: 0..=max, default_from, needs: MetadataVersion::MINIMUM }
}

/// Every feature, for registrations and ApiVersions.
pub static ALL: [Feature; 7] = [
    Feature {
        supported: MetadataVersion::MINIMUM.level()..=MetadataVersion::LATEST.level(),
        ..feature(METADATA_VERSION, 0, MetadataVersion::MINIMUM)
    },
    feature(KRAFT_VERSION, 1, MetadataVersion::MINIMUM),
    feature(TRANSACTION_VERSION, 2, MetadataVersion::V4_0_IV2),
    feature(GROUP_VERSION, 1, MetadataVersion::V4_0_IV0),
    Feature { needs: MetadataVersion::V4_0_IV1, ..feature(ELR_VERSION, 1, MetadataVersion::V4_1_IV0) },
    feature(SHARE_VERSION, 2, MetadataVersion::V4_4_IV0),
    feature(STREAMS_VERSION, 1, MetadataVersion::V4_2_IV1),
];

/// The feature of that name.
pub fn find(name: &str) -> Option<&'static Feature> {
    ALL.iter().find(|feature| feature.name == name)
}

impl Feature {
    /// The level of a cluster that is formatted for `release`.
    pub fn default_level(&self, release: MetadataVersion) -> i16 {
        match self.name {
            METADATA_VERSION => release.level(),
            _ if release >= self.default_from => *self.supported.end(),
            SHARE_VERSION if release >= MetadataVersion::V4_2_IV0 => 1,
            _ => 0,
        }
    }

    /// Whether kraftd can run this feature at `level` in a cluster at `release`.
    pub fn check(&self, level: i16, release: MetadataVersion) -> Result<(), FeatureError> {
        if !self.supported.contains(&level) {
            return Err(FeatureError::Unsupported { name: self.name, level, supported: self.supported.clone() });
        }
        if level > 0 && release < self.needs {
            return Err(FeatureError::NeedsRelease { name: self.name, level, needs: self.needs, release });
        }
        Ok(())
    }
}

/// A feature level that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FeatureError {
    #[error("{0:?} is not a feature. Use one of {all}", all = ALL.each_ref().map(|feature| feature.name).join(", "))]
    Unknown(String),
    #[error("kraftd supports {name} from {} to {}, and not {level}", supported.start(), supported.end())]
    Unsupported { name: &'static str, level: i16, supported: RangeInclusive<i16> },
    #[error("{name}={level} needs metadata.version {needs} or later, and this is {release}")]
    NeedsRelease { name: &'static str, level: i16, needs: MetadataVersion, release: MetadataVersion },
}

/// The first records of a new cluster: the defaults of `release`, changed by `overrides`.
pub fn bootstrap_records(
    release: MetadataVersion,
    overrides: &BTreeMap<String, i16>,
) -> Result<Vec<Bytes>, FeatureError> {
    if let Some(name) = overrides.keys().find(|name| find(name).is_none()) {
        return Err(FeatureError::Unknown(name.clone()));
    }
    let release =
        overrides.get(METADATA_VERSION).and_then(|&level| MetadataVersion::from_level(level)).unwrap_or(release);
    let mut records = Vec::new();
    for feature in &ALL {
        let feature_level = overrides.get(feature.name).copied().unwrap_or_else(|| feature.default_level(release));
        feature.check(feature_level, release)?;
        if feature_level > 0 && feature.name != KRAFT_VERSION {
            let record = FeatureLevelRecord { name: feature.name.into(), feature_level, ..Default::default() };
            records.push(release.encode(&record.into()));
        }
    }
    Ok(records)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Loader;

    fn bootstrap(release: &str, overrides: &[(&str, i16)]) -> Result<String, String> {
        let overrides = overrides.iter().map(|&(name, level)| (name.to_owned(), level)).collect();
        let mut loader = Loader::default();
        for record in bootstrap_records(release.parse().unwrap(), &overrides).map_err(|error| error.to_string())? {
            loader.apply(record).unwrap();
        }
        Ok(loader.image().features().map(|(name, level)| format!("{name}={level}")).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_new_cluster_gets_the_defaults_of_its_release() {
        assert_eq!(bootstrap("3.9", &[]).unwrap(), "metadata.version=21");
        assert!(bootstrap("4.3", &[]).unwrap().contains("share.version=1"));
        assert_eq!(
            bootstrap("4.4", &[]).unwrap(),
            "eligible.leader.replicas.version=1 group.version=1 metadata.version=33 share.version=2 streams.version=1 transaction.version=2"
        );
    }

    #[test]
    fn level_zero_and_kraft_version_leave_no_record() {
        let levels = bootstrap("4.0", &[(GROUP_VERSION, 0), (KRAFT_VERSION, 1), (TRANSACTION_VERSION, 1)]);
        assert_eq!(levels.unwrap(), "metadata.version=25 transaction.version=1");
    }

    #[test]
    fn an_override_that_cannot_work_is_refused() {
        let error = |release, name, level| bootstrap(release, &[(name, level)]).unwrap_err();
        assert_eq!(error("4.4", SHARE_VERSION, 3), "kraftd supports share.version from 0 to 2, and not 3");
        assert!(error("4.4", METADATA_VERSION, 20).contains("from 21 to 33"));
        assert!(error("3.9", ELR_VERSION, 1).contains("needs metadata.version 4.0-IV1"));
        assert!(error("4.4", "group", 1).contains("is not a feature"));
    }
}
