//! From one listener's `ssl.*` settings, and the files that they name, to rustls's configurations.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use kraftd_config::{BrokerConfig, Key, PerListener, broker};
use rustls::crypto::CryptoProvider;
use rustls::server::NoServerSessionStorage;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ServerConfig, SupportedProtocolVersion};

use super::Loaded;
use super::keys::Keys;
use super::stores::Store;
use super::trust::{Clients, Servers};

const MAX_STORE_BYTES: u64 = 16 << 20;

/// What a node does with a listener.
#[derive(Debug, Clone, Copy)]
pub struct Uses {
    pub serves: bool,
    pub calls: bool,
    pub has_sasl: bool,
}

/// Everything that a listener's TLS depends on. It holds secrets, so it cannot be printed.
#[derive(PartialEq)]
pub struct Source {
    pub trust: Trust,
    key_store: Option<Store>,
    key_password: Option<String>,
    trust_store: Option<Store>,
    client_auth: String,
    checks_host_names: bool,
    protocols: Vec<String>,
    cipher_suites: Vec<String>,
    mapping_rules: String,
}

/// The settings that say which clients a listener believes. They are known even if the store cannot be read.
#[derive(PartialEq)]
pub struct Trust {
    location: Option<String>,
    certificates: Option<String>,
    client_auth: String,
}

impl Trust {
    pub fn of(listener: &str, settings: &BrokerConfig) -> Self {
        Self {
            location: settings.for_listener(listener, broker::SSL_TRUSTSTORE_LOCATION),
            certificates: settings.for_listener(listener, broker::SSL_TRUSTSTORE_CERTIFICATES),
            client_auth: settings.for_listener(listener, broker::SSL_CLIENT_AUTH),
        }
    }
}

type Text = Key<Option<String>, PerListener>;

impl Source {
    pub fn read(listener: &str, uses: Uses, settings: &BrokerConfig) -> anyhow::Result<Self> {
        let text = |key: Text| settings.for_listener(listener, key).filter(|text| !text.is_empty());
        let store = |location: Text, password: Text, inline: Vec<Text>| -> anyhow::Result<Option<Store>> {
            let (setting, inline_setting) = (location.name(), inline[0].name());
            let inline: Vec<String> = inline.into_iter().filter_map(text).collect();
            let (origin, bytes) = match (text(location), inline.is_empty()) {
                (None, true) => return Ok(None),
                (None, false) => (inline_setting.to_owned(), inline.join("\n").into_bytes()),
                (Some(path), true) => (
                    format!("{setting}, {path},"),
                    read(&path).with_context(|| format!("cannot read {setting}, {path}"))?,
                ),
                (Some(_), false) => bail!("{setting} and {inline_setting} are both set. Remove one."),
            };
            Ok(Some(Store { origin, bytes, password: text(password) }))
        };
        for key in [broker::SSL_KEYSTORE_TYPE, broker::SSL_TRUSTSTORE_TYPE] {
            let (name, kind) = (key.name(), settings.for_listener(listener, key));
            let is_known = ["PEM", "PKCS12", "JKS"].contains(&kind.to_uppercase().as_str());
            ensure!(is_known, "{name} is {kind:?}, but kraftd reads only PEM, PKCS12 and JKS. Convert the store.");
        }
        let inline_key = vec![broker::SSL_KEYSTORE_KEY, broker::SSL_KEYSTORE_CERTIFICATE_CHAIN];
        let inline_trust = vec![broker::SSL_TRUSTSTORE_CERTIFICATES];
        // Beside SASL, a certificate is asked for only where the listener's own setting says so (KIP-684).
        let client_auth = match uses.has_sasl {
            true => settings.only_for_listener(listener, broker::SSL_CLIENT_AUTH).unwrap_or_else(|| "none".to_owned()),
            false => settings.for_listener(listener, broker::SSL_CLIENT_AUTH),
        };
        Ok(Self {
            trust: Trust::of(listener, settings),
            key_store: store(broker::SSL_KEYSTORE_LOCATION, broker::SSL_KEYSTORE_PASSWORD, inline_key)?,
            key_password: text(broker::SSL_KEY_PASSWORD),
            trust_store: store(broker::SSL_TRUSTSTORE_LOCATION, broker::SSL_TRUSTSTORE_PASSWORD, inline_trust)?,
            client_auth,
            checks_host_names: !settings
                .for_listener(listener, broker::SSL_ENDPOINT_IDENTIFICATION_ALGORITHM)
                .is_empty(),
            protocols: settings.for_listener(listener, broker::SSL_ENABLED_PROTOCOLS),
            cipher_suites: settings.for_listener(listener, broker::SSL_CIPHER_SUITES),
            mapping_rules: settings.for_listener(listener, broker::SSL_PRINCIPAL_MAPPING_RULES),
        })
    }

