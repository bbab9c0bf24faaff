//! Moves replicas between one broker's volumes: off those that leave, and onto one that is new.
//!
//! Each look plans anew from where the replicas are. The ledger remembers only which brokers to look at.

use kraftd_wire::{NodeId, TopicPartition};

use super::draft::Draft;
use super::further::REMOVING;
use super::{Plan, REBALANCING, Request};
use crate::model::layout::Layout;
use crate::names::first_few;
use crate::note::Note;
use crate::observe::{Directory, Disk, Metadata, Observed, Volume};
use crate::settings::{CORDONED, CORDONS_SINCE, SHUFFLE_RATE};

/// So many of a broker's replicas move at once.
const BATCH: usize = 50;
/// Volumes are even once the emptiest has this share of the load of the fullest.
const EVEN: f64 = 0.9;

type Moves = Vec<(TopicPartition, String)>;

/// The log directories that a broker has served from, and is to give up.
fn leaving(broker: NodeId, layout: &Layout, observed: &Observed) -> Vec<String> {
    let member = layout.names.node(broker);
    let leaves =
        |name: &str| !layout.wants_volume(broker, name) && observed.volume(broker, name).is_some_and(Volume::is_formed);
    member.volumes().filter(|(name, _)| leaves(name)).map(|(_, mount)| mount.directory()).collect()
}

fn holds_replicas(directory: &Directory) -> bool {
    !directory.sizes.is_empty() || !directory.arriving.is_empty()
}

/// Whether a broker has volumes that are to leave, and needs only a restart for that.
pub fn is_drained(broker: NodeId, layout: &Layout, observed: &Observed) -> bool {
    let disk = observed.metadata.as_ref().ok().and_then(|metadata| metadata.disks.get(&broker));
    // A cordon that names no entry of `log.dirs` is invalid.
    let is_clear = |path| disk.and_then(|disk| disk.0.get(path)).is_some_and(|it| !holds_replicas(it) && !it.cordoned);
    let leaving = leaving(broker, layout, observed);
    !leaving.is_empty() && leaving.iter().all(is_clear)
}

pub fn steer(layout: &Layout, observed: &Observed, draft: &mut Draft, plan: &mut Plan) {
    // A broker that leaves is drained as a whole, and its cordon is then the drain's.
    draft.next.shuffling.retain(|broker| layout.wanted_brokers.contains(broker));
    for &broker in &layout.wanted_brokers {
        let leaving = leaving(broker, layout, observed);
        let is_noted = layout.ledger.shuffling.contains(&broker);
        if leaving.is_empty() && !is_noted {
            continue;
        }
        let shuffler = Shuffler { layout, broker, leaving };
        let progress = match observed.metadata.as_ref().ok().filter(|_| is_noted && draft.is_agreed) {
            Some(metadata) => shuffler.go_on(metadata, plan),
            None => Some("waiting to look at them".to_owned()),
        };
        let Some(progress) = progress else {
            draft.next.shuffling.remove(&broker);
            continue;
        };
        draft.next.shuffling.insert(broker);
        let message = format!("The volumes of {}: {progress}", layout.names.pod(broker));
        if !shuffler.leaving.is_empty() {
            plan.wait(REMOVING, message.clone());
        }
        plan.rebalancing.get_or_insert(Note::new(REBALANCING, message));
    }
}

struct Shuffler<'a> {
    layout: &'a Layout,
    broker: NodeId,
    leaving: Vec<String>,
}

