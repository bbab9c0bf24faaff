//! Dynamic settings, each from a broker that knows them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kraftd_client::Connection;
use kraftd_client::admin::{Edit, Resource, Setting, Verdict};

use super::Cluster;

impl Cluster {
    async fn ask_about<T>(
        &self,
        resource: &Resource,
        call: impl AsyncFnOnce(&mut Connection) -> Result<T, kraftd_client::Error>,
    ) -> Result<Verdict<T>> {
        match resource.broker() {
            Some(broker) => self.ask_broker(broker, call).await,
            None => self.ask(call).await,
        }
    }

    /// The settings of `resources`, or only those in `keys`. Several brokers cannot be asked about at once.
    /// A topic that has just been deleted is left out.
    pub async fn settings(
        &self,
        resources: &[Resource],
        keys: Option<&[&str]>,
    ) -> Result<BTreeMap<String, Vec<Setting>>> {
        let mut all = BTreeMap::new();
        let Some(first) = resources.first() else { return Ok(all) };
        for (name, verdict) in self.ask_about(first, async |it| it.describe_configs(resources, keys).await).await?? {
            let settings = verdict.with_context(|| format!("cannot read the settings of {name:?}"))?;
            all.insert(name, settings);
        }
        Ok(all)
    }

    /// Each topic's `min.insync.replicas`.
    pub async fn min_isrs(&self, topics: impl Iterator<Item = &String>) -> Result<BTreeMap<String, usize>> {
        let topics = Vec::from_iter(topics.cloned().map(Resource::Topic));
        let settings = self.settings(&topics, Some(&["min.insync.replicas"])).await?.into_iter();
        Ok(settings.filter_map(|(name, it)| Some((name, it.first()?.value.as_ref()?.trim().parse().ok()?))).collect())
    }

    /// Makes all of `edits`, or none.
    pub async fn edit_settings(&self, resource: &Resource, edits: &[Edit<'_>]) -> Result<()> {
        let verdict = self.ask_about(resource, async |it| it.edit_configs(resource, edits).await).await?;
        verdict.with_context(|| format!("cannot change the settings of {:?}", resource.name()))
    }
}
