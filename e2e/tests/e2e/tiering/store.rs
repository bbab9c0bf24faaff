//! The client of S3, against a real server.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use kraftd_e2e::provider::Provider;
use kraftd_e2e::seaweedfs::{ACCESS_KEY, SECRET_KEY, SeaweedFs, block_on};
use kraftd_e2e::{Scratch, eventually};
use kraftd_remote::store::{Location, StoreError};

#[test]
fn s3_keeps_the_promises_of_a_store() {
    let server = SeaweedFs::start();
    objects_come_back_as_they_were_written(&server);
    an_abandoned_upload_leaves_no_parts(&server);
    a_wrong_bucket_or_key_is_no_missing_object(&server);
    keys_in_a_file_count_as_soon_as_it_is_rewritten(&server);
}

/// Any HTTPS server will do, and this one answers every GET.
#[test]
fn a_store_behind_tls_must_have_a_certificate_that_is_trusted() {
    let server = Provider::start("127.0.0.1:0", &[]);
    let scratch = Scratch::create();
    let location = Location::new("s3://bucket").with("endpoint", &server.issuer);
    let location = location.with("access_key_id", ACCESS_KEY).with("secret_access_key", SECRET_KEY);
    let get = |location: &Location| block_on(kraftd_store::open(location).unwrap().get("key", 1000));
    assert!(matches!(get(&location), Err(StoreError::Failed(cause)) if cause.contains("UnknownIssuer")));
    get(&location.with("ca_bundle", scratch.write("ca.pem", &server.authority))).unwrap();
}

fn megabytes(count: u8) -> impl Iterator<Item = Result<Bytes, StoreError>> {
    (0..count).map(|byte| Ok(Bytes::from(vec![byte; 1_000_000])))
}

fn objects_come_back_as_they_were_written(server: &SeaweedFs) {
    let store = server.store("a~path");
    block_on(async {
        store.create("t/0/small", "0123456789".into()).await.unwrap();
        store.upload("t/1/large", stream::iter(megabytes(12)).boxed()).await.unwrap();
        store.upload("empty", stream::empty().boxed()).await.unwrap();

        assert_eq!(store.create("t/0/small", "x".into()).await, Err(StoreError::Exists("t/0/small".to_owned())));
        assert_eq!(server.store("").get("a~path/t/0/small", 10).await.unwrap(), "0123456789");
        assert!(matches!(store.get("t/0/small", 9).await, Err(StoreError::Failed(_))));
        assert_eq!(store.get_range("t/0/small", 8..20).await.unwrap(), "89");
        assert_eq!(store.get_range("t/1/large", 10_999_999..11_000_001).await.unwrap(), [10, 11][..]);
        assert_eq!(store.size("t/none").await, Err(StoreError::NotFound("t/none".to_owned())));
        assert_eq!(store.folders("t").await.unwrap(), ["0", "1"]);
        let mut listed: Vec<_> = store.list("").map_ok(|it| (it.key, it.size)).try_collect().await.unwrap();
        listed.sort();
        let expected = [("empty", 0), ("t/0/small", 10), ("t/1/large", 12_000_000)];
        assert_eq!(listed, expected.map(|(key, size)| (key.to_owned(), size)));

        for key in ["empty", "t/0/small", "t/1/large", "t/none"] {
            store.delete(key).await.unwrap();
        }
        assert_eq!(store.list("").count().await, 0);
    });
    assert!(!server.request("GET", "?list-type=2").contains("<Key>"));
}

fn an_abandoned_upload_leaves_no_parts(server: &SeaweedFs) {
    let store = server.store("");
    let unfinished = || server.request("GET", "?uploads=");
    let (reached, has_reached) = futures::channel::oneshot::channel();
    let stall = stream::once(async move {
        reached.send(()).unwrap();
        std::future::pending().await
    });
    let upload = store.upload("abandoned", stream::iter(megabytes(11)).chain(stall).boxed());
    let stalled = block_on(futures::future::select(upload, has_reached));
    assert!(unfinished().contains("abandoned"), "{}", unfinished());

    drop(stalled);
    eventually("the upload is aborted", || {
        let listed = unfinished();
        if listed.contains("ListMultipartUploadsResult") && !listed.contains("abandoned") {
            Ok(())
        } else {
            Err(listed)
        }
    });
    assert!(matches!(block_on(store.size("abandoned")), Err(StoreError::NotFound(_))));
}

fn a_wrong_bucket_or_key_is_no_missing_object(server: &SeaweedFs) {
    let elsewhere = Location { url: "s3://no-such-bucket".to_owned(), ..server.location("") };
    let stranger = server.location("").with("secret_access_key", format!("{SECRET_KEY}!"));
    for (location, cause) in [(elsewhere, "NoSuchBucket"), (stranger, "SignatureDoesNotMatch")] {
        let answer = block_on(kraftd_store::open(&location).unwrap().get("key", 1));
        let is_clear = |message: &str| message.contains(cause) && !message.contains(SECRET_KEY);
        assert!(matches!(&answer, Err(StoreError::Failed(message)) if is_clear(message)), "{answer:?}");
    }
}

fn keys_in_a_file_count_as_soon_as_it_is_rewritten(server: &SeaweedFs) {
    let scratch = Scratch::create();
    let write = |secret: &str| {
        scratch.write(
            "keys",
            &format!("aws.access.key.id={ACCESS_KEY}\nrsm.config.storage.aws.secret.access.key={secret}"),
        )
    };
    let store = kraftd_store::open(&server.location("").with("credentials_file", write("expired"))).unwrap();
    assert!(block_on(store.put("key", Bytes::new())).is_err());
    write(SECRET_KEY);
    block_on(store.put("key", Bytes::new())).unwrap();
}
