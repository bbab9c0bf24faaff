//! Completes a pod's report that the kubelet has cut short.
//!
//! A report travels as a termination message. The kubelet gives each container an equal part of 12 KiB for that, and
//! counts sidecars, injected containers and those of `kubectl debug`. The agent also writes the report to its log.

use std::borrow::Cow;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use kube::api::LogParams;
use kube::{Api, Client, ResourceExt};
use serde::de::IgnoredAny;

use crate::api_server::explain;
use crate::names::container;
use crate::volume::MOST_LISTED_BYTES;

/// How every [`crate::volume::Finding`] begins.
const OPENING: &str = r#"{"found":"#;
const MOST_BYTES: i64 = MOST_LISTED_BYTES as i64 + (64 << 10);
/// The agent ends right after its report. A container runtime stores a long line as one for every 16 KiB.
const LAST_LINES: i64 = 10 + MOST_BYTES / (16 << 10);

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn is_cut(end: &ContainerStateTerminated) -> bool {
    end.message.as_ref().is_some_and(|message| message.starts_with(OPENING) && !is_json(message))
}

fn has_cut_report(status: &ContainerStatus) -> bool {
    let mut ends = status.state.iter().chain(&status.last_state).filter_map(|state| state.terminated.as_ref());
    container::is_own(&status.name) && ends.next().is_some_and(is_cut)
}

/// The pod with its reports whole, or why one cannot be had. It asks nothing unless one is cut.
pub async fn completed<'a>(client: &Client, pod: &'a Pod) -> Result<Cow<'a, Pod>, String> {
    if !super::sidecars::statuses(pod).any(has_cut_report) {
        return Ok(Cow::Borrowed(pod));
    }
    let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let mut whole = pod.clone();
    let lists = whole.status.iter_mut().flat_map(|it| [&mut it.init_container_statuses, &mut it.container_statuses]);
    let cut = Vec::from_iter(lists.flatten().flatten().filter(|status| has_cut_report(status)));
    for status in cut {
        let previous = status.state.as_ref().is_none_or(|state| state.terminated.is_none());
        let parameters = LogParams {
            container: Some(status.name.clone()),
            previous,
            tail_lines: Some(LAST_LINES),
            limit_bytes: Some(MOST_BYTES),
            ..Default::default()
        };
        let log = api.logs(&pod.name_any(), &parameters).await.map_err(|error| explain(&error))?;
        let state = if previous { &mut status.last_state } else { &mut status.state };
        if let Some(message) = state.as_mut().and_then(|state| state.terminated.as_mut()?.message.as_mut()) {
            *message = find(message, &log).ok_or("its log no longer has it")?.to_owned();
        }
    }
    Ok(Cow::Owned(whole))
}

/// The report in `log` that begins with `cut`.
fn find<'a>(cut: &str, log: &'a str) -> Option<&'a str> {
    // The cut may have gone through a letter.
    let cut = cut.trim_end_matches(char::REPLACEMENT_CHARACTER);
    log.lines().rev().filter_map(|line| Some(&line[line.find(cut)?..])).find(|report| is_json(report))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::volume::Finding;

    fn report(reason: &str) -> String {
        serde_json::to_string(&Finding::Unusable { reason: reason.to_owned() }).unwrap()
    }

    #[test]
    fn only_a_report_of_the_operators_own_container_that_ends_early_is_cut() {
        let is_cut = |name: &str, message: &str| {
            let status = json!({"name": name, "state": {"terminated": {"exitCode": 0, "message": message}}});
            has_cut_report(&serde_json::from_value(status).unwrap())
        };
        let whole = report("is damaged");
        assert!(is_cut(container::VOLUME, &whole[..20]));
        assert!(!is_cut(container::VOLUME, &whole));
        assert!(!is_cut(container::MAIN, "the disk is full"));
        assert!(!is_cut("shipper", &whole[..20]));
    }

    #[test]
    fn the_log_completes_only_the_report_that_was_cut() {
        let whole = report("is damaged");
        let cut = &whole[..whole.len() - 5];
        let log = format!("2027-01-01T00:00:00Z  INFO {whole}\nkraftd-operator: the volume is damaged\n");
        assert_eq!(find(cut, &log), Some(&*whole));
        assert_eq!(find(cut, &report("is another")), None);
        assert_eq!(find(cut, cut), None);
    }
}
