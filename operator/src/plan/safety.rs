//! The two questions on which data depends: may this node stop, and may this node start empty?

use std::collections::BTreeSet;
use std::fmt;

use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::retained;
use crate::model::layout::Layout;
use crate::names::{annotation, first_few, numbered};
use crate::note::Note;
use crate::observe::{Metadata, Observed, Partition, Progress, Volume};
use crate::volume::{Finding, Holding, Mount, Seat, State};

/// Why a node must keep running.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    Unknown(String),
    Quorum,
    MinIsr(TopicPartition),
    VolumeDeleted(NodeId),
    Down(NodeId),
    QuorumChanging,
    NotLeading(NodeId),
    LaggingVoter(NodeId),
    LaggingReplica(NodeId, TopicPartition),
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown(why) => f.write_str(why),
            Self::Quorum => f.write_str("the quorum would lose its majority"),
            Self::MinIsr(partition) => write!(f, "{partition} would fall below its min.insync.replicas"),
            Self::VolumeDeleted(node) => write!(f, "the volume of node {node} would be deleted with its pod"),
            Self::Down(node) => write!(f, "node {node} is down"),
            Self::QuorumChanging => f.write_str("the voters are being changed"),
            Self::NotLeading(node) => write!(f, "broker {node} does not lead its partitions again yet"),
            Self::LaggingVoter(node) => write!(f, "voter {node} is behind the quorum's leader"),
            Self::LaggingReplica(node, partition) => write!(f, "broker {node} is not in the ISR of {partition}"),
        }
    }
}

/// Whether `node` can stop without costing the quorum its majority or a partition its minimum ISR.
///
/// A quorum or partition that needs every one of its members asks only that all the others are there.
pub fn may_stop(node: NodeId, observed: &Observed) -> Result<(), Blocker> {
    observed.quorum.as_ref().map_err(|why| Blocker::Unknown(why.clone()))?;
    if observed.loses_volume(node) {
        return Err(Blocker::VolumeDeleted(node));
    }
    can_be_spared(node, observed)
}

/// The same, whatever becomes of its own volumes.
pub fn can_be_spared(node: NodeId, observed: &Observed) -> Result<(), Blocker> {
    let quorum = observed.quorum.as_ref().map_err(|why| Blocker::Unknown(why.clone()))?;
    // Kafka goes on counting a dead node for some seconds.
    let remains = |other: NodeId| other != node && observed.is_ready(other);
    let voters = &quorum.voters;
    let remaining =
        voters.iter().filter(|(voter, progress)| **voter != node && is_live(**voter, progress, observed)).count();
    if voters.contains_key(&node) && remaining < majority(voters.len()).min(voters.len() - 1) {
        return Err(Blocker::Quorum);
    }
    if !observed.names.is_broker(node) {
        return Ok(());
    }
    let metadata = observed.metadata.as_ref().map_err(|why| Blocker::Unknown(why.clone()))?;
    let needs_node = |partition: &&Partition| {
        let remaining = partition.isr.iter().filter(|&&replica| remains(replica)).count();
        partition.isr.contains(&node) && remaining < partition.min_isr.min(partition.replicas.len().saturating_sub(1))
    };
    metadata.partitions.iter().find(needs_node).map_or(Ok(()), |partition| Err(Blocker::MinIsr(partition.name.clone())))
}

/// Whether a voter or an observer is up and caught up, on the very disk that the quorum's leader knows it by.
pub fn is_live(node: NodeId, progress: &Progress, observed: &Observed) -> bool {
    let same_disk = progress.directory_id.as_deref().is_none_or(|id| observed.directory_id(node) == Some(id));
    progress.caught_up && same_disk && observed.is_ready(node)
}

/// Whether every node is up, caught up and may stop. Only then does a roll take the next.
pub fn settled(layout: &Layout, observed: &Observed) -> Result<(), Blocker> {
    layout.nodes.iter().try_for_each(|&node| in_sync(node, observed))?;
    layout.nodes.iter().try_for_each(|&node| may_stop(node, observed))
}

/// Whether `node` serves, and has all that it should of the metadata log and of its partitions.
pub fn in_sync(node: NodeId, observed: &Observed) -> Result<(), Blocker> {
    if !observed.is_ready(node) {
        return Err(Blocker::Down(node));
    }
    let quorum = observed.quorum.as_ref().map_err(|why| Blocker::Unknown(why.clone()))?;
    if quorum.voters.get(&node).is_some_and(|progress| !is_live(node, progress, observed)) {
        return Err(Blocker::LaggingVoter(node));
    }
    if !observed.names.is_broker(node) {
        return Ok(());
    }
    let metadata = observed.metadata.as_ref().map_err(|why| Blocker::Unknown(why.clone()))?;
    if !metadata.unfenced.contains(&node) {
        return Err(Blocker::Down(node));
    }
    let behind = metadata.partitions.iter().find(|partition| partition.out_of_sync().any(|replica| replica == node));
    behind.map_or(Ok(()), |partition| Err(Blocker::LaggingReplica(node, partition.name.clone())))
}

