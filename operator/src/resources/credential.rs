//! A user's password or certificate, as its Secret, that Secret's copy and memory hold it. It does no I/O.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kraftd_api::UserCredential;

use crate::certificates::authority::Certificate;
use crate::certificates::seal::{CHECKSUM, CLUSTER_IDS, ClusterIds, sealed};
use crate::memory::Entries;

pub const PASSWORD: &str = "password";
pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";
pub const ROTATED_AT: &str = "rotated-at";
pub const SINCE: &str = "since";

/// What a user logs in with. It has no `Debug`, so that no log gets it.
#[derive(Clone, PartialEq)]
pub enum Proof {
    Password(String),
    Certificate(Certificate),
}

#[derive(Clone, PartialEq)]
pub struct Credential {
    pub proof: Proof,
    /// The spec's `rotatedAt` that it was made for.
    pub rotated_at: String,
    /// Tells the newer of two copies.
    since: Timestamp,
    ids: ClusterIds,
}

impl Credential {
    /// `kept` if nothing has changed, and otherwise one that is newer than it, whatever the clock says.
    pub fn after(kept: Option<&Self>, proof: Proof, rotated_at: &str, now: Timestamp) -> Self {
        match kept {
            Some(kept) if kept.proof == proof && kept.rotated_at == rotated_at => kept.clone(),
            _ => {
                let earliest = kept.and_then(|kept| kept.since.checked_add(SignedDuration::from_millis(1)).ok());
                Self {
                    proof,
                    rotated_at: rotated_at.to_owned(),
                    since: now.max(earliest.unwrap_or(now)),
                    ids: ClusterIds::default(),
                }
            }
        }
    }

    /// Records that it serves the cluster `id`.
    pub fn serving(self, id: Option<&str>) -> Self {
        Self { ids: self.ids.with(id), ..self }
    }

    pub fn to_entries(&self) -> Entries {
        let since = self.since.to_string();
        let mut entries = vec![(ROTATED_AT, &self.rotated_at), (SINCE, &since), (CLUSTER_IDS, &self.ids.0)];
        match &self.proof {
            Proof::Password(password) => entries.push((PASSWORD, password)),
            Proof::Certificate(it) => entries.extend([(CERTIFICATE, &it.chain), (KEY, &it.key)]),
        }
        sealed(entries.into_iter().map(|(key, value)| (key.to_owned(), value.clone())).collect())
    }

    /// Nothing, if entries are missing or were edited. Those of release 0.1.0 have no checksum and no time.
    pub fn from_entries(entries: &Entries, kind: UserCredential) -> Option<Self> {
        let text = |key: &str| entries.get(key).filter(|text| !text.is_empty()).cloned();
        let proof = match kind {
            UserCredential::Scram => Proof::Password(text(PASSWORD)?),
            UserCredential::Tls => Proof::Certificate(Certificate { chain: text(CERTIFICATE)?, key: text(KEY)? }),
            UserCredential::ServiceAccount => return None,
        };
        let rotated_at = text(ROTATED_AT).unwrap_or_default();
        let Some(checksum) = entries.get(CHECKSUM) else {
            return Some(Self { proof, rotated_at, since: Timestamp::UNIX_EPOCH, ids: ClusterIds::default() });
        };
        let credential = Self { proof, rotated_at, since: text(SINCE)?.parse().ok()?, ids: ClusterIds::of(entries) };
        (credential.to_entries().get(CHECKSUM) == Some(checksum)).then_some(credential)
    }

    /// Of equally new ones, the last. Another cluster's counts only if the cluster `id` has none for the user.
    pub fn newest(copies: impl IntoIterator<Item = Option<Self>>, id: Option<&str>, was_issued: bool) -> Option<Self> {
        let usable = copies.into_iter().flatten().filter(|it| !was_issued || !it.ids.exclude(id));
        usable.max_by_key(|it| (!it.ids.exclude(id), it.since))
    }
}

/// What becomes of a credential that the operator makes.
#[derive(Debug, PartialEq)]
pub enum Fate {
    Keep,
    First,
    Rotate,
    Lost,
}

/// Each of the three is a `rotatedAt`: the newest copy's, the one that was last acted on, and the spec's. Only an edit
/// of the spec replaces a credential that was issued, so neither a missing Secret nor an older one does.
pub fn fate(kept: Option<&str>, acted_on: Option<&str>, wanted: &str, was_issued: bool) -> Fate {
    if kept == Some(wanted) {
        Fate::Keep
    } else if acted_on.is_some_and(|acted_on| acted_on != wanted) {
        Fate::Rotate
    } else if was_issued {
        Fate::Lost
    } else {
        Fate::First
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn password(kept: Option<&Credential>, text: &str) -> Credential {
        Credential::after(kept, Proof::Password(text.to_owned()), text, Timestamp::from_second(1 << 30).unwrap())
    }

    fn read(entries: &Entries) -> Option<Credential> {
        Credential::from_entries(entries, UserCredential::Scram)
    }

    #[test]
    fn neither_an_older_copy_nor_an_edited_one_wins() {
        let older = password(None, "first");
        let newer = password(Some(&older), "second");
        assert!(
            Credential::newest([read(&newer.to_entries()), read(&older.to_entries())], None, true)
                == Some(newer.clone())
        );
        for key in [PASSWORD, ROTATED_AT, SINCE, CLUSTER_IDS] {
            let mut edited = newer.to_entries();
            edited.insert(key.to_owned(), "2100-01-01T00:00:00Z".to_owned());
            assert!(read(&edited).is_none(), "{key}");
            edited.remove(CHECKSUM);
            assert!(
                Credential::newest([Some(older.clone()), read(&edited)], None, true) == Some(older.clone()),
                "{key}"
            );
        }
    }

    #[test]
    fn a_password_with_no_checksum_is_adopted() {
        let found = read(&[(PASSWORD.to_owned(), "old".to_owned())].into()).unwrap();
        assert!(found.proof == Proof::Password("old".to_owned()) && read(&found.to_entries()) == Some(found));
    }

    #[test]
    fn only_an_edit_of_the_spec_replaces_what_was_issued() {
        assert_eq!(fate(None, None, "", false), Fate::First);
        assert_eq!(fate(Some("a"), None, "a", true), Fate::Keep);
        assert_eq!(fate(Some("a"), Some("a"), "b", true), Fate::Rotate);
        assert_eq!(fate(None, Some("a"), "b", true), Fate::Rotate);
        assert_eq!(fate(None, Some("a"), "a", true), Fate::Lost);
        assert_eq!(fate(Some("a"), Some("b"), "b", true), Fate::Lost);
        assert_eq!(fate(Some("a"), None, "b", true), Fate::Lost);
    }

    #[test]
    fn another_clusters_newer_password_never_replaces_the_one_that_a_cluster_has() {
        let restored = password(None, "restored").serving(Some("A"));
        let other = password(Some(&restored), "other").serving(Some("B"));
        let newest = |copies: &[&Credential], was_issued| {
            Credential::newest(copies.iter().map(|it| read(&it.to_entries())), Some("A"), was_issued)
        };
        for was_issued in [false, true] {
            assert!(newest(&[&restored, &other], was_issued).as_ref() == Some(&restored));
        }
        assert!(newest(&[&other], true).is_none());
        assert!(newest(&[&other], false).as_ref() == Some(&other));
        // An empty cluster had only adopted it.
        assert!(newest(&[&restored.serving(Some("B"))], true).is_some());
    }
}
