//! `kraftd backup` and `kraftd storage restore`: the command lines, sockets and clock around `kraftd_backup`.

mod appender;
mod catalog;
mod inspect;
mod node;
mod place;
mod release;
mod run;
mod site;
mod source;
mod topic;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::remote::{Cluster, LoadTls, Target};

pub use node::NodeFlags;

#[derive(Subcommand)]
pub enum Action {
    /// Follow a cluster into a store, and make restore points until stopped
    Run(run::Flags),
    /// Show the times that can be restored, and the topics of one
    List(place::Point),
    /// Read every object, and name what is damaged or missing
    Verify(place::Place),
    /// Copy one topic's committed records into a new topic of a running cluster
    RestoreTopic(topic::Flags),
    /// Give restored topics their retention back
    ReleaseRetention(release::Flags),
}

impl Action {
    pub async fn run(self, target: &Target, tls: LoadTls) -> Result<ExitCode> {
        let output = target.output;
        match self {
            Self::Run(flags) => flags.run(&Cluster::new(target, tls)?, output).await,
            Self::List(point) => inspect::list(&point, output).await,
            Self::Verify(place) => return inspect::verify(&place, output).await,
            Self::RestoreTopic(flags) => flags.run(&Cluster::new(target, tls)?, output).await,
            Self::ReleaseRetention(flags) => flags.run(&Cluster::new(target, tls)?, output).await,
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
