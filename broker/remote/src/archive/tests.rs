//! Copies in a store in memory. e2e exchanges them with the real plug-in.

use std::sync::LazyLock;

use futures::{FutureExt, StreamExt, stream};
use kraftd_wire::{LeaderEpoch, NodeId};
use rsa::pkcs8::{EncodePrivateKey, EncodePublicKey};
use serde_json::{Value, json};

use super::*;
use crate::store::{MemoryStore, Object, Reply};

const STEM: &str = "t-UK7GcX60TdmZPSrfNOkXTQ/0/00000000000000000000-a_CWYle6SeighcLRdZzXAA";

fn now<T>(call: impl Future<Output = T> + Send) -> T {
    call.now_or_never().expect("a store in memory never waits")
}

fn random() -> Arc<dyn Fn() -> u64 + Send + Sync> {
    let rng = Mutex::new(fastrand::Rng::with_seed(7));
    Arc::new(move || rng.lock().u64(..))
}

fn archive(store: &MemoryStore, format: Format) -> Archive {
    Archive::new(Arc::new(store.clone()), format, random())
}

/// The private and the public key.
static PAIR: LazyLock<[String; 2]> = LazyLock::new(|| {
    let key = rsa::PrivateKey::new(&mut Chance(random()), 2048).unwrap();
    let private = pem::Pem::new("PRIVATE KEY", key.to_pkcs8_der().unwrap().as_bytes());
    let public = pem::Pem::new("PUBLIC KEY", key.to_public_key().to_public_key_der().unwrap().as_bytes());
    [private.to_string(), public.to_string()]
});

fn encrypted(format: Format) -> Format {
    let mut keyring = Keyring::default();
    keyring.add("k", PAIR[0].as_bytes()).unwrap();
    keyring.encrypt_with("k", PAIR[1].as_bytes()).unwrap();
    Format { keyring, ..format }
}

/// Plain, compressed, encrypted, and both.
fn formats() -> [Format; 4] {
    let plain = Format { chunk_size: 1000, ..Format::default() };
    let compressed = Format { compression: Compression::Always, ..plain.clone() };
    [plain.clone(), compressed.clone(), encrypted(plain), encrypted(compressed)]
}

/// Its chunks compress to different sizes.
fn log(size: usize) -> Bytes {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..size).map(|position| rng.u8(..=(position / 20) as u8)).collect()
}

fn segment(size: usize) -> RemoteSegment {
    let id = SegmentId {
        topic: "t".into(),
        topic_id: "UK7GcX60TdmZPSrfNOkXTQ".parse().unwrap(),
        partition: 0,
        id: "a_CWYle6SeighcLRdZzXAA".parse().unwrap(),
    };
    RemoteSegment {
        id,
        start: Offset(0),
        last: Offset(4),
        broker: NodeId(1),
        max_timestamp_ms: 100,
        event_time_ms: 200,
        epochs: vec![(LeaderEpoch(0), Offset(0))],
        size: size as u64,
        custom: None,
        aborts_nothing: true,
    }
}

fn indexes() -> Indexes {
    Indexes { offset: "offsets".into(), producers: "producers".into(), epochs: "0\n0\n".into(), ..Indexes::default() }
}

fn upload(archive: &Archive, segment: &RemoteSegment, log: &Bytes) -> Result<Option<Bytes>, ArchiveError> {
    let pieces = Vec::from_iter(log.chunks(13).map(|piece| Ok(log.slice_ref(piece))));
    now(archive.upload(segment, stream::iter(pieces).boxed(), indexes()))
}

fn stored(format: Format, size: usize) -> (MemoryStore, Archive) {
    let store = MemoryStore::new("bucket");
    let archive = archive(&store, format);
    upload(&archive, &segment(size), &log(size)).unwrap();
    (store, archive)
}

fn manifest_in(store: &MemoryStore) -> Value {
    serde_json::from_slice(&store.objects()[&format!("{STEM}.rsm-manifest")]).unwrap()
}

#[test]
fn every_format_gives_back_any_range_and_each_index() {
    for format in formats() {
        for size in [0, 1, 1000, 2000, 3500] {
            let (_, archive) = stored(format.clone(), size);
            let edges = [0, 1, 999, 1000, 1001, 2999, size].map(|edge| edge.min(size));
            for (start, end) in edges.iter().flat_map(|start| edges.map(|end| (*start, end.max(*start)))) {
                let read = now(archive.read(&segment(size), start as u64..end as u64));
                assert_eq!(read, Ok(log(size).slice(start..end)), "{format:?}");
            }
            let index = |kind| now(archive.index(&segment(size), kind)).unwrap();
            assert_eq!(index(IndexKind::Producers), Some(indexes().producers));
            assert_eq!(index(IndexKind::Time), Some(Bytes::new()));
            assert_eq!(index(IndexKind::Aborted), None);
            assert!(now(archive.read(&segment(size), 0..size as u64 + 1)).is_err());
        }
    }
}

