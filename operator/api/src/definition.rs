//! The CustomResourceDefinitions: the derived schemas, with what the derive macros cannot express.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{KafkaCluster, KafkaPreview, KafkaTopic, KafkaUser, OWNED_SETTINGS};

/// The CustomResourceDefinitions of the resources that users write.
pub fn definitions() -> [Value; 3] {
    [cluster(), derived::<KafkaTopic>(), derived::<KafkaUser>()]
}

/// Unlike those it goes with the chart, so that its absence tells of an operator that cannot answer.
pub fn preview_definition() -> Value {
    json!(KafkaPreview::crd())
}

fn derived<K: CustomResourceExt>() -> Value {
    let mut definition = json!(K::crd());
    let status = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
    // Tools that compare generations must not take a resource that was never reconciled for a finished one.
    status["default"] = json!({"observedGeneration": -1});
    drop_descriptions(&mut status["properties"]["conditions"]["items"]);
    definition
}

fn cluster() -> Value {
    let mut definition = derived::<KafkaCluster>();
    let root = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    root["x-kubernetes-validations"] = json!([
        // Services are named after the cluster, and their names are stricter than those of other objects.
        {
            "rule": "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,34}[a-z0-9])?$')",
            "message": "give the cluster a name of at most 36 lower-case letters, digits and dashes, starting with a letter",
        },
        {
            "rule": "!has(self.spec.pools) || self.spec.pools.all(it, size(self.metadata.name) + size(it.name) <= 42)",
            "message": "give the pool a shorter name: with the cluster's it may have 42 characters",
        },
        // An id that the volumes do not have is a slip, which must stay open to correction.
        {
            "rule": "!has(oldSelf.spec.clusterId) || !has(oldSelf.status) || !has(oldSelf.status.clusterId) \
                     || oldSelf.spec.clusterId != oldSelf.status.clusterId \
                     || (has(self.spec.clusterId) && self.spec.clusterId == oldSelf.spec.clusterId)",
            "message": "clusterId is written on the volumes and cannot change: put the old value back",
        },
    ]);
    let spec = &mut root["properties"]["spec"];
    spec["properties"]["config"]["properties"] = OWNED_SETTINGS.iter().map(|&name| (name, refusal_of(name))).collect();
    // As a schema's default it would be stored, and a server-side apply could then not take it out again.
    if let Some(listeners) = spec["properties"]["listeners"].as_object_mut() {
        listeners.remove("default");
    }
    spec["x-kubernetes-validations"] =
        enough_brokers().into_iter().chain(distinct_addresses()).chain(guarded()).chain(stores()).collect();
    for store in ["tieredStorage", "backup", "restore"] {
        spec["properties"][store]["x-kubernetes-validations"] = json!([{
            "rule": "!has(self.region) || self.url.startsWith('s3:')",
            "message": "remove region: only an s3:// url has one",
        }]);
    }
    drop_nested_descriptions(&mut spec["properties"]["tenants"]["items"]["properties"]["namespaceSelector"]);
    drop_nested_descriptions(&mut spec["properties"]["listeners"]["items"]["properties"]["networkPolicyPeers"]);
    shorten_pod_fields(spec);
    shorten_resources(&mut spec["properties"]["backup"]);
    shorten_pod_fields(&mut spec["properties"]["controllers"]);
    shorten_pod_fields(&mut spec["properties"]["pools"]["items"]);
    definition
}

/// The expression for the number of brokers in all pools of a spec.
fn brokers(spec: &str) -> String {
    format!("({spec}.replicas + (has({spec}.pools) ? {spec}.pools.map(pool, pool.replicas).sum() : 0))")
}

fn enough_brokers() -> [Value; 2] {
    let brokers = brokers("self");
    let voters = "has(self.controllers) && has(self.controllers.combined) && self.controllers.combined \
                  && has(self.controllers.replicas) ? self.controllers.replicas : 0";
    [
        json!({
            "rule": format!("self.replicas >= 0 && {brokers} >= 1 && {brokers} <= 1000"),
            "fieldPath": ".replicas",
            "message": "set replicas to between 1 and 1000, counting those of all pools; to run no pods, set stopped: true",
        }),
        json!({
            "rule": format!("({voters}) <= {brokers}"),
            "message": "combined controllers run on the brokers: raise replicas, or lower controllers.replicas",
        }),
    ]
}

