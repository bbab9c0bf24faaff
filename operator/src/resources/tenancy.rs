//! What a namespace is to a cluster.

use std::collections::BTreeSet;

use kraftd_api::Tenants;

use super::item::Obstacle;
use super::register::Holding;

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// It is the cluster's own.
    Owner,
    Tenant(Box<Tenancy>),
    /// Nothing in Kafka is its to keep or to remove.
    Outsider(Obstacle),
    /// That cannot be told just now.
    Unknown(Obstacle),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tenancy {
    pub holding: Holding,
    /// The entry of the spec that admits it.
    pub terms: Tenants,
}

impl Standing {
    /// What the names of its topics begin with, if it may have any.
    pub fn prefix(&self) -> Option<&str> {
        match self {
            Self::Owner => Some(""),
            Self::Tenant(tenancy) => Some(&tenancy.holding.prefix),
            Self::Outsider(_) | Self::Unknown(_) => None,
        }
    }

    /// Keeps an outsider's resources from being let go, since its users are neither removed nor listed yet.
    pub fn suspend(&mut self) {
        if let Self::Outsider(obstacle) = self {
            *self = Self::Unknown(obstacle.clone());
        }
    }

    pub fn tenancy(&self) -> Option<&Tenancy> {
        let Self::Tenant(tenancy) = self else { return None };
        Some(tenancy)
    }
}

impl Tenancy {
    /// For the tenant, who cannot read the KafkaCluster.
    pub fn describe(&self) -> String {
        let Tenants { max_partitions, max_users, max_bytes, quotas, .. } = &self.terms;
        let parts = [
            Some(format!("prefix {}", self.holding.prefix)),
            max_partitions.map(|most| format!("maxPartitions {most}")),
            max_bytes.as_ref().map(|most| format!("maxBytes {most}")),
            max_users.map(|most| format!("maxUsers {most}")),
            quotas.producer_byte_rate.map(|most| format!("producerByteRate {most}")),
            quotas.consumer_byte_rate.map(|most| format!("consumerByteRate {most}")),
            quotas.request_percentage.map(|most| format!("requestPercentage {most}")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }
}

/// A namespace whose resources are being reconciled.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub namespace: &'a str,
    /// `None` in the cluster's own.
    pub tenancy: Option<&'a Tenancy>,
    /// Every prefix that is held, with whether its holder is still admitted.
    pub holdings: &'a [(Holding, bool)],
    /// A tenant's topics that have no KafkaTopic, in words.
    pub kept_topics: &'a [String],
    /// Those with whom its topics are shared, and who do not exist, as `NAMESPACE/NAME`.
    pub unknown_users: &'a BTreeSet<String>,
}

impl Place<'_> {
    /// For the status of the resource at `index`. Only the first has them, so that a change is one write.
    pub fn kept_topics_at(&self, index: usize) -> Option<Vec<String>> {
        (index == 0 && !self.kept_topics.is_empty()).then(|| self.kept_topics.to_vec())
    }

    pub fn prefix(&self) -> &str {
        self.tenancy.map_or("", |tenancy| &tenancy.holding.prefix)
    }

    /// The tenant whose topic this is, unless that is the namespace itself. Those of one that has left are the owner's.
    pub fn other_holder_of_topic(&self, topic: &str) -> Option<&Holding> {
        let mut admitted = self.holdings.iter().filter(|(_, is_admitted)| *is_admitted).map(|(holding, _)| holding);
        admitted.find(|it| it.namespace != self.namespace && topic.starts_with(&it.prefix))
    }

    pub fn has_topic(&self, topic: &str) -> bool {
        topic.starts_with(self.prefix()) && self.other_holder_of_topic(topic).is_none()
    }

    /// In the cluster's own namespace: the tenant, also a former one, whose user this is.
    pub fn other_holder_of_user(&self, user: &str) -> Option<&Holding> {
        let holdings = self.holdings.iter().filter(|_| self.tenancy.is_none());
        holdings.map(|(holding, _)| holding).find(|it| it.has_user(user))
    }
}
