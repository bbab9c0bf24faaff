//! `kraftd strays`: the replicas that a broker has set aside. It runs beside that broker, and reads its files.

mod copies;
mod records;
mod restore;

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use kraftd_directories::Stray;
use kraftd_log::{Disk, checkpoint};
use kraftd_wire::{NodeId, Uuid};
use serde_json::json;

use crate::output::{Output, Table, note, row, size};
use crate::remote::{Cluster, LoadTls, Target};
use copies::{Copy, List};

#[derive(Subcommand)]
pub enum Action {
    /// Show this broker's stray replicas
    List,
    /// Write the committed records of a topic's strays to a topic again. The strays stay as they are
    ///
    /// Run it on every broker. Each writes the partitions of which it has the most complete copy, and a second run goes
    /// on where the first one stopped.
    Restore {
        #[command(flatten)]
        selection: Selection,
        /// The topic to write to, which must be empty or not exist [default: the strays' own name]
        #[arg(long, value_name = "TOPIC")]
        to: Option<String>,
        /// What `strays list --output json` printed on each broker, one after another; - for standard input
        #[arg(long, value_name = "FILE")]
        lists: Option<PathBuf>,
    },
    /// Delete a topic's strays on this broker, for good
    Discard {
        #[command(flatten)]
        selection: Selection,
        /// Only those of this partition
        #[arg(long)]
        partition: Option<i32>,
        /// Do it. Without this they are only shown
        #[arg(long)]
        execute: bool,
    },
}

#[derive(Args)]
pub struct Selection {
    /// The name of the topic that they were of
    #[arg(long)]
    topic: String,
    /// Its id, if several topics have had that name
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    topic_id: Option<String>,
}

impl Selection {
    fn has(&self, copy: &Copy) -> bool {
        copy.topic == self.topic && (self.topic_id.is_none() || copy.topic_id == self.topic_id)
    }
}

/// This broker's strays, each with what other brokers are told of it.
struct Local {
    broker: NodeId,
    strays: Vec<(Stray, Copy)>,
}

impl Local {
    fn read(disk: &dyn Disk, target: &Target) -> Result<Self> {
        let node =
            target.node.load()?.context("Give --server-config, with the server.properties of the broker here.")?;
        let mut strays = Vec::new();
        for log_dir in &node.log_dirs {
            for stray in Stray::all_in(disk, log_dir).with_context(|| format!("cannot read {}", log_dir.display()))? {
                let topic_id = checkpoint::read_topic_id(disk, &stray.path)?;
                let copy = Copy::of(&stray, node.node_id, topic_id)?;
                strays.push((stray, copy));
            }
        }
        Ok(Self { broker: node.node_id, strays })
    }

    fn list(&self) -> List {
        List { broker: self.broker.0, strays: self.strays.iter().map(|(_, copy)| copy.clone()).collect() }
    }
}

impl Action {
    pub async fn run(self, disk: &dyn Disk, target: &Target, tls: LoadTls) -> Result<()> {
        let mut local = Local::read(disk, target)?;
        match self {
            Self::List if target.output == Output::Json => Ok(target.output.either("", &json!(local.list()))?),
            Self::List => print(&local, target.output),
            Self::Restore { selection, to, lists } => {
                let cluster = Cluster::new(target, tls)?;
                let mut all = lists.as_deref().map(copies::read_lists).transpose()?.unwrap_or_default();
                all.insert(local.broker.0, local.list());
                let to = to.as_deref().unwrap_or(&selection.topic);
                restore::run(&cluster, &local, &all, &selection, to, target.output).await
            }
            Self::Discard { selection, partition, execute } => {
                local.strays.retain(|(_, it)| selection.has(it) && partition.is_none_or(|index| index == it.partition));
                if execute {
                    local.strays.iter().try_for_each(|(stray, _)| discard(disk, stray))?;
                }
                print(&local, target.output)?;
                if !local.strays.is_empty() {
                    note(if execute { "These were deleted." } else { "Nothing was deleted. Add --execute." });
                }
                Ok(())
            }
        }
    }
}

fn print(local: &Local, output: Output) -> Result<()> {
    let mut table = Table::new(&["broker", "topic", "partition", "topicId", "lastEpoch", "start", "end", "size"]);
    for (stray, it) in &local.strays {
        let bytes = size(stray.bytes.try_into().unwrap_or(i64::MAX));
        row!(table, it.broker, it.topic, it.partition, it.topic_id, it.last_epoch, it.start, it.end, bytes);
    }
    Ok(table.print(output, &format!("No strays on broker {}.", local.broker))?)
}

fn discard(disk: &dyn Disk, stray: &Stray) -> Result<()> {
    let _lock = lock(stray)?;
    let unique = Uuid::random(&mut fastrand::Rng::with_seed(restore::name_digest(stray).into()));
    stray.discard(disk, unique).with_context(|| format!("cannot delete {}", stray.path.display()))
}

/// A command in a pod can outlive the `kubectl exec` that started it, and so meet the next one.
fn lock(stray: &Stray) -> Result<File> {
    let path = stray.path.display();
    let directory = File::open(&stray.path).with_context(|| format!("cannot read {path}"))?;
    match directory.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("Another command is at work on {path}. Try again once it has ended."),
        Err(TryLockError::Error(error)) => {
            // NFS cannot lock a directory. Sequence numbers still keep two restores from writing a record twice.
            ensure!(stray.path.is_dir(), "cannot lock {path}: {error}");
            Ok(directory)
        }
        Ok(()) => Ok(directory),
    }
}
