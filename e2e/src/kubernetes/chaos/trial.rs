//! One seed's cluster, with its topic, its users and its load.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};

use super::client::Access;
use super::load::Load;
use super::mirror::Mirror;
use super::objects::{CLUSTER, Objects, TOPIC, VISITOR, WRITER, kind_of, without_kind};
use crate::kubernetes::{Backup, KafkaCluster, Namespace, OPERATOR_NAMESPACE, kubectl, output};

/// The spec of each resource.
pub type Specs = BTreeMap<&'static str, Value>;

pub struct Trial {
    pub load: Load,
    pub mirror: Mirror,
    /// What a person has last applied.
    pub specs: Specs,
    /// With the time just before it was taken.
    pub backup: Option<(Instant, Backup)>,
    pub cluster: KafkaCluster,
}

fn first_specs(combined: bool) -> Specs {
    let listener = |name, port, kind, login| json!({"name": name, "port": port, "type": kind, "tls": {}, "authentication": {"type": login}});
    let cluster = json!({
        "replicas": 3,
        "controllers": {"combined": combined},
        "listeners": [listener("inside", 9093, "Internal", "Scram"), listener("outside", 9094, "NodePort", "Tls")],
        "authorization": {},
        "certificates": {"overlapSeconds": 2},
        "images": {"apacheKafka": "localhost/absent:dev"},
    });
    let demo = json!({"name": without_kind(CLUSTER)});
    let acls = json!([
        {"resource": {"type": "Topic", "name": without_kind(TOPIC)}, "operations": ["Read", "Write"]},
        {"resource": {"type": "Cluster"}, "operations": ["Describe"]},
    ]);
    let user = |login| json!({"cluster": demo, "authentication": {"type": login}, "acls": acls});
    let topic = json!({"cluster": demo, "partitions": 3, "replicas": 3});
    [(CLUSTER, cluster), (TOPIC, topic), (WRITER, user("Scram")), (VISITOR, user("Tls"))].into()
}

impl Trial {
    /// It does not wait for the cluster. Every third seed has controllers of their own, which cost twice the pods.
    pub fn begin(seed: u64) -> Self {
        let cluster = KafkaCluster::adopt(Namespace::create());
        let mirror = Mirror::start(&cluster.name);
        let specs = first_specs(!seed.is_multiple_of(3));
        let trial = Self { load: Load::start(), mirror, specs, backup: None, cluster };
        let metadata = json!({"name": "given", "labels": {"kraftd.io/password-for": "ANY"}});
        let password =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": "given"}});
        let all: Vec<_> = trial.specs.keys().map(|resource| trial.manifest(resource)).chain([password]).collect();
        trial.cluster.apply(&json!({"apiVersion": "v1", "kind": "List", "items": all}));
        trial
    }

    pub fn manifest(&self, resource: &str) -> Value {
        let kind = match kind_of(resource) {
            "kafkaclusters" => "KafkaCluster",
            "kafkatopics" => "KafkaTopic",
            _ => "KafkaUser",
        };
        let metadata = json!({"name": without_kind(resource)});
        json!({"apiVersion": "kraftd.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": self.specs[resource]})
    }

    /// The namespace now. The load follows its Secret, and keeps the last one while that is gone.
    pub fn look(&self) -> Objects {
        let objects = self.mirror.now();
        if let Some(access) = Access::of(WRITER, &objects) {
            self.load.journal().access = Some(access);
        }
        objects
    }

    /// The fewest brokers that must have a record before it is acknowledged.
    pub fn copies(&self) -> usize {
        let minimum = |resource| self.specs[resource]["config"]["min.insync.replicas"].as_u64();
        let replicas = self.specs[TOPIC]["replicas"].as_u64().unwrap_or(3);
        minimum(TOPIC).or(minimum(CLUSTER)).unwrap_or(2).clamp(1, replicas) as usize
    }

    pub fn save_evidence(&self, directory: &Path) {
        let save = |name: &str, text: String| fs::write(directory.join(name), text).expect("the directory exists");
        let kinds = "kfc,kft,kfu,pods,pvc,services,configmaps,pdb,networkpolicies,secrets";
        save("objects.yaml", output(&mut self.cluster.command(&format!("get {kinds} -o yaml"))));
        save("events.log", output(&mut self.cluster.command("events")));
        let logs = format!("logs -n {OPERATOR_NAMESPACE} -l app.kubernetes.io/name --tail 2000 --prefix");
        save("operator.log", output(&mut kubectl(&logs)));
        for pod in output(&mut self.cluster.command("get pods -o name")).lines() {
            let logs = |flag| output(&mut self.cluster.command(&format!("logs {pod} {flag} --request-timeout 5s")));
            save(&format!("{}.log", without_kind(pod)), logs("--previous") + &logs("--all-containers"));
        }
    }
}
