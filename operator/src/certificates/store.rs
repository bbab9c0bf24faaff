//! Reads and writes a cluster's Secrets, one by one: the operator has no right to list any.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_api::{CertificateAuthorities, KafkaCluster};
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};

use super::authority::Certificate;
use super::fate;
use super::seal::FOUNDING;
use crate::memory::{Entries, Memory, Remembered};
use crate::model::layout::Layout;
use crate::names::{Names, OPERATOR, label};
use crate::note::{Failure, Note};
use crate::observe::Observed;

/// On a user's Secrets: the name of the KafkaUser.
pub const USER: &str = "kraftd.io/user";
/// Argo CD 2 prunes what bears its application's name in this label, unless it has an owner.
const INSTANCE: &str = "app.kubernetes.io/instance";

pub struct Store {
    api: Api<Secret>,
    memory: Arc<Memory>,
    cluster_uid: String,
    pub names: Names,
    /// The CAs that the cluster's status says it has.
    pub signers: Option<CertificateAuthorities>,
    /// Whether the status has a cluster id.
    pub has_run: bool,
    /// That id, until [`Self::identify`] knows better.
    pub cluster_id: Option<String>,
}

/// One of the cluster's own Secrets, as it was read.
pub struct Slot {
    pub name: String,
    secret: Option<Secret>,
    /// Somebody else's Secret has the name.
    is_taken: bool,
    /// Empty if it does not exist.
    pub entries: Entries,
    /// What this process last left in it.
    pub remembered: Option<Entries>,
}

impl Slot {
    pub fn exists(&self) -> bool {
        self.secret.is_some()
    }
}

pub fn entries(secret: Option<&Secret>) -> Entries {
    let data = secret.into_iter().flat_map(|secret| secret.data.iter().flatten());
    data.map(|(key, value)| (key.clone(), String::from_utf8_lossy(&value.0).into_owned())).collect()
}

pub fn is_managed(secret: &Secret) -> bool {
    secret.labels().get(label::MANAGED_BY).is_some_and(|manager| manager == OPERATOR)
}

/// `existing`, or a new Secret, as it should be. Without an owner it outlives every resource.
pub fn shaped(
    existing: Option<&Secret>,
    name: &str,
    names: &Names,
    entries: &Entries,
    owner: Option<&OwnerReference>,
) -> Secret {
    let mut secret = existing.cloned().unwrap_or_default();
    secret.metadata.name = Some(name.to_owned());
    let data = entries.iter().map(|(key, value)| (key.clone(), ByteString(value.clone().into())));
    secret.data = Some(data.collect::<BTreeMap<_, _>>());

    let labels = secret.labels_mut();
    // Any other value is that of a tool which does manage the Secret.
    if labels.get(INSTANCE) == labels.get(label::CLUSTER) {
        labels.remove(INSTANCE);
    }
    labels.extend(names.selector().with("app.kubernetes.io/name", "kraftd").0);
    if owner.is_some() {
        labels.entry(INSTANCE.to_owned()).or_insert_with(|| names.cluster.clone());
    }

    // A restored Secret may name an owner that is gone, and Kubernetes would delete it for that.
    let mut owners = secret.metadata.owner_references.take().unwrap_or_default();
    owners.retain(|it| Some(it) == owner || it.api_version != KafkaCluster::api_version(&()));
    let is_controlled = owners.iter().any(|it| it.controller == Some(true));
    owners.extend(owner.filter(|owner| !is_controlled && !owners.contains(owner)).cloned());
    secret.metadata.owner_references = Some(owners).filter(|owners| !owners.is_empty());
    secret
}

/// Writes `wanted` if it differs, and only if nobody else has written since `existing` was read.
pub async fn put(api: &Api<Secret>, existing: Option<&Secret>, mut wanted: Secret) -> kube::Result<Secret> {
    match existing {
        None => api.create(&PostParams::default(), &wanted).await,
        Some(existing) if *existing == wanted => Ok(wanted),
        Some(existing) if existing.immutable == Some(true) && existing.data != wanted.data => {
            delete(api, existing).await?;
            wanted.immutable = None;
            wanted.metadata.uid = None;
            wanted.metadata.resource_version = None;
            api.create(&PostParams::default(), &wanted).await
        }
        Some(existing) => api.replace(&existing.name_any(), &PostParams::default(), &wanted).await,
    }
}