/// Warnings about what goes down in every roll.
pub fn never_spared(layout: &Layout, observed: &Observed) -> Vec<String> {
    let mut warnings = Vec::new();
    if layout.wanted_voters.len() == 1 {
        warnings.push("The quorum has one voter: while it restarts, no leader can be elected".to_owned());
    }
    let tight = observed.partitions().filter(|partition| partition.replicas.len() <= partition.min_isr);
    let topics: BTreeSet<_> = tight.map(|partition| &partition.name.topic).collect();
    if !topics.is_empty() {
        warnings.push(format!(
            "These topics have no more replicas than min.insync.replicas, and refuse writes while a broker restarts: {}",
            first_few(topics)
        ));
    }
    warnings
}

pub fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

/// Why an empty volume is not formatted yet.
#[derive(Debug)]
pub enum Hold {
    /// Until this is so.
    Wait(String),
    /// The quorum must first go past this offset, which is to be recorded.
    Mark(Offset),
    /// These voters' volumes are gone, and they were a majority.
    QuorumLost(Vec<NodeId>),
    /// A pod must first tell which replicas the broker's other volumes have.
    Look,
    /// The other replicas of these partitions must lead first.
    Elect(Vec<TopicPartition>),
    Stall(Note),
}

/// Whether `node` can join a running cluster with an empty volume, and cost it nothing that it has acknowledged.
pub fn may_format(node: NodeId, volume: &Volume, layout: &Layout, observed: &Observed) -> Result<(), Hold> {
    if layout.is_voter(node) {
        may_forget_votes(node, volume, layout, observed)?;
    }
    if layout.names.is_broker(node) {
        may_forget_records(node, volume, layout, observed)?;
    }
    Ok(())
}

/// The voters whose volumes are gone.
pub fn lost_voters(layout: &Layout, observed: &Observed) -> Vec<NodeId> {
    let is_lost =
        |seat: &&Seat| match (observed.volumes.get(&NodeId(seat.node_id)).map(Volume::state), &seat.directory_id) {
            (None | Some(Some(State::Empty { .. })), _) | (Some(Some(State::Granted)), Some(_)) => true,
            (Some(Some(State::Formed { directory_id })), Some(voting)) => directory_id != voting,
            _ => false,
        };
    layout.ledger.voters.iter().filter(is_lost).map(|seat| NodeId(seat.node_id)).collect()
}

/// Those, if that leaves the quorum no majority.
pub fn lost_majority(layout: &Layout, observed: &Observed) -> Option<Vec<NodeId>> {
    let voters = layout.ledger.voters.len();
    Some(lost_voters(layout, observed)).filter(|lost| voters - lost.len() < majority(voters))
}

/// A dynamic quorum takes a new disk for an observer. A static one cannot tell a wiped voter from its old self: its
/// forgotten votes and acknowledgements stop mattering once all the others follow one leader, and have committed a
/// record written after the loss.
fn may_forget_votes(node: NodeId, volume: &Volume, layout: &Layout, observed: &Observed) -> Result<(), Hold> {
    let dynamic = observed.quorum.as_ref().is_ok_and(|quorum| quorum.is_dynamic());
    if let Some(lost) = lost_majority(layout, observed).filter(|_| !dynamic) {
        return Err(Hold::QuorumLost(lost));
    }
    let quorum = observed.quorum.as_ref().map_err(|why| Hold::Wait(format!("the quorum has a leader: {why}")))?;
    match (dynamic, layout.ledger.dynamic) {
        (true, true) => return Ok(()),
        (false, false) => {}
        _ => return Err(Hold::Wait("kraft.version 1 is recorded".to_owned())),
    }
    let is_empty = |volume: &Volume| matches!(volume.state(), Some(State::Empty { .. }));
    let survives = |voter: &NodeId| *voter != node && observed.volumes.get(voter).is_some_and(|it| !is_empty(it));
    let survivors: Vec<_> = layout.founding.voters().filter(survives).collect();
    let log_end = |voter: &NodeId| quorum.voters.get(voter).map_or(Offset::NONE, |progress| progress.log_end);
    let Some(&State::Empty { lost_at: Some(lost_at) }) = volume.state() else {
        return Err(Hold::Mark(log_end(&quorum.leader)));
    };
    let behind: Vec<_> =
        survivors.iter().filter(|voter| log_end(voter).min(quorum.high_watermark).0 <= lost_at).collect();
    match behind.is_empty() {
        true => Ok(()),
        false => Err(Hold::Wait(format!("a record from after its loss is committed on {}", numbered("voter", behind)))),
    }
}

