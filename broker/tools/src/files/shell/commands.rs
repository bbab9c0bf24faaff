//! The shell's commands.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};

use super::tree::{Node, Path, shown};

/// Each command's name, its arguments, and what it does.
pub const COMMANDS: [(&str, &str, &str); 10] = [
    ("cat", "FILE...", "Show files. A record is shown as JSON."),
    ("cd", "[DIRECTORY]", "Go to a directory, or to the root."),
    ("exit", "", "Leave. So does Ctrl-D."),
    ("find", "[PATH...]", "List every path at or below these, or below the present directory."),
    ("help", "", "List the commands."),
    ("history", "[COUNT]", "Show the commands so far, or the last few."),
    ("ls", "[PATH...]", "List directories, or the present one."),
    ("man", "COMMAND", "Describe a command."),
    ("pwd", "", "Show the present directory."),
    ("tree", "[PATH...]", "Show all that is below these, with the files' contents."),
];
const PATHS: &str = "A path may have *, ? and .. in it, and quotes around blanks. Tab completes commands and paths.";

#[derive(Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Exit,
}

pub struct Shell {
    root: Node,
    here: Path,
    history: Vec<String>,
}

impl Shell {
    pub fn new(root: Node) -> Self {
        Self { root, here: Path::new(), history: Vec::new() }
    }

    pub fn here(&self) -> String {
        shown(&self.here)
    }

    pub fn run_line(&mut self, line: &str, out: &mut dyn Write) -> Result<Flow> {
        self.history.extend(Some(line.trim().to_owned()).filter(|line| !line.is_empty()));
        self.run(&words(line)?, out)
    }

    pub fn run(&mut self, words: &[String], out: &mut dyn Write) -> Result<Flow> {
        let Some((name, arguments)) = words.split_first() else { return Ok(Flow::Continue) };
        match (name.as_str(), arguments) {
            ("exit" | "quit", []) => return Ok(Flow::Exit),
            ("pwd", []) => writeln!(out, "{}", self.here())?,
            ("cd", []) => self.here.clear(),
            ("cd", [pattern]) => match self.root.find(&self.here, pattern)?.as_slice() {
                [(path, Node::Directory(_))] => self.here = path.clone(),
                [_] => bail!("{pattern} is no directory"),
                _ => bail!("{pattern} names several paths"),
            },
            ("cat", [_, ..]) => {
                for (path, node) in self.all(arguments)? {
                    let Node::File(text) = node else { bail!("{} is a directory; try ls or tree", shown(&path)) };
                    writeln!(out, "{text}")?;
                }
            }
            ("ls", _) => list(&self.all(arguments)?, out)?,
            ("find", _) => self.all(arguments)?.iter().try_for_each(|(path, node)| find(&shown(path), node, out))?,
            ("tree", _) => self.all(arguments)?.iter().try_for_each(|(path, node)| tree(&shown(path), node, 0, out))?,
            ("history", [] | [_]) => {
                let count =
                    arguments.first().map_or(Ok(usize::MAX), |it| it.parse()).context("history takes a number")?;
                for (number, line) in (1..).zip(&self.history).skip(self.history.len().saturating_sub(count)) {
                    writeln!(out, "{number:4}  {line}")?;
                }
            }
            ("help", []) => {
                for (name, arguments, what) in COMMANDS {
                    writeln!(out, "{:18}{what}", format!("{name} {arguments}"))?;
                }
                writeln!(out, "\n{PATHS}")?;
            }
            ("man" | "help", [name]) => {
                let (name, arguments, what) = command(name)?;
                writeln!(out, "{name} {arguments}\n\n{what}")?;
                if ["FILE", "DIRECTORY", "PATH"].iter().any(|kind| arguments.contains(kind)) {
                    writeln!(out, "{PATHS}")?;
                }
            }
            (name, _) => bail!("usage: {name} {}", command(name)?.1),
        }
        Ok(Flow::Continue)
    }

