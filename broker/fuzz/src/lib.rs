//! Fuzz targets for what a node reads from sockets and disks. Each takes any bytes, and panics only on a fault of kraftd's.

mod batches;
mod files;
mod input;
mod requests;
mod texts;

use kraftd_sim::Listener;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub static TARGETS: [Target; 5] = [
    Target { name: "broker", run: |input| requests::send(Listener::Broker, input), seeds: input::noise },
    Target { name: "controller", run: |input| requests::send(Listener::Controller, input), seeds: input::noise },
    Target { name: "files", run: files::start_damaged, seeds: input::noise },
    Target { name: "batches", run: batches::validate_and_read, seeds: batches::seeds },
    Target { name: "texts", run: texts::parse, seeds: texts::seeds },
];
