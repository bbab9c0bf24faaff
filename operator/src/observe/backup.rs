//! Looks at the backup's pod, and asks it how the backup stands.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::Deserialize;

use super::pod::{digest_pod, parsed};
use super::{Phase, page};
use crate::names::annotation;
use crate::volume::Permit;

#[derive(Clone, Debug)]
pub struct Backup {
    pub uid: String,
    pub phase: Phase,
    /// The digest of what it was made from.
    pub revision: String,
    pub permit: Option<Permit>,
    /// It has not been ready for longer than [`super::PATIENCE`].
    pub is_late: bool,
    pub out_of_memory: bool,
    /// It has no owner, as after a restore.
    pub orphaned: bool,
    pub report: Option<Report>,
}

/// What `kraftd backup run` serves as `/status`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Report {
    pub earliest: Option<String>,
    pub latest: Option<String>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Problem {
    pub reason: String,
    pub message: String,
}

pub async fn look(object: &Pod, now: Timestamp) -> Backup {
    let pod = digest_pod(object, now);
    let report = match page::address_of(object).filter(|_| matches!(pod.phase, Phase::Running | Phase::Ready)) {
        Some(address) => page::get(address, "/status").await,
        None => None,
    };
    Backup {
        uid: pod.uid,
        phase: pod.phase,
        revision: object.annotations().get(annotation::REVISION).cloned().unwrap_or_default(),
        permit: parsed(object, annotation::ORDER),
        is_late: pod.is_late,
        out_of_memory: pod.out_of_memory.is_some(),
        orphaned: pod.orphaned,
        report: report.and_then(|page| serde_json::from_str(&page).ok()),
    }
}