    /// What `patterns` name, or else the present directory.
    fn all(&self, patterns: &[String]) -> Result<Vec<(Path, &Node)>> {
        let patterns = patterns.iter().map(String::as_str).chain(patterns.is_empty().then_some("."));
        Ok(patterns.map(|it| self.root.find(&self.here, it)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Where the part of `line` that can be completed begins, and what it could be.
    pub fn complete(&self, line: &str) -> (usize, Vec<String>) {
        let start = line.rfind(' ').map_or(0, |blank| blank + 1);
        let word = &line[start..];
        if ["", "man", "help"].contains(&line[..start].trim()) {
            let names = COMMANDS.iter().filter(|(name, ..)| name.starts_with(word));
            return (start, names.map(|(name, ..)| format!("{name} ")).collect());
        }
        let (directory, prefix) = word.split_at(word.rfind('/').map_or(0, |slash| slash + 1));
        let found = self.root.find(&self.here, directory).unwrap_or_default();
        let children =
            found.iter().take(1).flat_map(|(_, node)| node.children()).filter(|(it, _)| it.starts_with(prefix));
        let names = children.map(|(name, node)| format!("{name}{}", if node.is_directory() { '/' } else { ' ' }));
        (start + directory.len(), names.collect())
    }
}

fn command(name: &str) -> Result<(&'static str, &'static str, &'static str)> {
    COMMANDS
        .into_iter()
        .find(|(own, ..)| *own == name)
        .with_context(|| format!("there is no command {name:?}; try help"))
}

/// Splits at the blanks outside quotes.
fn words(line: &str) -> Result<Vec<String>> {
    let mut words = vec![String::new()];
    let mut quote = None;
    for c in line.chars() {
        match quote {
            Some(open) if c == open => quote = None,
            None if c == '"' || c == '\'' => quote = Some(c),
            None if c.is_whitespace() => words.push(String::new()),
            _ => words.last_mut().into_iter().for_each(|word| word.push(c)),
        }
    }
    ensure!(quote.is_none(), "a quote is not closed");
    words.retain(|word| !word.is_empty());
    Ok(words)
}

fn list(found: &[(Path, &Node)], out: &mut dyn Write) -> std::io::Result<()> {
    for (path, node) in found {
        if !node.is_directory() || found.len() > 1 {
            writeln!(out, "{}{}", shown(path), if node.is_directory() { ":" } else { "" })?;
        }
        node.children().iter().try_for_each(|(name, _)| writeln!(out, "{name}"))?;
    }
    Ok(())
}

fn find(path: &str, node: &Node, out: &mut dyn Write) -> std::io::Result<()> {
    writeln!(out, "{path}")?;
    let parent = path.trim_end_matches('/');
    node.children().into_iter().try_for_each(|(name, child)| find(&format!("{parent}/{name}"), child, out))
}

fn tree(name: &str, node: &Node, depth: usize, out: &mut dyn Write) -> std::io::Result<()> {
    let indent = "  ".repeat(depth);
    match node {
        Node::File(text) => writeln!(out, "{indent}{name}: {text}")?,
        Node::Directory(_) => writeln!(out, "{indent}{name}:")?,
    }
    node.children().into_iter().try_for_each(|(name, child)| tree(name, child, depth + 1, out))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell() -> Shell {
        let mut root = Node::empty();
        for (path, text) in
            [(["topics", "a", "10"], "ten"), (["topics", "a", "2"], "two"), (["topics", "b c", "0"], "zero")]
        {
            root.put(&path, Node::file(text));
        }
        Shell::new(root)
    }

    fn check(script: &str, expected: &str) {
        let mut shell = shell();
        let mut out = Vec::new();
        for line in script.split(';') {
            if let Err(error) = shell.run_line(line, &mut out) {
                writeln!(out, "error: {error}").unwrap();
            }
        }
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }

    #[test]
    fn paths_may_be_relative_quoted_or_patterns() {
        check("cd topics/a; ls; cd ../../..; pwd", "2\n10\n/\n");
        check("cat 'topics/b c/0' /topics/*/?", "zero\ntwo\nzero\n");
        check("find /topics/a; tree topics/b*", "/topics/a\n/topics/a/2\n/topics/a/10\n/topics/b c:\n  0: zero\n");
        check("pwd; ; history 1", "/\n   2  history 1\n");
    }

    #[test]
    fn a_mistake_is_named() {
        check(
            "cat x; cd topics/*; cd topics/a/2",
            "error: x: no such file or directory\nerror: topics/* names several paths\nerror: topics/a/2 is no directory\n",
        );
        check(
            "cat; rm; ls 'a",
            "error: usage: cat FILE...\nerror: there is no command \"rm\"; try help\nerror: a quote is not closed\n",
        );
    }

    #[test]
    fn commands_and_paths_are_completed() {
        assert_eq!(shell().complete("h"), (0, vec!["help ".to_owned(), "history ".to_owned()]));
        assert_eq!(shell().complete("ls to"), (3, vec!["topics/".to_owned()]));
        assert_eq!(shell().complete("cat /topics/a/1"), (14, vec!["10 ".to_owned()]));
    }
}
