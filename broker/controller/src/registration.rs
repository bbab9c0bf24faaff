//! Brokers and controllers joining and leaving the cluster.

use std::collections::BTreeSet;

use kraftd_metadata::{Broker, Image, feature};
use kraftd_protocol::register_broker_record::{BrokerEndpoint, BrokerFeature};
use kraftd_protocol::register_controller_record::{ControllerEndpoint, ControllerFeature};
use kraftd_protocol::{
    BrokerRegistrationRequest, BrokerRegistrationResponse, ControllerRegistrationRequest,
    ControllerRegistrationResponse, MetadataRecord, RegisterBrokerRecord, RegisterControllerRecord,
    UnregisterBrokerRecord, UnregisterBrokerRequest, UnregisterBrokerResponse, UnregisterControllerRecord,
    UnregisterControllerRequest, UnregisterControllerResponse,
};
use kraftd_wire::{ApiError, BrokerEpoch, ErrorCode};

use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;
use crate::election::Departure;

/// Far more than any real node's listeners, features and directories take, and far less than a batch holds.
const MAX_REGISTRATION_BYTES: usize = 1 << 20;

impl ControllerRequest for BrokerRegistrationRequest {
    const ATOMIC: bool = false;

    fn refuse(&self, _: i16, error: &ApiError) -> BrokerRegistrationResponse {
        BrokerRegistrationResponse { error_code: error.code, ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, call: Call) -> Result<BrokerRegistrationResponse, ApiError> {
        let id = self.broker_id;
        let cluster_id = &draft.settings.cluster_id;
        if self.cluster_id != *cluster_id {
            let message = format!("Broker {id} belongs to cluster {}, and this is {cluster_id}.", self.cluster_id);
            return Err(ErrorCode::INCONSISTENT_CLUSTER_ID.with(message));
        }
        let known = draft.image().broker(id).cloned();
        let same_process = known.as_ref().filter(|broker| broker.incarnation_id() == self.incarnation_id);
        let clean_stop = known.as_ref().is_some_and(|broker| follows_clean_stop(self, broker));
        // A directory is locked while its process lives, so with the refusal this does prove death.
        let has_died = draft.soft.sessions.get(id).is_some_and(|session| session.absence.is_some())
            && known.as_ref().is_some_and(|broker| has_disk_of(self, broker));
        if same_process.is_none() && !clean_stop && !has_died && draft.soft.sessions.is_live(id, call.now) {
            let message = format!("Another process is registered as broker {id}, until its session expires.");
            return Err(ErrorCode::DUPLICATE_BROKER_REGISTRATION.with(message));
        }
        if self.is_migrating_zk_broker {
            return Err(ErrorCode::BROKER_ID_NOT_REGISTERED.with("A broker in ZooKeeper mode cannot register."));
        }
        let mut record = broker_record(self);
        check_size(record.clone().into())?;
        check_identity(self, draft.image())?;
        check_features(self, draft.image(), call.quorum.kraft_version())?;

        if let Some(broker) = same_process {
            record.broker_epoch = broker.epoch();
            record.fenced = broker.is_fenced();
            record.in_controlled_shutdown = broker.in_controlled_shutdown();
        } else {
            draft.soft.sessions.end(id);
            draft.depart(Departure { broker: id, log_intact: clean_stop }, |_| true);
            if known.iter().flat_map(Broker::log_dirs).any(|dir| !self.log_dirs.contains(dir)) {
                draft.distrust_lost_replicas(id);
            }
            // The epoch is the record's own offset, so a broker that has applied it has seen all of the above.
            record.broker_epoch = BrokerEpoch::registered_at(call.quorum.log_end_offset() + draft.record_count());
        }
        let broker_epoch = record.broker_epoch;
        draft.notice(move || tracing::info!(broker = %id, epoch = broker_epoch.0, clean_stop, "Registered a broker"));
        draft.push(record);
        Ok(BrokerRegistrationResponse { broker_epoch, ..Default::default() })
    }
}

/// The epoch comes from a marker that `previous` wrote last of all, so it has ended and this is its disk.
///
/// A restore from a backup writes such a marker too, and a registration that names no directories.
fn follows_clean_stop(request: &BrokerRegistrationRequest, previous: &Broker) -> bool {
    let is_restored = previous.log_dirs().is_empty() && previous.is_fenced();
    request.previous_broker_epoch == previous.epoch() && (is_restored || has_disk_of(request, previous))
}

fn has_disk_of(request: &BrokerRegistrationRequest, previous: &Broker) -> bool {
    request.log_dirs.iter().any(|dir| previous.log_dirs().contains(dir))
}

fn check_size(record: MetadataRecord) -> Result<(), ApiError> {
    if kraftd_metadata::MetadataVersion::LATEST.encode(&record).len() > MAX_REGISTRATION_BYTES {
        return Err(ErrorCode::INVALID_REGISTRATION.with("The registration is larger than 1 MiB."));
    }
    Ok(())
}

fn check_identity(request: &BrokerRegistrationRequest, image: &Image) -> Result<(), ApiError> {
    let invalid = |message: String| Err(ErrorCode::INVALID_REGISTRATION.with(message));
    let id = request.broker_id;
    let dirs = BTreeSet::from_iter(&request.log_dirs);
    if id.known().is_none() {
        return invalid(format!("The broker id {id} is negative."));
    }
    if dirs.is_empty() || dirs.len() < request.log_dirs.len() || dirs.iter().any(|dir| dir.is_reserved()) {
        return invalid(format!("Broker {id} must name its log directories, by distinct ids that are not reserved."));
    }
    for other in image.brokers().filter(|other| other.id() != id) {
        if let Some(dir) = other.log_dirs().iter().find(|dir| dirs.contains(dir)) {
            return invalid(format!("Broker {id} names directory {dir}, which belongs to broker {}.", other.id()));
        }
    }
    Ok(())
}

fn check_features(request: &BrokerRegistrationRequest, image: &Image, kraft_version: i16) -> Result<(), ApiError> {
    let declared = |name: &str| request.features.iter().find(|range| range.name == name);
    if declared(feature::METADATA_VERSION).is_none() {
        return Err(ErrorCode::INVALID_REGISTRATION.with("The registration gives no range for metadata.version."));
    }
    let finalized = |name| if name == feature::KRAFT_VERSION { kraft_version } else { image.feature_level(name) };
    let names = image.features().map(|(name, _)| name).chain([feature::KRAFT_VERSION]);
    let omitted = names.filter(|name| declared(name).is_none()).map(|name| (name, 0, 0));
    let ranges =
        request.features.iter().map(|range| (&*range.name, range.min_supported_version, range.max_supported_version));
    match ranges.chain(omitted).find(|&(name, min, max)| !(min..=max).contains(&finalized(name))) {
        Some((name, min, max)) => Err(ErrorCode::UNSUPPORTED_VERSION.with(format!(
            "The cluster is at {name}={}, and broker {} supports {min} to {max}.",
            finalized(name),
            request.broker_id
        ))),
        None => Ok(()),
    }
}

fn broker_record(request: &BrokerRegistrationRequest) -> RegisterBrokerRecord {
    let end_points = request.listeners.iter().map(|listener| BrokerEndpoint {
        name: listener.name.clone(),
        host: listener.host.clone(),
        port: listener.port,
        security_protocol: listener.security_protocol,
        ..Default::default()
    });
    let features = request.features.iter().map(|range| BrokerFeature {
        name: range.name.clone(),
        min_supported_version: range.min_supported_version,
        max_supported_version: range.max_supported_version,
        ..Default::default()
    });
    RegisterBrokerRecord {
        broker_id: request.broker_id,
        incarnation_id: request.incarnation_id,
        end_points: end_points.collect(),
        features: features.collect(),
        rack: request.rack.clone(),
        log_dirs: request.log_dirs.clone(),
        ..Default::default()
    }
}

impl ControllerRequest for UnregisterBrokerRequest {
    const ATOMIC: bool = false;

