//! A directory as the store of a tiered cluster, with settings that serve kraftd and Apache Kafka alike.

use std::path::{Path, PathBuf};
use std::process::Command;

use futures::TryStreamExt;
use kraftd_config::{PLUG_IN_BACKENDS, PLUG_IN_CLASS};
use kraftd_remote::store::{Location, Store};

use crate::seaweedfs::block_on;
use crate::{Builder, Scratch, apache_kafka, run};

/// ListOffsets' times for the first local offset, the last tiered one, and the first that is not yet tiered.
pub const EARLIEST_LOCAL: i64 = -4;
pub const LATEST_TIERED: i64 = -5;
pub const EARLIEST_PENDING: i64 = -6;

/// Turns tiering on, with a small topic for its metadata and short intervals. The store is the caller's to name.
pub fn quickly(builder: Builder) -> Builder {
    builder
        .set("remote.log.storage.system.enable", true)
        .set("remote.log.storage.manager.class.name", PLUG_IN_CLASS)
        .set("remote.log.metadata.manager.listener.name", "PLAINTEXT")
        .set("remote.log.manager.task.interval.ms", 200)
        .set("log.retention.check.interval.ms", 200)
        .set("log.initial.task.delay.ms", 200)
        .set("rlmm.config.remote.log.metadata.topic.num.partitions", 3)
        .set("rlmm.config.remote.log.metadata.topic.replication.factor", 1)
        .set("rlmm.config.remote.log.metadata.topic.min.isr", 1)
        .set("rsm.config.chunk.size", 100_000)
}

/// The keys of a store's objects, in order, apart from the record of its owner.
pub fn objects_in(store: &dyn Store) -> Vec<String> {
    let listed = block_on(store.list("").map_ok(|object| object.key).try_collect());
    let mut keys: Vec<String> = listed.expect("the store lists its objects");
    keys.retain(|key| !key.contains("kraftd-owner/"));
    keys.sort();
    keys
}

/// Drop it after the cluster that uses it.
pub struct Directory {
    root: PathBuf,
    scratch: Scratch,
}

impl Directory {
    pub fn create() -> Self {
        let scratch = Scratch::create();
        let root = scratch.path().join("bucket");
        std::fs::create_dir(&root).expect("the scratch directory can be written");
        Self { root, scratch }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// As [`quickly`], with this as the store.
    pub fn serve(&self, builder: Builder) -> Builder {
        quickly(builder)
            .set(
                "remote.log.storage.manager.class.path",
                format!("{}/*", run(&mut apache_kafka::tool("plug-in")).trim()),
            )
            .set("rsm.config.storage.backend.class", format!("{PLUG_IN_BACKENDS}filesystem.FileSystemStorage"))
            .set("rsm.config.storage.root", self.root.display())
    }

    /// Lists a new key pair. It is used once `rsm.config.encryption.enabled` is set.
    pub fn with_key_pair(&self, builder: Builder) -> Builder {
        let private = run(Command::new("openssl").args(["genpkey", "-quiet", "-algorithm", "RSA"]));
        let private = self.scratch.write("private.pem", &private);
        let public = run(Command::new("openssl").args(["pkey", "-pubout", "-in", &private]));
        builder
            .set("rsm.config.encryption.key.pair.id", "Pair1")
            .set("rsm.config.encryption.key.pairs", "Pair1")
            .set("rsm.config.encryption.key.pairs.Pair1.private.key.file", private)
            .set("rsm.config.encryption.key.pairs.Pair1.public.key.file", self.scratch.write("public.pem", &public))
    }

    pub fn objects(&self) -> Vec<String> {
        let store = kraftd_store::open(&Location::new(format!("file://{}", self.root.display())));
        objects_in(&*store.expect("the directory exists"))
    }
}
