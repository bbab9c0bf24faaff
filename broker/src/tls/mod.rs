//! TLS for listeners and for connections to other nodes, from Kafka's `ssl.*` settings, renewed without a restart.

mod chain;
mod hosts;
mod jks;
mod keys;
mod name;
mod old_ciphers;
mod rare_keys;
mod source;
mod stores;
#[cfg(test)]
mod tests;
mod trust;

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Context;
use kraftd_auth::MappingRules;
use kraftd_client::explain_tls;
use kraftd_config::{BrokerConfig, Listener, NodeConfig};
use kraftd_metrics::Counter;
use kraftd_node::Principal;
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ServerConfig};
use source::{Source, Trust, Uses};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// A node's TLS, by the name of each listener that has it.
#[derive(Default)]
pub struct Tls {
    listeners: BTreeMap<String, Arc<Credentials>>,
    /// Why each listener's last reload failed. It is held during a reload, so that an older one cannot end later.
    failures: Mutex<BTreeMap<String, String>>,
}

/// One listener's certificates, as last loaded.
pub struct Credentials {
    listener: String,
    uses: Uses,
    loaded: Mutex<Arc<Loaded>>,
    /// The trust store in use has been replaced by one that cannot be loaded, so no client is let in.
    is_suspended: AtomicBool,
    /// The clients that were turned away for their certificate, or for the lack of one.
    pub refusals: Counter,
}

struct Loaded {
    source: Source,
    server: Option<Arc<ServerConfig>>,
    client: Option<Arc<ClientConfig>>,
    rules: MappingRules,
}

impl Tls {
    /// Loads the stores of every listener that this node serves or calls.
    pub fn load(config: &NodeConfig) -> anyhow::Result<Self> {
        let served = || config.broker_listeners.iter().chain(&config.controller_listeners).map(|it| &it.name);
        let inter_broker = config.roles.is_broker().then_some(&config.inter_broker_listener_name);
        let called = [Some(&config.controller_listener_name), inter_broker];
        let mut tls = Self::default();
        for listener in served().chain(called.into_iter().flatten()) {
            let protocol = config.protocol(listener);
            if protocol.has_tls() && !tls.listeners.contains_key(listener) {
                let (serves, calls) = (served().any(|name| name == listener), called.contains(&Some(listener)));
                let uses = Uses { serves, calls, has_sasl: protocol.has_sasl() };
                let credentials = Credentials::load(listener, uses, &config.settings);
                let credentials = credentials.with_context(|| format!("The listener {listener} cannot have TLS"))?;
                tls.listeners.insert(listener.clone(), Arc::new(credentials));
            }
        }
        Ok(tls)
    }

    /// `None` for a listener without TLS.
    pub fn of(&self, listener: &str) -> Option<Arc<Credentials>> {
        self.listeners.get(listener).cloned()
    }

    /// Follows changes to the files and to `settings`, on a thread of its own, so that no handshake waits for a disk.
    pub fn keep_current(self: &Arc<Self>, settings: impl Fn() -> BrokerConfig + Send + 'static) -> io::Result<()> {
        if self.listeners.is_empty() {
            return Ok(());
        }
        let tls = Arc::downgrade(self);
        let follow = move || {
            while let Some(tls) = Weak::upgrade(&tls) {
                tls.refresh(&[], &settings);
                std::thread::sleep(RELOAD_INTERVAL);
            }
        };
        std::thread::Builder::new().name("certificates".to_owned()).spawn(follow).map(drop)
    }

    /// Loads what has changed. A listener keeps what it has if that fails. But one that is `opening` has only what the
    /// properties file names, and lets nobody in by a trust store that was replaced before the restart.
    pub fn refresh(&self, opening: &[Listener], settings: &dyn Fn() -> BrokerConfig) {
        let mut failures = self.failures.lock();
        let settings = settings();
        for (listener, credentials) in &self.listeners {
            let Err(error) = credentials.reload(&settings) else {
                failures.remove(listener);
                continue;
            };
            let failure = format!("{error:#}");
            let is_new = failures.insert(listener.clone(), failure.clone()).as_ref() != Some(&failure);
            let is_opening = opening.iter().any(|it| it.name == *listener);
            if is_opening && credentials.current().source.trust != Trust::of(listener, &settings) {
                credentials.is_suspended.store(true, Ordering::Release);
                tracing::error!(%listener, "Letting no client in until the new trust store loads: {failure}");
            } else if is_new {
                tracing::warn!(%listener, "Keeping the certificates in use, since the new ones failed: {failure}");
            }
        }
    }

