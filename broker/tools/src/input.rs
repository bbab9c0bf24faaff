//! The text files that the tools are given: JSON, and passwords.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark. `-` is standard input, which is how a file gets into
/// a pod.
pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    let read = match path.to_str() {
        Some("-") => io::stdin().take(MAX_FILE_BYTES).read_to_end(&mut bytes),
        _ => File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)),
    };
    let length = read.with_context(|| format!("cannot read {name}"))?;
    ensure!((length as u64) < MAX_FILE_BYTES, "{name} is too large: the limit is {} MiB.", MAX_FILE_BYTES >> 20);
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{name} has bytes that are not {}. Save it as UTF-8.", encoding.name());
    Ok(text.into_owned())
}
