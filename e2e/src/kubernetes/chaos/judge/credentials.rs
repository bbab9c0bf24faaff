//! No client's credentials or address change unasked.

use std::collections::{BTreeMap, BTreeSet};

use super::Violation;
use crate::kubernetes::chaos::objects::{Objects, elements};

/// What a client was given once, and relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Given {
    Password,
    Certificate,
    Authority,
    Address,
    ClusterId,
}

pub const EVERYTHING: [Given; 5] =
    [Given::Password, Given::Certificate, Given::Authority, Given::Address, Given::ClusterId];

/// What a hand edit writes.
pub const SCRIBBLE: &str = "scribble";

const TRUSTING: [&str; 3] = ["demo-ca", "writer", "visitor"];

fn given(objects: &Objects) -> BTreeMap<(Given, String), String> {
    let mut all = BTreeMap::new();
    let mut add = |kind, place: String, value: Option<String>| {
        all.extend(value.filter(|value| value != SCRIBBLE).map(|value| ((kind, place), value)));
    };
    let entries = [(Given::Password, "writer", "password"), (Given::Certificate, "visitor", "tls.crt")];
    for (kind, secret, key) in entries.into_iter().chain(TRUSTING.map(|secret| (Given::Authority, secret, "ca.crt"))) {
        add(kind, format!("{key} of the Secret {secret}"), objects.secret_entry(secret, key));
    }
    add(Given::Address, "bootstrap.servers of the Secret writer".to_owned(), objects.bootstrap_servers("writer"));
    for (kind, key) in [(Given::Address, "bootstrap.servers"), (Given::ClusterId, "cluster.id")] {
        let value = objects.get("configmaps/demo-connection")["data"][key].as_str();
        add(kind, format!("{key} of the ConfigMap"), value.map(str::to_owned));
    }
    for (name, service) in objects.of_kind("services") {
        let port = elements(&service["spec"]["ports"]).find_map(|port| port["nodePort"].as_u64());
        add(Given::Address, format!("the node port of {name}"), port.map(|port| port.to_string()));
    }
    all
}

/// A replacement of the CA goes on after the cluster is Ready, and so into later steps.
fn is_replacing_authority(objects: &Objects) -> bool {
    let bundles: BTreeSet<_> = TRUSTING.iter().filter_map(|secret| objects.secret_entry(secret, "ca.crt")).collect();
    bundles.len() > 1 || bundles.iter().any(|bundle| bundle.matches("BEGIN CERTIFICATE").count() > 1)
}

/// What is missing has not changed: the check of progress waits for it to come back.
pub fn check(before: &Objects, after: &Objects, asked: &BTreeSet<Given>) -> Result<(), Violation> {
    let replaced = |kind| [Given::Authority, Given::Certificate].contains(&kind) && is_replacing_authority(before);
    let now = given(after);
    let changed = given(before).into_iter().filter(|(what, old)| now.get(what).is_some_and(|new| new != old));
    let unasked = changed.map(|(what, _)| what).filter(|(kind, _)| !asked.contains(kind) && !replaced(*kind));
    match Vec::from_iter(unasked.map(|(_, place)| place)).join(", ") {
        places if places.is_empty() => Ok(()),
        places => Err(Violation::Credentials(format!("changed unasked: {places}"))),
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde_json::json;

    use super::*;

    fn namespace(password: &str, authority: &str, node_port: u16) -> Objects {
        let data = json!({"password": BASE64_STANDARD.encode(password), "ca.crt": BASE64_STANDARD.encode(authority)});
        let service = json!({"spec": {"ports": [{"nodePort": node_port}]}});
        Objects::default().with("secrets/writer", json!({"data": data})).with("services/outside", service)
    }

    #[test]
    fn only_what_was_asked_for_may_change() {
        let before = namespace("a", "A", 1);
        let changes = [
            (Given::Password, namespace("b", "A", 1)),
            (Given::Authority, namespace("a", "B", 1)),
            (Given::Address, namespace("a", "A", 2)),
        ];
        for (changed, after) in changes {
            for asked in EVERYTHING {
                assert_eq!(check(&before, &after, &[asked].into()).is_ok(), asked == changed, "{changed:?} {asked:?}");
            }
        }
        assert_eq!(check(&before, &before, &[].into()), Ok(()));
    }

    #[test]
    fn a_replacement_that_is_under_way_excuses_the_ca_and_no_password() {
        let before = namespace("a", "BEGIN CERTIFICATE A, BEGIN CERTIFICATE B", 1);
        assert!(check(&before, &namespace("a", "B", 1), &[].into()).is_ok());
        assert!(check(&before, &namespace("b", "B", 1), &[].into()).is_err());
    }
}
