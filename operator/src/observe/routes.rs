//! Reads the TLSRoutes of a cluster's Gateway listeners, and what the gateways say of them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::jiff::Timestamp;
use kraftd_api::{KafkaCluster, ListenerType, ParentRef};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::PATIENCE;
use crate::api_server::explain;
use crate::gateway_api::{TlsRoute, resolved};
use crate::names::{Labels, Names, OPERATOR, label};

/// The routes that matter to a cluster.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    /// Those with its labels, by name.
    pub own: BTreeMap<String, Route>,
    /// Those of other KafkaClusters. They are read only while this one is not Ready.
    pub others: Vec<Route>,
    pub obstacle: Option<Obstacle>,
    /// The stored status says that the cluster has routes. None is made before that, since only then would it be looked
    /// for after its listener has left the spec.
    pub are_announced: bool,
}

/// Why the routes cannot be read.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    NotInstalled,
    Forbidden(String),
    Passing(String),
}

/// A TLSRoute.
#[derive(Clone, Debug)]
pub struct Route {
    /// Its namespace and name.
    pub title: String,
    /// This very KafkaCluster owns it, which is not so of one that a backup has brought.
    pub is_owned: bool,
    pub hosts: Vec<String>,
    pub parents: Vec<ParentRef>,
    pub answer: Answer,
}

/// What the least content of a route's gateways says of its present spec.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    Refused {
        gateway: String,
        why: String,
    },
    Silent {
        gateway: String,
        is_late: bool,
    },
    /// It has accepted the route, and cannot use its Service. Some gateways say so whenever a broker is down.
    Unresolved {
        gateway: String,
        why: String,
        is_late: bool,
    },
    Accepted,
}

/// It asks nothing for a cluster that has no Gateway listener, and no routes left of one.
pub async fn survey(client: &Client, cluster: &KafkaCluster, now: Timestamp) -> Routes {
    let are_announced = cluster.status.as_ref().is_some_and(|status| status.routes.is_some());
    let are_wanted = cluster.spec.listeners.iter().any(|listener| listener.kind == ListenerType::Gateway);
    let mut routes = Routes { are_announced, ..Routes::default() };
    if !are_wanted && !are_announced {
        return routes;
    }
    let names = Names::of(cluster);
    match list(client, &names, are_wanted && !super::kubernetes::is_settled(cluster)).await {
        Ok(found) => {
            for route in found {
                let is_own = route.namespace().as_ref() == Some(&names.namespace)
                    && route.labels().get(label::CLUSTER) == Some(&names.cluster);
                let digest = digest(&route, cluster.uid().as_deref(), now);
                if is_own {
                    routes.own.insert(route.name_any(), digest);
                } else {
                    routes.others.push(digest);
                }
            }
        }
        Err(kube::Error::Api(status)) if status.code == 404 => routes.obstacle = Some(Obstacle::NotInstalled),
        Err(kube::Error::Api(status)) if status.code == 403 => {
            routes.obstacle = Some(Obstacle::Forbidden(status.message.clone()));
        }
        Err(error) => routes.obstacle = Some(Obstacle::Passing(explain(&error))),
    }
    routes
}

async fn list(client: &Client, names: &Names, with_others: bool) -> kube::Result<Vec<TlsRoute>> {
    let labels = if with_others { Labels::default().with(label::MANAGED_BY, OPERATOR) } else { names.selector() };
    let labelled = ListParams::default().labels(&labels.query());
    if with_others {
        match Api::<TlsRoute>::all(client.clone()).list(&labelled).await {
            // The operator may have rights in some namespaces only.
            Err(kube::Error::Api(status)) if status.code == 403 => {}
            everywhere => return Ok(everywhere?.items),
        }
    }
    Ok(Api::<TlsRoute>::namespaced(client.clone(), &names.namespace).list(&labelled).await?.items)
}

fn digest(route: &TlsRoute, owner: Option<&str>, now: Timestamp) -> Route {
    let namespace = route.namespace().unwrap_or_default();
    let parents = Vec::from_iter(route.spec.parent_refs.iter().map(|parent| resolved(parent, &namespace)));
    Route {
        title: format!("{namespace}/{}", route.name_any()),
        is_owned: route.owner_references().iter().any(|it| Some(it.uid.as_str()) == owner),
        hosts: route.spec.hostnames.clone(),
        answer: parents.iter().map(|parent| answer(route, parent, now)).min().unwrap_or(Answer::Accepted),
        parents,
    }
}

