//! A CA is kept in two Secrets and in memory. The newest copy that is intact counts, and the others are made like it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kraftd_api::Signer;
use rustls::ClientConfig;

use super::authority::{Certificate, Purpose, Subject};
use super::seal::{CHECKSUM, CLUSTER_IDS, ClusterIds, sealed};
use super::store::{self, Slot, Store};
use super::succession::{Handover, Succession};
use crate::memory::Entries;
use crate::names::{Names, OPERATOR};
use crate::note::Failure;

/// The entry that holds the namespace and the name of the cluster that the CA is for.
const PLACE: &str = "cluster";
/// A person who puts a Secret with this entry in the place of a lost CA's asks for a new CA.
pub const REPLACE: &str = "replace";

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Node,
    Client,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Client => "client",
        }
    }
}

/// Which cluster a CA was made for.
#[derive(Clone, Debug, PartialEq)]
pub enum Provenance {
    Own,
    /// Release 0.1.0 did not record that.
    Unmarked,
    Foreign(String),
}

/// One of a cluster's CAs, as its Secrets hold it.
pub struct Authority {
    pub side: Side,
    /// Its Secret, and the copy.
    slots: [Slot; 2],
    /// Absent until it is first made, and once every copy is lost.
    pub found: Option<(Succession, Provenance)>,
    /// The clusters that it has served. Only the clients' CA records them: nothing outside depends on the other.
    ids: ClusterIds,
    /// The copies are of different clusters, and which of them this is has yet to be found out.
    pub is_contested: bool,
}

fn place(names: &Names) -> String {
    format!("{}/{}", names.namespace, names.cluster)
}

fn record(succession: &Succession, place: &str, ids: &ClusterIds) -> Entries {
    let mut entries = succession.to_entries();
    if !ids.0.is_empty() {
        entries.insert(CLUSTER_IDS.to_owned(), ids.0.clone());
    }
    entries.insert(PLACE.to_owned(), place.to_owned());
    sealed(entries)
}

/// Nothing, if entries are missing or were edited.
fn intact(entries: &Entries, here: &str) -> Option<(Succession, Provenance)> {
    let succession = Succession::from_entries(entries)?;
    match (entries.get(PLACE), entries.get(CHECKSUM)) {
        (None, None) => succession.can_sign().then_some((succession, Provenance::Unmarked)),
        (Some(place), checksum) if record(&succession, place, &ClusterIds::of(entries)).get(CHECKSUM) == checksum => {
            Some((succession, if place == here { Provenance::Own } else { Provenance::Foreign(place.clone()) }))
        }
        _ => None,
    }
}

/// The copy to go on from. None counts that would bring back a CA from before the one that is known to have signed,
/// and none that has served only other clusters than `id`.
fn newest<'a>(
    copies: impl Iterator<Item = &'a Entries>,
    here: &str,
    id: Option<&str>,
    signer: Option<&Signer>,
) -> Option<((Succession, Provenance), ClusterIds)> {
    let is_foreign = |provenance: &Provenance| matches!(provenance, Provenance::Foreign(_));
    let up_to_date = |(mut succession, provenance): (Succession, Provenance)| {
        let Some(signer) = signer else { return Some((succession, provenance)) };
        let signs = |authority: &Certificate| authority.fingerprint() == signer.fingerprint;
        let since = signer.since.parse().unwrap_or(Timestamp::MAX);
        let is_older = succession.since < since;
        if !signs(&succession.current) && matches!(&succession.handover, Handover::Next(next) if signs(next)) {
            // Just before the signer's time, so that a copy from that time wins.
            succession
                .advance(since.min(Timestamp::now()).checked_sub(SignedDuration::from_millis(1)).unwrap_or(since));
        }
        if is_older && !signer.trusts_previous && matches!(succession.handover, Handover::Previous(_)) {
            succession.handover = Handover::None;
            succession.is_held = false;
        }
        let is_later = !is_foreign(&provenance) && succession.since > since;
        (signs(&succession.current) || is_later).then_some((succession, provenance))
    };
    let usable = copies.filter_map(|entries| Some((up_to_date(intact(entries, here)?)?, ClusterIds::of(entries))));
    usable
        .filter(|(_, ids)| !ids.exclude(id))
        .max_by_key(|((it, provenance), _)| (!is_foreign(provenance), it.since, *provenance == Provenance::Own))
}

