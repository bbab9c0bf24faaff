//! A user's Secret, and the copy of its credential. The copy has no owner, so that it outlasts a restore: Kubernetes
//! deletes a restored Secret whose owner has another UID.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kraftd_api::{KafkaUser, KafkaUserSpec, KafkaUserStatus, SecretKey, UserCredential};
use kraftd_wire::Uuid;
use kube::api::ApiResource;
use kube::{Api, Resource, ResourceExt};

use super::access::Cluster;
use super::client_settings;
use super::credential::{self, Credential, Fate, PASSWORD, Proof, ROTATED_AT, SINCE};
use super::item::{self, Obstacle};
use crate::certificates::seal::{CHECKSUM, CLUSTER_IDS};
use crate::certificates::store::{self, USER};
use crate::memory::Entries;
use crate::names::{annotation, label};
use crate::revision::digest;

type Item = item::Item<KafkaUserSpec, KafkaUserStatus>;

/// The label by which a Secret lets a KafkaUser take its password from it: the user's name, or [`ANY_USER`].
const PASSWORD_FOR: &str = "kraftd.io/password-for";
/// No resource's name has a capital.
const ANY_USER: &str = "ANY";
/// Applications get every entry of their Secret, so there these are annotations.
const RECORDS: [&str; 4] = [ROTATED_AT, SINCE, CLUSTER_IDS, CHECKSUM];
const USERNAME: &str = "username";
/// Leaves room for an ending within the 253 characters of a Secret's name.
const LONGEST_STEM: usize = 220;

/// What this process last left in a user's Secrets.
pub struct Known {
    pub credential: Credential,
    pub secret_name: String,
    /// The second at which its certificate ends, if it has one.
    pub certificate_end: Option<i64>,
    uids: [Option<String>; 2],
}

fn copy_name(user: &str) -> String {
    match user.get(..LONGEST_STEM) {
        Some(stem) => format!("{stem}{}-credential-copy", digest(&user)),
        None => format!("{user}-credential-copy"),
    }
}

/// An edit or a restore may have taken the annotation off.
fn is_own(secret: &Secret, item: &Item, login: &str, known: Option<&Known>) -> bool {
    let entries = store::entries(Some(secret));
    let has_our_form = entries.get(USERNAME).is_some_and(|it| *it == item.name() || it == login)
        && (store::is_managed(secret) || entries.contains_key(CHECKSUM));
    known.is_some_and(|known| known.uids.contains(&secret.uid()))
        || secret.owner_references().iter().any(|owner| Some(&owner.uid) == item.object.metadata.uid.as_ref())
        || secret.annotations().get(USER).map_or(has_our_form, |user| *user == item.name())
}

/// The entries of the applications' Secret, with its records among them.
fn with_records(secret: &Secret, rotated_at: &str) -> Entries {
    let mut entries = store::entries(Some(secret));
    entries.insert(ROTATED_AT.to_owned(), rotated_at.to_owned());
    for key in RECORDS {
        let value = secret.annotations().get(&format!("{}{key}", annotation::PREFIX));
        entries.extend(value.map(|value| (key.to_owned(), value.clone())));
    }
    entries
}

/// Keeps one user's Secrets.
pub struct Keeper<'a> {
    pub api: &'a Api<Secret>,
    pub cluster: &'a Cluster,
    pub known: Option<&'a Known>,
    /// The name that it logs in with, or that its certificate has.
    pub login: &'a str,
    /// Whether Kafka has a password for the user.
    pub can_log_in: bool,
}

