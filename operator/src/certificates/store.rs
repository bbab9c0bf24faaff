//! Reads and writes a cluster's Secrets, one by one: the operator has no right to list any.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};

use super::authority::Certificate;
use super::succession::Entries;
use crate::apply::Failure;
use crate::names::{Names, label};
use crate::plan::Note;

pub struct Store {
    api: Api<Secret>,
    pub names: Names,
}

/// One of the cluster's own Secrets, as it was read.
pub struct Slot {
    name: String,
    secret: Option<Secret>,
    /// Empty if it does not exist.
    pub entries: Entries,
}

impl Slot {
    pub fn exists(&self) -> bool {
        self.secret.is_some()
    }
}

fn entries(secret: Option<&Secret>) -> Entries {
    let data = secret.into_iter().flat_map(|secret| secret.data.iter().flatten());
    data.map(|(key, value)| (key.clone(), String::from_utf8_lossy(&value.0).into_owned())).collect()
}

fn failure(verb: &str, name: &str) -> impl FnOnce(kube::Error) -> Failure {
    let doing = Note::new("Certificates", format!("{verb} the Secret {name}"));
    move |error| Failure::of(&error, &doing)
}

impl Store {
    pub fn new(client: &Client, names: Names) -> Self {
        Self { api: Api::namespaced(client.clone(), &names.namespace), names }
    }

    pub async fn open(&self, name: String) -> Result<Slot, Failure> {
        let secret = self.api.get_opt(&name).await.map_err(failure("Reading", &name))?;
        if secret.as_ref().is_some_and(|secret| secret.labels().get(label::CLUSTER) != Some(&self.names.cluster)) {
            let message =
                format!("The Secret {name} is not this cluster's. Remove it, or give the cluster another name");
            return Err(Failure::Lasting(Note::new("NameTaken", message)));
        }
        Ok(Slot { entries: entries(secret.as_ref()), secret, name })
    }

    /// Writes the Secret if it differs, and only if nobody else has meanwhile. Without an owner it outlives the cluster.
    pub async fn save(&self, slot: &mut Slot, entries: Entries, owner: Option<&OwnerReference>) -> Result<(), Failure> {
        if slot.entries == entries {
            return Ok(());
        }
        let mut secret = slot.secret.clone().unwrap_or_default();
        secret.data =
            Some(entries.iter().map(|(key, value)| (key.clone(), ByteString(value.clone().into()))).collect());
        let written = if slot.exists() {
            self.api.replace(&slot.name, &PostParams::default(), &secret).await
        } else {
            secret.metadata.name = Some(slot.name.clone());
            secret.metadata.labels = Some(self.names.labels().0);
            secret.metadata.owner_references = owner.map(|owner| vec![owner.clone()]);
            self.api.create(&PostParams::default(), &secret).await
        };
        (slot.secret, slot.entries) = (Some(written.map_err(failure("Writing", &slot.name))?), entries);
        Ok(())
    }

    /// A certificate that a user keeps in a Secret, and the `ca.crt` beside it.
    pub async fn supplied(&self, name: &str) -> Result<(Certificate, Option<String>), Failure> {
        let secret = self.api.get_opt(name).await.map_err(failure("Reading", name))?;
        // The nodes' CA in particular must sign for nobody else.
        if secret.as_ref().is_some_and(|secret| secret.labels().contains_key(label::CLUSTER)) {
            return Err(unusable(name, "it is one of the operator's own"));
        }
        let mut entries = entries(secret.as_ref());
        let mut take =
            |key: &str| entries.remove(key).map(|text| format!("{}\n", text.trim())).filter(|text| text.len() > 1);
        match (take("tls.crt"), take("tls.key")) {
            (Some(chain), Some(key)) => Ok((Certificate { chain, key }, take("ca.crt"))),
            _ if secret.is_none() => Err(unusable(name, "it does not exist")),
            _ => Err(unusable(name, "it needs the entries tls.crt and tls.key")),
        }
    }
}

pub fn unusable(secret: &str, why: impl std::fmt::Display) -> Failure {
    Failure::Lasting(Note::new("BadCertificate", format!("The Secret {secret} cannot be used: {why}")))
}
