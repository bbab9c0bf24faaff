//! Elects one active operator through a Lease.
//!
//! No clocks are compared: a replica takes over a lease that it has itself seen unchanged for its whole duration. The
//! holder gives up well before that, whether the API server refuses a renewal or merely does not answer.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use crate::api_server::explain;

const LEASE_SECONDS: u16 = 15;
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    /// The lease as last seen in another's hands, and since when it has been so.
    seen: Option<(LeaseSpec, Instant)>,
    /// When the last successful renewal was begun.
    renewed: Instant,
}

impl Election {
    /// The lease lives in the client's default namespace, which in a pod is the pod's own.
    pub fn new(client: Client, name: String, identity: String) -> Self {
        Self { leases: Api::default_namespaced(client), name, identity, seen: None, renewed: Instant::now() }
    }

    /// Returns once this replica leads.
    pub async fn win(&mut self) {
        info!("{} stands by for the lease {}", self.identity, self.name);
        while self.attempt().await != Some(true) {
            sleep(RETRY_PERIOD).await;
        }
        info!("{} leads", self.identity);
    }

    /// Renews the lease, and returns once this replica can no longer be sure of it.
    pub async fn hold(&mut self) {
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep(RETRY_PERIOD).await;
                self.attempt().await
            };
            if let Err(_) | Ok(Some(false)) = timeout_at(deadline, renewal).await {
                return;
            }
        }
    }

    /// Spares the next leader its wait.
    pub async fn resign(&self) {
        let release = async {
            let mut lease = self.leases.get(&self.name).await?;
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
                self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(timeout(ATTEMPT_TIMEOUT, release).await, Ok(Ok(()))) {
            warn!("cannot release the lease {}; it will run out", self.name);
        }
    }

    /// Whether this replica holds the lease, if the API server said.
    async fn attempt(&mut self) -> Option<bool> {
        let begun = Instant::now();
        match timeout(ATTEMPT_TIMEOUT, self.claim()).await {
            Ok(Ok(held)) => {
                if held {
                    self.renewed = begun;
                }
                return Some(held);
            }
            Ok(Err(error)) => warn!("cannot claim the lease {}: {}", self.name, explain(&error)),
            Err(_) => warn!("cannot claim the lease {}: the API server does not answer", self.name),
        }
        None
    }

    async fn claim(&mut self) -> kube::Result<bool> {
        let found = self.leases.get_opt(&self.name).await?;
        let old = found.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let holder = old.holder_identity.as_deref().filter(|holder| !holder.is_empty());
        let own = holder == Some(&self.identity);
        if holder.is_some() && !own && !self.has_run_out(&old) {
            return Ok(false);
        }
        let now = Some(MicroTime(Timestamp::now()));
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS.into()),
            acquire_time: if own { old.acquire_time.clone() } else { now.clone() },
            renew_time: now,
            ..old
        });
        // Either write fails if another replica wrote first.
        match found {
            Some(lease) => self.leases.replace(&self.name, &PostParams::default(), &Lease { spec, ..lease }).await?,
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                self.leases.create(&PostParams::default(), &Lease { metadata, spec }).await?
            }
        };
        Ok(true)
    }

    fn has_run_out(&mut self, lease: &LeaseSpec) -> bool {
        self.seen.take_if(|(seen, _)| seen != lease);
        let (_, since) = self.seen.get_or_insert_with(|| (lease.clone(), Instant::now()));
        since.elapsed() >= Duration::from_secs(LEASE_SECONDS.into())
    }
}
