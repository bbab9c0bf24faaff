//! The parts of the spec that shape pods, as they last gave pods that the API server took.

use kraftd_api::KafkaClusterSpec;
use serde_json::{Map, Value, json};

const PARTS: [&str; 7] =
    ["/resources", "/podTemplate", "/images", "/engine", "/rack", "/controllers/resources", "/controllers/podTemplate"];

/// Those parts of a spec, in its own shape.
pub fn parts_of(spec: &KafkaClusterSpec) -> Value {
    let mut parts = json!({});
    copy(&json!(spec), &mut parts);
    parts
}

/// `spec`, with `parts` in place of its own.
pub fn with_parts(spec: &KafkaClusterSpec, parts: &Value) -> Option<KafkaClusterSpec> {
    let mut spec = json!(spec);
    copy(parts, &mut spec);
    serde_json::from_value(spec).ok()
}

fn copy(from: &Value, to: &mut Value) {
    for part in PARTS {
        let Some((parent, key)) = part.rsplit_once('/') else { continue };
        let value = from.pointer(part);
        if let (Some(name), Some(_), Some(top)) = (parent.strip_prefix('/'), value, to.as_object_mut()) {
            top.entry(name).or_insert(Value::Object(Map::new()));
        }
        match (to.pointer_mut(parent).and_then(Value::as_object_mut), value) {
            (Some(fields), Some(value)) => drop(fields.insert(key.to_owned(), value.clone())),
            (Some(fields), None) => drop(fields.remove(key)),
            (None, _) => {}
        }
    }
}
