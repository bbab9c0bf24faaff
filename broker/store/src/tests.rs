//! A directory, and what can be said of a cloud without a server. e2e runs S3.

use std::fs::{self, File};
use std::time::SystemTime;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use kraftd_remote::store::StoreError;

use super::*;
use crate::directory::{ABANDONED_AFTER, UNFINISHED};

fn wait<T>(work: impl Future<Output = T>) -> T {
    // With neither timers nor sockets, which a store must not need of its caller.
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

fn directory() -> (tempfile::TempDir, Arc<dyn Store>) {
    let root = tempfile::tempdir().unwrap();
    let store = open(&Location::new(format!("file://{}", root.path().display()))).unwrap();
    (root, store)
}

fn refusal(location: &Location) -> String {
    open_among(location, &[]).err().expect("it is refused").to_string()
}

#[test]
fn a_directory_gives_back_what_was_written_and_keeps_nothing_of_what_was_deleted() {
    let (root, store) = directory();
    wait(async {
        store.put("a/b/one", "0123456789".into()).await.unwrap();
        let pieces = stream::iter((0..5).map(|byte| Ok(Bytes::from(vec![byte; 700_000]))));
        store.upload("a/c/two", pieces.boxed()).await.unwrap();

        assert_eq!(store.get("a/b/one", 10).await.unwrap(), "0123456789");
        assert!(matches!(store.get("a/b/one", 9).await, Err(StoreError::Failed(_))));
        assert_eq!(store.get_range("a/b/one", 8..20).await.unwrap(), "89");
        assert_eq!(store.get_range("a/c/two", 2_799_999..2_800_001).await.unwrap(), [3, 4][..]);
        assert_eq!(store.size("a/c/two").await, Ok(3_500_000));
        assert_eq!(store.create("a/b/one", "x".into()).await, Err(StoreError::Exists("a/b/one".to_owned())));
        assert_eq!(store.size("a/none").await, Err(StoreError::NotFound("a/none".to_owned())));
        assert_eq!(store.folders("a").await.unwrap(), ["b", "c"]);
        let mut keys: Vec<_> = store.list("").map_ok(|object| object.key).try_collect().await.unwrap();
        keys.sort();
        assert_eq!(keys, ["a/b/one", "a/c/two"]);

        for key in ["a/b/one", "a/c/two", "a/c/two"] {
            store.delete(key).await.unwrap();
        }
    });
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
}

#[test]
fn an_upload_whose_source_fails_leaves_nothing() {
    let (root, store) = directory();
    let broken = StoreError::Failed("the disk".to_owned());
    let pieces = stream::iter([Ok(Bytes::from(vec![0; 2 << 20])), Err(broken.clone())]);
    assert_eq!(wait(store.upload("a/b", pieces.boxed())), Err(broken));
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
    while fs::read_dir(root.path()).unwrap().count() > 0 {
        assert!(std::time::Instant::now() < deadline, "the unfinished file stays");
        std::thread::yield_now();
    }
}

#[test]
fn what_a_crash_left_is_removed_once_it_is_old() {
    let (root, store) = directory();
    let [old, young] = ["old", "young"].map(|name| root.path().join(format!("{UNFINISHED}{name}")));
    File::create(&old).unwrap().set_modified(SystemTime::now() - 2 * ABANDONED_AFTER).unwrap();
    File::create(&young).unwrap();
    wait(store.put("a", Bytes::new())).unwrap();
    assert!(!old.exists() && young.exists());
    assert_eq!(wait(store.list("").count()), 1);
}

#[test]
fn a_write_survives_the_deletion_of_its_neighbours() {
    let (_root, store) = directory();
    std::thread::scope(|threads| {
        for key in ["a/b/one", "a/b/two"] {
            threads.spawn(|| {
                for _ in 0..30 {
                    wait(store.put(key, Bytes::new())).unwrap();
                    wait(store.delete(key)).unwrap();
                }
            });
        }
    });
}

#[test]
fn a_directory_that_has_gone_fails_and_is_not_made_again() {
    let (root, store) = directory();
    fs::remove_dir(root.path()).unwrap();
    assert!(matches!(wait(store.size("a")), Err(StoreError::Failed(_))));
    assert!(matches!(wait(store.folders("")), Err(StoreError::Failed(_))));
    assert!(matches!(wait(store.put("a/b", Bytes::new())), Err(StoreError::Failed(_))));
    assert!(!root.path().exists());
}

#[test]
fn an_empty_directory_in_the_place_of_the_store_takes_nothing_until_that_is_back() {
    let parent = tempfile::tempdir().unwrap();
    let [root, away] = ["root", "away"].map(|name| parent.path().join(name));
    fs::create_dir(&root).unwrap();
    let store = crate::Directory::open(&root).unwrap();
    fs::rename(&root, &away).unwrap();
    fs::create_dir(&root).unwrap();
    assert!(wait(store.put("a", Bytes::new())).unwrap_err().to_string().contains("Mount its volume again"));
    assert!(matches!(wait(store.size("a")), Err(StoreError::Failed(_))));
    fs::remove_dir(&root).unwrap();
    fs::rename(&away, &root).unwrap();
    wait(store.put("a", Bytes::new())).unwrap();
}

#[test]
fn no_key_leads_out_of_a_directory() {
    let (root, _) = directory();
    fs::create_dir(root.path().join("inner")).unwrap();
    let outside = root.path().join("outside");
    fs::write(&outside, "x").unwrap();
    let store = open(&Location::new(format!("file://{}/inner", root.path().display()))).unwrap();
    for key in ["../outside", outside.to_str().unwrap()] {
        assert!(matches!(wait(store.get(key, 1)), Err(StoreError::Failed(_))), "{key}");
    }
}

fn s3(url: &str) -> Location {
    Location::new(url).with("endpoint", "http://127.0.0.1:1").with("access_key_id", "a").with("secret_access_key", "b")
}

#[test]
fn each_cloud_opens_without_a_request() {
    let google = Location::new("gs://b/p").with("endpoint", "http://127.0.0.1:1").with("bearer_token", "t");
    let azure =
        Location::new("az://b/p").with("connection_string", "BlobEndpoint=http://127.0.0.1:1/a;AccountKey=YQ==");
    for (location, url) in [(s3("s3://b/p/"), "s3://b/p"), (google, "gs://b/p"), (azure, "az://b/p")] {
        assert_eq!(open_among(&location, &[]).unwrap().url(), url);
    }
}

#[test]
fn a_wrong_location_is_refused_with_its_cause() {
    assert!(refusal(&Location::new("/backups")).contains("file:///DIRECTORY"));
    assert!(refusal(&Location::new("file://backups")).contains("not an absolute path"));
    assert!(refusal(&Location::new("file:///no/such/directory")).contains("Make it"));
    assert!(!refusal(&s3("s3://key:secret@bucket")).contains("secret"));
    assert!(refusal(&s3("s3://b").with("endpoint", "127.0.0.1:1")).contains("http://HOST"));
    assert!(refusal(&s3("s3://b").with("colour", "red")).contains("has no colour"));
    assert!(refusal(&s3("s3://b").with("access_key_id", "a\nb")).contains("access_key_id has a space"));
    assert!(refusal(&s3("s3://b/a//c")).contains("empty path segment"));
}

#[test]
fn a_connection_string_names_its_endpoint() {
    let options = clouds::connection_string("AccountName=a;AccountKey=YQ==;EndpointSuffix=core.example");
    assert_eq!(options["endpoint"], "https://a.blob.core.example");
    assert_eq!(options["account_key"], "YQ==");
}
