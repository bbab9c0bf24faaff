//! Who is accepted at a path, and who is not.

use futures::FutureExt;

use super::*;
use crate::store::{MemoryStore, Store};

fn broker(node: i32, site: &str, incarnation: u128, peers: &[(i32, u128)]) -> Claimant {
    Claimant {
        cluster_id: "cluster".to_owned(),
        owner: None,
        node: NodeId(node),
        site: site.to_owned(),
        incarnation: Uuid(incarnation),
        peers: peers.iter().map(|&(node, incarnation)| (NodeId(node), Uuid(incarnation))).collect(),
    }
}

fn owned_by(owner: &str) -> Claimant {
    Claimant { owner: Some(owner.to_owned()), ..broker(1, "a", 10, &[]) }
}

fn path(store: &MemoryStore) -> Path<'_> {
    Path { store, prefix: "p/" }
}

fn verdict(store: &MemoryStore, claimant: &Claimant) -> Result<Verdict, ArchiveError> {
    claim_path(path(store), claimant, "--owner").now_or_never().unwrap()
}

fn accepts(store: &MemoryStore, claimant: &Claimant) -> bool {
    verdict(store, claimant).unwrap() == Verdict::Ours
}

/// Brokers 1 and 2, at the sites a and b, with the incarnations 10 and 20.
fn founded() -> MemoryStore {
    let store = MemoryStore::new("bucket");
    assert!(accepts(&store, &broker(1, "a", 10, &[])));
    assert!(accepts(&store, &broker(2, "b", 20, &[(1, 10)])));
    store
}

#[test]
fn a_cluster_that_restarts_as_a_whole_keeps_its_path() {
    let store = founded();
    assert!(accepts(&store, &broker(2, "b", 21, &[])));
    assert!(accepts(&store, &broker(1, "a", 11, &[])));
}

#[test]
fn a_founder_that_crashes_after_its_one_write_keeps_the_path() {
    let store = MemoryStore::new("bucket");
    assert!(accepts(&store, &broker(1, "a", 10, &[])));
    assert_eq!(store.objects().len(), 1);
    assert!(accepts(&store, &broker(1, "a", 11, &[])));
}

#[test]
fn a_cluster_may_move_one_broker_at_a_time_and_its_old_disks_then_count_for_nothing() {
    let store = founded();
    assert!(accepts(&store, &broker(1, "c", 11, &[(2, 20)])));
    assert!(accepts(&store, &broker(2, "d", 21, &[(1, 11)])));
    assert!(!accepts(&store, &broker(1, "a", 12, &[])));
}

#[test]
fn a_copied_cluster_is_refused_and_writes_nothing() {
    let store = founded();
    let before = store.objects();
    assert!(!accepts(&store, &broker(1, "copy of a", 11, &[(2, 21)])));
    assert!(!accepts(&store, &broker(2, "copy of b", 21, &[(1, 11), (2, 20)])));
    assert!(!accepts(&store, &Claimant { cluster_id: "other".to_owned(), ..broker(1, "a", 10, &[]) }));
    assert_eq!(store.objects(), before);
}

#[test]
fn a_named_owner_must_match_and_is_never_mixed_with_none() {
    let store = MemoryStore::new("bucket");
    assert!(accepts(&store, &owned_by("ann")));
    assert!(accepts(&store, &Claimant { site: "elsewhere".to_owned(), ..owned_by("ann") }));
    assert!(!accepts(&store, &owned_by("bob")));
    assert!(!accepts(&store, &Claimant { cluster_id: "other".to_owned(), ..owned_by("ann") }));
    assert!(!accepts(&store, &broker(1, "a", 10, &[])));
    assert!(!accepts(&founded(), &owned_by("ann")));
}

#[test]
fn deleting_the_record_that_the_refusal_names_gives_the_path_to_the_next_claimant_alone() {
    let store = founded();
    let copy = broker(1, "copy of a", 11, &[]);
    let key = path(&store).record_key();
    assert!(matches!(verdict(&store, &copy), Ok(Verdict::Theirs(why)) if why.contains(&key)));
    store.delete(&key).now_or_never().unwrap().unwrap();
    assert!(accepts(&store, &copy));
    assert!(!accepts(&store, &broker(2, "b", 20, &[(1, 10)])));
}

#[test]
fn a_record_that_was_copied_with_the_objects_does_not_count() {
    let copied = MemoryStore::new("another");
    for (key, bytes) in founded().objects() {
        copied.put(&key, bytes).now_or_never().unwrap().unwrap();
    }
    assert!(accepts(&copied, &broker(1, "copy of a", 11, &[])));
    assert!(!accepts(&copied, &broker(2, "b", 20, &[(1, 10)])));
}

#[test]
fn a_damaged_record_accepts_nobody() {
    let store = founded();
    store.put(&path(&store).record_key(), "{".into()).now_or_never().unwrap().unwrap();
    assert!(matches!(verdict(&store, &broker(1, "a", 10, &[])), Err(ArchiveError::Damaged(_))));
}
