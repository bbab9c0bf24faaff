//! Handshakes between two nodes, from PEM. The end-to-end tests have Java's stores and Java's clients.

use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair};
use tokio::net::TcpListener;

use super::*;

/// A key and its certificate.
struct Holder {
    key: String,
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

fn holder(name: &str, signer: Option<&Holder>, change: impl FnOnce(&mut CertificateParams)) -> Holder {
    let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    change(&mut params);
    let key = KeyPair::generate().unwrap();
    let certificate = signer.map_or_else(|| params.self_signed(&key), |signer| params.signed_by(&key, &signer.issuer));
    Holder { key: key.serialize_pem(), certificate: certificate.unwrap().pem(), issuer: Issuer::new(params, key) }
}

fn authority() -> Holder {
    holder("CA", None, |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained))
}

fn plain(name: &str, signer: &Holder) -> Holder {
    holder(name, Some(signer), |_| {})
}

fn expire(params: &mut CertificateParams) {
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
}

/// The values have lost their line breaks, as they do in a properties file.
fn settings(own: Option<&Holder>, trusted: &Holder, more: &[(&str, &str)]) -> BrokerConfig {
    let stores = [
        ("ssl.keystore.key", own.map_or("", |own| &own.key)),
        ("ssl.keystore.certificate.chain", own.map_or("", |own| &own.certificate)),
        ("ssl.truststore.certificates", &trusted.certificate),
        ("ssl.client.auth", "required"),
    ];
    BrokerConfig::from_pairs(stores.iter().chain(more).map(|(name, value)| (name, value.replace('\n', " ")))).unwrap()
}

fn server(settings: &BrokerConfig) -> anyhow::Result<Credentials> {
    Credentials::load("A", Uses { serves: true, calls: false, has_sasl: false }, settings)
}

/// Who the server takes the client for, or the first complaint of the two.
async fn meet(server: &Credentials, client: &BrokerConfig) -> Result<String, String> {
    let client = Credentials::load("A", Uses { serves: false, calls: true, has_sasl: false }, client).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let calling = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let called = listener.accept().await.unwrap().0;
    let (connected, accepted) = tokio::join!(client.connect("localhost", calling), server.accept(called));
    connected.and(accepted).map(|(_, principal)| principal.to_string()).map_err(|error| error.to_string())
}

#[track_caller]
fn fails<T>(result: Result<T, impl std::fmt::Display>, cause: &str) {
    let error = format!("{:#}", result.err().expect("it fails"));
    assert!(error.contains(cause), "{error}");
}

#[tokio::test]
async fn a_client_is_let_in_only_with_a_current_certificate_from_the_authority() {
    let ca = authority();
    let server = server(&settings(Some(&plain("node", &ca)), &ca, &[])).unwrap();
    let with = async |own| meet(&server, &settings(own, &ca, &[])).await;
    let (alice, expired, foreign) = (plain("alice", &ca), holder("a", Some(&ca), expire), plain("a", &authority()));
    assert_eq!(with(Some(&alice)).await.unwrap(), "User:CN=alice");
    fails(with(None).await, "no certificates");
    fails(with(Some(&expired)).await, "expired");
    fails(with(Some(&foreign)).await, "invalid peer certificate");
}

#[tokio::test]
async fn a_certificate_that_is_only_requested_may_be_missing() {
    let ca = authority();
    let more =
        [("listener.name.a.ssl.client.auth", "requested"), ("ssl.principal.mapping.rules", "RULE:CN=(a.*)/$1/U")];
    let server = server(&settings(Some(&plain("node", &ca)), &ca, &more)).unwrap();
    assert_eq!(meet(&server, &settings(None, &ca, &[])).await.unwrap(), "User:ANONYMOUS");
    assert_eq!(meet(&server, &settings(Some(&plain("alice", &ca)), &ca, &[])).await.unwrap(), "User:ALICE");
    fails(meet(&server, &settings(Some(&plain("bob", &ca)), &ca, &[])).await, "has no rule for \"CN=bob\"");
}

#[tokio::test]
async fn a_trusted_certificate_vouches_for_itself_and_for_no_other() {
    let (node, expired) = (holder("node", None, |_| {}), holder("old", None, expire));
    let trusting = |trusted| server(&settings(Some(&node), trusted, &[])).unwrap();
    assert_eq!(meet(&trusting(&node), &settings(Some(&node), &node, &[])).await.unwrap(), "User:CN=node");
    fails(
        meet(&trusting(&node), &settings(Some(&plain("admin", &node)), &node, &[])).await,
        "no CA in the trust store",
    );
    fails(meet(&trusting(&expired), &settings(Some(&expired), &node, &[])).await, "expired");
}

