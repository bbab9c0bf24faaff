//! Tells the active controller where this controller listens and which feature levels it supports (KIP-919).

use std::sync::Arc;
use std::time::Duration;

use kraftd_metadata::feature;
use kraftd_protocol::controller_registration_request::{ControllerRegistrationRequest, Feature, Listener};
use kraftd_wire::ErrorCode;

use crate::peer::Dialer;
use crate::shared::{Metadata, Shared};
use crate::to_controller::ToController;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Also the time that a registration has to show in this node's own metadata.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// Registers whenever the metadata lacks this incarnation.
pub(super) async fn keep_registered(shared: Arc<Shared>, dialer: Dialer) {
    let is_missing = |metadata: &Arc<Metadata>| {
        let registered = metadata.image.controller(shared.id).map(|controller| controller.incarnation_id());
        metadata.image.metadata_version().is_some() && registered != Some(shared.incarnation_id)
    };
    let request = request(&shared);
    shared.caught_up.wait_until(|caught_up| **caught_up).await;
    loop {
        shared.metadata.wait_until(is_missing).await;
        let mut controller = ToController::new(&dialer, "registration");
        let answer = controller.call(&request, shared.after(TIMEOUT), |response| response.error_code).await;
        let error = answer.map_or_else(|error| error, |response| response.error_code);
        if error != ErrorCode::NONE {
            tracing::warn!("Cannot register this controller yet: {error}");
        }
        shared.sleep(RETRY_INTERVAL).await;
    }
}

fn request(shared: &Shared) -> ControllerRegistrationRequest {
    let listeners = shared.config.controller_listeners.iter().filter_map(|listener| {
        let at = listener.advertised.clone()?;
        let name = listener.name.clone();
        let security_protocol = listener.protocol.id();
        Some(Listener { name, host: at.host, port: at.port, security_protocol, ..Default::default() })
    });
    let features = feature::ALL.iter().filter(|feature| feature.supported != (0..=0)).map(|feature| Feature {
        name: feature.name.to_owned(),
        min_supported_version: *feature.supported.start(),
        max_supported_version: *feature.supported.end(),
        ..Default::default()
    });
    ControllerRegistrationRequest {
        controller_id: shared.id,
        incarnation_id: shared.incarnation_id,
        listeners: listeners.collect(),
        features: features.collect(),
        ..Default::default()
    }
}
