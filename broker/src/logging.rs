//! The log: a line for each event that a person could act on, on standard error.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};

use kraftd_node::{LOG_LEVELS, ROOT_LOGGER};
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

/// The loggers that `kafka-configs` shows, beside those named at the start. One covers every module that it begins.
const LOGGERS: [&str; 11] = [
    ROOT_LOGGER,
    "kraftd",
    "kraftd_controller",
    "kraftd_coordinator",
    "kraftd_log",
    "kraftd_node",
    "kraftd_node::control",
    "kraftd_node::logdirs",
    "kraftd_node::replicas",
    "kraftd_node::security",
    "kraftd_raft",
];

/// The loggers that have a level of their own.
type Levels = BTreeMap<String, &'static str>;

static LOG: Mutex<Option<(Levels, reload::Handle<Targets, Registry>)>> = Mutex::new(None);

/// How lines are written.
#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// The flags that shape the log.
#[derive(Debug, clap::Args)]
pub struct Flags {
    /// What is logged: error, warn, info or debug, and MODULE=LEVEL for exceptions [default: info; for dev, warn]
    #[arg(long, global = true, env = "KRAFTD_LOG", value_name = "FILTER", value_parser = filter)]
    log: Option<Levels>,
    /// How it is written
    #[arg(long, global = true, env = "KRAFTD_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

impl Flags {
    /// Starts the log, and makes any panic end the process: a broken invariant must not leave half a node running.
    pub fn start(&self, default_level: &'static str) {
        let mut levels = self.log.clone().unwrap_or_default();
        levels.entry(ROOT_LOGGER.to_owned()).or_insert(default_level);
        let (filter, handle) = reload::Layer::new(targets(&levels));
        *LOG.lock() = Some((levels, handle));
        // Its own complaint about a closed standard error would panic.
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.with_target(false).with_ansi(std::io::stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(filter).with(lines).init();
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            std::process::abort();
        }));
    }

    /// Writes why the command failed, as the last thing on standard error.
    pub fn report(&self, error: &anyhow::Error) {
        match self.log_format {
            Format::Text => drop(writeln!(std::io::stderr(), "error: {error:#}")),
            Format::Json => tracing::error!("{error:#}"),
        }
    }
}

fn filter(text: &str) -> Result<Levels, &'static str> {
    let items = text.split(',').map(|item| {
        let (logger, level) = item.split_once('=').unwrap_or((ROOT_LOGGER, item));
        Some((logger.to_owned(), LOG_LEVELS.into_iter().find(|known| known.eq_ignore_ascii_case(level))?))
    });
    items.collect::<Option<_>>().ok_or("expected levels, as in warn or info,kraftd_node::control=debug")
}

fn targets(levels: &Levels) -> Targets {
    levels.iter().fold(Targets::new(), |targets, (logger, level)| {
        // Nothing is logged at Kafka's highest level.
        let level = level.parse().unwrap_or(LevelFilter::OFF);
        if logger == ROOT_LOGGER { targets.with_default(level) } else { targets.with_target(logger, level) }
    })
}

/// The level in effect for each logger.
pub fn levels() -> Levels {
    let log = LOG.lock();
    let Some((own, _)) = log.as_ref() else { return Levels::new() };
    let in_effect = |logger: &str| {
        let mut parents = own.iter().filter(|(parent, _)| logger.starts_with(*parent)).map(|(_, level)| level);
        Some((logger.to_owned(), *parents.next_back().or(own.get(ROOT_LOGGER))?))
    };
    LOGGERS.into_iter().chain(own.keys().map(String::as_str)).filter_map(in_effect).collect()
}

/// Without a `level`, the logger follows its parent again.
pub fn set_level(logger: &str, level: Option<&'static str>) {
    if let Some((own, handle)) = LOG.lock().as_mut() {
        match level {
            Some(level) => own.insert(logger.to_owned(), level),
            None => own.remove(logger),
        };
        drop(handle.reload(targets(own)));
    }
}
