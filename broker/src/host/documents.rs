//! Fetches an identity provider's keys, from a file or over HTTP.

use std::io;

use bytes::Bytes;
use kraftd_client::web;
use kraftd_config::{BrokerConfig, Machine};
use kraftd_tools::ThisMachine;
use tokio::task::spawn_blocking;

pub async fn fetch(url: String, trust: Option<BrokerConfig>) -> io::Result<Bytes> {
    if let Some(path) = web::file_of(&url).map(ToOwned::to_owned) {
        return Ok(spawn_blocking(move || ThisMachine.read(&path)).await??.into());
    }
    let load = move || trust.map(|settings| crate::tls::for_tool("provider", &settings)).transpose();
    let trust = spawn_blocking(load).await?.map_err(|error| io::Error::other(format!("{error:#}")))?;
    web::get(&url, trust).await
}