impl Keeper<'_> {
    /// Creates or mends both Secrets. A password is stored here before Kafka hears of it, so that Kafka never has one
    /// that nobody knows.
    pub async fn keep(&self, item: &mut Item) -> Result<Known, Obstacle> {
        let username = item.name();
        let name = item.spec.secret_name.clone().unwrap_or_else(|| username.clone());
        if name == copy_name(&username) {
            return Err(Obstacle::lasting(
                "NameTaken",
                format!("The operator needs the name {name}. Change secretName."),
            ));
        }
        let kind = item.spec.authentication.kind;
        let entrance = self.cluster.entrance(kind)?;
        let secret = self.open(item, &name, "Set secretName to another name").await?;
        let copy = self.open(item, &copy_name(&username), "Remove it, or give the user another name").await?;

        let rotated_at = item.spec.authentication.rotated_at.clone().unwrap_or_default();
        let in_secret = secret.as_ref().and_then(|it| Credential::from_entries(&with_records(it, &rotated_at), kind));
        let in_copy = Credential::from_entries(&store::entries(copy.as_ref()), kind);
        let copies = [in_secret.clone(), in_copy, self.known.map(|known| known.credential.clone())];
        let id = self.cluster.id().map(String::as_str);
        let kept = Credential::newest(copies, id, self.was_issued(item));
        let (credential, change) = self.choose(item, &name, kept.as_ref(), &rotated_at).await?;
        let credential = credential.serving(id);

        let mut entries = credential.to_entries();
        let records = RECORDS.map(|key| (format!("{}{key}", annotation::PREFIX), entries[key].clone()));
        let names = self.cluster.names();
        let owner = item.object.owner_ref(&ApiResource::erase::<KafkaUser>(&()));
        let settings = client_settings::of(self.login, &credential.proof, &entrance);
        let mut new_secret = store::shaped(secret.as_ref(), &name, &names, &settings, owner.as_ref());
        new_secret.annotations_mut().extend(records);
        new_secret.annotations_mut().insert(USER.to_owned(), username.clone());
        entries.insert(USERNAME.to_owned(), username.clone());
        let mut new_copy = store::shaped(copy.as_ref(), &copy_name(&username), &names, &entries, None);
        new_copy.annotations_mut().insert(USER.to_owned(), username);

        let copy = store::put(self.api, copy.as_ref(), new_copy).await?;
        if let Some((reason, message)) = change {
            item.tell(reason, message);
        }
        let secret = store::put(self.api, secret.as_ref(), new_secret).await?;
        if kept.is_some() && in_secret != kept {
            item.tell("SecretRestored", format!("Putting the user's credential back in the Secret {name}"));
        }
        item.status.secret_name = Some(name.clone());
        item.status.rotated_at = Some(credential.rotated_at.clone());
        item.status.cluster_id = self.cluster.id().cloned();
        let certificate_end = match &credential.proof {
            Proof::Certificate(certificate) => certificate.end(),
            Proof::Password(_) => None,
        };
        Ok(Known { credential, secret_name: name, certificate_end, uids: [secret.uid(), copy.uid()] })
    }

    /// Creates or mends the one Secret of a user who has no credential.
    pub async fn keep_settings(&self, item: &mut Item) -> Result<(), Obstacle> {
        let name = item.spec.secret_name.clone().unwrap_or_else(|| item.name());
        let names = self.cluster.names();
        let entrance = self.cluster.entrance(UserCredential::ServiceAccount)?;
        let settings = client_settings::of_service_account(self.login, &names.audience(), &entrance);
        let secret = self.open(item, &name, "Set secretName to another name").await?;
        let owner = item.object.owner_ref(&ApiResource::erase::<KafkaUser>(&()));
        let mut wanted = store::shaped(secret.as_ref(), &name, &names, &settings, owner.as_ref());
        wanted.annotations_mut().insert(USER.to_owned(), item.name());
        store::put(self.api, secret.as_ref(), wanted).await?;
        item.status.secret_name = Some(name);
        Ok(())
    }

    /// Whether the user has a credential in this cluster already.
    fn was_issued(&self, item: &Item) -> bool {
        match item.spec.authentication.kind {
            UserCredential::Scram => self.can_log_in,
            UserCredential::Tls | UserCredential::ServiceAccount => {
                item.status.cluster_id.is_some() && item.status.cluster_id.as_ref() == self.cluster.id()
            }
        }
    }

    async fn open(&self, item: &Item, name: &str, way_out: &str) -> Result<Option<Secret>, Obstacle> {
        match self.api.get_opt(name).await? {
            Some(secret) if !is_own(&secret, item, self.login, self.known) => Err(Obstacle::lasting(
                "NameTaken",
                format!("The Secret {name} exists and is not this user's. {way_out}."),
            )),
            secret => Ok(secret),
        }
    }

    /// The credential that the user is to have, and an Event if that is not `kept`.
    async fn choose(
        &self,
        item: &mut Item,
        name: &str,
        kept: Option<&Credential>,
        rotated_at: &str,
    ) -> Result<(Credential, Option<(&'static str, String)>), Obstacle> {
        let (proof, reason, why) = match item.spec.authentication.password_secret.clone() {
            None => self.make(item, name, kept, rotated_at)?,
            Some(source) => match given_password(self.api, &source, &item.name()).await {
                Ok(password) => {
                    (Proof::Password(password), "CredentialChanged", format!("from the Secret {}", source.name))
                }
                // Those who log in with the last one go on doing so.
                Err(obstacle) => {
                    item.note(Err(obstacle.clone()));
                    return kept.map(|kept| (kept.clone(), None)).ok_or(obstacle);
                }
            },
        };
        let what = if matches!(proof, Proof::Password(_)) { "password" } else { "certificate" };
        let is_new = kept.is_none_or(|kept| kept.proof != proof);
        let change = is_new.then(|| (reason, format!("Storing a new {what} in the Secret {name}, {why}")));
        Ok((Credential::after(kept, proof, rotated_at, Timestamp::now()), change))
    }

    /// The proof of a user that gets it from the operator, and the reason and the words for it, should it be new.
    fn make(
        &self,
        item: &mut Item,
        name: &str,
        kept: Option<&Credential>,
        rotated_at: &str,
    ) -> Result<(Proof, &'static str, String), Obstacle> {
        let kind = item.spec.authentication.kind;
        let kept_for = kept.map(|kept| kept.rotated_at.as_str());
        let acted_on = self.known.map(|known| known.credential.rotated_at.as_str());
        // A status of release 0.1.0 names the Secret, and leaves the rest to it.
        let acted_on =
            acted_on.or(item.status.rotated_at.as_deref()).or(item.status.secret_name.as_ref().and(kept_for));
        let (old, reason, why) = match credential::fate(kept_for, acted_on, rotated_at, self.was_issued(item)) {
            Fate::Keep => (kept.map(|kept| kept.proof.clone()), "CredentialRenewed", "for its age or a new CA"),
            Fate::First => (None, "CredentialMade", "as the user has none in this cluster"),
            Fate::Rotate => (None, "CredentialChanged", "as rotatedAt has changed"),
            Fate::Lost => {
                item.status.rotated_at = Some(rotated_at.to_owned());
                return Err(lost(name, &item.name(), kind, kept_for, rotated_at));
            }
        };
        let proof = match (kind, old) {
            (UserCredential::Scram, Some(password)) => password,
            (UserCredential::Scram, None) => Proof::Password(Uuid(u128::from_ne_bytes(random())).to_string()),
            (_, Some(Proof::Certificate(old))) => {
                Proof::Certificate(self.cluster.user_certificate(self.login, Some(old))?)
            }
            _ => Proof::Certificate(self.cluster.user_certificate(self.login, None)?),
        };
        Ok((proof, reason, why.to_owned()))
    }
}