/// Deletes a Secret, unless it has changed since it was read.
pub async fn delete(api: &Api<Secret>, secret: &Secret) -> kube::Result<()> {
    let unchanged = Preconditions { uid: secret.uid(), resource_version: secret.resource_version() };
    api.delete(&secret.name_any(), &DeleteParams::default().preconditions(unchanged)).await.map(drop)
}

fn failure(verb: &str, name: &str) -> impl FnOnce(kube::Error) -> Failure {
    let doing = Note::new("Certificates", format!("{verb} the Secret {name}"));
    move |error| match &error {
        // Somebody has just put it back, and the next look tells whose it is.
        kube::Error::Api(status) if status.is_already_exists() => Failure::Passing(doing),
        _ => Failure::of(&error, &doing),
    }
}

impl Store {
    pub fn new(client: &Client, memory: &Arc<Memory>, cluster: &KafkaCluster) -> Self {
        let names = Names::of(cluster);
        let status = cluster.status.as_ref();
        Self {
            api: Api::namespaced(client.clone(), &names.namespace),
            memory: memory.clone(),
            cluster_uid: cluster.uid().unwrap_or_default(),
            names,
            signers: status.and_then(|status| status.certificate_authorities.clone()),
            has_run: status.is_some_and(|status| status.cluster_id.is_some()),
            cluster_id: status.and_then(|status| status.cluster_id.clone()),
        }
    }

    /// Takes the cluster's id from its volumes, which tell it before the status does.
    pub fn identify(&mut self, layout: &Layout, observed: &Observed) {
        self.names = layout.names.clone();
        let id = fate::cluster_id(self.cluster_id.as_deref(), &layout.founding.cluster_id, observed);
        // The status named that CA for another cluster, or before it knew for which.
        if let Some(signers) =
            self.signers.as_mut().filter(|_| id != self.cluster_id.as_deref() && id != Some(FOUNDING))
        {
            signers.client = None;
        }
        self.cluster_id = id.map(str::to_owned);
    }

    /// A restore can bring a Secret back with another cluster's labels or with none, so one that `looks_own` counts too.
    pub async fn open(&self, name: String, looks_own: impl FnOnce(&Secret) -> bool) -> Result<Slot, Failure> {
        let secret = self.api.get_opt(&name).await.map_err(failure("Reading", &name))?;
        let remembered = self.memory.secret(&self.names, &self.cluster_uid, &name);
        let is_own = |secret: &Secret| {
            let is_known = remembered.as_ref().is_some_and(|it| it.secret_uid == secret.uid());
            let is_owned = secret.owner_references().iter().any(|owner| owner.uid == self.cluster_uid);
            let is_labelled = secret.labels().get(label::CLUSTER) == Some(&self.names.cluster);
            is_known || is_owned || !secret.annotations().contains_key(USER) && (is_labelled || looks_own(secret))
        };
        let is_taken = !secret.as_ref().is_none_or(is_own);
        let entries = entries(secret.as_ref().filter(|_| !is_taken));
        Ok(Slot { name, secret, is_taken, entries, remembered: remembered.map(|it| it.entries) })
    }

    /// Makes the Secret hold `entries`, with this cluster's labels. Without an owner it outlives the cluster.
    pub async fn save(&self, slot: &mut Slot, entries: Entries, owner: Option<&OwnerReference>) -> Result<(), Failure> {
        let name = &slot.name;
        if slot.is_taken {
            let message =
                format!("The Secret {name} is not this cluster's. Remove it, or give the cluster another name");
            return Err(Failure::Lasting(Note::new("NameTaken", message)));
        }
        let wanted = shaped(slot.secret.as_ref(), name, &self.names, &entries, owner);
        let secret = put(&self.api, slot.secret.as_ref(), wanted).await.map_err(failure("Writing", name))?;
        let remembered =
            Remembered { cluster_uid: self.cluster_uid.clone(), secret_uid: secret.uid(), entries: entries.clone() };
        self.memory.note_secret(&self.names, name, remembered);
        slot.secret = Some(secret);
        slot.entries = entries;
        Ok(())
    }

