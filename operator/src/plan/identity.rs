//! Works out which cluster this is and which nodes it has. The volumes decide that, since status is lost in restores.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::{Bootstrap, KafkaCluster, KafkaClusterSpec};

use super::{
    Action, Defaults, Plan, draft, features, further, members, opening, restore, retained, roster, settings, tiering,
};
use crate::model::last_good;
use crate::model::layout::{Layout, as_text};
use crate::names::{Names, first_few};
use crate::note::Note;
use crate::observe::{Observed, Pod, Volume};
use crate::volume::{Finding, Founding, State};

/// How far a cluster has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// There are only claims without records. Nothing is decided until pods have looked at them all.
    Inspecting,
    /// No node has served, so there is nothing to lose, and any volume may be formatted.
    Founding,
    /// The spec has changed while a restore was under way. What was made for that goes, and then all begins anew.
    Discarding,
    Founded,
}

pub fn resolve(
    cluster: &KafkaCluster,
    observed: &Observed,
    defaults: &Defaults,
    plan: &mut Plan,
) -> Option<(Layout, Stage)> {
    let (founding, stage) = identify(cluster, observed, defaults).map_err(|note| plan.stalls.push(note)).ok()?;
    let fresh = Founding::resolve(&cluster.spec, observed.names.home(), &founding.cluster_id, &founding.default_image);
    let is_superseded = stage == Stage::Founding && restore::is_superseded(&founding, &fresh, observed);
    let stage = if is_superseded { Stage::Discarding } else { stage };
    let ledger = draft::newest(&founding, &observed.names.home(), observed);
    let roster = roster::known(&ledger, observed);
    let mut layout = Layout {
        names: observed.names.with(&roster),
        roster,
        ledger,
        spec: buildable_spec(cluster, observed),
        config: founding.config(&cluster.spec),
        pool_configs: BTreeMap::new(),
        unmounted: BTreeSet::new(),
        largest: largest_claims(observed),
        nodes: BTreeSet::new(),
        wanted_brokers: BTreeSet::new(),
        wanted_voters: BTreeSet::new(),
        bound: observed.volumes.iter().filter(|(_, volume)| volume.bound).map(|(&node, _)| node).collect(),
        site: observed.site.clone(),
        secrets: observed.stores.secrets.clone(),
        is_restoring: stage == Stage::Founding && founding.restore.is_some(),
        closed: false,
        has_permissive_voter: observed.pods.values().any(|pod| pod.voter && pod.is_permissive),
        has_unwell_sidecar: observed.pods.values().any(Pod::has_unwell_sidecar),
        founding,
    };
    configure(cluster, &mut layout, stage, observed, plan)?;
    match stage {
        Stage::Inspecting | Stage::Discarding => layout.nodes = observed.volumes.keys().copied().collect(),
        Stage::Founding | Stage::Founded => members::choose(&mut layout, observed, plan),
    }
    if let Err(failure) = tiering::found(&mut layout) {
        plan.fail(failure);
        if stage == Stage::Founding {
            return None;
        }
    }
    restore::inherit_settings(&mut layout);
    if let Some(restore) = layout.restoring() {
        layout.keys_of(&restore.store).map_err(|failure| plan.fail(failure)).ok()?;
        restore::agree(&mut layout, observed, plan);
    }
    further::outfit(&mut layout, observed);
    report_refusal(&layout, observed, plan);
    if stage != Stage::Inspecting {
        compare_with_founding(&layout, &fresh, stage, observed, defaults, plan);
    }
    // Only now, so that the settings above were checked with their listeners.
    layout.closed = opening::must_be_closed(&layout.spec, observed);
    Some((layout, stage))
}

