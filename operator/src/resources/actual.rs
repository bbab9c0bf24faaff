//! What a cluster has, read once for all the namespaces that are visited together.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::UserQuotas;
use kraftd_auth::scram::Mechanism;
use kraftd_client::Connection;
use kraftd_protocol::metadata_response::{MetadataResponseBroker, MetadataResponseTopic};
use kraftd_wire::ErrorCode;

use super::access::Cluster;
use super::item::{Obstacle, UNREACHABLE};
use super::register::Holding;
use super::rights::Rights;

pub struct ActualTopics {
    pub brokers: Vec<MetadataResponseBroker>,
    pub by_name: BTreeMap<String, MetadataResponseTopic>,
    /// Those with a reassignment under way.
    pub moving: BTreeSet<String>,
}

impl ActualTopics {
    pub async fn read(kafka: &mut Connection) -> Result<Self, Obstacle> {
        let moving = kafka.reassignments().await?.into_keys().map(|name| name.topic.to_string()).collect();
        let metadata = kafka.metadata().await?;
        let by_name = metadata.topics.into_iter().filter_map(|topic| Some((topic.name.clone()?, topic))).collect();
        Ok(Self { brokers: metadata.brokers, by_name, moving })
    }

    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a String, &'a MetadataResponseTopic)> {
        self.by_name.range(prefix.to_owned()..).take_while(move |(name, _)| name.starts_with(prefix))
    }
}

pub struct ActualUsers {
    pub rights: Rights,
    /// By user, the mechanisms for which it has a password.
    passwords: BTreeMap<String, Vec<Mechanism>>,
}

impl ActualUsers {
    pub async fn read(cluster: &mut Cluster) -> Result<Self, Obstacle> {
        let enforces_acls = cluster.enforces_acls();
        let passwords = cluster.connection.scram_users().await?;
        let rights = Rights::read(&mut cluster.connection, enforces_acls).await?;
        Ok(Self { rights, passwords })
    }

    pub fn has_password(&self, name: &str, mechanism: Mechanism) -> bool {
        self.passwords.get(name).is_some_and(|mechanisms| mechanisms.contains(&mechanism))
    }

    /// Those with a password, an ACL or a quota. One may come several times.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.passwords.keys().map(String::as_str).chain(self.rights.users())
    }

    pub fn of(&self, holding: &Holding) -> BTreeSet<String> {
        let stems = holding.stems();
        self.names().filter(|name| stems.iter().any(|stem| name.starts_with(stem))).map(str::to_owned).collect()
    }

    /// Removes as many as it can. The inner result is the first refusal, and the outer is about the connection.
    pub async fn remove_all(
        &mut self,
        kafka: &mut Connection,
        names: &BTreeSet<String>,
    ) -> Result<Result<(), Obstacle>, Obstacle> {
        let mut outcome = Ok(());
        for name in names {
            match self.remove(kafka, name).await {
                Err(obstacle) if obstacle.reason == UNREACHABLE => return Err(obstacle),
                removal => outcome = outcome.and(removal),
            }
        }
        Ok(outcome)
    }

    /// Takes a user's password, ACLs and quotas away.
    pub async fn remove(&mut self, kafka: &mut Connection, name: &str) -> Result<(), Obstacle> {
        for mechanism in Mechanism::ALL {
            match kafka.delete_password(name, mechanism).await {
                Err(error) if error.code() == Some(ErrorCode::RESOURCE_NOT_FOUND) => {}
                outcome => outcome?,
            }
        }
        self.rights.set_acls(kafka, &format!("User:{name}"), &[]).await?;
        self.rights.set_quotas(kafka, name, &UserQuotas::default()).await?;
        self.passwords.remove(name);
        self.rights.forget(name);
        Ok(())
    }
}
