//! Whether a cluster goes on with the CA that was found, gets a new one, or waits for a person. It does no I/O.

use kraftd_api::Signer;

use super::copies::Provenance;
use super::seal::FOUNDING;
use crate::observe::{Observed, Phase, Pod};
use crate::volume::{Finding, Order, State};

#[derive(Debug, PartialEq)]
pub enum Fate {
    Keep,
    /// For this reason.
    MakeAnew(String),
    /// Claims without records may hold a cluster or nothing, and pods are finding out which.
    Undecided,
    Lost,
}

/// What is known beside the CA itself.
pub struct Evidence<'a> {
    pub observed: &'a Observed,
    /// The status has a cluster id.
    pub has_run: bool,
    /// The status names the CAs, which that of release 0.1.0 does not.
    pub names_signers: bool,
    pub is_replacement_asked: bool,
}

pub fn serves(pod: &Pod) -> bool {
    pod.phase == Phase::Ready || pod.phase == Phase::Running && matches!(pod.order, Some(Order::Serve { .. }))
}

/// The id of the cluster that the volumes hold. There is none while pods are finding that out.
pub fn cluster_id<'a>(in_status: Option<&'a str>, planned: &'a str, observed: &Observed) -> Option<&'a str> {
    if in_status.is_none() && observed.volumes.values().all(|volume| volume.state() == Some(&State::Granted)) {
        return Some(FOUNDING);
    }
    let mut records = observed.volumes.values().filter_map(|volume| volume.record.as_ref());
    let mut findings = observed.pods.values().filter_map(|pod| pod.finding.as_ref());
    let is_held = records.any(|record| record.founding.cluster_id == planned)
        || findings.any(|finding| matches!(finding, Finding::Formatted { stamp, .. } if stamp.cluster_id == planned));
    is_held.then_some(planned).or(in_status)
}

/// Whether the supplied CA may take the place of a lost one at once. Clients trust only the one that signed.
pub fn may_take_supplied(fingerprint: &str, signer: Option<&Signer>, is_replacement_asked: bool) -> bool {
    is_replacement_asked || signer.is_none_or(|signer| signer.fingerprint == fingerprint)
}

fn anew(why: &str) -> Fate {
    Fate::MakeAnew(why.to_owned())
}

const ASKED: &str = "its Secret asked for that";
const FIRST: &str = "the cluster is new";

impl Evidence<'_> {
    fn has_data(&self) -> bool {
        let mut states = self.observed.volumes.values().filter_map(|volume| volume.state());
        let mut findings = self.observed.pods.values().filter_map(|pod| pod.finding.as_ref());
        self.has_run
            || states.any(|state| *state != State::Granted)
            || findings.any(|finding| matches!(finding, Finding::Formatted { .. }))
    }

    /// A restored cluster that kept its nodes' CA could join the one that it is a copy of.
    pub fn of_node_ca(&self, found: Option<&Provenance>) -> Fate {
        let mut pods = self.observed.pods.values();
        match found {
            Some(Provenance::Own) => Fate::Keep,
            Some(Provenance::Foreign(place)) => Fate::MakeAnew(format!("the one in its Secret was made for {place}")),
            // A restored cluster has an id in its status too from the first look on, but then beside the CAs' names.
            Some(Provenance::Unmarked) if self.has_run && !self.names_signers => Fate::Keep,
            Some(Provenance::Unmarked) if pods.any(|pod| pod.phase == Phase::Ready) => Fate::Keep,
            Some(Provenance::Unmarked) => anew("the one in its Secret may be another cluster's"),
            None if self.is_replacement_asked => anew(ASKED),
            None if pods.any(serves) => Fate::Lost,
            None if self.has_data() => anew("there was none, and no node was serving"),
            None => anew(FIRST),
        }
    }

    /// Clients trust this one wherever the cluster is restored.
    pub fn of_client_ca(&self, is_found: bool, is_in_use: bool) -> Fate {
        let volumes = &self.observed.volumes;
        let is_inspecting = !volumes.is_empty() && volumes.values().all(|volume| volume.record.is_none());
        match (is_found, self.has_data()) {
            (true, _) => Fate::Keep,
            _ if self.is_replacement_asked => anew(ASKED),
            (false, true) if is_in_use => Fate::Lost,
            (false, true) => anew("there was none, and no listener uses it"),
            (false, false) if is_inspecting => Fate::Undecided,
            (false, false) => anew(FIRST),
        }
    }
}