impl Shuffler<'_> {
    /// Takes the next step, and says how things stand. `None` once nothing is left to do.
    fn go_on(&self, metadata: &Metadata, plan: &mut Plan) -> Option<String> {
        let Self { layout, broker, .. } = *self;
        let name = layout.names.pod(broker);
        let member = layout.names.node(broker);
        let has_all = layout.stated_volumes(broker).iter().all(|volume| member.further.contains_key(&volume.name));
        let is_whole = |disk: &&Disk| has_all && layout.log_dirs(broker).iter().all(|path| disk.0.contains_key(path));
        let Some(disk) =
            metadata.disks.get(&broker).filter(is_whole).filter(|_| !layout.ledger.draining.contains(&broker))
        else {
            return Some("waiting until it serves from all of them".to_owned());
        };
        if disk.is_cordoned() {
            if !self.leaving.is_empty() {
                plan.stall("BrokerCordoned", format!("{name} cannot empty a volume. Remove its cordoned.log.dirs"));
            }
            return (!self.leaving.is_empty()).then(|| "all are cordoned".to_owned());
        }
        let reason = if self.leaving.is_empty() { REBALANCING } else { REMOVING };
        let is_draining = self.leaving.iter().any(|path| holds_replicas(&disk.0[path]));
        let cordons = if is_draining && metadata.version >= CORDONS_SINCE { &self.leaving[..] } else { &[] };
        // One that names a volume which has gone shows on no directory.
        let is_stale =
            cordons.is_empty() && metadata.overrides.get(&broker).is_some_and(|it| it.contains_key(CORDONED));
        if is_stale || disk.0.iter().any(|(path, directory)| directory.cordoned != cordons.contains(path)) {
            let why = match cordons.is_empty() {
                true => format!("Uncordoning the volumes of {name}"),
                false => format!("Cordoning the volumes that leave {name}"),
            };
            plan.ask(broker, Request::Cordon(cordons.to_vec()), reason, why);
            return Some("changing their cordons".to_owned());
        }
        let staying = || disk.0.iter().filter(|(path, _)| !self.leaving.contains(path));
        let under_way: usize = staying().map(|(_, directory)| directory.arriving.len()).sum();
        let is_jammed = staying().any(|(_, it)| !it.arriving.is_empty() && it.free_bytes == Some(0));
        let moves = match under_way {
            _ if is_jammed && is_draining => None,
            _ if is_jammed => Some(cancellations(disk, staying().map(|(_, directory)| directory))),
            1.. => return Some(format!("{under_way} replicas are moving")),
            0 if is_draining => Shelves::of(disk, &self.leaving).drain(disk, &self.leaving),
            0 if !self.leaving.is_empty() => {
                return Some("those that leave are empty, and go at its restart".to_owned());
            }
            0 if layout.spec.rebalance.is_enabled() => Some(Shelves::of(disk, &[]).spread()),
            0 => Some(Moves::new()),
        };
        let Some(moves) = moves else {
            plan.stall(
                "NoRoom",
                format!("The volumes that stay with {name} have no room for what leaves. Raise their size"),
            );
            return Some("they have no room".to_owned());
        };
        let progress = (!moves.is_empty()).then(|| format!("{} replicas are about to move", moves.len()))?;
        if metadata.defaults.contains_key(SHUFFLE_RATE) {
            let why = format!("Moving {} between the volumes of {name}", first_few(moves.iter().map(|(it, _)| it)));
            plan.ask(broker, Request::Shuffle(moves), reason, why);
        }
        Some(progress)
    }
}

/// Naming the directory that a replica is in cancels its move to one of these.
fn cancellations<'a>(disk: &Disk, targets: impl Iterator<Item = &'a Directory>) -> Moves {
    let home =
        |name| disk.0.iter().find(|(_, directory)| directory.sizes.contains_key(name)).map(|(path, _)| path.clone());
    targets.flat_map(|target| &target.arriving).filter_map(|name| Some((name.clone(), home(name)?))).collect()
}

/// A volume that stays, while moves are planned.
struct Shelf<'a> {
    path: &'a str,
    capacity: f64,
    load: f64,
    free_bytes: u64,
    /// Those that could still move, the largest first.
    replicas: Vec<(&'a TopicPartition, u64)>,
}

impl Shelf<'_> {
    fn fill_with(&self, weight: f64) -> f64 {
        (self.load + weight) / self.capacity
    }
}

struct Shelves<'a> {
    shelves: Vec<Shelf<'a>>,
    /// What a replica weighs beside its bytes, so that empty ones are spread too.
    tare: f64,
    moves: Moves,
}

fn largest_first<'a>(directories: impl Iterator<Item = &'a Directory>) -> Vec<(&'a TopicPartition, u64)> {
    let mut replicas = Vec::from_iter(directories.flat_map(|it| &it.sizes).map(|(name, &bytes)| (name, bytes)));
    replicas.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    replicas
}

impl<'a> Shelves<'a> {
    fn of(disk: &'a Disk, leaving: &[String]) -> Self {
        let all = largest_first(disk.0.values());
        let mean = all.iter().map(|(_, bytes)| *bytes as f64).sum::<f64>() / all.len().max(1) as f64;
        let tare = 1.0 + mean / 8.0;
        let shelf = |(path, directory): (&'a String, &'a Directory)| Shelf {
            path,
            capacity: directory.total_bytes.unwrap_or(0).max(1) as f64,
            load: directory.sizes.values().map(|&bytes| bytes as f64 + tare).sum(),
            free_bytes: directory.free_bytes.unwrap_or(u64::MAX),
            replicas: largest_first([directory].into_iter()),
        };
        let shelves = disk.0.iter().filter(|(path, _)| !leaving.contains(path)).map(shelf).collect();
        Self { shelves, tare, moves: Moves::new() }
    }

    fn put(&mut self, to: usize, (name, bytes): (&TopicPartition, u64)) {
        let shelf = &mut self.shelves[to];
        shelf.load += bytes as f64 + self.tare;
        shelf.free_bytes = shelf.free_bytes.saturating_sub(bytes);
        self.moves.push((name.clone(), shelf.path.to_owned()));
    }