#[tokio::test]
async fn a_node_must_have_the_name_that_it_was_called_by() {
    let ca = authority();
    let call = async |name, hosts: &[&str], more: &[(&str, &str)]| {
        let hosts = hosts.iter().map(|host| rcgen::SanType::DnsName((*host).try_into().unwrap())).collect();
        let own = holder(name, Some(&ca), |params| params.subject_alt_names = hosts);
        meet(&server(&settings(Some(&own), &ca, &[])).unwrap(), &settings(Some(&own), &ca, more)).await
    };
    fails(call("localhost", &["other"], &[]).await, "not valid for name");
    fails(call("other", &[], &[]).await, "not valid for name");
    assert!(call("localhost", &[], &[]).await.is_ok());
    assert!(call("other", &["other"], &[("ssl.endpoint.identification.algorithm", "")]).await.is_ok());
}

#[tokio::test]
async fn a_certificate_without_its_key_proves_nothing() {
    use rustls::sign::{CertifiedKey, SingleCertAndKey};
    let ca = authority();
    let server = server(&settings(Some(&plain("node", &ca)), &ca, &[])).unwrap();
    let store = stores::Store { origin: String::new(), bytes: plain("alice", &ca).certificate.into(), password: None };
    for version in ["TLSv1.2", "TLSv1.3"] {
        let mut config =
            ClientConfig::clone(&for_tool("A", &settings(None, &ca, &[("ssl.enabled.protocols", version)])).unwrap());
        let other = rustls::pki_types::PrivateKeyDer::try_from(KeyPair::generate().unwrap().serialize_der()).unwrap();
        let other = config.crypto_provider().key_provider.load_private_key(other).unwrap();
        config.client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(CertifiedKey::new(store.certificates().unwrap(), other)));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let calling = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let called = listener.accept().await.unwrap().0;
        let connecting = TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), calling);
        fails(tokio::join!(connecting, server.accept(called)).1, "the peer lacks its key");
    }
}

#[tokio::test]
async fn a_renewal_is_taken_up_only_once_it_is_whole() {
    let (old_ca, new_ca) = (authority(), authority());
    let (old, new) = (plain("node", &old_ca), plain("node", &new_ca));
    let server = server(&settings(Some(&old), &old_ca, &[])).unwrap();
    fails(server.reload(&settings(Some(&old), &new_ca, &[("ssl.keystore.key", &new.key)])), "is not for its key");
    assert!(meet(&server, &settings(Some(&old), &old_ca, &[])).await.is_ok());
    server.reload(&settings(Some(&new), &new_ca, &[])).unwrap();
    assert!(meet(&server, &settings(Some(&new), &new_ca, &[])).await.is_ok());
    assert!(meet(&server, &settings(Some(&old), &new_ca, &[])).await.is_err());
}

#[tokio::test]
async fn protocols_and_cipher_suites_can_be_narrowed() {
    let ca = authority();
    let node = plain("node", &ca);
    let with = |name, value| settings(Some(&node), &ca, &[(name, value)]);
    let only_new = server(&with("ssl.cipher.suites", "TLS_AES_256_GCM_SHA384,TLS_RSA_WITH_NULL_MD5")).unwrap();
    assert!(meet(&only_new, &with("ssl.enabled.protocols", "TLSv1.3")).await.is_ok());
    assert!(meet(&only_new, &with("ssl.enabled.protocols", "TLSv1.2")).await.is_err());
    fails(server(&with("ssl.enabled.protocols", "TLSv1.1")), "neither TLSv1.2 nor TLSv1.3");
}

#[test]
fn a_store_that_cannot_serve_is_named_with_the_cause() {
    let ca = authority();
    let node = plain("node", &ca);
    let with = |name, value| server(&settings(Some(&node), &ca, &[(name, value)]));
    fails(server(&settings(None, &ca, &[])), "Set ssl.keystore.location");
    fails(
        server(&settings(None, &ca, &[("ssl.keystore.location", "/no/such")])),
        "cannot read ssl.keystore.location, /no/such",
    );
    fails(with("ssl.truststore.certificates", ""), "Set ssl.truststore.location");
    fails(with("ssl.truststore.certificates", "hunter2"), "neither PEM, PKCS#12 nor JKS");
    fails(with("ssl.keystore.key", &node.certificate), "holds 0 private keys");
    fails(with("ssl.keystore.location", "/both"), "are both set");
}

#[test]
fn a_subject_is_spelt_as_java_spells_it() {
    let holder = holder(" a,O=b+\"é\" ", None, |params| {
        params.distinguished_name.push(DnType::CustomDnType(vec![1, 2, 840, 113549, 1, 9, 1]), "a@b");
        params.distinguished_name.push(DnType::CountryName, "DE");
    });
    let store = stores::Store { origin: String::new(), bytes: holder.certificate.into(), password: None };
    assert_eq!(
        name::subject(&store.certificates().unwrap()[0]).unwrap(),
        r#"C=DE,1.2.840.113549.1.9.1=#0c03614062,CN=\ a\,O\=b\+\"é\"\ "#
    );
}