#[test]
fn a_plain_copy_is_the_file_itself_with_the_plug_ins_manifest() {
    let (store, _) = stored(formats()[0].clone(), 2500);
    assert_eq!(store.objects()[&format!("{STEM}.log")], log(2500));
    let mut manifest = manifest_in(&store);
    assert_eq!(manifest["remoteLogSegmentMetadata"].take()["segmentLeaderEpochs"], json!({"0": 0}));
    let place = |position: u32, size: u32| json!({"position": position, "size": size});
    let expected = json!({
        "version": "1",
        "chunkIndex": {"type": "fixed", "originalChunkSize": 1000, "originalFileSize": 2500,
            "transformedChunkSize": 1000, "finalTransformedChunkSize": 500},
        "segmentIndexes": {"offset": place(0, 7), "timestamp": place(7, 0), "producerSnapshot": place(7, 9),
            "leaderEpoch": place(16, 4), "transaction": null},
        "compression": false,
        "remoteLogSegmentMetadata": null,
    });
    assert_eq!(manifest, expected);
}

#[test]
fn a_segment_that_begins_with_a_compressed_batch_need_not_be_compressed_again() {
    for (codec, expected) in [(0, true), (3, false)] {
        let store = MemoryStore::new("bucket");
        let archive = archive(&store, Format { compression: Compression::UnlessCompressed, ..Format::default() });
        let mut log = log(100).to_vec();
        log[22] = codec;
        upload(&archive, &segment(100), &log.clone().into()).unwrap();
        assert_eq!(manifest_in(&store)["compression"], expected);
        assert_eq!(now(archive.read(&segment(100), 0..100)).unwrap(), log);
    }
}

#[test]
fn a_file_of_another_size_than_its_segment_is_not_stored() {
    for (format, actual) in formats().into_iter().flat_map(|format| [1999, 2001].map(|size| (format.clone(), size))) {
        let store = MemoryStore::new("bucket");
        assert!(matches!(upload(&archive(&store, format), &segment(2000), &log(actual)), Err(ArchiveError::Store(_))));
        assert_eq!(store.objects().len(), 0);
    }
}

/// Drops the last byte of each write and ranged read of the objects with this suffix, and reports success.
struct Clipping(MemoryStore, &'static str);

impl Clipping {
    fn clip(&self, key: &str, bytes: Bytes) -> Bytes {
        bytes.slice(..bytes.len() - usize::from(key.ends_with(self.1)))
    }
}

impl Store for Clipping {
    fn url(&self) -> String {
        self.0.url()
    }
    fn get<'a>(&'a self, key: &'a str, limit: u64) -> Reply<'a, Bytes> {
        self.0.get(key, limit)
    }
    fn get_range<'a>(&'a self, key: &'a str, range: Range<u64>) -> Reply<'a, Bytes> {
        self.0.get_range(key, range).map(|bytes| Ok(self.clip(key, bytes?))).boxed()
    }
    fn size<'a>(&'a self, key: &'a str) -> Reply<'a, u64> {
        self.0.size(key)
    }
    fn put<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        self.0.put(key, self.clip(key, bytes))
    }
    fn create<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        self.0.create(key, bytes)
    }
    fn upload<'a>(&'a self, key: &'a str, pieces: write::Pieces) -> Reply<'a, ()> {
        self.0.upload(key, pieces).then(|_| self.put(key, self.0.objects()[key].clone())).boxed()
    }
    fn delete<'a>(&'a self, key: &'a str) -> Reply<'a, ()> {
        self.0.delete(key)
    }
    fn list(&self, folder: &str) -> BoxStream<'static, Result<Object, StoreError>> {
        self.0.list(folder)
    }
    fn folders<'a>(&'a self, folder: &'a str) -> Reply<'a, Vec<String>> {
        self.0.folders(folder)
    }
}

#[test]
fn a_store_that_keeps_less_than_it_took_fails_the_upload() {
    for suffix in names::IN_ORDER_OF_DELETION {
        let archive = Archive::new(Arc::new(Clipping(MemoryStore::new("b"), suffix)), Format::default(), random());
        assert!(matches!(upload(&archive, &segment(100), &log(100)), Err(ArchiveError::Store(_))), "{suffix}");
    }
}

