//! The operator never stops, or lets a drain stop, more than the cluster can spare.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::Violation;
use crate::kubernetes::chaos::client::Placement;
use crate::kubernetes::chaos::objects::{CLUSTER, Objects, elements, is_terminating, is_true};

/// How long the operator may take to learn of a loss that was not its own doing.
const NOTICE: Duration = Duration::from_secs(3);

/// The pods that the step itself had stopped.
#[derive(Debug)]
pub enum Stops {
    Nodes(BTreeSet<i64>),
    All,
}

/// The cluster just after a pod has changed.
#[derive(Clone, Debug)]
pub struct Moment {
    at: Instant,
    /// The nodes whose pods are not being deleted, and whether each is ready.
    pods: BTreeMap<i64, bool>,
    groups: Vec<Group>,
}

/// The voters, or a partition's replicas.
#[derive(Clone, Debug)]
struct Group {
    name: String,
    members: Vec<i64>,
    needed: usize,
}

pub fn moments(history: &[(Instant, Objects)], placements: &[(Instant, Placement)], min_isr: usize) -> Vec<Moment> {
    let mut voters = Vec::new();
    let moment = |(at, objects): &(Instant, Objects)| {
        let listed = &objects.get(CLUSTER)["status"]["quorum"]["voters"];
        if listed.is_array() {
            voters = elements(listed).filter_map(|voter| voter.as_i64()).collect();
        }
        let quorum = Group { name: "the quorum".to_owned(), members: voters.clone(), needed: voters.len() / 2 + 1 };
        let placement = placements.iter().rfind(|(since, _)| since <= at);
        let partitions = placement.into_iter().flat_map(|(_, placement)| &placement.partitions).map(|(index, it)| {
            Group { name: format!("partition {index}"), members: it.replicas.clone(), needed: min_isr }
        });
        let staying = objects.pods().filter(|(_, pod)| !is_terminating(pod));
        let pods = staying.map(|(node, pod)| (node, is_true(pod, "Ready"))).collect();
        Moment { at: *at, pods, groups: partitions.chain([quorum]).collect() }
    };
    history.iter().map(moment).collect()
}

pub fn check(moments: &[Moment], asked: &Stops) -> Result<(), Violation> {
    let Stops::Nodes(asked) = asked else { return Ok(()) };
    // For each node that is down, the time from which the operator must know it.
    let mut known_down = BTreeMap::new();
    for (before, now) in moments.iter().zip(moments.iter().skip(1)) {
        let serves = |node: &i64| now.pods.get(node) == Some(&true);
        known_down.retain(|node, _| !serves(node));
        for (&node, _) in before.pods.iter().filter(|(node, served)| **served && !serves(node)) {
            if now.pods.contains_key(&node) || asked.contains(&node) {
                known_down.insert(node, now.at + NOTICE);
                continue;
            }
            known_down.insert(node, now.at);
            let seems_up = |node: &i64| serves(node) || known_down.get(node).is_some_and(|&known| known > now.at);
            for group in now.groups.iter().filter(|group| group.members.contains(&node)) {
                let left: Vec<_> = group.members.iter().copied().filter(seems_up).collect();
                // What needs all of its members can never spare one, and holds nothing up.
                if left.len() < group.needed.min(group.members.len() - 1) {
                    let Group { name, members, .. } = group;
                    return Err(Violation::Disruption(format!(
                        "node {node} was stopped {:.0?} into the step, which left {name} with {left:?} of {members:?}",
                        now.at - moments[0].at
                    )));
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kubernetes::chaos::client::Partition;

    /// Each moment is a second, and a letter for each node's pod: ready, unready, terminating or absent.
    fn passes(voters: &[i64], replicas: &[i64], asked: &[i64], story: &[(u64, &str)]) -> bool {
        let start = Instant::now();
        let objects = |pods: &str| {
            let mut objects = Objects::default().with(CLUSTER, json!({"status": {"quorum": {"voters": voters}}}));
            for (node, state) in pods.chars().enumerate().filter(|(_, state)| *state != '-') {
                let ready = json!({"type": "Ready", "status": if state == 'u' { "False" } else { "True" }});
                let metadata = json!({"deletionTimestamp": (state == 't').then_some("now")});
                let pod = json!({"metadata": metadata, "status": {"conditions": [ready]}});
                objects = objects.with(&format!("pods/demo-broker-{node}"), pod);
            }
            objects
        };
        let history: Vec<_> =
            story.iter().map(|(at, pods)| (start + Duration::from_secs(*at), objects(pods))).collect();
        let partition = Partition { replicas: replicas.to_vec(), ..Partition::default() };
        let placement = Placement { partitions: [(0, partition)].into(), ..Placement::default() };
        check(&moments(&history, &[(start, placement)], 2), &Stops::Nodes(asked.iter().copied().collect())).is_ok()
    }

    const ALL: &[i64] = &[0, 1, 2];

    #[test]
    fn a_roll_passes_only_if_each_pod_is_back_before_the_next_goes() {
        assert!(passes(ALL, ALL, &[], &[(0, "rrr"), (1, "trr"), (2, "-rr"), (3, "urr"), (4, "rrr"), (4, "rtr")]));
        let hasty = [(0, "rrr"), (1, "trr"), (2, "urr"), (2, "utr")];
        assert!(!passes(ALL, &[], &[], &hasty));
        assert!(!passes(&[], ALL, &[], &hasty));
        assert!(passes(&[0], &[1, 2], &[], &hasty));
    }

    #[test]
    fn the_operator_gets_a_moment_to_notice_a_loss_that_is_not_its_own() {
        assert!(passes(ALL, ALL, &[], &[(0, "rrr"), (1, "urr"), (2, "utr")]));
        assert!(!passes(ALL, ALL, &[], &[(0, "rrr"), (1, "urr"), (9, "utr")]));
        assert!(!passes(ALL, ALL, &[], &[(0, "urr"), (1, "utr")]));
    }

    #[test]
    fn a_pod_that_the_step_deleted_or_that_did_not_serve_is_not_held_against_the_operator() {
        assert!(passes(ALL, ALL, &[1], &[(0, "rrr"), (1, "trr"), (9, "ttr")]));
        assert!(!passes(ALL, ALL, &[0], &[(0, "rrr"), (1, "trr"), (9, "ttr")]));
        assert!(passes(ALL, ALL, &[], &[(0, "uur"), (9, "utr")]));
    }
}