/// `kept_for` is the `rotatedAt` of the newest credential that is left.
fn lost(name: &str, user: &str, kind: UserCredential, kept_for: Option<&str>, rotated_at: &str) -> Obstacle {
    let (what, new) = match kind {
        UserCredential::Scram => ("password", "name it in passwordSecret, or change rotatedAt for a new one"),
        _ => ("certificate", "or change rotatedAt for a new one"),
    };
    let copy = copy_name(user);
    let message = match kept_for {
        Some(kept_for) => format!(
            "This user has a {what}, which still works, but the one in the Secret {name} or {copy} is outdated: it was \
             made for rotatedAt {kept_for:?}, which is now {rotated_at:?}. Restore either from a backup that was taken \
             after that rotation, {new}."
        ),
        None => format!(
            "This user has a {what}, which still works, but neither the Secret {name} nor {copy} holds it. Restore \
             either from a backup of this cluster, {new}."
        ),
    };
    Obstacle::lasting("CredentialLost", message)
}

/// Kubernetes deletes the applications' Secret with the user, but not this one.
pub async fn delete_copy(api: &Api<Secret>, item: &Item) -> Result<(), Obstacle> {
    if let Some(copy) =
        api.get_opt(&copy_name(&item.name())).await?.filter(|copy| is_own(copy, item, &item.name(), None))
    {
        store::delete(api, &copy).await?;
    }
    Ok(())
}

pub fn random() -> [u8; 16] {
    ring::rand::generate(&ring::rand::SystemRandom::new()).expect("the kernel has a source of randomness").expose()
}

/// Whoever may create a KafkaUser can read what is copied from here, so only a Secret that opts in is opened.
async fn given_password(api: &Api<Secret>, source: &SecretKey, user: &str) -> Result<String, Obstacle> {
    let name = &source.name;
    let key = source.key.as_deref().unwrap_or(PASSWORD);
    let fault = |what| Obstacle::lasting("PasswordMissing", format!("The key {key} of the Secret {name} {what}."));
    let missing = || fault("is missing, empty or not text");
    let found = api.get_metadata_opt(name).await?.ok_or_else(missing)?;
    if found.labels().contains_key(label::CLUSTER) && !found.annotations().contains_key(USER) {
        return Err(fault("belongs to a cluster, and is no password"));
    }
    if found.labels().get(PASSWORD_FOR).is_none_or(|meant| meant != user && meant != ANY_USER) {
        let message = format!(
            "The Secret {name} is not meant for this user, and is not read. Label it {PASSWORD_FOR}={user}, or \
             {PASSWORD_FOR}={ANY_USER} for all users. A password that the user has already stays in force."
        );
        return Err(Obstacle::lasting("PasswordNotShared", message));
    }
    let secret = api.get(name).await?;
    if secret.resource_version() != found.resource_version() {
        return Err(Obstacle::passing("Retrying", format!("The Secret {name} is being changed.")));
    }
    let bytes = secret.data.and_then(|mut data| data.remove(key));
    match bytes.and_then(|bytes| String::from_utf8(bytes.0).ok()).filter(|text| !text.is_empty()) {
        None => Err(missing()),
        Some(it) if it.ends_with('\n') => {
            Err(fault("ends in a line break, as `echo` leaves one. Store it with `printf`"))
        }
        Some(password) => Ok(password),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_from_before_a_rotation_is_called_outdated() {
        let message = |kept_for| lost("shop", "shop", UserCredential::Scram, kept_for, "june").message;
        assert!(message(Some("may")).contains(r#"is outdated: it was made for rotatedAt "may", which is now "june""#));
        assert!(message(None).contains("neither the Secret shop nor shop-credential-copy holds it"));
    }
}