    /// Deletes the Secret, if it is the cluster's own.
    pub async fn remove(&self, slot: Slot) -> Result<(), Failure> {
        match slot.secret.as_ref().filter(|_| !slot.is_taken) {
            Some(secret) => delete(&self.api, secret).await.map_err(failure("Deleting", &slot.name)),
            None => Ok(()),
        }
    }

    /// The `ca.crt` that a user keeps in a Secret.
    pub async fn authority(&self, name: &str) -> Result<String, Failure> {
        let secret = self.api.get_opt(name).await.map_err(failure("Reading", name))?;
        entries(secret.as_ref()).remove("ca.crt").ok_or_else(|| unusable(name, "it is missing, or has no entry ca.crt"))
    }

    /// A certificate that a user keeps in a Secret, and the `ca.crt` beside it.
    pub async fn supplied(&self, name: &str) -> Result<(Certificate, Option<String>), Failure> {
        let secret = self.api.get_opt(name).await.map_err(failure("Reading", name))?;
        let mut entries = entries(secret.as_ref());
        // The nodes' CA in particular must sign for nobody else.
        if secret.as_ref().is_some_and(|secret| secret.labels().contains_key(label::CLUSTER)) {
            return Err(unusable(name, "it is one of the operator's own"));
        }
        let mut take =
            |key: &str| entries.remove(key).map(|text| format!("{}\n", text.trim())).filter(|text| text.len() > 1);
        match (take("tls.crt"), take("tls.key")) {
            (Some(chain), Some(key)) => Ok((Certificate { chain, key }.with_pkcs8_key(), take("ca.crt"))),
            _ if secret.is_none() => Err(unusable(name, "it does not exist")),
            _ => Err(unusable(name, "it needs the entries tls.crt and tls.key")),
        }
    }
}

pub fn unusable(secret: &str, why: impl std::fmt::Display) -> Failure {
    Failure::Lasting(Note::new("BadCertificate", format!("The Secret {secret} cannot be used: {why}")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn owner(uid: &str) -> Value {
        json!({"apiVersion": "kraftd.io/v1alpha1", "kind": "KafkaCluster", "name": "a", "uid": uid, "controller": true})
    }

    /// The metadata that a Secret gets in the cluster `new`. Shaping it again must change nothing.
    fn adopted(metadata: Value, owner: Option<Value>) -> Value {
        let names = Names::new("test", "new");
        let owner = owner.map(|owner| serde_json::from_value(owner).unwrap());
        let shape = |secret: &Secret| shaped(Some(secret), "it", &names, &Entries::new(), owner.as_ref());
        let secret = shape(&serde_json::from_value(json!({"metadata": metadata})).unwrap());
        assert_eq!(shape(&secret), secret);
        json!(secret.metadata)
    }

    #[test]
    fn a_restored_secret_gets_its_new_clusters_labels_and_owner() {
        let old = json!({"labels": {label::CLUSTER: "old", INSTANCE: "old"}, "ownerReferences": [owner("1")]});
        let metadata = adopted(old, Some(owner("2")));
        assert_eq!(metadata["ownerReferences"], json!([owner("2")]));
        assert_eq!([&metadata["labels"][label::CLUSTER], &metadata["labels"][INSTANCE]], ["new", "new"]);
    }

    #[test]
    fn a_secret_with_no_owner_bears_the_instance_label_only_if_somebody_else_set_it() {
        let instance = |labels: Value| adopted(json!({"labels": labels}), None)["labels"][INSTANCE].take();
        assert_eq!(instance(json!({})), Value::Null);
        assert_eq!(instance(json!({label::CLUSTER: "new", INSTANCE: "new"})), Value::Null);
        assert_eq!(instance(json!({label::CLUSTER: "new", INSTANCE: "their-app"})), "their-app");
    }
}
