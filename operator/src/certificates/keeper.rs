//! What one round of keeping a cluster's Secrets works with, and what it gives.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kraftd_api::{CertificateAuthorities, KafkaClusterStatus};
use kraftd_wire::NodeId;

use super::store::Store;
use crate::model::layout::Layout;
use crate::names::first_few;
use crate::note::{Failure, Note};
use crate::observe::Observed;
use crate::observe::issuers::Issuers;
use crate::observe::kafka::Caller;

/// Brings one cluster's Secrets up to date.
pub struct Keeper<'a> {
    pub store: &'a Store,
    pub layout: &'a Layout,
    pub observed: &'a Observed,
    pub owner: &'a OwnerReference,
    pub caller: Option<&'a Caller>,
    pub issuers: &'a Issuers,
    pub now: Timestamp,
}

/// What was done.
#[derive(Default)]
pub struct Kept {
    /// For Events.
    pub notes: Vec<Note>,
    /// The nodes whose Secret was rewritten.
    pub renewed: Vec<NodeId>,
    /// The nodes' CA is this place's own, and every node's Secret is written. Until then no pod may begin to serve.
    pub nodes_have_certificates: bool,
    /// For the status.
    pub signers: Option<CertificateAuthorities>,
    /// By Secret, the second at which a certificate in it ends. Empty if that could not be found out.
    pub ends: BTreeMap<String, i64>,
}

impl Kept {
    /// The nodes' CA could not be read. A status that got an id and named no CAs would pass for one of release 0.1.0,
    /// whose CA is kept.
    pub fn unread(status: Option<&KafkaClusterStatus>) -> Self {
        let is_blank = status.is_none_or(|it| it.cluster_id.is_none() && it.certificate_authorities.is_none());
        Self { signers: is_blank.then(CertificateAuthorities::default), ..Self::default() }
    }
}

pub(super) fn cannot_sign(error: anyhow::Error) -> Failure {
    Failure::Lasting(Note::new("BadCertificate", format!("A certificate cannot be made: {error}")))
}

pub(super) fn put_back(secrets: &[String]) -> Note {
    Note::new("SecretRestored", format!("Putting back {}, found deleted or changed", first_few(secrets)))
}
