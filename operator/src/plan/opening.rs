//! Keeps clients out of a returning cluster until the users who were deleted in its absence are removed, and says
//! why a broker goes without any other listener.
//!
//! Only a running cluster can remove a user, and a broker lets in whoever its metadata knows. So the brokers first run
//! with no listener for clients, and are started again with theirs. That holds for either engine, and needs no
//! NetworkPolicy to be enforced. A cluster with no such users starts once, as ever.

use kraftd_api::KafkaClusterSpec;

use super::{Action, Plan, ROLLING};
use crate::model::layout::Layout;
use crate::model::listeners::Hazard;
use crate::names::first_few;
use crate::note::Note;
use crate::observe::removals::is_tenants;
use crate::observe::{Observed, Phase};

pub const REMOVING_USERS: &str = "RemovingUsers";
pub const OPENING: &str = "Opening";

/// Whether brokers are to run with no listener for clients.
pub fn must_be_closed(spec: &KafkaClusterSpec, observed: &Observed) -> bool {
    let has_logins = spec.listeners.iter().any(|listener| listener.has_login());
    match &observed.removals {
        Ok(users) => has_logins && !users.is_empty(),
        Err(_) => observed.pods.values().any(|pod| pod.is_closed),
    }
}

/// Replaces the pods that are closed and should be open, or the reverse. None of them serves a client, so they go
/// together: a roll would keep the whole cluster closed for as long as one node is missing.
pub fn replace_pods(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    if observed.refusal.is_some() {
        return;
    }
    let misfits = observed.pods.iter().filter(|&(&node, pod)| pod.is_closed != layout.is_closed(node));
    let misfits: Vec<_> = misfits.filter(|&(&node, _)| observed.keeps_volume(node)).collect();
    // Brokers go before voters, which they need for a controlled shutdown.
    let brokers_remain = misfits.iter().any(|(_, pod)| !pod.voter && pod.phase != Phase::Terminating { overdue: true });
    for (&node, pod) in misfits {
        if matches!(pod.phase, Phase::Terminating { .. }) || plan.touches(node) || pod.voter && brokers_remain {
            continue;
        }
        let name = layout.names.pod(node);
        if pod.is_closed {
            plan.step(node, Action::DeletePod, OPENING, format!("Restarting {name} with its listeners for clients"));
        } else {
            let why = format!("Replacing {name}, which would let deleted users in");
            plan.step(node, Action::DeletePod, REMOVING_USERS, why);
        }
    }
}

/// Says what clients wait for. While the list cannot be read, no broker is let serve.
pub fn await_removals(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let list = layout.names.removed_users();
    let message = match &observed.removals {
        Ok(_) if !layout.closed => return,
        Ok(users) if layout.spec.authorization.is_none() && users.iter().any(|user| is_tenants(user)) => format!(
            "No client gets in until the deleted users {} are removed, and a tenant's are found only with authorization. \
             Put that back. To keep them instead, delete the Secret {list}",
            first_few(users)
        ),
        Ok(users) => format!(
            "No client gets in until the deleted users {} are removed. To keep them instead, delete the Secret {list}",
            first_few(users)
        ),
        Err(why) => {
            plan.steps.retain(|step| !(step.action.lets_serve() && layout.names.is_broker(step.node)));
            format!("No broker starts until the Secret {list} is known to list no deleted user: {why}")
        }
    };
    plan.waits.push(Note::new(REMOVING_USERS, message));
}

/// Tells of each listener that brokers go without.
pub fn report_hazards(layout: &Layout, plan: &mut Plan) {
    for listener in &layout.spec.listeners {
        let name = &listener.name;
        match layout.brokers().find_map(|broker| layout.hazard(broker, listener)) {
            Some(Hazard::AnyName) => plan.stall(
                "UnsafeListener",
                format!(
                    "Brokers that run Apache Kafka go without the listener {name}: they would take a token that names a \
                     node or any other user. Keep to engine: Kraftd, or if nobody can choose their name at the issuer, \
                     set the listener's authentication.allowApacheKafka: true"
                ),
            ),
            Some(Hazard::PermissiveVoter) => plan.wait(
                OPENING,
                format!("The listener {name} opens once every controller has restarted, and denies what no ACL allows"),
            ),
            // The check of the settings has told of it.
            Some(Hazard::OpenByDefault) | None => {}
        }
    }
}

/// Puts off the restarts that would give serving brokers another login, while that could let nobody in.
pub fn keep_logins(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let changes_login = |node| {
        let serving = observed.pods.get(&node).filter(|pod| pod.phase == Phase::Ready);
        serving.is_some_and(|pod| pod.revision.changes(layout, node).contains("authentication"))
    };
    plan.steps.retain(|step| !(step.why.reason == ROLLING && changes_login(step.node)));
}
