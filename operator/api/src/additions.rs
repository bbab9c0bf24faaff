//! The rules for what a pod template adds to a pod. They keep it off the names and paths that are the operator's own.

use schemars::Schema;
use serde_json::{Value, json};

/// The schema of one field of a list's items.
fn field<'a>(list: &'a mut Schema, name: &str) -> &'a mut Value {
    &mut list.ensure_object().entry("items").or_insert(Value::Null)["properties"][name]
}

/// A rule's cost is estimated from the longest value, so each needs a bound.
fn restrict(field: &mut Value, max_length: usize, rules: Value) {
    field["maxLength"] = json!(max_length);
    field["x-kubernetes-validations"] = rules;
}

/// Two items cannot have one value of `key`, and a server-side apply merges by it.
fn key_by(list: &mut Schema, key: &str) {
    list.insert("x-kubernetes-list-type".to_owned(), json!("map"));
    list.insert("x-kubernetes-list-map-keys".to_owned(), json!([key]));
}

pub(crate) fn containers(list: &mut Schema) {
    let rules = json!([{
        "rule": "!(self in ['kraftd', 'kafka', 'volume', 'kraftd-agent'])",
        "message": "choose another name: kraftd, kafka, volume and kraftd-agent are the operator's containers",
    }]);
    restrict(field(list, "name"), 63, rules);
    key_by(list, "name");
    list.ensure_object().entry("items").or_insert(Value::Null)["required"] = json!(["image", "name"]);
}

pub(crate) fn volumes(list: &mut Schema) {
    let rules = json!([{
        "rule": "!(self in ['data', 'tls', 'files', 'scratch']) && !self.startsWith('data-')",
        "message": "choose another name: data, data-*, tls, files and scratch are the operator's volumes",
    }]);
    restrict(field(list, "name"), 63, rules);
    key_by(list, "name");
}

pub(crate) fn mounts(list: &mut Schema) {
    let rules = json!([
        {
            "rule": "self.matches('^(/[^/]+)+/?$') && !self.matches('/[.][.]?(/|$)')",
            "message": "give an absolute path such as /mnt/extra, with no . or .. in it",
        },
        {
            "rule": "!self.matches('^/(var/lib/kraftd(-volumes)?|etc/kraftd(-tls)?|tmp)(/|$)')",
            "message": "choose another path: the operator mounts /var/lib/kraftd, /var/lib/kraftd-volumes, /etc/kraftd, \
                        /etc/kraftd-tls and /tmp",
        },
        {
            "rule": "!self.matches('^/(etc|var(/lib)?|usr(/local(/bin)?)?|opt(/kafka(/bin|/libs)?)?)/?$')",
            "message": "choose a path further down: this one would hide the node's own files",
        },
    ]);
    restrict(field(list, "mountPath"), 512, rules);
    key_by(list, "mountPath");
}