fn differ_in_ids<'a>(copies: impl Iterator<Item = &'a Entries>, here: &str) -> bool {
    let mut ids = copies.filter(|entries| intact(entries, here).is_some()).map(ClusterIds::of);
    ids.next().is_some_and(|first| ids.any(|other| other != first))
}

impl Authority {
    pub async fn load(store: &Store, side: Side) -> Result<Self, Failure> {
        let name = format!("{}-{}-ca", store.names.cluster, side.name());
        let looks_own = |secret: &Secret| {
            let entries = store::entries(Some(secret));
            Succession::from_entries(&entries).is_some() || entries.keys().eq([REPLACE])
        };
        let slots = [store.open(name.clone(), looks_own).await?, store.open(format!("{name}-copy"), looks_own).await?];
        let signer = store.signers.as_ref().and_then(|signers| match side {
            Side::Node => signers.node.as_ref(),
            Side::Client => signers.client.as_ref(),
        });
        let copies = slots.iter().flat_map(|slot| [&slot.entries].into_iter().chain(&slot.remembered));
        let here = place(&store.names);
        let id = store.cluster_id.as_deref();
        let is_contested = id.is_none() && differ_in_ids(copies.clone(), &here);
        let (found, ids) = newest(copies, &here, id, signer).unzip();
        Ok(Self { side, slots, found, ids: ids.unwrap_or_default(), is_contested })
    }

    pub fn succession(&self) -> Option<&Succession> {
        self.found.as_ref().map(|(succession, _)| succession)
    }

    /// The name of its Secret.
    pub fn name(&self) -> &str {
        &self.slots[0].name
    }

    pub fn has_secret(&self) -> bool {
        self.slots.iter().any(Slot::exists)
    }

    pub fn is_replacement_asked(&self) -> bool {
        self.slots[0].entries.get(REPLACE).is_some_and(|value| value == "true")
    }

    /// The Secrets that were deleted, edited or put back to an older state.
    pub fn damaged(&self, names: &Names) -> Vec<String> {
        let holds_it = |slot: &Slot| {
            intact(&slot.entries, &place(names)).is_some_and(|(held, _)| Some(&held) == self.succession())
        };
        // The copy of an unmarked CA has yet to be made.
        let is_marked = self.found.as_ref().is_some_and(|(_, provenance)| *provenance != Provenance::Unmarked);
        let expected = self.slots.iter().take(if is_marked { 2 } else { 1 });
        expected.filter(|slot| !holds_it(slot)).map(|slot| slot.name.clone()).collect()
    }

    /// Writes both Secrets, as this cluster's own. One that cannot be written does not keep the other from it.
    pub async fn save(&mut self, store: &Store, succession: &Succession) -> Result<(), Failure> {
        let id = store.cluster_id.as_deref().filter(|_| self.side == Side::Client);
        // The clusters that it served before know nothing of a step that this one takes.
        if id.is_some() && self.succession() != Some(succession) {
            self.ids = ClusterIds::default();
        }
        self.ids = self.ids.with(id);
        let entries = record(succession, &place(&store.names), &self.ids);
        let mut outcome = Ok(());
        for slot in &mut self.slots {
            let saved = store.save(slot, entries.clone(), None).await;
            if saved.is_ok() {
                self.found = Some((succession.clone(), Provenance::Own));
            }
            outcome = outcome.and(saved);
        }
        outcome
    }