/// Checks the settings, and falls back on the last valid ones. `None` if there are no such.
fn configure(
    cluster: &KafkaCluster,
    layout: &mut Layout,
    stage: Stage,
    observed: &Observed,
    plan: &mut Plan,
) -> Option<()> {
    if let Err(note) = features::wanted(layout, observed) {
        plan.stalls.push(note);
        if stage == Stage::Founding {
            return None;
        }
    }
    let in_force = cluster.status.as_ref().and_then(|status| status.effective.as_ref()).map(|it| &it.config);
    match settings::check_min_isr(layout, stage, in_force).and_then(|()| layout.check_config()) {
        Ok(warnings) => plan.warnings.extend(warnings),
        Err(error) => {
            plan.stall("InvalidConfig", format!("spec.config was not applied: {error}"));
            // Lost pods come back with what they had. Leaving the bad key out could, say, shorten a retention.
            layout.config = in_force?.clone();
        }
    }
    let before = cluster.status.iter().flat_map(|status| &status.pools);
    let mut configs = BTreeMap::from_iter(before.filter_map(|pool| Some((pool.name.clone(), pool.config.clone()?))));
    for pool in &cluster.spec.pools {
        match layout.check_pool_config(pool) {
            Ok(warnings) => {
                plan.warnings.extend(warnings);
                configs.insert(pool.name.clone(), as_text(&pool.config));
            }
            Err(error) => {
                plan.stall("InvalidConfig", format!("spec.pools[{}].config was not applied: {error}", pool.name))
            }
        }
    }
    // A new pool gets its first broker once it has valid settings.
    for pool in layout.spec.pools.iter_mut().filter(|pool| pool.replicas > 0 && !configs.contains_key(&pool.name)) {
        let has_left = |node| matches!(observed.volumes.get(node).and_then(Volume::state), Some(State::Retired { .. }));
        if layout.roster.iter().any(|(node, member)| member.pool == pool.name && !has_left(node))
            || stage == Stage::Founding
        {
            return None;
        }
        pool.replicas = 0;
    }
    layout.pool_configs = configs;
    Some(())
}

fn largest_claims(observed: &Observed) -> BTreeMap<(String, String), u64> {
    let mut largest = BTreeMap::<_, u64>::new();
    for (&node, member) in &observed.roster {
        for (name, volume) in observed.volumes_of(node).filter(|(_, volume)| volume.is_formed()) {
            let most = largest.entry((member.pool.clone(), name.to_owned())).or_default();
            *most = volume.requested_bytes.unwrap_or(0).max(*most);
        }
    }
    largest
}

/// The spec, with the pools that have left it and still have brokers. While the API server refuses its pods, lost ones
/// come back as they last were.
fn buildable_spec(cluster: &KafkaCluster, observed: &Observed) -> KafkaClusterSpec {
    let mut spec = cluster.spec.clone();
    let Some(status) = &cluster.status else { return spec };
    let Some(parts) = status.effective.as_ref().and_then(|effective| effective.pods.as_ref()) else { return spec };
    let has_brokers = |name: &str| status.pools.iter().any(|pool| pool.name == name && pool.replicas > 0);
    let former = last_good::pools_in(parts).into_iter().filter(|pool| cluster.spec.pool(&pool.name).is_none());
    spec.pools.extend(former.filter(|pool| has_brokers(&pool.name)));
    let is_refused = observed.refusal.as_ref().is_some_and(|refusal| refusal.is_final);
    is_refused.then(|| last_good::with_parts(&spec, parts)).flatten().unwrap_or(spec)
}

fn report_refusal(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let Some(refusal) = &observed.refusal else { return };
    let pod = layout.names.pod(refusal.node);
    if !refusal.is_final {
        return plan
            .wait("CheckingPod", format!("No pod is stopped until a new {pod} could be made: {}", refusal.message));
    }
    // What tiering lacks is told of with its own remedy.
    if layout.tiering().is_some_and(|store| layout.keys_of(store).is_err()) {
        return;
    }
    let place = layout.place(refusal.node);
    let message = format!(
        "A new {pod} could not run, so no pod is stopped, and lost ones come back as they last were. Correct \
         spec.{place}resources or spec.{place}podTemplate, or the namespace's rule: {}",
        refusal.message
    );
    plan.stall("InvalidPod", message);
}

