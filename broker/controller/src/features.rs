//! UpdateFeatures (KIP-584, KIP-778). All updates of a request happen, or none.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kraftd_metadata::MetadataVersion;
use kraftd_metadata::feature::{self, ELR_VERSION, KRAFT_VERSION, METADATA_VERSION};
use kraftd_protocol::update_features_request::FeatureUpdateKey;
use kraftd_protocol::update_features_response::UpdatableFeatureResult;
use kraftd_protocol::{FeatureLevelRecord, UpdateFeaturesRequest, UpdateFeaturesResponse};
use kraftd_wire::{ApiError, ErrorCode};

use crate::controller::{Call, ControllerRequest, Quorum};
use crate::draft::Draft;

const UPGRADE: i8 = 1;
const DOWNGRADES: [i8; 2] = [2, 3];

impl ControllerRequest for UpdateFeaturesRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> UpdateFeaturesResponse {
        UpdateFeaturesResponse { error_code: error.code, error_message: error.message.clone(), ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, call: Call) -> Result<UpdateFeaturesResponse, ApiError> {
        let mut updates: BTreeMap<_, _> =
            self.feature_updates.iter().map(|update| (&*update.feature, update)).collect();
        let release =
            updates.get(METADATA_VERSION).and_then(|update| MetadataVersion::from_level(update.max_version_level));
        for update in updates.values() {
            check(draft, call.quorum, update, release.unwrap_or(draft.metadata_version())).map_err(|reason| {
                let FeatureUpdateKey { feature, max_version_level: level, .. } = update;
                ErrorCode::INVALID_UPDATE_VERSION
                    .with(format!("No feature was changed: {feature} cannot go to {level}, because {reason}."))
            })?;
        }
        // The quorum writes its own record at once, so it goes after all that could still refuse the request.
        if let Some(update) =
            updates.remove(KRAFT_VERSION).filter(|update| update.max_version_level > call.quorum.kraft_version())
        {
            call.quorum.upgrade_kraft_version(update.max_version_level, self.validate_only)?;
        }
        if !self.validate_only {
            finalize(draft, updates.into_values().collect());
        }
        let results = self.feature_updates.iter().map(|update| UpdatableFeatureResult {
            feature: update.feature.clone(),
            error_message: None,
            ..Default::default()
        });
        Ok(UpdateFeaturesResponse { error_message: None, results: results.collect(), ..Default::default() })
    }
}

fn finalize(draft: &mut Draft, mut updates: Vec<&FeatureUpdateKey>) {
    // The others may depend on it.
    updates.sort_by_key(|update| update.feature != METADATA_VERSION);
    for update in updates {
        let (name, feature_level) = (update.feature.clone(), update.max_version_level);
        if name == ELR_VERSION && feature_level > 0 {
            draft.make_min_isr_cluster_wide();
        }
        let feature = name.clone();
        draft.notice(move || tracing::info!(feature, level = feature_level, "Finalized a feature"));
        draft.push(FeatureLevelRecord { name, feature_level, ..Default::default() });
    }
}

/// `release` is the `metadata.version` that the cluster will have. The error completes a sentence.
fn check(
    draft: &Draft,
    quorum: &dyn Quorum,
    update: &FeatureUpdateKey,
    release: MetadataVersion,
) -> Result<(), String> {
    let (name, level) = (update.feature.as_str(), update.max_version_level);
    let feature = feature::find(name).ok_or("there is no such feature")?;
    feature.check(level, release).map_err(|error| error.to_string())?;
    check_nodes(draft, quorum, name, level)?;
    let current = if name == KRAFT_VERSION { quorum.kraft_version() } else { draft.image().feature_level(name) };
    let downgrade = DOWNGRADES.contains(&update.upgrade_type);
    let reason = if !downgrade && update.upgrade_type != UPGRADE {
        "the upgrade type is unknown"
    } else if level > current && downgrade {
        "that is an upgrade, and a downgrade was asked for"
    } else if level >= current {
        return Ok(());
    } else if !downgrade {
        "that is a downgrade, and an upgrade was asked for"
    } else if name == KRAFT_VERSION {
        "it cannot be downgraded"
    } else if name == METADATA_VERSION && draft.metadata_version().downgrade_loses_metadata(release) {
        "that downgrade could lose metadata"
    } else {
        return Ok(());
    };
    Err(reason.to_owned())
}

/// Every registered node must support the level, and every voter must have registered to say so.
fn check_nodes(draft: &Draft, quorum: &dyn Quorum, name: &str, level: i16) -> Result<(), String> {
    let (image, own_id) = (draft.image(), draft.settings.node_id);
    let brokers = image.brokers().map(|broker| ("broker", broker.id(), broker.supported(name)));
    let controllers = image.controllers().filter(|controller| controller.id() != own_id);
    let mut nodes =
        brokers.chain(controllers.map(|controller| ("controller", controller.id(), controller.supported(name))));
    if let Some((role, id, range)) = nodes.find(|(.., range): &(_, _, RangeInclusive<i16>)| !range.contains(&level)) {
        return Err(format!("{role} {id} supports only {} to {}", range.start(), range.end()));
    }
    match quorum.voters().into_iter().find(|&id| id != own_id && image.controller(id).is_none()) {
        Some(id) => Err(format!("controller {id} has not registered, and may not support it")),
        None => Ok(()),
    }
}
