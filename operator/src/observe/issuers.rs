//! The public keys of those who issue tokens. They are fetched beside the reconciles, so a slow issuer delays none.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use kraftd_auth::bearer::KeySet;
use kraftd_client::web::{self, Trust};
use kube::Client;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use serde::Deserialize;

/// It is longer than a fetch can take.
const INTERVAL: Duration = Duration::from_secs(25);
/// Nobody has asked for so long, so no listener has that issuer any more.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);
/// A node's Secret must hold those of all its listeners.
const MAX_BYTES: usize = 32 << 10;

const CHECK_ISSUER: &str = "Check that issuer is exactly the claim iss of the provider's tokens";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Issuer {
    /// Of ServiceAccounts' tokens.
    Kubernetes,
    Provider {
        url: String,
        authority: Option<String>,
    },
}

/// The keys in JSON, or why the last fetch gave none. `None` until the first has ended.
pub type Fetched = Option<Result<String, String>>;

struct Slot {
    fetched: Fetched,
    asked_at: Instant,
}

#[derive(Clone)]
pub struct Issuers {
    client: Client,
    slots: Arc<Mutex<BTreeMap<Issuer, Slot>>>,
}

/// What OpenID's discovery says of a provider.
#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

impl Issuers {
    pub fn new(client: Client) -> Self {
        Self { client, slots: Arc::default() }
    }

    fn slots(&self) -> MutexGuard<'_, BTreeMap<Issuer, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What is known now. If that is old, a fetch begins.
    pub fn keys(&self, issuer: Issuer) -> Fetched {
        let mut slots = self.slots();
        slots.retain(|_, slot| slot.asked_at.elapsed() < FORGOTTEN_AFTER);
        let known = slots.get(&issuer);
        let fetched = known.and_then(|slot| slot.fetched.clone());
        if known.is_none_or(|slot| slot.asked_at.elapsed() >= INTERVAL) {
            slots.insert(issuer.clone(), Slot { fetched: fetched.clone(), asked_at: Instant::now() });
            let this = self.clone();
            tokio::spawn(async move {
                let fetched = this.fetch(&issuer).await.map_err(|error| format!("{error:#}"));
                this.slots().entry(issuer).and_modify(|slot| slot.fetched = Some(fetched));
            });
        }
        fetched
    }

    async fn fetch(&self, issuer: &Issuer) -> Result<String> {
        let json = match issuer {
            Issuer::Kubernetes => {
                let request = hyper::Request::get("/openid/v1/jwks").body(Vec::new())?;
                self.client.request_text(request).await.context("/openid/v1/jwks of the API server")?.into_bytes()
            }
            Issuer::Provider { url, authority } => {
                of_provider(url, authority.as_deref().map(trust_in).transpose()?).await?
            }
        };
        let keys = KeySet::parse(&json).context("the list of keys")?;
        ensure!(!keys.is_empty(), "it lists no key for signatures by RSA, P-256 or P-384");
        let json = keys.to_json();
        ensure!(json.len() <= MAX_BYTES, "its keys take more than {MAX_BYTES} bytes");
        Ok(json)
    }
}

fn trust_in(authority: &str) -> Result<Arc<rustls::ClientConfig>> {
    let mut roots = RootCertStore::empty();
    let blocks = pem::parse_many(authority).context("ca.crt")?;
    roots.add_parsable_certificates(blocks.into_iter().map(|block| CertificateDer::from(block.into_contents())));
    ensure!(!roots.is_empty(), "ca.crt holds no certificate");
    Ok(web::trusting(roots)?)
}

async fn of_provider(issuer: &str, trust: Trust) -> Result<Vec<u8>> {
    let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let found = get(&url, &trust).await?;
    let found: Discovery = serde_json::from_slice(&found)
        .map_err(|error| anyhow!("{url} gives no document of OpenID's discovery ({error}). {CHECK_ISSUER}"))?;
    ensure!(found.issuer == issuer, "it calls itself {:?}, and not {issuer:?}. Set issuer to that", found.issuer);
    ensure!(found.jwks_uri.starts_with("https://"), "its jwks_uri is {:?}, which has no TLS", found.jwks_uri);
    get(&found.jwks_uri, &trust).await
}

/// A failure names the way out, by the spec's and the chart's fields.
async fn get(url: &str, trust: &Trust) -> Result<Vec<u8>> {
    web::get(url, trust.clone()).await.map(Vec::from).map_err(|error| {
        let advice = match error.kind() {
            ErrorKind::InvalidData if trust.is_some() => "Check the ca.crt in the Secret of caSecretName",
            ErrorKind::InvalidData => "If a CA of your own has signed its certificate, set caSecretName",
            ErrorKind::TimedOut => {
                "Check that the provider is up, and that the chart's networkPolicy.operatorEgress lets the operator \
                 reach its port"
            }
            ErrorKind::ConnectionRefused => "Check that the provider is up, and the port in issuer",
            _ => CHECK_ISSUER,
        };
        anyhow!("{url}: {error}. {advice}")
    })
}
