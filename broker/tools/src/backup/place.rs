//! The flags that name a backup and one of its restore points, and how progress through it is shown.

use anyhow::{Context, Result};
use clap::Args;
use kraftd_backup::{Archive, Progress};
use kraftd_remote::store::Location;

use crate::output::size;
use crate::{input, progress};

#[derive(Args)]
pub struct Place {
    /// s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH or file:///DIRECTORY, with that cloud's usual variables
    #[arg(long, value_name = "URL")]
    url: String,
    /// An option of the store, such as endpoint=URL or region=NAME; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    store_option: Vec<String>,
}

impl Place {
    pub fn open(&self) -> Result<Archive> {
        let mut location = Location::new(&self.url);
        for option in &self.store_option {
            // The parser of flags would repeat the text, which may be a secret.
            let (name, value) = option.split_once('=').context("--store-option takes NAME=VALUE.")?;
            location = location.with(name, value);
        }
        Ok(Archive::new(kraftd_store::open(&location)?))
    }
}

#[derive(Args)]
pub struct Point {
    #[command(flatten)]
    pub place: Place,
    /// Use the newest restore point up to this time, which is UTC unless it says otherwise [default: the latest]
    #[arg(long, value_name = "TIME", value_parser = input::time_ms)]
    pub time: Option<i64>,
}

pub fn show_progress(work: &'static str) -> impl Fn(Progress) {
    move |Progress { done_bytes, total_bytes }| {
        let [done, total] = [done_bytes, total_bytes].map(|bytes| size(bytes.cast_signed()));
        progress::part(done_bytes, total_bytes, format!("{work}: {done} of {total}"));
    }
}