    /// Fails if a change of the settings gives a listener certificates that cannot be loaded.
    pub fn check_change(&self, before: &BrokerConfig, after: &BrokerConfig) -> anyhow::Result<()> {
        for (listener, credentials) in &self.listeners {
            let load = |settings| Source::read(listener, credentials.uses, settings)?.load(credentials.uses).map(drop);
            // A fault that is there already stands in the way of no other change.
            let is_old =
                |error: &anyhow::Error| load(before).is_err_and(|old| format!("{old:#}") == format!("{error:#}"));
            if let Some(error) = load(after).err().filter(|error| !is_old(error)) {
                return Err(error.context(format!("The listener {listener} could not have TLS")));
            }
        }
        Ok(())
    }
}

/// What a tool connects with: the `ssl.*` of `settings`, as they apply to `listener`.
pub fn for_tool(listener: &str, settings: &BrokerConfig) -> anyhow::Result<Arc<ClientConfig>> {
    let uses = Uses { serves: false, calls: true, has_sasl: false };
    Source::read(listener, uses, settings)?.load(uses)?.client.context("TLS is not set up for calls")
}

impl Credentials {
    fn load(listener: &str, uses: Uses, settings: &BrokerConfig) -> anyhow::Result<Self> {
        let loaded = Source::read(listener, uses, settings)?.load(uses)?;
        Ok(Self {
            listener: listener.to_owned(),
            uses,
            loaded: Mutex::new(Arc::new(loaded)),
            is_suspended: AtomicBool::new(false),
            refusals: Counter::default(),
        })
    }

    /// Compares contents and not times: Kubernetes renews a Secret's files by swapping a link.
    fn reload(&self, settings: &BrokerConfig) -> anyhow::Result<()> {
        let source = Source::read(&self.listener, self.uses, settings)?;
        if source != self.current().source {
            let loaded = Arc::new(source.load(self.uses)?);
            *self.loaded.lock() = loaded;
            tracing::info!(listener = %self.listener, "Loaded new certificates");
        }
        self.is_suspended.store(false, Ordering::Release);
        Ok(())
    }

    fn current(&self) -> Arc<Loaded> {
        self.loaded.lock().clone()
    }

    /// Shakes hands with a client, and says who its certificate makes it.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<(server::TlsStream<TcpStream>, Principal)> {
        if self.is_suspended.load(Ordering::Acquire) {
            return Err(io::Error::other("the listener's trust store cannot be loaded"));
        }
        let loaded = self.current();
        let config = loaded.server.clone().ok_or_else(|| io::Error::other("this node does not serve the listener"))?;
        let stream = TlsAcceptor::from(config).accept(stream).await;
        let stream = stream
            .inspect_err(|error| self.refusals.inc_by(is_about_certificate(error).into()))
            .map_err(explain_tls)?;
        let principal = match stream.get_ref().1.peer_certificates().and_then(<[_]>::first) {
            Some(certificate) if !self.uses.has_sasl => {
                loaded.principal(certificate).inspect_err(|_| self.refusals.inc())?
            }
            _ => Principal::anonymous(),
        };
        Ok((stream, principal))
    }

    /// Shakes hands with the node that `host` should be.
    pub async fn connect(&self, host: &str, stream: TcpStream) -> io::Result<client::TlsStream<TcpStream>> {
        let config = self.current().client.clone();
        let config = config.ok_or_else(|| io::Error::other("this node does not call others on the listener"))?;
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        TlsConnector::from(config).connect(name, stream).await.map_err(explain_tls)
    }
}

impl Loaded {
    fn principal(&self, certificate: &CertificateDer<'_>) -> io::Result<Principal> {
        let subject = name::subject(certificate).ok_or_else(|| io::Error::other("its certificate has no name"))?;
        let unmapped = || io::Error::other(format!("ssl.principal.mapping.rules has no rule for {subject:?}"));
        Ok(Principal { name: self.rules.apply(&subject).ok_or_else(unmapped)?, ..Principal::anonymous() })
    }
}

/// A probe that hangs up, or a client that speaks no TLS, has not tried to log in.
fn is_about_certificate(error: &io::Error) -> bool {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    matches!(cause, Some(rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented))
}
