//! Writes the protocol's field tables from the specs in Apache Kafka's jars, or checks that they are current.

mod spec;
mod table;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Parser;

const KAFKA_VERSION: &str = "4.4.0";

/// Writes the protocol's field tables from the specs in Apache Kafka's jars
#[derive(Parser)]
struct CommandLine {
    /// Only check that the tables are current
    #[arg(long)]
    check: bool,
    #[arg(value_name = "FOLDER", help = format!("The folder with the jars of Apache Kafka {KAFKA_VERSION}"))]
    libs: PathBuf,
}

fn main() -> Result<()> {
    let CommandLine { check, libs } = CommandLine::parse();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../src/generated");
    for (name, text) in table::files(&spec::read(&libs, KAFKA_VERSION)?)? {
        let path = folder.join(&name);
        if std::fs::read_to_string(&path).is_ok_and(|current| current == text) {
            continue;
        }
        ensure!(!check, "{name} is out of date. Run: cargo run -p kraftd-protocol-generate -- {}", libs.display());
        std::fs::write(path, text)?;
    }
    Ok(())
}