    /// For calling the nodes as the operator, with a certificate that is stored nowhere.
    pub fn operator_tls(&self, now: Timestamp) -> Result<Arc<ClientConfig>, String> {
        let succession = self.succession().ok_or("the operator has no CA to call the nodes with")?;
        let subject = Subject { name: OPERATOR, hosts: Default::default(), purpose: Purpose::Client };
        let config = succession.current.issue(&subject, now).and_then(|own| own.client_config(&succession.anchors()));
        config.map_err(|error| format!("the nodes' CA is unusable: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::certificates::seal::FOUNDING;

    const HERE: &str = "test/demo";

    fn record(succession: &Succession, place: &str) -> Entries {
        super::record(succession, place, &ClusterIds("A".to_owned()))
    }

    /// Each state of a replacement. The clock stands still, which must not make two of them look equally new.
    fn history() -> Vec<Succession> {
        let now = Timestamp::from_second(1 << 30).unwrap();
        let [old, new] = ["old", "new"].map(|name| Certificate::authority(name, now).unwrap());
        let mut state = Succession::new(old, "first".into(), now);
        let mut states = vec![state.clone()];
        state.begin(new, "second".into(), now);
        for _ in 0..3 {
            states.push(state.clone());
            state.advance(now);
        }
        states
    }

    fn chosen(copies: &[&Entries], signer: Option<&Succession>) -> Option<Succession> {
        newest(copies.iter().copied(), HERE, Some("A"), signer.map(Succession::signer).as_ref()).map(|((it, _), _)| it)
    }

    #[test]
    fn an_older_copy_never_wins() {
        for [older, newer] in history().array_windows() {
            let copies = [older, newer].map(|it| record(it, HERE));
            assert!(chosen(&[&copies[0], &copies[1]], None).as_ref() == Some(newer));
            assert!(chosen(&[&copies[1], &copies[0]], None).as_ref() == Some(newer));
        }
    }

    #[test]
    fn a_copy_with_any_entry_edited_or_removed_does_not_count() {
        let states = history();
        let good = record(&states[1], HERE);
        for key in good.keys() {
            let mut edited = good.clone();
            edited.insert(key.clone(), "2100-01-01T00:00:00Z".to_owned());
            assert!(chosen(&[&edited], None).is_none(), "{key}");
            edited.remove(key);
            assert!(chosen(&[&edited], None).is_none(), "{key}");
            assert!(chosen(&[&good, &edited], None).as_ref() == Some(&states[1]), "{key}");
        }
    }

    #[test]
    fn where_only_older_copies_are_left_the_ca_that_signed_goes_on_signing_or_is_lost() {
        let states = history();
        let signer = |left: usize, known: usize| {
            chosen(&[&record(&states[left], HERE)], Some(&states[known])).map(|it| it.current.fingerprint())
        };
        let new = Some(states[3].current.fingerprint());
        assert_eq!([signer(0, 3), signer(1, 3), signer(2, 3)], [None, new.clone(), new.clone()]);
        // Status is written after the Secrets, and may lag.
        assert_eq!(signer(3, 0), new);
    }

    #[test]
    fn a_copy_says_which_cluster_it_was_made_for() {
        let states = history();
        let provenance = |copies: &[&Entries]| newest(copies.iter().copied(), HERE, None, None).map(|((_, it), _)| it);
        let own = record(&states[0], HERE);
        let foreign = record(&states[3], "other/demo");
        assert_eq!(provenance(&[&foreign]), Some(Provenance::Foreign("other/demo".to_owned())));
        assert_eq!(provenance(&[&own, &foreign]), Some(Provenance::Own));
        let mut unmarked = states[0].to_entries();
        assert_eq!(provenance(&[&unmarked]), Some(Provenance::Unmarked));
        assert_eq!(provenance(&[&own, &unmarked]), Some(Provenance::Own));
        unmarked.insert("tls.key".to_owned(), states[3].current.key.clone());
        assert_eq!(provenance(&[&unmarked]), None);
    }

    #[test]
    fn a_copy_from_the_middle_of_a_replacement_brings_back_no_retired_ca() {
        let states = history();
        for left in [1, 2] {
            let copy = record(&states[left], HERE);
            let trusted = |known: usize| chosen(&[&copy], Some(&states[known])).unwrap().bundle();
            assert_eq!([trusted(2), trusted(3)], [states[2].bundle(), states[3].bundle()]);
            assert!(chosen(&[&record(&states[3], HERE), &copy], Some(&states[3])).as_ref() == Some(&states[3]));
        }
    }

    #[test]
    fn a_newer_ca_of_another_cluster_counts_only_for_one_that_is_being_founded() {
        let states = history();
        let of_b = ClusterIds("B".to_owned());
        let copies = [record(&states[0], HERE), super::record(&states[3], HERE, &of_b)];
        assert!(chosen(&[&copies[0], &copies[1]], None).as_ref() == Some(&states[0]));
        assert!(chosen(&[&copies[1]], None).is_none());
        assert!(differ_in_ids(copies.iter(), HERE) && !differ_in_ids(copies[1..].iter(), HERE));

        assert!(newest(copies[1..].iter(), HERE, Some(FOUNDING), None).is_some());
        let adopted = of_b.with(Some(FOUNDING));
        assert!(chosen(&[&super::record(&states[3], HERE, &adopted)], None).is_some());
        assert_eq!(adopted.with(Some("A")).with(Some("A")).0, "A,B");
    }
}
