//! Counters, and the HTTP port on which Prometheus and probes read them.

pub mod http;
mod instruments;
mod page;
mod process;

pub use instruments::{Counter, Gauge, Histogram, Stopwatch};
pub use page::{Family, Labels, Page};
