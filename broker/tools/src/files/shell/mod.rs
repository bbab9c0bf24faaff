//! `kraftd metadata-shell`: the cluster's metadata as a tree of files.

mod commands;
mod layout;
mod prompt;
mod tree;

use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use commands::{Flow, Shell};

use super::metadata::Loaded;
use crate::remote::NodeFile;

#[derive(Args)]
pub struct Flags {
    /// A snapshot, a segment of the metadata log, or the directory of either [default: the node's metadata log]
    #[arg(short, long, visible_alias = "directory", value_name = "PATH")]
    snapshot: Option<PathBuf>,
    #[command(flatten)]
    node: NodeFile,
    /// One command to run, such as: cat /brokers/1/registration [default: a prompt, or the lines of standard input]
    #[arg(trailing_var_arg = true)]
    command: Vec<String>,
}

impl Flags {
    pub fn run(self) -> Result<()> {
        let path = match self.snapshot {
            Some(path) => path,
            None => self.node.load()?.context("Give --snapshot with a snapshot or a log directory.")?.metadata_log_dir,
        };
        let root = layout::root(&Loaded::from(&path)?, &path)?;
        let mut shell = Shell::new(root);
        let out = &mut io::stdout();
        match self.command.as_slice() {
            [] if io::stdin().is_terminal() => return prompt::converse(shell, &path),
            [] => {
                for line in io::stdin().lock().lines() {
                    if shell.run_line(&line?, out)? == Flow::Exit {
                        break;
                    }
                }
            }
            [line] => _ = shell.run_line(line, out)?,
            words => _ = shell.run(words, out)?,
        }
        Ok(())
    }
}
