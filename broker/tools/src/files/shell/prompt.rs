//! The shell on a terminal: line editing, history and completion.

use std::path::Path;

use anyhow::{Context as _, Result};
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Context, Editor};

use super::commands::{Flow, Shell};
use crate::output::note;

impl rustyline::completion::Completer for Shell {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.complete(&line[..cursor]))
    }
}

impl rustyline::hint::Hinter for Shell {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Shell {}

impl rustyline::validate::Validator for Shell {}

impl rustyline::Helper for Shell {}

pub fn converse(shell: Shell, source: &Path) -> Result<()> {
    let config = Config::builder().completion_type(CompletionType::List).auto_add_history(true).build();
    let mut editor = Editor::<Shell, DefaultHistory>::with_config(config)?;
    let mut prompt = format!("{} > ", shell.here());
    editor.set_helper(Some(shell));
    note(format!("The metadata in {}, as it was just now. `help` lists the commands.", source.display()));
    loop {
        let line = match editor.readline(&prompt) {
            Err(ReadlineError::Eof) => return Ok(()),
            Err(ReadlineError::Interrupted) => continue,
            line => line?,
        };
        let shell = editor.helper_mut().context("the editor has lost the shell")?;
        match shell.run_line(&line, &mut std::io::stdout()) {
            Ok(Flow::Exit) => return Ok(()),
            Ok(Flow::Continue) => prompt = format!("{} > ", shell.here()),
            Err(error) => note(format!("{error:#}")),
        }
    }
}
