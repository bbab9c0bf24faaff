//! `kubectl kraftd access`: what a namespace has in each cluster, and may do there. It goes by their status alone.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kraftd_api::{ClusterReference, KafkaTopic, KafkaUser, UserReference};

use crate::kubectl::Kubectl;

/// What is said of one cluster.
#[derive(Default)]
struct Section {
    tenancy: Option<String>,
    partitions: i64,
    topics: Vec<String>,
    kept_topics: Option<Vec<String>>,
    users: Vec<String>,
}

pub fn run(kubectl: &Kubectl, only: Option<&str>) -> Result<ExitCode> {
    let mut topics: Vec<KafkaTopic> = kubectl.list(&["kafkatopics.kraftd.io"])?;
    let mut users: Vec<KafkaUser> = kubectl.list(&["kafkausers.kraftd.io"])?;
    topics.retain(|topic| only.is_none_or(|only| topic.spec.cluster.name == only));
    users.retain(|user| only.is_none_or(|only| user.spec.cluster.name == only));
    let of_cluster = only.map(|name| format!(" of a cluster named {name}")).unwrap_or_default();
    match topics.is_empty() && users.is_empty() {
        true => writeln!(std::io::stdout(), "No KafkaTopic or KafkaUser{of_cluster} was found in this namespace.")?,
        false => writeln!(std::io::stdout(), "{}", report(&topics, &users))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn qualified(namespace: Option<&String>, name: &str, own: &ObjectMeta) -> String {
    format!("{}/{name}", namespace.or(own.namespace.as_ref()).map_or("", String::as_str))
}

fn cluster_name(cluster: &ClusterReference, own: &ObjectMeta) -> String {
    qualified(cluster.namespace.as_ref(), &cluster.name, own)
}

fn trouble(conditions: &[Condition]) -> Option<String> {
    match conditions.first() {
        Some(ready) if ready.status == "True" => None,
        Some(ready) => Some(format!("NOT READY. {}: {}", ready.reason, ready.message)),
        None => Some("NOT READY. The operator has written no status yet.".to_owned()),
    }
}

/// A resource's name, and the lines below it.
fn entry(own: &ObjectMeta, name_in_kafka: Option<&String>, lines: impl Iterator<Item = String>) -> String {
    let name = own.name.as_deref().unwrap_or_default();
    let heading = name_in_kafka.map_or_else(|| format!("  {name}"), |in_kafka| format!("  {name} is {in_kafka}"));
    // Clients choose the names of groups.
    lines.fold(heading, |text, line| format!("{text}\n    {}", line.replace(char::is_control, " ")))
}

fn report(topics: &[KafkaTopic], users: &[KafkaUser]) -> String {
    let mut sections = BTreeMap::<String, Section>::new();
    for KafkaTopic { metadata, spec, status } in topics {
        let section = sections.entry(cluster_name(&spec.cluster, metadata)).or_default();
        let status = status.clone().unwrap_or_default();
        let shape = status.partitions.zip(status.replicas).map(|(partitions, replicas)| {
            let size = status.size_bytes.map(|bytes| format!(", {}", bytesize::ByteSize(bytes))).unwrap_or_default();
            format!("Partitions {partitions}, replicas {replicas}{size}")
        });
        let shared = |verb: &str, users: &[UserReference]| {
            let names = Vec::from_iter(users.iter().map(|it| qualified(it.namespace.as_ref(), &it.user, metadata)));
            (!names.is_empty()).then(|| format!("{verb} by {}", names.join(", ")))
        };
        let unknown = status.unknown_users.map(|users| {
            format!("WARNING: this cluster has no KafkaUser {}. Check readers and writers.", users.join(", "))
        });
        let lines = [
            trouble(&status.conditions),
            shape,
            shared("Read", &spec.readers),
            shared("Written", &spec.writers),
            unknown,
        ];
        section.topics.push(entry(metadata, status.topic_name.as_ref(), lines.into_iter().flatten()));
        section.partitions += i64::from(status.partitions.unwrap_or(0));
        section.tenancy = section.tenancy.take().or(status.tenancy);
        section.kept_topics = section.kept_topics.take().or(status.kept_topics);
    }
    for KafkaUser { metadata, spec, status } in users {
        let section = sections.entry(cluster_name(&spec.cluster, metadata)).or_default();
        let status = status.clone().unwrap_or_default();
        let secret =
            status.secret_name.map(|name| format!("Logs in by {:?}, with the Secret {name}", spec.authentication.kind));
        let lags = status.groups.iter().map(|group| format!("The group {} has a lag of {}", group.name, group.lag));
        let lines = trouble(&status.conditions).into_iter().chain(secret).chain(status.rights).chain(lags);
        section.users.push(entry(metadata, status.principal.as_ref(), lines));
        section.tenancy = section.tenancy.take().or(status.tenancy);
        section.kept_topics = section.kept_topics.take().or(status.kept_topics);
    }
    let section = |(cluster, Section { tenancy, partitions, topics, kept_topics, users })| {
        let terms = tenancy.map(|terms| format!(", as a tenant with {terms}")).unwrap_or_default();
        let [topic_count, user_count] = [topics.len(), users.len()];
        let headings = [
            format!("In the KafkaCluster {cluster}{terms}"),
            format!("KafkaTopics: {topic_count}, with {partitions} partitions"),
        ];
        let kept = kept_topics
            .map(|kept| format!("Topics with no KafkaTopic, which count towards the limits:\n  {}", kept.join("\n  ")));
        let topics = headings.into_iter().chain(topics).chain(kept);
        Vec::from_iter(topics.chain([format!("KafkaUsers: {user_count}")]).chain(users)).join("\n")
    };
    Vec::from_iter(sections.into_iter().map(section)).join("\n\n")
}
