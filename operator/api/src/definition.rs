//! The CustomResourceDefinition: the derived schema, with what the derive macros cannot express.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{KafkaCluster, OWNED_SETTINGS};

/// The CustomResourceDefinition of [`KafkaCluster`].
pub fn definition() -> Value {
    let mut definition = json!(KafkaCluster::crd());
    let root = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    // Services are named after the cluster, and their names are stricter than those of other objects.
    root["x-kubernetes-validations"] = json!([{
        "rule": "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,34}[a-z0-9])?$')",
        "message": "give the cluster a name of at most 36 lower-case letters, digits and dashes, starting with a letter",
    }]);
    // Tools that compare generations must not take a cluster that was never reconciled for a finished one.
    root["properties"]["status"]["default"] = json!({"observedGeneration": -1});
    drop_descriptions(&mut root["properties"]["status"]["properties"]["conditions"]["items"]);

    let spec = &mut root["properties"]["spec"];
    spec["properties"]["config"]["x-kubernetes-validations"] = OWNED_SETTINGS.iter().map(refusal_of).collect();
    shorten_pod_fields(spec);
    shorten_pod_fields(&mut spec["properties"]["controllers"]);
    definition
}

fn refusal_of(setting: &&str) -> Value {
    json!({
        "rule": format!("!('{setting}' in self)"),
        "message": format!("remove {setting}: the operator manages it"),
    })
}

/// Kubernetes' own prose about pods would make the definition too large for a client-side `kubectl apply`.
fn shorten_pod_fields(pool: &mut Value) {
    drop_nested_descriptions(&mut pool["properties"]["resources"]);
    let fields = pool["properties"]["podTemplate"]["properties"].as_object_mut();
    fields.into_iter().flat_map(|fields| fields.values_mut()).for_each(drop_nested_descriptions);
}

fn drop_nested_descriptions(schema: &mut Value) {
    schema.as_object_mut().into_iter().flat_map(|schema| schema.values_mut()).for_each(drop_descriptions);
}

fn drop_descriptions(schema: &mut Value) {
    if let Some(object) = schema.as_object_mut() {
        object.retain(|key, value| !(key == "description" && value.is_string()));
    }
    drop_nested_descriptions(schema);
}