fn answer(route: &TlsRoute, parent: &ParentRef, now: Timestamp) -> Answer {
    let namespace = route.namespace().unwrap_or_default();
    let gateway = format!("{}/{}", parent.namespace.as_deref().unwrap_or_default(), parent.name);
    let entries = route.status.iter().flat_map(|status| &status.parents);
    let conditions = entries.filter(|it| resolved(&it.parent_ref, &namespace) == *parent).flat_map(|it| &it.conditions);
    let is_current = |it: &&Condition| it.observed_generation.is_none_or(|it| Some(it) == route.metadata.generation);
    let current = Vec::from_iter(conditions.filter(is_current));
    let find = |kind: &str, status: &str| current.iter().find(|it| it.type_ == kind && it.status == status);
    let words =
        |it: &Condition| format!("{}: {:.300}", it.reason, it.message).trim_end_matches([':', ' ', '.']).to_owned();
    let is_late = |since: Timestamp| now.duration_since(since) > PATIENCE;
    match (find("Accepted", "True"), find("Accepted", "False"), find("ResolvedRefs", "False")) {
        (Some(_), _, None) => Answer::Accepted,
        (Some(_), _, Some(unresolved)) => {
            Answer::Unresolved { gateway, why: words(unresolved), is_late: is_late(unresolved.last_transition_time.0) }
        }
        (None, Some(refusal), _) if refusal.reason != "Pending" => Answer::Refused { gateway, why: words(refusal) },
        (None, ..) => Answer::Silent { gateway, is_late: written_at(route).is_some_and(is_late) },
    }
}

/// When anything but its status last changed.
fn written_at(route: &TlsRoute) -> Option<Timestamp> {
    let writes = route.managed_fields().iter().filter(|it| it.subresource.is_none()).filter_map(|it| it.time.as_ref());
    writes.chain(&route.metadata.creation_timestamp).map(|time| time.0).max()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn says(gateway: &str, generation: i64, verdicts: &[(&str, &str, &str)]) -> Value {
        let condition = |&(kind, status, reason): &(&str, &str, &str)| {
            json!({
                "type": kind, "status": status, "reason": reason, "message": "",
                "observedGeneration": generation, "lastTransitionTime": "1970-01-01T00:00:00Z",
            })
        };
        json!({"parentRef": {"name": gateway}, "conditions": Vec::from_iter(verdicts.iter().map(condition))})
    }

    /// Of a route in its second generation, written a minute ago, with the gateways `a` and `b`, of which `a` accepts.
    fn answer_with(entry: Value) -> Answer {
        let route = json!({
            "metadata": {
                "namespace": "n", "generation": 2, "creationTimestamp": "1970-01-01T00:00:00Z",
                "managedFields": [{"time": "1970-01-01T00:59:00Z"}],
            },
            "spec": {"parentRefs": [{"name": "a", "namespace": "n", "kind": "Gateway"}, {"name": "b"}]},
            "status": {"parents": [says("a", 2, &[ACCEPTED]), entry]},
        });
        digest(&serde_json::from_value(route).unwrap(), None, Timestamp::from_second(3600).unwrap()).answer
    }

    const ACCEPTED: (&str, &str, &str) = ("Accepted", "True", "Accepted");

    #[test]
    fn a_route_is_accepted_once_each_of_its_gateways_has_said_so_of_its_present_spec() {
        let silent = Answer::Silent { gateway: "n/b".to_owned(), is_late: false };
        assert_eq!(answer_with(says("b", 2, &[ACCEPTED])), Answer::Accepted);
        assert_eq!(answer_with(says("b", 1, &[ACCEPTED])), silent);
        assert_eq!(answer_with(says("c", 2, &[ACCEPTED])), silent);
        assert_eq!(answer_with(says("b", 2, &[("Accepted", "False", "Pending")])), silent);
    }

    #[test]
    fn an_objection_has_the_gateways_own_reason() {
        let gateway = || "n/b".to_owned();
        assert_eq!(
            answer_with(says("b", 2, &[("Accepted", "False", "NotAllowedByListeners")])),
            Answer::Refused { gateway: gateway(), why: "NotAllowedByListeners".to_owned() }
        );
        assert_eq!(
            answer_with(says("b", 2, &[ACCEPTED, ("ResolvedRefs", "False", "BackendNotFound")])),
            Answer::Unresolved { gateway: gateway(), why: "BackendNotFound".to_owned(), is_late: true }
        );
    }
}