    pub(super) fn load(self, uses: Uses) -> anyhow::Result<Loaded> {
        let provider = Arc::new(self.provider()?);
        let key = self.key_store.as_ref().map(|store| store.keys(self.key_password.as_deref(), &provider));
        let key = key.transpose()?.map(Arc::new);
        Ok(Loaded {
            server: uses.serves.then(|| self.server(&provider, key.clone())).transpose()?.map(Arc::new),
            client: uses.calls.then(|| self.client(&provider, key)).transpose()?.map(Arc::new),
            rules: self.mapping_rules.parse().context("ssl.principal.mapping.rules")?,
            source: self,
        })
    }

    fn server(&self, provider: &Arc<CryptoProvider>, key: Option<Arc<Keys>>) -> anyhow::Result<ServerConfig> {
        let key = key.context("it has no certificate. Set ssl.keystore.location.")?;
        let builder =
            ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&self.versions()?)?;
        let builder = match self.client_auth.as_str() {
            "none" => builder.with_no_client_auth(),
            mode => {
                let clients = Clients::new(self.trust_store("clients")?.certificates()?, mode == "required", provider)?;
                builder.with_client_cert_verifier(Arc::new(clients))
            }
        };
        let mut config = builder.with_cert_resolver(key);
        // A resumed session would outlive its certificate, and Kafka's connections are long anyway.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config)
    }

    fn client(&self, provider: &Arc<CryptoProvider>, key: Option<Arc<Keys>>) -> anyhow::Result<ClientConfig> {
        let servers = Servers::new(self.trust_store("other nodes")?.certificates()?, self.checks_host_names, provider);
        let builder =
            ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(&self.versions()?)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(servers));
        let mut config = match key {
            Some(key) => builder.with_client_cert_resolver(key),
            None => builder.with_no_client_auth(),
        };
        config.resumption = rustls::client::Resumption::disabled();
        Ok(config)
    }

    fn trust_store(&self, whom: &str) -> anyhow::Result<&Store> {
        self.trust_store.as_ref().with_context(|| {
            format!(
                "it has nothing to check the certificates of {whom} against. Set ssl.truststore.location, to the \
                 system's PEM bundle if a public CA signed them."
            )
        })
    }

    fn versions(&self) -> anyhow::Result<Vec<&'static SupportedProtocolVersion>> {
        let is_enabled = |name: &str| self.protocols.is_empty() || self.protocols.iter().any(|it| it == name);
        let all = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)].into_iter();
        let versions: Vec<_> = all.filter(|(name, _)| is_enabled(name)).map(|(_, version)| version).collect();
        ensure!(!versions.is_empty(), "ssl.enabled.protocols has neither TLSv1.2 nor TLSv1.3. Add one.");
        Ok(versions)
    }

    fn provider(&self) -> anyhow::Result<CryptoProvider> {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, and is the one library that the rest of kraftd uses"
        )]
        let mut provider = rustls::crypto::ring::default_provider();
        let name = |suite: &rustls::SupportedCipherSuite| format!("{:?}", suite.suite()).replace("TLS13_", "TLS_");
        let all: Vec<String> = provider.cipher_suites.iter().map(name).collect();
        provider
            .cipher_suites
            .retain(|suite| self.cipher_suites.is_empty() || self.cipher_suites.contains(&name(suite)));
        ensure!(!provider.cipher_suites.is_empty(), "ssl.cipher.suites has none of kraftd's: {}.", all.join(", "));
        Ok(provider)
    }
}

fn read(path: &str) -> std::io::Result<Vec<u8>> {
    // Opening a pipe would never end.
    if !std::fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_STORE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
