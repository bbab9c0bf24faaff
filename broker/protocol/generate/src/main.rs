//! Writes the protocol's field tables from the specs in Apache Kafka's jars, or checks that they are current.

mod spec;
mod table;

use std::path::Path;

use anyhow::{Result, bail, ensure};

const KAFKA_VERSION: &str = "4.4.0";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (check, libs) = match arguments.as_slice() {
        [flag, libs] if flag == "--check" => (true, libs),
        [libs] if !libs.starts_with('-') => (false, libs),
        _ => bail!("usage: kraftd-protocol-generate [--check] FOLDER, with the jars of Apache Kafka {KAFKA_VERSION}"),
    };
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../src/generated");
    for (name, text) in table::files(&spec::read(Path::new(libs), KAFKA_VERSION)?)? {
        let path = folder.join(&name);
        if std::fs::read_to_string(&path).is_ok_and(|current| current == text) {
            continue;
        }
        ensure!(!check, "{name} is out of date. Run: cargo run -p kraftd-protocol-generate -- {libs}");
        std::fs::write(path, text)?;
    }
    Ok(())
}