/// What lets in clients whom the cluster's owner has not chosen one by one.
fn guarded() -> [Value; 4] {
    [
        json!({
            "rule": "has(self.authorization) || !has(oldSelf.tenants) || size(oldSelf.tenants) == 0",
            "message": "the tenants' users would keep their logins, and gain every right: remove tenants first, and \
                        authorization once their users are gone",
        }),
        json!({
            "rule": "has(self.authorization) || !has(self.tenants) || size(self.tenants) == 0",
            "message": "tenants are kept apart by ACLs: add authorization: {}",
        }),
        json!({
            "rule": "has(self.authorization) || !has(self.listeners) \
                     || self.listeners.all(it, !has(it.authentication) || it.authentication.type != 'ServiceAccount')",
            "message": "any pod can log in to a ServiceAccount listener: add authorization: {}",
        }),
        json!({
            "rule": "!has(self.listeners) \
                     || self.listeners.all(it, !has(it.authentication) || it.authentication.type != 'OAuth' \
                        || (has(it.authentication.allowApacheKafka) && it.authentication.allowApacheKafka)) \
                     || !((has(self.engine) && self.engine == 'ApacheKafka') \
                        || (has(self.pools) && self.pools.exists(it, has(it.engine) && it.engine == 'ApacheKafka')) \
                        || (has(self.nodes) && self.nodes.exists(it, has(it.engine) && it.engine == 'ApacheKafka')))",
            "message": "on an OAuth listener, Apache Kafka takes a token that names a node or any other user: keep to \
                        engine: Kraftd, or if nobody can choose their name at the issuer, set the listener's \
                        authentication.allowApacheKafka: true",
        }),
    ]
}

fn stores() -> [Value; 2] {
    [
        json!({
            "rule": "!has(self.backup) || !has(self.tieredStorage) || self.backup.url != self.tieredStorage.url",
            "message": "give backup and tieredStorage a url each",
        }),
        json!({
            "rule": "!has(self.restore) || !has(self.bootstrap) || self.bootstrap != 'Never'",
            "message": "restore founds a new cluster, and bootstrap: Never waits for volumes. Remove one of them",
        }),
    ]
}

/// Refuses an `advertisedHost` that gives several brokers one address: in a new cluster, and where an edit brings that
/// about. One rule for both would be refused as too costly, since the sizes in an optional `oldSelf` are unknown.
fn distinct_addresses() -> [Value; 2] {
    let message = "advertisedHost would give all brokers one address: put {id} in it, or add firstAdvertisedPort";
    let each = format!("{} == 1 || !has(self.listeners) || self.listeners.all", brokers("self"));
    let distinct = "!has(it.advertisedHost) || it.advertisedHost.contains('{id}') || has(it.firstAdvertisedPort) \
                    || (has(it.type) && it.type == 'NodePort')";
    let stored = format!("{} > 1 && has(oldSelf.listeners) && it in oldSelf.listeners", brokers("oldSelf"));
    [
        json!({"rule": format!("oldSelf.hasValue() || {each}(it, {distinct})"), "optionalOldSelf": true, "message": message}),
        json!({"rule": format!("{each}(it, {distinct} || ({stored}))"), "message": message}),
    ]
}

/// Rules cannot look into a map whose values have mixed types, so each refused key is a field that no value satisfies.
fn refusal_of(setting: &str) -> Value {
    let mut schema = match setting.ends_with(".enable") {
        true => json!({"type": "boolean"}),
        false => json!({"x-kubernetes-int-or-string": true}),
    };
    schema["description"] = json!("Cannot be set: the operator manages it.");
    schema["x-kubernetes-validations"] =
        json!([{"rule": "false", "message": format!("remove {setting}: the operator manages it")}]);
    schema
}

/// Kubernetes' own prose about pods would make the definition too large for a client-side `kubectl apply`.
fn shorten_pod_fields(pool: &mut Value) {
    shorten_resources(pool);
    let fields = pool["properties"]["podTemplate"]["properties"].as_object_mut();
    fields.into_iter().flat_map(|fields| fields.values_mut()).for_each(drop_nested_descriptions);
}

fn shorten_resources(pool: &mut Value) {
    drop_nested_descriptions(&mut pool["properties"]["resources"]);
    // Kubernetes' own complaint about 8GB in a pod names no field.
    for amounts in ["requests", "limits"] {
        pool["properties"]["resources"]["properties"][amounts]["additionalProperties"]["pattern"] =
            json!(r"^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$");
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    /// It stores the whole definition in an annotation, and those may have 256 KiB.
    #[test]
    fn a_definition_fits_a_client_side_apply() {
        for definition in definitions() {
            let size = definition.to_string().len();
            assert!(size < 240 << 10, "{} has {size} bytes", definition["metadata"]["name"]);
        }
    }
}
