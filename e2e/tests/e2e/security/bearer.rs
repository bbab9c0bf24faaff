//! OAUTHBEARER: which tokens get in, for how long, and what a provider's failures and new keys do to that.

use std::cell::RefCell;

use kraftd_auth::bearer;
use kraftd_config::Properties;
use kraftd_e2e::differential::compare_alone;
use kraftd_e2e::provider::{self, Key, Provider, claims, now};
use kraftd_e2e::{Client, Cluster, Engine, Port, Roles, attempt, eventually, kraftd, run, sasl};
use kraftd_protocol::{SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest};
use kraftd_wire::{ErrorCode, NodeId};
use serde_json::{Value, json};

const NODE: NodeId = NodeId(1);
const ISSUER: &str = "https://id.invalid/realm";

fn write_keys(cluster: &Cluster, keys: &[&Key]) -> String {
    let listed = json!({"keys": Vec::from_iter(keys.iter().map(|key| key.listed()))});
    format!("file://{}", cluster.scratch().write("keys.json", &listed.to_string()))
}

fn with_file(engine: Engine, keys: &[&Key], options: &str) -> (Cluster, Port) {
    let mut cluster = Cluster::of(1, engine, Roles::Combined).prepare();
    let url = write_keys(&cluster, keys);
    let node = cluster.node_mut(NODE);
    let port = node.add_sasl_listener(bearer::NAME);
    node.take_tokens("users", ISSUER, &url, options);
    (cluster, port)
}

fn with_provider(provider: &Provider, refresh_ms: i64) -> (Cluster, Port) {
    let mut cluster = Cluster::of(1, Engine::Kraftd, Roles::Combined).prepare();
    let trust = format!(
        r#"ssl.truststore.type=PEM ssl.truststore.location="{}""#,
        cluster.scratch().write("ca", &provider.authority)
    );
    let node = cluster.node_mut(NODE);
    let port = node.add_sasl_listener(bearer::NAME);
    node.take_tokens("users", ISSUER, &provider.keys_url(), &trust);
    node.set("sasl.oauthbearer.jwks.endpoint.refresh.ms", refresh_ms)
        .set("connection.failed.authentication.delay.ms", 0);
    cluster.start_all();
    (cluster, port)
}

fn good(key: &Key) -> String {
    key.sign(&claims(ISSUER, &json!({})))
}

fn send(client: &mut Client, message: Vec<u8>) -> SaslAuthenticateResponse {
    client.call(&SaslAuthenticateRequest { auth_bytes: message.into(), ..Default::default() })
}

fn present(client: &mut Client, message: Vec<u8>) -> SaslAuthenticateResponse {
    client.call(&SaslHandshakeRequest { mechanism: bearer::NAME.to_owned(), ..Default::default() });
    send(client, message)
}

/// All that a client learns of its login: the session's minutes, or the challenge and then the failure.
fn outcome(port: &Port, message: Vec<u8>) -> String {
    let client = &mut Client::open(&port.endpoint());
    match present(client, message) {
        first if first.error_code.is_error() => first.error_code.to_string(),
        first if first.auth_bytes.is_empty() => {
            format!("in for {} minutes", (first.session_lifetime_ms + 30_000) / 60_000)
        }
        first => {
            let last = send(client, bearer::SEPARATOR.into());
            format!("{:?}, {} {:?}", first.auth_bytes, last.error_code, last.error_message)
        }
    }
}

#[test]
fn tokens_get_in_and_are_refused_as_on_apache_kafka() {
    let [rsa, curve, forged, unknown] = [Key::rsa("r"), Key::p256("e"), Key::p256("e"), Key::p256("new")];
    let port = RefCell::new(None);
    let start = |engine| {
        let (mut cluster, own) = with_file(engine, &[&rsa, &curve], "");
        port.replace(Some(own));
        cluster.start_all();
        cluster
    };
    compare_alone(start, |side| {
        let changed = |changes: Value| (changes.to_string(), curve.sign(&claims(ISSUER, &changes)));
        let unsigned = |algorithm: &str| {
            let header = json!({"alg": algorithm, "kid": "r"});
            (algorithm.to_owned(), provider::token(&header, &claims(ISSUER, &json!({})), |_| Vec::new()))
        };
        let accepted = [
            ("RSA".to_owned(), good(&rsa)),
            changed(json!({"aud": ["other", "kafka"]})),
            changed(json!({"nbf": now() + 10})),
        ];
        let refused = [
            ("forged".to_owned(), good(&forged)),
            ("unknown key".to_owned(), good(&unknown)),
            ("no JWT".to_owned(), "opaque".to_owned()),
            unsigned("none"),
            unsigned("HS256"),
            unsigned("RS256"),
            changed(json!({"iss": "https://other.invalid"})),
            changed(json!({"iss": null})),
            changed(json!({"aud": "other"})),
            changed(json!({"aud": null})),
            changed(json!({"exp": now() - 60})),
            changed(json!({"exp": null})),
            changed(json!({"iat": null})),
            changed(json!({"nbf": now() + 600})),
            changed(json!({"sub": null})),
            changed(json!({"sub": 7})),
        ];
        let port = port.borrow();
        let port = port.as_ref().unwrap();
        for (index, (what, token)) in accepted.iter().chain(&refused).enumerate() {
            let found = outcome(port, bearer::message(token));
            assert_eq!(found == "in for 60 minutes", index < accepted.len(), "{what}: {found}");
            side.note(&format!("token {index}"), &found);
        }
        for header in ["n,a=ann,", "n,a=bob,", "n,,\x01team=a", "x,,"] {
            side.note(header, &outcome(port, format!("{header}\x01auth=Bearer {}\x01\x01", good(&rsa)).into()));
        }
    });
}

