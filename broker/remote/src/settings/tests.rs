//! From the plug-in's settings to a store and a format. e2e runs them with real keys.

use super::*;

fn settings(backend: &str, lines: &[(&str, &str)]) -> Result<TieringSettings, String> {
    let class = format!("{}{backend}", kraftd_config::PLUG_IN_BACKENDS);
    let lines = lines.iter().copied().chain([("storage.backend.class", class.as_str())]);
    let lines = lines.map(|(name, value)| (format!("rsm.config.{name}"), value));
    let config = BrokerConfig::from_pairs(lines.chain([("remote.log.storage.system.enable".to_owned(), "true")]));
    TieringSettings::of(&config.unwrap(), &|_| Ok("no key".into())).map(Option::unwrap)
}

fn on_directory(lines: &[(&str, &str)]) -> Result<TieringSettings, String> {
    settings("filesystem.FileSystemStorage", &[lines, &[("storage.root", "/bucket")]].concat())
}

#[test]
fn there_are_none_while_tiering_is_off() {
    assert!(TieringSettings::of(&BrokerConfig::default(), &|_| unreachable!()).unwrap().is_none());
}

#[test]
fn s3s_settings_become_a_location_that_shows_no_secret() {
    let lines = [
        ("storage.s3.bucket.name", "b"),
        ("storage.s3.endpoint.url", "https://s3.example:9000/"),
        ("storage.s3.path.style.access.enabled", "false"),
        ("storage.aws.secret.access.key", "hush"),
        ("key.prefix", "a/b-"),
    ];
    let settings = settings("s3.S3Storage", &lines).unwrap();
    let expected = Location::new("s3://b").with("endpoint", "https://b.s3.example:9000");
    assert_eq!(
        settings.location,
        expected.with("secret_access_key", "hush").with("virtual_hosted_style_request", "true")
    );
    assert_eq!(settings.format.prefix, "a/b-");
    assert!(!format!("{settings:?}").contains("hush"));
}

#[test]
fn no_setting_makes_a_cache_as_large_as_a_disk() {
    let bytes = |lines: &[(&str, &str)]| on_directory(lines).unwrap().format.chunk_cache_bytes;
    let default = Format::default().chunk_cache_bytes;
    let on_disk = ("fetch.chunk.cache.class", "io.aiven.kafka.tieredstorage.fetch.cache.DiskChunkCache");
    assert_eq!(bytes(&[]), default);
    assert_eq!(bytes(&[("fetch.chunk.cache.size", "1000")]), 1000);
    assert_eq!(bytes(&[("fetch.chunk.cache.size", "-1")]), default);
    assert_eq!(bytes(&[("fetch.chunk.cache.size", "100000000000"), on_disk]), default);
}

#[test]
fn a_refusal_names_the_setting() {
    let encrypted = [("encryption.enabled", "true"), ("encryption.key.pairs", "k"), ("encryption.key.pair.id", "k")];
    let with_file = [&encrypted[..], &[("encryption.key.pairs.k.private.key.file", "/key")]].concat();
    for (refused, expected) in [
        (settings("hdfs.Hdfs", &[]), "rsm.config.storage.backend.class is"),
        (settings("gcs.GcsStorage", &[]), "rsm.config.storage.gcs.bucket.name is not set"),
        (on_directory(&[("key.prefix", "../up/")]), "rsm.config.key.prefix is"),
        (on_directory(&encrypted[..1]), "rsm.config.encryption.key.pair.id must name"),
        (on_directory(&encrypted), "rsm.config.encryption.key.pairs.k.private.key.file is not set"),
        (on_directory(&with_file), "is /key, which cannot be used: it is not an RSA private key"),
    ] {
        let refusal = refused.unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}
