//! Share groups.

mod admin;
mod deliveries;
mod state;

use kraftd_e2e::differential::Side;
use kraftd_e2e::share::{self, Session};
use kraftd_e2e::{Topic, eventually};

/// A group with these settings, at the start of a topic that has a batch of each of these sizes.
fn queue(side: &mut Side, settings: &[(&str, &str)], batches: &[usize]) -> (String, Topic) {
    let group = side.name("sharers");
    if !settings.is_empty() {
        share::configure(side.cluster(), &group, settings);
    }
    let topic = side.topic(1, &[]);
    share::start_at(side.cluster(), &group, &topic, 0);
    for size in batches {
        side.cluster().write(&topic, 0, &vec!["value"; *size]);
    }
    (group, topic)
}

fn session(side: &Side, group: &str, member: u128, topic: &Topic) -> Session {
    Session::new(side.cluster(), group, member, topic)
}

/// Waits for the group's lag. Apache Kafka stores some changes only after it has answered, and the start that they lead
/// to only with the next one.
#[track_caller]
fn reach(side: &Side, group: &str, lag: i64) {
    eventually(&format!("the group has a lag of {lag}"), || {
        let found = share::standing(side.cluster(), group);
        if matches!(found[..], [(_, found)] if found == lag) { Ok(()) } else { Err(found) }
    });
}