#[test]
fn a_session_ends_with_its_token_unless_it_is_renewed_for_the_same_user() {
    let key = Key::p256("e");
    let (mut cluster, port) = with_file(Engine::Kraftd, &[&key], "");
    cluster.start_all();
    let brief = key.sign(&claims(ISSUER, &json!({"exp": now() + 3})));
    let [mut renewed, mut changeling, mut lapsing] =
        [(); 3].map(|()| sasl::try_token(&port.endpoint(), &brief).unwrap());
    assert!(present(&mut renewed, bearer::message(&good(&key))).session_lifetime_ms > 3_000_000);
    let of_bob = bearer::message(&key.sign(&claims(ISSUER, &json!({"sub": "bob"}))));
    assert_eq!(present(&mut changeling, of_bob).error_code, ErrorCode::SASL_AUTHENTICATION_FAILED);
    eventually("the session has ended", || lapsing.try_metadata().is_err());
    assert!(renewed.try_metadata().is_ok());
}

#[test]
fn a_new_key_works_at_once_and_neither_strangers_nor_a_silent_provider_cost_anything() {
    let [old, new, strange] = [Key::p256("old"), Key::p256("new"), Key::p256("strange")];
    let provider = Provider::start("127.0.0.1:0", &[&old]);
    let (_cluster, port) = with_provider(&provider, 3_600_000);
    let log_in = |key| sasl::try_token(&port.endpoint(), &good(key));
    let mut session = log_in(&old).unwrap();
    provider.list(&[&old, &new]);
    assert!(log_in(&new).is_ok());

    provider.fall_silent();
    let began = std::time::Instant::now();
    assert!((0..100).all(|_| log_in(&strange).is_err()));
    let allowed = 3 + began.elapsed().as_secs() as usize / 10;
    assert!(provider.requests() <= allowed, "{} requests", provider.requests());
    assert!(log_in(&old).is_ok() && session.try_metadata().is_ok());
}

#[test]
fn a_node_starts_without_its_provider_and_a_withdrawn_key_opens_no_more_sessions() {
    let [old, new] = [Key::p256("old"), Key::p256("new")];
    let provider = Provider::start("127.0.0.1:0", &[]);
    provider.fall_silent();
    let (cluster, port) = with_provider(&provider, 100);
    let log_in = |key| sasl::try_token(&port.endpoint(), &good(key));
    assert!(cluster.client().try_metadata().is_ok() && log_in(&old).is_err());
    provider.list(&[&old]);
    let mut session = eventually("the keys have come", || log_in(&old));
    provider.list(&[&new]);
    eventually("the old key is gone", || log_in(&old).is_err());
    assert!(session.try_metadata().is_ok());
    assert!(!cluster.node(NODE).log().contains(good(&old).split('.').next().unwrap()), "a token is in the log");
}

#[test]
fn reserved_names_and_those_with_a_password_are_no_tokens() {
    let key = Key::p256("e");
    let (mut cluster, port) = with_file(Engine::Kraftd, &[&key], r#"reservedUsers="node|CN=.*""#);
    cluster.start_all();
    sasl::set_scram(&mut cluster.client(), "bob", Some("secret"));
    let gets_in = |user| sasl::try_token(&port.endpoint(), &key.sign(&claims(ISSUER, &json!({"sub": user})))).is_ok();
    assert_eq!(["ann", "node", "CN=ann", "bob"].map(gets_in), [true, false, false, false]);
    assert!(cluster.node(NODE).log().contains("reserved for another kind of login"));
}

#[test]
fn a_tool_logs_in_with_a_file_of_its_token() {
    let key = Key::p256("e");
    let (mut cluster, port) = with_file(Engine::Kraftd, &[&Key::p256("earlier")], "");
    cluster.start_all();
    cluster.create_topic("t", 1, 1, &[]);
    let token = cluster.scratch().write("token", &format!("{}\n", good(&key)));
    let mut settings = Properties::from_iter(sasl::bearing(&format!("file:{token}")));
    settings.set("security.protocol", "SASL_PLAINTEXT");
    settings.set("bootstrap.servers", port.endpoint().to_string());
    let file = cluster.scratch().write("client.properties", &settings.to_string());
    let list = || attempt(kraftd().args(["topics", "list", "--command-config", &file]), "");
    assert!(list().stderr.contains(r#"cannot log in as "ann""#), "{:?}", list());
    write_keys(&cluster, &[&key]);
    assert_eq!(
        eventually("the file's new key counts", || Some(list()).filter(|it| it.status.success())).stdout.trim(),
        "t"
    );
}

#[test]
fn settings_that_would_take_any_token_stop_the_start() {
    for (lacking, advice) in [
        ("oauthbearer.sasl.server.callback.handler.class", "takes no unsigned tokens"),
        ("sasl.oauthbearer.jwks.endpoint.url", "needs the provider's keys"),
        ("sasl.oauthbearer.expected.issuer", "allow.unverified.issuer=true"),
        ("sasl.oauthbearer.expected.audience", "allow.unverified.audience=true"),
    ] {
        let (mut cluster, _port) = with_file(Engine::Kraftd, &[], "");
        let node = cluster.node_mut(NODE);
        node.format();
        assert!(
            run(kraftd().args(["storage", "check", "-c"]).arg(node.config_file()))
                .contains("Nothing stands in the way")
        );
        node.unset(&format!("listener.name.users.{lacking}"));
        let refused = attempt(kraftd().arg("server").arg(node.config_file()), "");
        assert!(refused.stderr.contains(advice), "{refused:?}");
    }
}
