//! What every node does about new metadata, whatever its roles: it ends the sessions of users and tokens that are gone,
//! and reports the dynamic settings that do nothing.

use std::sync::Arc;

use kraftd_config::Warning;
use kraftd_metadata::{ConfigResource, Image, ResourceKind};
use kraftd_wire::Instant;

use crate::race::race;
use crate::security::Authenticator;
use crate::shared::Shared;

/// Runs for as long as the node does.
pub(crate) async fn follow_metadata(shared: Arc<Shared>, authenticator: Arc<Authenticator>) {
    let mut reported = Reported::default();
    loop {
        let seen = shared.metadata.get();
        let is_informed = shared.is_informed();
        let mut next_expiry = Instant::NEVER;
        if is_informed {
            next_expiry = authenticator.end_void_sessions();
            reported.update(&shared);
        }
        let catches_up = shared.caught_up.wait_until(|caught_up| **caught_up && !is_informed);
        shared.until(next_expiry, race(shared.metadata.changed_from(&seen), catches_up)).await;
    }
}

/// The warnings that hold for an image, and have been logged.
#[derive(Default)]
struct Reported {
    image: Image,
    warnings: Vec<Warning>,
}

impl Reported {
    fn update(&mut self, shared: &Shared) {
        let old = std::mem::replace(&mut self.image, shared.newest_image());
        if self.image.configs_changed_since(&old).all(|resource| resource.kind != ResourceKind::BROKER) {
            return;
        }
        let values = |resource| Vec::from_iter(self.image.configs(&resource).iter());
        let warnings =
            shared.config.idle_dynamic(&values(ConfigResource::cluster()), &values(ConfigResource::broker(shared.id)));
        for warning in warnings.iter().filter(|warning| !self.warnings.contains(warning)) {
            tracing::warn!("{warning}");
        }
        self.warnings = warnings;
    }
}
