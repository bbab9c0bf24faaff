//! The log: a line for each event that a person could act on, on standard error.

use std::io::{IsTerminal, Write};

use tracing_subscriber::EnvFilter;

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
    log: Option<String>,
    /// How it is written
    #[arg(long, global = true, env = "KRAFTD_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

impl Flags {
    /// Starts the log, and makes any panic end the process: a broken invariant must not leave half a node running.
    pub fn start(&self, default_level: &str) {
        let filter = EnvFilter::new(self.log.as_deref().unwrap_or(default_level));
        let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        // Its own complaint about a closed standard error would panic.
        let log = log.log_internal_errors(false);
        match self.log_format {
            Format::Text => log.with_target(false).with_ansi(std::io::stderr().is_terminal()).init(),
            Format::Json => log.json().flatten_event(true).init(),
        }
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

/// The filter would take a misspelt level for a module's name, and then log nothing.
fn filter(text: &str) -> Result<String, &'static str> {
    let is_valid = |item: &str| item.rsplit('=').next().is_some_and(|level| level.parse::<tracing::Level>().is_ok());
    let valid = text.split(',').all(is_valid) && EnvFilter::try_new(text).is_ok();
    valid.then(|| text.to_owned()).ok_or("expected levels, as in warn or info,kraftd_node::control=debug")
}
