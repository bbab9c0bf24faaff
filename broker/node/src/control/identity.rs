//! Stops a node that belongs to another cluster than its quorum does.
//!
//! It takes a majority of the quorum, all naming one other cluster, and no peer naming this one. A stray peer is thus
//! the one that stops, and never those it meets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kraftd_directories::StorageError;
use kraftd_protocol::DescribeClusterRequest;
use kraftd_raft::{METADATA_DIRECTORY, Raft, RaftConfig, VoterSet};
use kraftd_wire::{Endpoint, Instant};
use tracing::{info, warn};

use crate::host::Lane;
use crate::peer::{Dialer, Peer};
use crate::shared::{Fatal, Shared};

const CONTROLLER_ENDPOINTS: i8 = 2;
/// How often a new node asks until someone answers.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// How often a lasting trouble is looked into and logged.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Doubts {
    shared: Arc<Shared>,
    dialer: Dialer,
    dir: PathBuf,
    timeout: Duration,
    quiet_until: Instant,
}

/// Who has a say.
struct Jury {
    peers: Vec<Endpoint>,
    /// Whether this node is of the quorum itself, and so counts against a majority of others.
    includes_self: bool,
}

enum Verdict {
    /// A peer is of this cluster, or cannot say yet, as an Apache Kafka controller before its first election.
    GoOn,
    /// Nobody answered but, perhaps, this stray.
    Open(Option<(Endpoint, String)>),
}

impl Doubts {
    pub fn new(shared: &Arc<Shared>, dialer: &Dialer, config: &RaftConfig, dir: &Path) -> Self {
        Self {
            shared: shared.clone(),
            dialer: dialer.clone(),
            dir: dir.to_owned(),
            timeout: config.timeouts.request,
            quiet_until: Instant::ZERO,
        }
    }

    /// Asks the configured peers. A node without metadata waits for one, having nothing to do without. Any other
    /// asks once, since its own log may know of voters that its settings do not.
    pub async fn check_before_opening(&self, config: &RaftConfig) -> Result<(), Fatal> {
        let is_new = self
            .shared
            .reserves
            .disk()
            .list(&self.dir.join(METADATA_DIRECTORY))
            .ok()
            .is_none_or(|files| files.is_empty());
        let mut jury = self.jury(&config.static_voters);
        jury.includes_self |= config.static_voters.is_empty() && config.may_vote && !is_new;
        let mut next_report = self.shared.after(REPORT_INTERVAL);
        while !jury.peers.is_empty() {
            let Verdict::Open(stray) = self.ask(&jury).await? else { break };
            if !is_new {
                break;
            }
            if next_report <= self.shared.now().instant {
                next_report = self.shared.after(REPORT_INTERVAL);
                let peers: Vec<String> = jury.peers.iter().map(Endpoint::to_string).collect();
                info!("Waiting for a controller of cluster {} at {}", self.shared.cluster_id, peers.join(", "));
                if let Some((peer, id)) = stray {
                    warn!("The controller at {peer} belongs to cluster {id}");
                }
            }
            self.shared.sleep(RETRY_INTERVAL).await;
        }
        Ok(())
    }

    /// `peer` has refused this node's cluster id.
    pub fn raise(&mut self, peer: &Endpoint, raft: &Raft) {
        if self.shared.now().instant < self.quiet_until {
            return;
        }
        self.quiet_until = self.shared.after(REPORT_INTERVAL);
        warn!("The controller at {peer} does not belong to this node's cluster, {}", self.shared.cluster_id);
        let doubts = self.clone();
        let jury = self.jury(raft.voters());
        self.shared.spawn(Lane::Control, async move {
            if let Err(Fatal(reason)) = doubts.ask(&jury).await {
                doubts.shared.fail(reason);
            }
        });
    }

    fn jury(&self, voters: &VoterSet) -> Jury {
        let config = &self.shared.config;
        let others = voters.iter().filter(|voter| voter.key.id != self.shared.id);
        let mut peers: Vec<Endpoint> = match voters.is_empty() {
            true => config.bootstrap_servers.clone(),
            false => {
                others.filter_map(|voter| voter.listeners.get(&config.controller_listener_name).cloned()).collect()
            }
        };
        peers.retain(|peer| !config.controller_listeners.iter().any(|own| own.advertised.as_ref() == Some(peer)));
        Jury { peers, includes_self: voters.get(self.shared.id).is_some() }
    }

    async fn ask(&self, jury: &Jury) -> Result<Verdict, Fatal> {
        let request = &DescribeClusterRequest { endpoint_type: CONTROLLER_ENDPOINTS, ..Default::default() };
        let deadline = self.shared.after(self.timeout);
        let mut answers = FuturesUnordered::new();
        for endpoint in &jury.peers {
            let mut peer = Peer::controller(&self.dialer, endpoint.clone(), "identity");
            answers.push(async move { (endpoint, peer.call(request, deadline).await) });
        }
        let mut verdict = Verdict::Open(None);
        let mut others = BTreeMap::<String, usize>::new();
        while let Some((peer, answer)) = answers.next().await {
            match answer.map(|response| response.cluster_id) {
                Ok(id) if id == self.shared.cluster_id => return Ok(Verdict::GoOn),
                Ok(id) if id.is_empty() => verdict = Verdict::GoOn,
                Ok(id) => {
                    *others.entry(id.clone()).or_default() += 1;
                    if let Verdict::Open(stray) = &mut verdict {
                        *stray = Some((peer.clone(), id));
                    }
                }
                Err(error) => tracing::debug!("Cannot ask the controller at {peer} for its cluster id: {error}"),
            }
        }
        let size = jury.peers.len() + usize::from(jury.includes_self);
        match others.into_iter().find(|(_, count)| *count > size / 2) {
            Some((id, _)) => {
                let path = self.dir.clone();
                let found = self.shared.cluster_id.clone();
                Err(Fatal(StorageError::OtherCluster { path, found, quorum: Some(id) }.to_string()))
            }
            None => Ok(verdict),
        }
    }
}
