//! The world's log directories: which replica is on which volume, and what a broker does when one is missing.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::{NodeId, TopicPartition};

use super::world::World;
use crate::observe::{Directory, Disk, Room, Space};
use crate::settings::SHUFFLE_RATE;
use crate::volume::{DATA, Further, Holding, Logs, Mount, Order, Stamp, State};

type Key = (NodeId, String);

#[derive(Default)]
pub struct Directories {
    /// What the further volumes are formatted with.
    pub stamps: BTreeMap<Key, Stamp>,
    /// They answer nothing but errors.
    pub failed: BTreeSet<Key>,
    pub with_strays: BTreeSet<Key>,
    /// Those that are not nearly empty.
    pub rooms: BTreeMap<Key, Room>,
    pub cordoned: BTreeMap<NodeId, Vec<String>>,
    /// The replicas that were made anew for lack of their volume.
    pub rebuilt: usize,
    /// Each replica's volume, and the directory id that it had when the replica came there.
    homes: BTreeMap<(NodeId, TopicPartition), (String, Option<String>)>,
    arriving: BTreeMap<(NodeId, TopicPartition), String>,
    pub served_with: BTreeMap<NodeId, Vec<String>>,
}

pub fn key(node: i32, volume: &str) -> Key {
    (NodeId(node), volume.to_owned())
}

fn path(volume: &str) -> String {
    Mount::standard(volume).directory()
}

fn volume_at(path: &str) -> String {
    path.strip_prefix("/var/lib/kraftd-volumes/").map_or(DATA, |rest| rest.trim_end_matches("/log")).to_owned()
}

impl World {
    /// The volumes in a pod's `log.dirs`.
    fn named(&self, node: NodeId) -> Vec<String> {
        self.pods.get(&node).iter().flat_map(|pod| &pod.log_dirs).map(|path| volume_at(path)).collect()
    }

    fn id_of(&self, node: NodeId, volume: &str) -> Option<String> {
        self.directories.stamps.get(&(node, volume.to_owned())).map(|stamp| stamp.directory_id.clone())
    }

    fn online(&self, node: NodeId) -> Vec<String> {
        let is_online = |volume: &String| match self.pods[&node].order.as_ref() {
            _ if volume == DATA => true,
            Some(Order::Serve { further, .. }) => {
                let vouched = further.get(volume).and_then(|it| it.directory_id.clone());
                let has_failed = self.directories.failed.contains(&(node, volume.clone()));
                vouched.is_some() && vouched == self.id_of(node, volume) && !has_failed
            }
            _ => false,
        };
        self.named(node).into_iter().filter(is_online).collect()
    }

    /// How many replicas each of a broker's volumes has.
    pub fn shelved(&self, node: i32) -> Vec<usize> {
        self.named(NodeId(node)).iter().map(|volume| self.held(NodeId(node), volume).count()).collect()
    }

    pub fn held<'a>(&'a self, node: NodeId, volume: &'a str) -> impl Iterator<Item = &'a TopicPartition> {
        let home = (volume.to_owned(), self.id_of(node, volume));
        self.directories
            .homes
            .iter()
            .filter(move |((of, _), at)| *of == node && **at == home)
            .map(|((_, name), _)| name)
    }

    /// The replicas of running brokers that lie on no volume which is online.
    pub fn offline_replicas(&self) -> BTreeSet<(NodeId, TopicPartition)> {
        let ready = self.pods.keys().filter(|&&node| self.is_ready(node) && self.further.contains_key(&node));
        let online = BTreeMap::from_iter(ready.map(|&node| {
            (node, Vec::from_iter(self.online(node).into_iter().map(|it| (it.clone(), self.id_of(node, &it)))))
        }));
        let offline = self
            .directories
            .homes
            .iter()
            .filter(|((node, _), home)| online.get(node).is_some_and(|it| !it.contains(home)));
        offline.map(|(replica, _)| replica.clone()).collect()
    }

