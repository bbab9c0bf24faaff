//! What each node is: its pool, its role, its names and its volumes. Nothing else derives any of that from an id.

use std::collections::BTreeMap;

use kraftd_api::{Engine, TOP_LEVEL_POOL};
use kraftd_wire::NodeId;
use serde::{Deserialize, Serialize};

use super::Home;

/// The name of every node's first volume, which has the metadata log.
pub const DATA: &str = "data";
/// The pool of the dedicated controllers.
pub const CONTROLLER_POOL: &str = "controller";
/// New dedicated controllers are numbered from here.
pub const FIRST_CONTROLLER_ID: i32 = 9000;

/// What a node is for as long as it exists. A broker may also be a voter, for a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    Broker,
    Controller,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Broker => "broker",
            Self::Controller => "controller",
        }
    }
}

/// A node. As it is stored, its names hold `{namespace}`, `{cluster}`, `{id}` and `{pod}`, so that a pool's nodes share
/// one entry, and a copy of the cluster gets names of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub pool: String,
    pub role: Role,
    pub engine: Engine,
    /// Its Service has the same name.
    pub pod: String,
    /// What it advertises inside Kubernetes.
    pub host: String,
    /// The volume [`DATA`].
    pub data: Mount,
    /// Its other volumes, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub further: BTreeMap<String, Mount>,
}

/// One of a node's volumes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub claim: String,
    /// Where the pod has it.
    pub path: String,
    /// The log directory within it. Its root may hold `lost+found`.
    pub log: String,
}

impl Mount {
    /// With the names that the operator gives.
    pub fn standard(volume: &str) -> Self {
        let path = match volume {
            DATA => "/var/lib/kraftd".to_owned(),
            _ => format!("/var/lib/kraftd-volumes/{volume}"),
        };
        Self { claim: format!("{volume}-{{pod}}"), path, log: "log".to_owned() }
    }

    /// Its entry in `log.dirs`.
    pub fn directory(&self) -> String {
        format!("{}/{}", self.path, self.log)
    }
}

impl Member {
    /// A node of this pool, with one volume and the names that the operator gives.
    pub fn standard(pool: &str) -> Self {
        Self {
            pool: pool.to_owned(),
            role: if pool == CONTROLLER_POOL { Role::Controller } else { Role::Broker },
            engine: Engine::default(),
            pod: format!("{{cluster}}-{pool}-{{id}}"),
            host: "{pod}.{namespace}.svc".to_owned(),
            data: Mount::standard(DATA),
            further: BTreeMap::new(),
        }
    }

    /// A controller of a ledger that lists no nodes: the first, one from a disk, or one that 0.1.0 wrote.
    pub fn unlisted_controller(node: NodeId) -> Option<Self> {
        (node.0 >= FIRST_CONTROLLER_ID).then(|| Self::standard(CONTROLLER_POOL))
    }

    /// What a node is taken for while nothing says otherwise.
    pub fn unknown() -> Self {
        Self::standard(TOP_LEVEL_POOL)
    }

    /// Gives it a volume of this name, unless it has one.
    pub fn add_volume(&mut self, volume: &str) {
        if volume != DATA {
            self.further.entry(volume.to_owned()).or_insert_with(|| Mount::standard(volume));
        }
    }

    /// With its names filled in.
    pub fn resolve(&self, home: &Home, node: NodeId) -> Self {
        let place = |pattern: &str| {
            let named = pattern.replace("{namespace}", &home.namespace).replace("{cluster}", &home.cluster);
            named.replace("{id}", &node.to_string())
        };
        let pod = place(&self.pod);
        let fill = |pattern: &str| place(pattern).replace("{pod}", &pod);
        let mount = |it: &Mount| Mount { claim: fill(&it.claim), path: fill(&it.path), log: fill(&it.log) };
        Self {
            pool: self.pool.clone(),
            role: self.role,
            engine: self.engine,
            host: fill(&self.host),
            data: mount(&self.data),
            further: self.further.iter().map(|(name, it)| (name.clone(), mount(it))).collect(),
            pod,
        }
    }

    /// All its volumes, in the order of `log.dirs`.
    pub fn volumes(&self) -> impl Iterator<Item = (&str, &Mount)> {
        [(DATA, &self.data)].into_iter().chain(self.further.iter().map(|(name, mount)| (name.as_str(), mount)))
    }
}

pub type Roster = BTreeMap<NodeId, Member>;

/// Stores equal members once, since every claim holds a copy.
pub mod grouped {
    use serde::{Deserializer, Serializer};

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Group {
        ids: Vec<i32>,
        #[serde(flatten)]
        member: Member,
    }

    pub fn serialize<S: Serializer>(roster: &Roster, serializer: S) -> Result<S::Ok, S::Error> {
        let mut groups = Vec::<Group>::new();
        for (node, member) in roster {
            match groups.iter_mut().find(|group| group.member == *member) {
                Some(group) => group.ids.push(node.0),
                None => groups.push(Group { ids: vec![node.0], member: member.clone() }),
            }
        }
        groups.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Roster, D::Error> {
        let groups = Vec::<Group>::deserialize(deserializer)?;
        Ok(groups.iter().flat_map(|group| group.ids.iter().map(|&id| (NodeId(id), group.member.clone()))).collect())
    }
}