    /// The next moves off the leaving directories. `None` if there is no room for all that they hold.
    fn drain(mut self, disk: &Disk, leaving: &[String]) -> Option<Moves> {
        let leaving = || leaving.iter().filter_map(|path| disk.0.get(path));
        self.moves = cancellations(disk, leaving());
        self.moves.retain(|(_, home)| self.shelves.iter().any(|shelf| shelf.path == home));
        for (name, bytes) in largest_first(leaving()) {
            let fill = |at: &usize| self.shelves[*at].fill_with(bytes as f64 + self.tare);
            let roomy = (0..self.shelves.len()).filter(|&at| self.shelves[at].free_bytes > bytes);
            self.put(roomy.min_by(|a, b| fill(a).total_cmp(&fill(b)))?, (name, bytes));
        }
        self.moves.truncate(BATCH);
        Some(self.moves)
    }

    /// The next moves towards volumes that are equally full. None leaves its target the fuller, so none is undone.
    fn spread(mut self) -> Moves {
        while self.moves.len() < BATCH {
            self.shelves.sort_by(|a, b| a.fill_with(0.0).total_cmp(&b.fill_with(0.0)));
            let Some((from, at)) = (1..self.shelves.len()).rev().find_map(|from| Some((from, self.fitting(from)?)))
            else {
                break;
            };
            let replica = self.shelves[from].replicas.remove(at);
            self.shelves[from].load -= replica.1 as f64 + self.tare;
            self.put(0, replica);
        }
        self.moves
    }

    /// The place of a shelf's largest replica that should go to the first.
    fn fitting(&self, from: usize) -> Option<usize> {
        let [source, target] = [from, 0].map(|at| &self.shelves[at]);
        let fits = |(_, bytes): &(_, u64)| {
            let weight = *bytes as f64 + self.tare;
            target.fill_with(weight) <= source.fill_with(-weight) * (1.0 + 1e-9) && *bytes < target.free_bytes / 2
        };
        source.replicas.iter().position(fits).filter(|_| target.fill_with(0.0) < EVEN * source.fill_with(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Directories of these capacities, the first of which has replicas of these sizes.
    fn disk(capacities: &[u64], sizes: &[u64]) -> Disk {
        let directory = |(at, &total): (usize, &u64)| {
            let held =
                sizes.iter().zip(0..).filter(|_| at == 0).map(|(&size, it)| (TopicPartition::new("t", it), size));
            let free_bytes = Some(total - held.clone().map(|(_, size)| size).sum::<u64>());
            (
                at.to_string(),
                Directory { total_bytes: Some(total), free_bytes, sizes: held.collect(), ..Directory::default() },
            )
        };
        Disk(capacities.iter().enumerate().map(directory).collect())
    }

    /// Each directory's bytes and replicas, once `plan` has no more moves.
    fn ending(mut disk: Disk, plan: impl Fn(&Disk) -> Moves) -> Vec<(u64, usize)> {
        let mut moved = std::collections::BTreeSet::new();
        while let moves @ [_, ..] = &plan(&disk)[..] {
            for (name, path) in moves {
                let size = disk.0.values_mut().find_map(|directory| directory.sizes.remove(name)).unwrap();
                disk.0.get_mut(path).unwrap().sizes.insert(name.clone(), size);
                assert!(moved.insert(name.clone()), "{name} moves twice");
            }
        }
        disk.0.values().map(|directory| (directory.sizes.values().sum(), directory.sizes.len())).collect()
    }

    #[test]
    fn replicas_are_spread_by_the_volumes_sizes_and_empty_ones_by_count() {
        let spread =
            |capacities: &[u64], sizes: &[u64]| ending(disk(capacities, sizes), |it| Shelves::of(it, &[]).spread());
        assert_eq!(spread(&[9000, 9000], &[0; 6]), [(0, 3), (0, 3)]);
        assert_eq!(spread(&[9000, 27000], &[100; 8]), [(200, 2), (600, 6)]);
        assert_eq!(spread(&[9000, 9000], &[1000, 10, 10, 10]), [(1000, 1), (30, 3)]);
        assert_eq!(spread(&[9000, 9000], &[1000]), [(1000, 1), (0, 0)]);
        assert!(spread(&[9000; 3], &[10; 300]).iter().all(|(_, replicas)| (93..=107).contains(replicas)));
    }

    #[test]
    fn a_drain_begins_only_if_all_that_leaves_has_room() {
        let leaving = ["0".to_owned()];
        let drain = |disk: &Disk| Shelves::of(disk, &leaving).drain(disk, &leaving);
        assert_eq!(
            ending(disk(&[9000, 700, 700], &[10; 120]), |it| drain(it).unwrap()),
            [(0, 0), (600, 60), (600, 60)]
        );
        assert_eq!(drain(&disk(&[9000, 1100], &[10; 120])), None);
    }
}
