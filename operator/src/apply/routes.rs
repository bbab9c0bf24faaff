//! Keeps the TLSRoutes of a cluster's Gateway listeners.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::Writer;
use crate::gateway_api::TlsRoute;
use crate::model::layout::Layout;
use crate::model::objects::routes::route;
use crate::note::{Failure, Note};
use crate::plan::Plan;

impl Writer<'_> {
    pub(super) async fn keep_routes(&self, layout: &Layout, plan: &mut Plan) {
        let routes = &self.observed.routes;
        if routes.are_announced
            && routes.obstacle.is_none()
            && let Err(error) = self.try_to_keep_routes(layout).await
        {
            plan.fail(Failure::of(&error, &Note::new("Updating", "Writing a TLSRoute")));
        }
    }

    async fn try_to_keep_routes(&self, layout: &Layout) -> kube::Result<()> {
        let mut existing =
            BTreeMap::from_iter(self.list::<TlsRoute>().await?.into_iter().map(|it| (it.name_any(), it)));
        let mut outcome = Ok(());
        for wanted in layout.routes(self.observed) {
            let written = match (existing.remove(&wanted.name), wanted.is_withheld()) {
                (Some(found), false) => self.update(&found, &route(layout, &wanted, self.owner)).await,
                (None, false) => self.create(&route(layout, &wanted, self.owner)).await,
                // A backup has brought it, and it may have the original's host.
                (Some(found), true) if !self.owns(&found) => self.delete(&found).await,
                (_, true) => Ok(()),
            };
            outcome = outcome.and(written);
        }
        for unwanted in existing.into_values() {
            if self.owns(&unwanted) {
                outcome = outcome.and(self.delete(&unwanted).await);
            }
        }
        outcome
    }
}
