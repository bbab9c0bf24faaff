//! Streams groups that have members and no tasks, because their topics are not in order.

use kraftd_client::admin::subtopologies;
use kraftd_protocol::streams_group_describe_response::DescribedGroup;
use kraftd_wire::NodeId;

use super::{Examination, Finding, Kind};
use crate::output::first_few;
use crate::remote::View;

pub(super) const NOT_READY: &str = "NotReady";

/// A new application is not ready until its internal topics are created, so a group must stay so while it is watched.
pub async fn check(it: &Examination<'_>) -> Vec<Finding> {
    // The check of consumers reports the brokers that list no groups.
    let (mut suspects, _) = it.cluster.list_groups(&it.reachable).await;
    suspects.retain(|(_, group)| group.group_state == NOT_READY);
    let watch = it.begin_watch();
    loop {
        let mut unready = Vec::new();
        for (coordinator, group) in &suspects {
            match describe(it, &group.group_id, *coordinator).await {
                Ok(group) => unready.extend(group.filter(|group| group.group_state == NOT_READY)),
                Err(error) => return vec![Finding::not_checked("Some streams groups", error)],
            }
        }
        if unready.is_empty() {
            return Vec::new();
        }
        if !watch.next_look().await {
            return unready.iter().map(|group| finding(group, it.view)).collect();
        }
    }
}

async fn describe(it: &Examination<'_>, id: &str, coordinator: NodeId) -> anyhow::Result<Option<DescribedGroup>> {
    Ok(it.cluster.ask_broker(coordinator, async |it| it.describe_streams_group(id).await).await??)
}

fn finding(group: &DescribedGroup, view: &View) -> Finding {
    let sources = Vec::from_iter(subtopologies(group).flat_map(|it| &it.source_topics));
    let internal =
        subtopologies(group).flat_map(|it| it.repartition_source_topics.iter().chain(&it.state_changelog_topics));
    let internal = Vec::from_iter(internal.map(|topic| &topic.name));
    let missing = |names: &[&String]| first_few(names.iter().filter(|name| !view.topics.contains_key(name.as_str())));
    let missing_sources = missing(&sources);
    let missing_internal = missing(&internal);
    let (cause, next) = if !missing_sources.is_empty() {
        (format!("These source topics do not exist: {missing_sources}."), "Create them with `kraftd topics create`.")
    } else if !missing_internal.is_empty() {
        (
            format!("These internal topics have not been created: {missing_internal}."),
            "The application's log says why: it may not Create them, their replication factor is too high, or topics \
             that it joins differ in their partitions.",
        )
    } else {
        (
            "Topics that it joins differ in their partitions, or an internal topic no longer fits its source."
                .to_owned(),
            "The application's log names them. Give them the same number of partitions.",
        )
    };
    Finding::new(Kind::StreamsNotReady, format!("The streams group {} runs no tasks.", group.group_id), cause, next)
}