    /// Brokers make the replicas that they lack. One that misses no directory takes a replica without a log for new.
    pub fn shelve(&mut self) {
        let hosted = self.partitions.iter().flat_map(|it| it.replicas.iter().map(|&node| (node, it.name.clone())));
        let hosted = Vec::from_iter(hosted);
        let is_known = |replica| self.directories.homes.contains_key(replica);
        if hosted.len() != self.directories.homes.len() || !hosted.iter().all(is_known) {
            let hosted = BTreeSet::from_iter(&hosted);
            self.directories.homes.retain(|replica, _| hosted.contains(replica));
            self.directories.arriving.retain(|replica, _| hosted.contains(replica));
        }
        for (node, name) in self.offline_replicas() {
            if self.online(node) == self.named(node) {
                let partition = self.partitions.iter_mut().find(|it| it.name == name).unwrap();
                assert!(
                    partition.isr != [node] || self.kafka.may_lose_records,
                    "{node} would lead {name} with no records"
                );
                partition.isr.retain(|&replica| replica != node || self.kafka.may_lose_records);
                self.directories.homes.remove(&(node, name));
                self.directories.rebuilt += 1;
            }
        }
        for replica in hosted {
            let node = replica.0;
            if self.is_ready(node) && !self.directories.homes.contains_key(&replica) {
                let volumes = self.online(node).into_iter();
                let volume =
                    volumes.min_by_key(|it| (self.is_cordoned(node, it), self.held(node, it).count())).unwrap();
                self.directories.homes.insert(replica, (volume.clone(), self.id_of(node, &volume)));
            }
        }
    }

    fn is_cordoned(&self, node: NodeId, volume: &str) -> bool {
        self.kafka.cordoned.contains(&node)
            || self.directories.cordoned.get(&node).is_some_and(|it| it.contains(&path(volume)))
    }

    pub fn cordon(&mut self, node: NodeId, paths: &[String]) {
        self.kafka.cordoned.remove(&node);
        self.directories.cordoned.remove(&node);
        if paths == ["*"] {
            self.kafka.cordoned.insert(node);
        } else if !paths.is_empty() {
            assert!(paths.iter().all(|path| self.pods[&node].log_dirs.contains(path)), "Kafka refuses {paths:?}");
            self.directories.cordoned.insert(node, paths.to_vec());
        }
    }

    pub fn shuffle(&mut self, node: NodeId, moves: &[(TopicPartition, String)]) {
        assert!(self.kafka.defaults.contains_key(SHUFFLE_RATE), "the moves are not throttled");
        for (name, path) in moves {
            let volume = volume_at(path);
            assert!(self.online(node).contains(&volume) && !self.is_cordoned(node, &volume), "Kafka refuses {path}");
            let is_there = self.held(node, &volume).any(|held| held == name);
            match is_there {
                true => self.directories.arriving.remove(&(node, name.clone())),
                false => self.directories.arriving.insert((node, name.clone()), volume),
            };
        }
    }

    /// Moves between volumes get further, a third of them at a time.
    pub fn copy_between_volumes(&mut self) {
        for ((node, name), volume) in self.directories.arriving.clone() {
            if self.is_ready(node) && !self.kafka.moves_stall && (i64::from(name.partition) + self.ticks) % 3 == 0 {
                let replica = (node, name);
                self.directories.arriving.remove(&replica);
                if self.online(node).contains(&volume) && !self.offline_replicas().contains(&replica) {
                    self.directories.homes.insert(replica, (volume.clone(), self.id_of(node, &volume)));
                }
            }
        }
    }

    pub fn spaces(&self, node: NodeId) -> Vec<Space> {
        let usable_bytes = if self.kafka.full.contains(&node) { 0 } else { 10 << 30 };
        let usual = Room { total_bytes: 10 << 30, usable_bytes, ..Room::default() };
        let space = |volume: String| {
            let room = self.directories.rooms.get(&(node, volume.clone())).copied().unwrap_or(usual);
            Space { path: path(&volume), room: self.online(node).contains(&volume).then_some(room) }
        };
        self.named(node).into_iter().map(space).collect()
    }

