//! The world's object stores, and the Secrets with their keys.

use std::collections::BTreeMap;

use kraftd_wire::NodeId;

use super::world::World;
use crate::model::layout::Layout;
use crate::model::objects::backup::revision;
use crate::note::Note;
use crate::observe::Phase;
use crate::observe::backup::{Backup, Problem, Report};
use crate::observe::stores::{Keys, NOT_OWNER, STORE_FAILING, Stores, tells_of_tiering};
use crate::plan::Plan;
use crate::plan::backup::BackupAction;
use crate::volume::{Cut, Order};

#[derive(Default)]
pub struct Buckets {
    pub secrets: BTreeMap<String, Keys>,
    /// By URL.
    pub owners: BTreeMap<String, String>,
    pub are_down: bool,
    /// The URL in each pod's settings.
    pub tiered_to: BTreeMap<NodeId, String>,
    pub backup: Option<Backup>,
    /// The URL of each of its pods so far.
    pub backed_up_to: Vec<String>,
    /// The restore point that each pod has found. A later look finds a later one.
    pub located: BTreeMap<NodeId, String>,
    /// Each volume that was filled, in order.
    pub restored: Vec<(NodeId, Cut)>,
    /// These nodes' restores end in this phase, or go on for ever.
    pub mishaps: BTreeMap<NodeId, Phase>,
}

impl Buckets {
    pub fn put_secret(&mut self, name: &str, entry: &str, value: &str) {
        let keys = Keys::Found { digest: value.to_owned(), entries: [entry.to_owned()].into() };
        self.secrets.insert(name.to_owned(), keys);
    }

    pub fn configure(&mut self, node: NodeId, layout: &Layout) {
        self.located.remove(&node);
        self.tiered_to.remove(&node);
        self.tiered_to.extend(layout.tiering_of(node).map(|store| (node, store.url.clone())));
    }
}

impl World {
    /// The URL and the owner's text of each broker that tiers.
    fn tiering_brokers(&self) -> impl Iterator<Item = (NodeId, &String, &String)> {
        self.pods.iter().filter(|(_, pod)| tells_of_tiering(pod)).filter_map(|(node, pod)| match &pod.order {
            Some(Order::Serve { permit: Some(permit), .. }) => {
                Some((*node, &self.buckets.tiered_to[node], &permit.owner))
            }
            _ => None,
        })
    }

    /// The first to ask for a path gets it.
    pub fn use_stores(&mut self) {
        self.run_backup();
        for node in self.buckets.tiered_to.keys().filter(|&&node| self.is_ready(node)) {
            assert!(tells_of_tiering(&self.pods[node]), "broker {node} tiers as no owner");
        }
        let claims = Vec::from_iter(self.tiering_brokers().map(|(_, url, owner)| (url.clone(), owner.clone())));
        for (url, owner) in claims.into_iter().filter(|_| !self.buckets.are_down) {
            self.buckets.owners.entry(url).or_insert(owner);
        }
    }

    pub fn observe_stores(&self) -> Stores {
        let verdict = |(node, url, owner): (NodeId, &String, &String)| match self.buckets.owners.get(url) {
            _ if self.buckets.are_down => Some((node, vec![Note::new(STORE_FAILING, "The store gives 503")])),
            Some(holder) if holder == owner => Some((node, Vec::new())),
            Some(holder) => Some((node, vec![Note::new(NOT_OWNER, format!("Its owner is {holder}"))])),
            None => None,
        };
        let slow = self.buckets.mishaps.iter().filter(|(_, phase)| **phase == Phase::Starting);
        Stores {
            secrets: self.buckets.secrets.clone(),
            tiering: self.tiering_brokers().filter_map(verdict).collect(),
            backlogs: [].into(),
            backup: self.buckets.backup.clone(),
            restoring: slow.map(|(&node, _)| (node, "1 of 9 GiB".to_owned())).collect(),
        }
    }

    pub fn keep_backup(&mut self, plan: &Plan) {
        let Some((layout, (action, _))) = plan.layout.as_ref().zip(plan.backup.as_ref()) else { return };
        self.taken += 1;
        match action {
            BackupAction::Create => {
                let spec = layout.spec.backup.as_ref().unwrap();
                self.buckets.backed_up_to.push(spec.store.url.clone());
                let pod = Backup {
                    uid: format!("backup-{}", self.taken),
                    phase: Phase::Running,
                    revision: revision(layout, spec).unwrap(),
                    permit: None,
                    is_late: false,
                    out_of_memory: false,
                    orphaned: false,
                    report: None,
                };
                assert!(self.buckets.backup.replace(pod).is_none());
            }
            BackupAction::Release(permit) => self.buckets.backup.as_mut().unwrap().permit = Some(permit.clone()),
            BackupAction::Delete | BackupAction::Abandon => self.buckets.backup = None,
        }
    }

    fn run_backup(&mut self) {
        let Buckets { backup: Some(pod), backed_up_to, owners, are_down, .. } = &mut self.buckets else { return };
        let Some(permit) = pod.permit.as_ref().filter(|it| it.pod_uid == pod.uid && pod.phase == Phase::Running) else {
            return;
        };
        let url = backed_up_to.last().unwrap().clone();
        let reasons = match are_down {
            true => vec!["Behind", STORE_FAILING],
            false if *owners.entry(url).or_insert(permit.owner.clone()) == permit.owner => Vec::new(),
            false => vec![NOT_OWNER],
        };
        let time = |time: &str| reasons.is_empty().then(|| time.to_owned());
        let problems = reasons.iter().map(|&it| Problem { reason: it.to_owned(), message: format!("Why {it}.") });
        pod.report = Some(Report { earliest: time("dawn"), latest: time("noon"), problems: problems.collect() });
    }

    /// Gives the order that has the same effect on the node's volumes, or the phase in which its pod stays.
    pub fn restore(&mut self, node: NodeId, order: Order) -> Result<Order, Phase> {
        let Order::Restore { founding } = order else { return Ok(order) };
        let Some(cut) = founding.restore.as_ref().unwrap().cut.clone() else {
            self.buckets.located.entry(node).or_insert(format!("point-{}-{node}", self.ticks));
            return Ok(Order::Inspect);
        };
        if let Some(phase) = self.buckets.mishaps.get(&node) {
            return Err(phase.clone());
        }
        self.buckets.restored.extend((!self.disks.contains_key(&node)).then_some((node, cut)));
        Ok(Order::FormatSome { founding, directories: self.pods[&node].log_dirs.clone() })
    }
}