    fn refuse(&self, _: i16, error: &ApiError) -> UnregisterBrokerResponse {
        UnregisterBrokerResponse { error_code: error.code, error_message: error.message.clone(), ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<UnregisterBrokerResponse, ApiError> {
        let broker_id = self.broker_id;
        let unknown = || ErrorCode::BROKER_ID_NOT_REGISTERED.with(format!("Broker {broker_id} is not registered."));
        let broker_epoch = draft.image().broker(broker_id).ok_or_else(unknown)?.epoch();
        // It may stay in ELRs, since whoever registers under the id next counts as having crashed.
        draft.depart(Departure { broker: broker_id, log_intact: true }, |_| true);
        draft.push(UnregisterBrokerRecord { broker_id, broker_epoch, ..Default::default() });
        draft.soft.sessions.end(broker_id);
        draft.notice(move || tracing::info!(broker = %broker_id, "Unregistered a broker"));
        Ok(Default::default())
    }
}

impl ControllerRequest for ControllerRegistrationRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> ControllerRegistrationResponse {
        let error_message = error.message.clone();
        ControllerRegistrationResponse { error_code: error.code, error_message, ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<ControllerRegistrationResponse, ApiError> {
        let end_points = self.listeners.iter().map(|listener| ControllerEndpoint {
            name: listener.name.clone(),
            host: listener.host.clone(),
            port: listener.port,
            security_protocol: listener.security_protocol,
            ..Default::default()
        });
        let features = self.features.iter().map(|range| ControllerFeature {
            name: range.name.clone(),
            min_supported_version: range.min_supported_version,
            max_supported_version: range.max_supported_version,
            ..Default::default()
        });
        let record = RegisterControllerRecord {
            controller_id: self.controller_id,
            incarnation_id: self.incarnation_id,
            end_points: end_points.collect(),
            features: features.collect(),
            ..Default::default()
        };
        check_size(record.clone().into())?;
        draft.push(record);
        Ok(Default::default())
    }
}

impl ControllerRequest for UnregisterControllerRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> UnregisterControllerResponse {
        let error_message = error.message.clone();
        UnregisterControllerResponse { error_code: error.code, error_message, ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<UnregisterControllerResponse, ApiError> {
        let controller_id = self.controller_id;
        if controller_id == draft.settings.node_id {
            let message = format!("Controller {controller_id} is the active one. Stop it, and then unregister it.");
            return Err(ErrorCode::INVALID_REQUEST.with(message));
        }
        if !draft.metadata_version().has_controller_unregistration() {
            return Err(
                ErrorCode::UNSUPPORTED_VERSION.with("Unregistering a controller needs metadata.version 4.4-IV2.")
            );
        }
        if draft.image().controller(controller_id).is_none() {
            let message = format!("Controller {controller_id} is not registered.");
            return Err(ErrorCode::CONTROLLER_ID_NOT_REGISTERED.with(message));
        }
        draft.push(UnregisterControllerRecord { controller_id, ..Default::default() });
        Ok(Default::default())
    }
}