#[test]
fn a_short_read_a_short_object_and_a_lost_one_are_told_apart() {
    for format in formats() {
        let (store, archive) = stored(format.clone(), 2500);
        let read = |archive: &Archive| now(archive.read(&segment(2500), 0..2500));
        let clipping = Archive::new(Arc::new(Clipping(store.clone(), names::LOG)), format, random());
        assert!(matches!(read(&clipping), Err(ArchiveError::Store(_))));
        let key = format!("{STEM}.log");
        now(store.put(&key, store.objects()[&key].slice(..50))).unwrap();
        assert!(matches!(read(&archive), Err(ArchiveError::Damaged(_))));
        now(store.delete(&key)).unwrap();
        assert_eq!(read(&archive), Err(ArchiveError::Missing(key)));
    }
}

#[test]
fn a_changed_byte_of_a_transformed_chunk_is_found_once_the_chunk_is_forgotten() {
    for format in formats().into_iter().skip(1) {
        let (store, archive) = stored(format, 900);
        let read = || now(archive.read(&segment(900), 0..900));
        read().unwrap();
        let key = format!("{STEM}.log");
        let mut bytes = store.objects()[&key].to_vec();
        bytes[200] ^= 1;
        now(store.put(&key, bytes.into())).unwrap();
        assert_eq!(read(), Ok(log(900)));
        archive.forget(&segment(900));
        assert!(matches!(read(), Err(ArchiveError::Damaged(_))));
    }
}

#[test]
fn no_change_to_a_manifest_causes_a_panic_or_a_read_of_the_wrong_length() {
    for format in formats().into_iter().take(2) {
        let (store, archive) = stored(format, 3500);
        let key = format!("{STEM}.rsm-manifest");
        let sound = store.objects()[&key].clone();
        for (position, byte) in (0..sound.len()).flat_map(|position| b"09A-".map(|byte| (position, byte))) {
            let mut changed = sound.to_vec();
            changed[position] = byte;
            now(store.put(&key, changed.into())).unwrap();
            archive.forget(&segment(3500));
            assert!(now(archive.read(&segment(3500), 500..3500)).map_or(true, |bytes| bytes.len() == 3000));
        }
    }
}

#[test]
fn a_copy_names_the_key_pair_that_is_lacking() {
    let (store, _) = stored(encrypted(Format::default()), 100);
    let refusal = now(archive(&store, Format::default()).read(&segment(100), 0..1)).unwrap_err();
    assert!(refusal.to_string().contains("the key pair k, which is not in"), "{refusal}");
}

#[test]
fn after_a_change_of_prefix_a_copy_is_read_where_it_was_written_and_not_deleted_there() {
    let store = MemoryStore::new("bucket");
    let custom_fields = [CustomField::RemoteSize, CustomField::ObjectPrefix].into();
    let old = archive(&store, Format { prefix: "old/".to_owned(), custom_fields, ..Format::default() });
    let segment = RemoteSegment { custom: upload(&old, &segment(100), &log(100)).unwrap(), ..segment(100) };
    let size = store.objects().values().map(Bytes::len).sum::<usize>() * 2;
    let expected = [&[2, 0, 2, size as u8 | 0x80, (size >> 7) as u8, 1, 5, 5][..], b"old/"].concat();
    assert_eq!(segment.custom, Some(expected.into()));

    let new = archive(&store, Format { prefix: "new/".to_owned(), ..Format::default() });
    assert_eq!(now(new.read(&segment, 0..100)), Ok(log(100)));
    now(new.delete(&segment)).unwrap();
    assert_eq!(store.objects().len(), 3);
}

#[test]
fn half_a_copy_is_found_and_deleted_and_nothing_under_a_longer_prefix() {
    let store = MemoryStore::new("bucket");
    let [ours, theirs] =
        ["p/a", "p/a2"].map(|it| archive(&store, Format { prefix: it.to_owned(), ..Format::default() }));
    let id = segment(100).id;
    upload(&theirs, &segment(100), &log(100)).unwrap();
    let of_theirs = store.objects();
    now(store.put(&format!("p/a{STEM}.log"), log(10))).unwrap();
    assert_eq!(now(ours.copies("t", id.topic_id, 0)), Ok([((Offset(0), id.id), false)].into()));
    assert_eq!(now(theirs.copies("t", id.topic_id, 0)), Ok([((Offset(0), id.id), true)].into()));
    now(ours.delete_copy(&id, Offset(0))).unwrap();
    assert_eq!(store.objects(), of_theirs);
}

#[test]
fn a_full_cache_drops_what_was_used_longest_ago() {
    let mut cache = Cache::new(3000, 10);
    for key in 0..3 {
        cache.insert(key, (), 1000);
    }
    cache.get(&0);
    cache.insert(3, (), 1000);
    cache.insert(4, (), 3001);
    assert_eq!([0, 1, 2, 3, 4].map(|key| cache.get(&key).is_some()), [true, false, true, true, false]);
}