fn identify(cluster: &KafkaCluster, observed: &Observed, defaults: &Defaults) -> Result<(Founding, Stage), Note> {
    let spec = &cluster.spec;
    let known_id = cluster.status.as_ref().and_then(|status| status.cluster_id.as_deref());
    let cluster_id = spec.cluster_id.as_deref().unwrap_or(defaults.cluster_id);
    let new = Founding::resolve(spec, Names::of(cluster).home(), cluster_id, defaults.image);
    let finding = |node| observed.pods.get(node).and_then(|pod| pod.finding.as_ref());

    // A claim that is being deleted still says which cluster this is, for as long as its node runs.
    let runs = |node| observed.pods.get(node).is_some_and(Pod::is_released);
    let mut volumes = observed.volumes.iter().filter(|&(node, volume)| !volume.terminating || runs(node));
    if volumes.clone().all(|(_, volume)| volume.record.is_none())
        && volumes.any(|(node, _)| matches!(finding(node), None | Some(Finding::Unusable { .. })))
    {
        return Ok((new, Stage::Inspecting));
    }

    let mut claims = Vec::new();
    let mut has_served = known_id.is_some();
    for (node, volume) in &observed.volumes {
        match (&volume.record, finding(node)) {
            (Some(record), _) => {
                has_served |= record.state != State::Granted;
                claims.push(record.founding.clone());
            }
            (None, Some(Finding::Formatted { stamp, founding, .. })) => {
                has_served = true;
                let founding = founding.as_deref().cloned().unwrap_or_else(|| Founding {
                    home: None,
                    restore: None,
                    ..new.clone()
                });
                claims.push(Founding { cluster_id: stamp.cluster_id.clone(), ..founding });
            }
            (None, _) => {}
        }
    }
    let stage = if has_served { Stage::Founded } else { Stage::Founding };
    match (choose(claims, spec.cluster_id.as_deref(), known_id)?, known_id) {
        (None, Some(id)) => Err(volumes_lost(id, spec)),
        _ if stage == Stage::Founding && spec.bootstrap == Bootstrap::Never => Err(Note::new(
            "WaitingForVolumes",
            "No volume holds a cluster, and bootstrap is Never. Restore the volumes, or set bootstrap: IfEmpty",
        )),
        (founding, _) => Ok((founding.unwrap_or(new), stage)),
    }
}

fn volumes_lost(id: &str, spec: &KafkaClusterSpec) -> Note {
    let otherwise = match spec.stopped {
        // It is halfway back to a backup.
        true => "",
        false => {
            ". If the data is gone for good, delete this KafkaCluster and apply it again to found an empty cluster"
        }
    };
    let message =
        format!("No volume of cluster {id} is left. Restore the volumes. {}{otherwise}", retained::way_back());
    Note::new("VolumesLost", message)
}

/// Picks the cluster that the spec names, or the one that was running, or else the one that most volumes belong to.
fn choose(claims: Vec<Founding>, wanted: Option<&str>, known: Option<&str>) -> Result<Option<Founding>, Note> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for founding in &claims {
        *counts.entry(&founding.cluster_id).or_default() += 1;
    }
    let Some(&most) = counts.values().max() else { return Ok(None) };
    let found = first_few(counts.keys());
    let leading: Vec<_> = counts.iter().filter(|(_, count)| **count == most).map(|(id, _)| *id).collect();
    let id = match (wanted.or(known.filter(|id| counts.contains_key(id))), &leading[..]) {
        (Some(id), _) | (None, &[id]) => id,
        (None, _) => {
            let message = format!("The volumes belong to the clusters {found}. Set clusterId to the right one");
            return Err(Note::new("ForeignVolume", message));
        }
    };
    let chosen = claims.iter().find(|founding| founding.cluster_id == id).ok_or_else(|| {
        let message = format!(
            "The volumes belong to cluster {found}, but clusterId is {id}. Remove clusterId or set it to theirs. For \
             a new cluster, use another name. Nothing was changed"
        );
        Note::new("ForeignVolume", message)
    })?;
    Ok(Some(chosen.clone()))
}

fn compare_with_founding(
    layout: &Layout,
    fresh: &Founding,
    stage: Stage,
    observed: &Observed,
    defaults: &Defaults,
    plan: &mut Plan,
) {
    let Layout { spec, founding, .. } = layout;
    let is_other = stage == Stage::Founding && !layout.is_restoring && fresh != founding;
    if is_other && observed.volumes.values().all(|volume| !volume.bound) {
        plan.steps.clear();
        let why = || "Starting over: the spec changed before any node had a disk".to_owned();
        for &node in observed.pods.keys() {
            plan.step(node, Action::DeletePod, "Discarding", why());
        }
        for &node in observed.roster.keys() {
            for (volume, _) in observed.volumes_of(node).filter(|(_, volume)| !volume.bound) {
                plan.step_on(node, volume, Action::DiscardVolume, "Discarding", why());
            }
        }
    }
    if fresh.replication_factor > founding.replication_factor && !spec.config.contains_key("default.replication.factor")
    {
        plan.warnings.push(format!(
            "The cluster has outgrown its first size: new topics still get a replication factor of {}. \
             Set default.replication.factor and min.insync.replicas in spec.config",
            founding.replication_factor
        ));
    }
    if spec.images.kraftd.is_none() && founding.default_image != defaults.image {
        plan.warnings.push(format!(
            "The nodes run {}, and the operator {}. Set images.kraftd to roll them to it",
            founding.default_image, defaults.image
        ));
    }
}
