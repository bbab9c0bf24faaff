//! The resources of a namespace that is no tenant, or is not known to be one. They are only told so.

use std::sync::Arc;

use kraftd_api::{KafkaTopicSpec, KafkaTopicStatus, KafkaUserSpec, KafkaUserStatus};
use kube::api::DynamicObject;
use kube::{Api, ResourceExt};

use super::catalog::Kind;
use super::item::{self, Item, Obstacle, Summary};
use super::secret;
use crate::context::Context;

/// What is known of a namespace's users.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// It may be a tenant.
    Unknown,
    /// The KafkaCluster is gone. Its volumes may still have them, for when it is applied again.
    Dormant,
    /// Kafka has none of them, or they are listed for removal.
    Ended,
}

/// Unless `access` is unknown, those that are being deleted are let go: their data stays, and their rights are removed
/// without them.
pub async fn tell(
    context: &Context,
    [topics, users]: [&[Arc<DynamicObject>]; 2],
    obstacle: &Obstacle,
    access: Access,
) -> [Summary; 2] {
    let client = &context.client;
    let is_certain = access != Access::Unknown;
    let mut topics: Vec<Item<KafkaTopicSpec, KafkaTopicStatus>> =
        topics.iter().map(|it| Item::new(client, &Kind::Topic.resource(), it)).collect();
    for topic in &mut topics {
        topic.obstacle = Some(obstacle.clone());
        topic.is_released = topic.is_deleted() && (is_certain || !topic.has_finalizer());
        if is_certain {
            topic.status.tenancy = None;
            topic.status.size_bytes = None;
            topic.status.kept_topics = None;
            topic.status.unknown_users = None;
        }
    }
    let mut users: Vec<Item<KafkaUserSpec, KafkaUserStatus>> =
        users.iter().map(|it| Item::new(client, &Kind::User.resource(), it)).collect();
    for user in &mut users {
        user.obstacle = Some(obstacle.clone());
        user.is_released = user.is_deleted() && !user.has_finalizer();
        if is_certain {
            user.status.tenancy = None;
            user.status.rights.clear();
            user.status.groups.clear();
            user.status.kept_topics = None;
        }
        if access == Access::Ended {
            user.status.principal = None;
        }
        if is_certain && user.is_deleted() {
            let secrets = Api::namespaced(client.clone(), &user.object.namespace().unwrap_or_default());
            user.is_released = secret::delete_copy(&secrets, user).await.is_ok();
        }
    }
    [item::report_all(context, &topics).await, item::report_all(context, &users).await]
}
