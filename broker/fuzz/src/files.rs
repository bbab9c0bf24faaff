//! A node that starts on a real data directory in which any file may be damaged.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_protocol::{FetchRequest, ListOffsetsRequest, encode_request};
use kraftd_sim::{Listener, Mishap, endure};
use kraftd_wire::Uuid;
use kraftd_wire::batch::crc32c;

use crate::batches::seal;
use crate::input::Input;

const MOST_EDITS: usize = 4;
/// A producer snapshot's version and checksum.
const SNAPSHOT_PREFIX: usize = 6;

/// The directory that the first release wrote, by relative path.
pub static STORED: LazyLock<BTreeMap<PathBuf, Vec<u8>>> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../e2e/stored/0.1.0");
    let (mut files, mut unread) = (BTreeMap::new(), vec![PathBuf::new()]);
    while let Some(path) = unread.pop() {
        match fs::read_dir(root.join(&path)) {
            Ok(entries) => unread.extend(entries.flatten().map(|entry| path.join(entry.file_name()))),
            Err(_) => drop(files.insert(path.clone(), fs::read(root.join(path)).expect("the stored data is there"))),
        }
    }
    files
});

fn value(file: &str, prefix: &str) -> &'static str {
    let text = str::from_utf8(&STORED[Path::new(file)]).expect("it is text");
    text.lines().find_map(|line| line.strip_prefix(prefix)).expect("it has that line")
}

pub fn cluster_id() -> &'static str {
    value("meta.properties", "cluster.id=")
}

pub fn topic_id() -> Uuid {
    value("kept-0/partition.metadata", "topic_id: ").parse().expect("it is an id")
}

pub fn start_damaged(input: &[u8]) {
    let (mut input, mut files) = (Input(input), STORED.clone());
    for _ in 0..=input.below(MOST_EDITS) {
        let Some(name) = files.keys().nth(input.below(files.len())).cloned() else { return };
        if input.rarely(8) {
            files.remove(&name);
        } else if let Some(bytes) = files.get_mut(&name) {
            input.damage(bytes);
            if !input.rarely(4) {
                mend_checksums(&name, bytes);
            }
        }
    }
    // It may refuse to start.
    if let Err(Mishap::Crashed(crash)) = endure(&files, Listener::Broker, reads()) {
        panic!("{crash}");
    }
}

/// Lets the damage reach the parsers behind a checksum.
fn mend_checksums(name: &Path, bytes: &mut [u8]) {
    match name.extension().and_then(|extension| extension.to_str()) {
        Some("log" | "checkpoint") => seal(bytes),
        Some("snapshot") if bytes.len() >= SNAPSHOT_PREFIX => {
            let crc = crc32c(&bytes[SNAPSHOT_PREFIX..]);
            bytes[2..SNAPSHOT_PREFIX].copy_from_slice(&crc.to_be_bytes());
        }
        _ => {}
    }
}

/// Requests that go through the indexes.
fn reads() -> Vec<bytes::Bytes> {
    let fetch = |offset| {
        let fetch_offset = kraftd_wire::Offset(offset);
        let partitions = vec![FetchPartition { fetch_offset, partition_max_bytes: 500, ..Default::default() }];
        let topics = vec![FetchTopic { topic: "kept".to_owned(), partitions, ..Default::default() }];
        encode_request(&FetchRequest { isolation_level: 1, topics, ..Default::default() }, 12, 0, None)
    };
    let look_up = |timestamp| {
        let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
        let topics = vec![ListOffsetsTopic { name: "kept".to_owned(), partitions, ..Default::default() }];
        encode_request(&ListOffsetsRequest { topics, ..Default::default() }, 7, 0, None)
    };
    [0, 4, 9].map(fetch).into_iter().chain([1003, -3].map(look_up)).collect()
}