    pub fn disk(&self, node: NodeId) -> Disk {
        let filled = BTreeSet::from_iter(self.partitions.iter().filter(|it| it.isr.contains(&node)).map(|it| &it.name));
        let directory = |volume: String| {
            let size = |name: &TopicPartition| {
                (name.clone(), if filled.contains(name) { self.kafka.replica_bytes } else { 0 })
            };
            let arriving = self.directories.arriving.iter().filter(|((of, _), to)| *of == node && **to == volume);
            let directory = Directory {
                cordoned: self.is_cordoned(node, &volume),
                total_bytes: Some(10 << 30),
                free_bytes: self.kafka.free_bytes,
                sizes: self.held(node, &volume).map(size).collect(),
                arriving: arriving.map(|((_, name), _)| name.clone()).collect(),
            };
            (path(&volume), directory)
        };
        Disk(self.online(node).into_iter().map(directory).collect())
    }

    /// The agent formats and inspects the further volumes. False if its order counts on one that is not there.
    pub fn tend_further_volumes(&mut self, node: NodeId, order: &Order) -> bool {
        let names = self.names();
        let mut report = Further {
            served_with: self.directories.served_with.get(&node).cloned().unwrap_or_default(),
            ..Further::default()
        };
        for volume in self.named(node).into_iter().skip(1) {
            let key = (node, volume.clone());
            if !self.pods[&node].claims.contains(&names.mount(node, &volume).claim) {
                continue;
            }
            if let Order::FormatSome { founding, directories } = order
                && directories.contains(&path(&volume))
                && !self.directories.stamps.contains_key(&key)
            {
                let state = self.further[&node][&volume].state();
                assert!(
                    matches!(state, Some(State::Granted | State::Retired { .. })),
                    "{key:?} is formatted as {state:?}"
                );
                let directory_id = format!("{volume}-{}", self.ticks);
                let stamp = Stamp { cluster_id: founding.cluster_id.clone(), node_id: node.0, directory_id };
                self.directories.stamps.insert(key.clone(), stamp);
            }
            let holding = match self.directories.stamps.get(&key).cloned() {
                _ if self.directories.failed.contains(&key) => Holding::Unusable("cannot be read".to_owned()),
                None => Holding::Empty,
                Some(stamp) if self.held(node, &volume).next().is_some() => Holding::Formatted(stamp, Logs::Replicas),
                Some(stamp) if self.directories.with_strays.contains(&key) => Holding::Formatted(stamp, Logs::Strays),
                Some(stamp) => Holding::Formatted(stamp, Logs::None),
            };
            report.holdings.insert(path(&volume), holding);
            if !self.disks.contains_key(&node) {
                report.replicas.insert(path(&volume), self.held(node, &volume).map(ToString::to_string).collect());
            }
        }
        let Order::Serve { further, .. } = order else {
            self.pod(node.0).further = report;
            return true;
        };
        let is_as_ordered =
            further.iter().all(|(name, it)| it.directory_id.is_none() || self.online(node).contains(name));
        match is_as_ordered && self.disks.contains_key(&node) {
            true => drop(self.directories.served_with.insert(node, further.keys().cloned().collect())),
            false => self.pod(node.0).further = report,
        }
        is_as_ordered
    }

    pub fn is_on_further_volume(&self, node: NodeId, name: &TopicPartition) -> bool {
        let home = self.directories.homes.get(&(node, name.clone()));
        home.is_some_and(|(volume, _)| volume != DATA)
    }

    pub fn wipe_volume(&mut self, node: i32, volume: &str) {
        self.directories.stamps.remove(&key(node, volume));
        self.crash(node);
    }

    pub fn lose_volume(&mut self, node: i32, volume: &str) {
        self.further.entry(NodeId(node)).or_default().remove(volume);
        self.pods.remove(&NodeId(node));
        self.directories.failed.remove(&key(node, volume));
        self.wipe_volume(node, volume);
    }

    pub fn assert_volume_is_spare(&self, node: NodeId, volume: &str) {
        for name in self.held(node, volume) {
            let is_last = self.partitions.iter().any(|it| it.name == *name && it.isr == [node]);
            assert!(!is_last || self.kafka.may_lose_records, "{volume} of node {node} has the last copy of {name}");
        }
    }
}
