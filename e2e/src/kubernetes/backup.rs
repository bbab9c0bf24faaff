//! A copy of a cluster's volumes, claims and Secrets, and the ways in which people put one back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::volume::Volume;
use super::{KafkaCluster, Namespace, text};
use crate::{Scratch, attempt};

const CLUSTER: &str = "demo";
/// Has `e2e/kubernetes/provisioner` fill a new volume before any pod can see it, as from a snapshot.
const COPY_OF: &str = "test.kraftd.io/copy-of";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// The files and the objects of every bound claim of a cluster, and every Secret of its namespace.
#[derive(Debug)]
pub struct Backup {
    files: Scratch,
    claims: Vec<Value>,
    secrets: BTreeMap<String, Value>,
}

/// How a node's volumes are put back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PutBack {
    /// In a new claim with the old one's annotations and labels. A claim of that name is deleted, so it must have no pod.
    Claim,
    /// The same, without the annotations and labels.
    BareClaim,
    /// Over the files of the present claim. A process that runs on them is killed.
    Files,
}

impl Backup {
    /// The nodes that run are paused meanwhile, all at once, so the copy is what a power cut would leave.
    #[track_caller]
    pub fn take(cluster: &KafkaCluster) -> Self {
        let objects = cluster.list("pvc,pv,secrets");
        let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
        let secrets = of_kind("Secret").map(|secret| (name(secret).to_owned(), secret.clone())).collect();
        let mut backup = Self { files: Scratch::create(), claims: Vec::new(), secrets };
        let mut volumes = Vec::new();
        for claim in of_kind("PersistentVolumeClaim").filter(|claim| node_of(claim).is_some()) {
            if let Some(volume) = Volume::of(claim, &objects) {
                backup.claims.push(claim.clone());
                volumes.push(volume);
            }
        }
        let paused: Vec<_> = volumes.iter().map(Volume::pause).collect();
        for (claim, volume) in backup.claims.iter().zip(&volumes) {
            volume.copy_to(&backup.directory(claim));
        }
        drop(paused);
        backup
    }

    pub fn nodes(&self) -> Vec<i64> {
        Vec::from_iter(BTreeSet::from_iter(self.claims.iter().filter_map(node_of)))
    }

    pub fn secrets(&self) -> Vec<&str> {
        self.secrets.keys().map(String::as_str).collect()
    }

    pub fn secret(&self, name: &str) -> &Value {
        &self.secrets[name]
    }

    fn claims_of<'a>(&'a self, nodes: &'a [i64]) -> impl Iterator<Item = &'a Value> {
        self.claims.iter().filter(|claim| node_of(claim).is_some_and(|node| nodes.contains(&node)))
    }

    /// The copy of a claim's volume.
    fn directory(&self, claim: &Value) -> PathBuf {
        self.files.path().join(name(claim))
    }

    /// Begins a restore, into the cluster's own namespace or another.
    pub fn to<'a>(&'a self, namespace: &'a Namespace) -> Restore<'a> {
        Restore { backup: self, namespace, cluster: CLUSTER }
    }
}

fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

fn node_of(claim: &Value) -> Option<i64> {
    let (_volume, pod) = name(claim).split_once(&format!("-{CLUSTER}-"))?;
    let (_pool, node) = pod.split_once('-')?;
    node.parse().ok()
}

/// Where a backup goes. As with Velero, objects come back with new UIDs and no owners.
#[derive(Clone, Copy, Debug)]
pub struct Restore<'a> {
    backup: &'a Backup,
    namespace: &'a Namespace,
    cluster: &'a str,
}

impl<'a> Restore<'a> {
    /// For a cluster of another name, which replaces the old one in the objects' names and labels.
    pub fn named(self, cluster: &'a str) -> Self {
        Self { cluster, ..self }
    }

    /// Puts back these nodes' volumes.
    #[track_caller]
    pub fn volumes(self, nodes: &[i64], how: PutBack) -> Self {
        match how {
            PutBack::Claim | PutBack::BareClaim => self.claims(nodes, how),
            PutBack::Files => self.files(nodes),
        }
        self
    }

    /// Puts back the Secrets that had these names, over any that exist.
    #[track_caller]
    pub fn secrets(self, names: &[&str]) -> Self {
        for &name in names {
            let old = &self.backup.secrets[name];
            let secret = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": self.metadata(old),
                "type": old["type"],
                "data": old["data"],
            });
            // Deleting it first would give the operator a moment in which it is missing.
            if !attempt(&mut self.namespace.command("create -f -"), &secret.to_string()).status.success() {
                self.send("replace", &secret);
            }
        }
        self
    }

    #[track_caller]
    fn claims(self, nodes: &[i64], how: PutBack) {
        let claims: Vec<_> = self.backup.claims_of(nodes).map(|old| self.claim(old, how)).collect();
        let names = claims.iter().map(name).collect::<Vec<_>>().join(" ");
        self.namespace.kubectl(&format!("delete pvc {names} --ignore-not-found"));
        self.send("create", &json!({"apiVersion": "v1", "kind": "List", "items": claims}));
        self.namespace.kubectl(&format!("wait pvc {names} --for jsonpath={{.status.phase}}=Bound --timeout 2m"));
    }

    fn claim(self, old: &Value, how: PutBack) -> Value {
        let mut metadata = self.metadata(old);
        if how == PutBack::BareClaim {
            metadata = json!({"name": metadata["name"]});
        }
        metadata["annotations"][SELECTED_NODE] = old["metadata"]["annotations"][SELECTED_NODE].clone();
        metadata["annotations"][COPY_OF] = json!(self.backup.directory(old));
        let mut spec = old["spec"].clone();
        spec["volumeName"].take();
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
    }

    #[track_caller]
    fn files(self, nodes: &[i64]) {
        let objects = self.namespace.list("pvc,pv");
        let volume = |old| {
            let wanted = self.renamed(name(old));
            let claim = objects.iter().find(|object| name(object) == wanted);
            let volume = claim.and_then(|claim| Volume::of(claim, &objects));
            // A further volume may have been removed since.
            assert!(volume.is_some() || !wanted.starts_with("data-"), "{wanted} has no volume");
            Some((old, volume?))
        };
        let volumes: Vec<_> = self.backup.claims_of(nodes).filter_map(volume).collect();
        let paused: Vec<_> = volumes.iter().map(|(_, volume)| volume.pause()).collect();
        for (old, volume) in &volumes {
            volume.replace_with(&self.backup.directory(old));
        }
        paused.into_iter().for_each(|processes| processes.kill());
    }

    fn metadata(self, old: &Value) -> Value {
        let entries = |key: &str| old["metadata"][key].as_object().cloned().unwrap_or_default();
        let mut labels = entries("labels");
        labels.values_mut().filter(|value| *value == CLUSTER).for_each(|value| *value = json!(self.cluster));
        let mut annotations = entries("annotations");
        // These would tell Kubernetes that the claim is bound already.
        annotations.retain(|key, _| !key.starts_with("pv.kubernetes.io/"));
        json!({"name": self.renamed(name(old)), "labels": labels, "annotations": annotations})
    }

    fn renamed(self, name: &str) -> String {
        name.replacen(&format!("{CLUSTER}-"), &format!("{}-", self.cluster), 1)
    }

    #[track_caller]
    fn send(self, verb: &str, manifest: &Value) {
        let outcome = attempt(&mut self.namespace.command(&format!("{verb} -f -")), &manifest.to_string());
        assert!(outcome.status.success(), "{}", outcome.stderr);
    }
}
