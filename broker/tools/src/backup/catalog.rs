//! Reads a cluster's topics, settings, ACLs and quotas for a backup.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kraftd_backup::format::{Acl, Catalog, Cleanup, Quota, Settings, Topic};
use kraftd_backup::source::{Layout, Partition};
use kraftd_client::Connection;
use kraftd_client::admin::{self, QuotaEntity, Resource, Setting, Source, accept};
use kraftd_metadata::ResourceKind;
use kraftd_protocol::ListConfigResourcesRequest;
use kraftd_wire::ErrorCode;

use crate::remote::Cluster;

/// Each answer has all of a topic's settings, of which few are kept.
const RESOURCES_AT_ONCE: usize = 500;

pub async fn read(cluster: &Cluster, layout: &Layout) -> Result<Catalog> {
    let mut partitions = BTreeMap::<&str, Vec<&Partition>>::new();
    layout.partitions.values().for_each(|it| partitions.entry(&it.name.topic).or_default().push(it));
    let mut catalog = Catalog::default();
    let resources = Vec::from_iter(partitions.keys().map(|name| Resource::Topic((*name).to_owned())));
    describe(cluster, &resources, |name, settings| {
        catalog.topics.extend(partitions.get(name.as_str()).map(|partitions| (name, topic(partitions, settings))));
    })
    .await?;
    describe(cluster, &[Resource::Cluster], |_, all| catalog.broker_defaults = own(all, Source::Cluster)).await?;
    describe(cluster, &groups_with_settings(cluster).await?, |name, all| {
        catalog.group_settings.insert(name, own(all, Source::Group));
    })
    .await?;

    catalog.acls = match cluster.ask(async |it| it.acls().await).await? {
        Err(error) if error.code == ErrorCode::SECURITY_DISABLED => Vec::new(),
        acls => acls.context("the ACLs cannot be read")?.into_iter().map(acl).collect(),
    };
    catalog.acls.sort();
    let quotas = cluster.ask(async |it| it.quotas(&QuotaEntity::new()).await).await?;
    for (entity, rates) in quotas.context("the quotas cannot be read")? {
        let rates = rates.into_iter().map(|(key, rate)| (key, rate.to_string())).collect();
        catalog.quotas.push(Quota { entity, rates });
    }
    Ok(catalog)
}

/// A topic that has just been deleted is left out.
pub async fn describe(
    cluster: &Cluster,
    resources: &[Resource],
    mut take: impl FnMut(String, &[Setting]),
) -> Result<()> {
    for some in resources.chunks(RESOURCES_AT_ONCE) {
        for (name, verdict) in cluster.ask(async |it| it.describe_configs(some, None).await).await?? {
            let settings = verdict.with_context(|| match name.as_str() {
                "" => "the brokers' default settings cannot be read".to_owned(),
                name => format!("the settings of {name:?} cannot be read"),
            })?;
            take(name, &settings);
        }
    }
    Ok(())
}

/// Those from `source`. A password has no value to keep.
pub fn own(settings: &[Setting], source: Source) -> Settings {
    let own = settings.iter().filter(|it| it.source == source && !it.is_sensitive);
    own.filter_map(|it| Some((it.name.clone(), it.value.clone()?))).collect()
}

fn topic(partitions: &[&Partition], settings: &[Setting]) -> Topic {
    let value = |key| settings.iter().find(|it| it.name == key).and_then(|it| it.value.as_deref()).unwrap_or_default();
    let number = |key| value(key).parse::<i64>().unwrap_or_default();
    let has_policy = |policy| value("cleanup.policy").split(',').any(|it| it.trim() == policy);
    Topic {
        id: partitions[0].id.topic,
        partitions: (0..).zip(partitions).take_while(|(index, it)| it.id.index == *index).fold(0, |count, _| count + 1),
        // A partition that is being moved has more.
        replication_factor: partitions.iter().map(|it| it.replicas).min().unwrap_or(1),
        settings: own(settings, Source::Topic),
        cleanup: Cleanup {
            compacts: has_policy("compact"),
            deletes: has_policy("delete"),
            is_limited: number("retention.ms") >= 0 || number("retention.bytes") >= 0,
            delete_retention_ms: number("delete.retention.ms"),
        },
    }
}

/// Kafka can list them from 4.1 on.
async fn groups_with_settings(cluster: &Cluster) -> Result<Vec<Resource>> {
    let request = ListConfigResourcesRequest { resource_types: vec![ResourceKind::GROUP.0], ..Default::default() };
    let call = async |broker: &mut Connection| match broker.version::<ListConfigResourcesRequest>() {
        Ok(1..) => broker.call(&request).await,
        _ => Ok(Default::default()),
    };
    let answer = cluster.ask(call).await??;
    accept(answer.error_code, None).context("the groups with settings cannot be listed")?;
    Ok(answer.config_resources.into_iter().map(|it| Resource::Group(it.resource_name)).collect())
}

fn acl(acl: admin::Acl) -> Acl {
    let admin::Acl { principal, resource_type, pattern_type, operation, permission_type, resource_name, host } = acl;
    Acl { principal, host, resource_type, resource_name, pattern_type, operation, permission_type }
}