/// Kafka would elect an emptied broker as a partition's last hope, and the other replicas would truncate to nothing.
fn may_forget_records(node: NodeId, volume: &Volume, layout: &Layout, observed: &Observed) -> Result<(), Hold> {
    let has_data = |broker: &NodeId| observed.volumes.get(broker).is_some_and(Volume::is_formed);
    let stake = match &observed.metadata {
        Ok(metadata) if metadata.unfenced.contains(&node) => return Err(Hold::Wait(UNFENCED.to_owned())),
        Ok(metadata) => match (Stake::of(node, metadata, &BTreeSet::new(), observed), spared(node, layout, observed)) {
            (None, _) => None,
            (Some(_), None) => return Err(Hold::Look),
            (Some(_), Some(spared)) => Stake::of(node, metadata, &spared, observed),
        },
        Err(why) if observed.quorum.is_err() || layout.brokers().any(|broker| has_data(&broker)) => {
            return Err(Hold::Wait(format!("the partitions are known: {why}")));
        }
        Err(_) => Some(Stake { what: "no other broker has any data".to_owned(), survivors: Vec::new() }),
    };
    stake.map_or(Ok(()), |stake| ask_consent(stake, &layout.names.claim(node), volume, layout))
}

/// The folders of the replicas on a broker's further volumes, while its first is empty. `None` until its pod has looked.
fn spared<'a>(node: NodeId, layout: &Layout, observed: &'a Observed) -> Option<BTreeSet<&'a str>> {
    let mut spared = BTreeSet::new();
    for (name, volume) in
        observed.further_of(node).filter(|(name, it)| !it.terminating && layout.is_mounted(node, name))
    {
        let Some(State::Formed { directory_id }) = layout.own_state(volume) else { continue };
        let report = &observed.pods.get(&node).filter(|pod| pod.finding == Some(Finding::Empty))?.further;
        let directory = layout.names.mount(node, name).directory();
        if let Some(Holding::Formatted(stamp, _)) = report.holdings.get(&directory)
            && stamp.mismatch(&layout.founding.cluster_id, node.0, Some(directory_id)).is_none()
        {
            spared.extend(report.replicas.get(&directory).into_iter().flatten().map(String::as_str));
        }
    }
    Some(spared)
}

/// Whether a running replica would truncate its log if `node` led one of its partitions with an empty one.
pub fn has_survivors(node: NodeId, observed: &Observed) -> bool {
    let stake = observed.metadata.as_ref().ok().and_then(|it| Stake::of(node, it, &BTreeSet::new(), observed));
    stake.is_some_and(|stake| !stake.survivors.is_empty())
}

/// As [`may_format`], for one of a broker's further volumes. Only a broker that `runs_without` it shows which of its partitions
/// have no leader for lack of that very volume.
pub fn may_forget_volume(
    node: NodeId,
    mount: &Mount,
    volume: &Volume,
    runs_without: bool,
    layout: &Layout,
    observed: &Observed,
) -> Result<(), Hold> {
    let metadata = observed.metadata.as_ref().map_err(|why| Hold::Wait(format!("the partitions are known: {why}")))?;
    match Stake::of(node, metadata, &BTreeSet::new(), observed) {
        _ if metadata.unfenced.contains(&node) && !runs_without => Err(Hold::Wait(UNFENCED.to_owned())),
        None => Ok(()),
        Some(stake) if runs_without => ask_consent(stake, &mount.claim, volume, layout),
        Some(_) => Err(Hold::Wait("its broker runs without it".to_owned())),
    }
}

const UNFENCED: &str = "the controller has fenced the broker's last process";

/// The records that only a broker's lost volume may have had.
struct Stake {
    what: String,
    /// Those of its partitions that have another replica, which may lack some.
    survivors: Vec<TopicPartition>,
}

impl Stake {
    /// The partitions with the folders in `spared` are known to be on another of its volumes.
    fn of(node: NodeId, metadata: &Metadata, spared: &BTreeSet<&str>, observed: &Observed) -> Option<Self> {
        let is_led = |partition: &Partition| partition.leader.is_some_and(|leader| observed.is_ready(leader));
        let hosted = metadata.partitions.iter().filter(|partition| partition.replicas.contains(&node));
        let leaderless: Vec<_> = hosted.filter(|it| !is_led(it) && !spared.contains(&*it.name.to_string())).collect();
        let can_lead =
            |&replica: &NodeId| replica != node && metadata.unfenced.contains(&replica) && observed.is_ready(replica);
        let survivors = leaderless.iter().filter(|it| it.is_offline() && it.replicas.iter().any(can_lead));
        (!leaderless.is_empty()).then(|| Self {
            what: format!("no other broker leads {}", first_few(leaderless.iter().map(|partition| &partition.name))),
            survivors: survivors.map(|partition| partition.name.clone()).collect(),
        })
    }
}

fn ask_consent(stake: Stake, claim: &str, volume: &Volume, layout: &Layout) -> Result<(), Hold> {
    let Stake { what: at_stake, survivors } = stake;
    if volume.data_loss_accepted {
        return if survivors.is_empty() { Ok(()) } else { Err(Hold::Elect(survivors)) };
    }
    let price = match first_few(&survivors) {
        names if names.is_empty() => "give up those records".to_owned(),
        names => format!("let the running replicas of {names} lead, and give up the records that only this volume had"),
    };
    let message = format!(
        "{claim} is empty, and {at_stake}. Bring back the other replicas or the volume. {}. Or {price}: \
         `kubectl -n {} annotate pvc {claim} {}=true`",
        retained::way_back(),
        layout.names.namespace,
        annotation::ACCEPT_DATA_LOSS
    );
    Err(Hold::Stall(Note::new("DataLoss", message)))
}
