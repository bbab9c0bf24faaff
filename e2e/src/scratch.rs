//! A test's own directory, which is kept only if the test fails.

use std::path::{Path, PathBuf};
use std::{fs, thread};

const LINES_SHOWN: usize = 40;

/// A directory under `target/e2e/tests`. When a panic drops it, it stays, and the end of each `.log` in it is printed.
#[derive(Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    /// A new directory, named after the running test.
    pub fn create() -> Self {
        let test = thread::current().name().unwrap_or("test").replace("::", "-");
        let path = crate::target_dir().join(format!("e2e/tests/{test}-{:08x}", crate::rng().u32(..)));
        fs::create_dir_all(&path).unwrap_or_else(|error| panic!("cannot create {}: {error}", path.display()));
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Writes a file, and returns its path as an argument for a program.
    pub fn write(&self, name: &str, contents: &str) -> String {
        let path = self.0.join(name);
        fs::write(&path, contents).unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path.display().to_string()
    }

    /// Prints the end of every log.
    pub fn show_logs(&self) {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut logs: Vec<_> = files.filter(|path| path.extension().is_some_and(|suffix| suffix == "log")).collect();
        logs.sort();
        for path in logs {
            let text = read_text(&path);
            let lines: Vec<_> = text.lines().collect();
            eprintln!("\n--- the end of {}", path.display());
            for line in &lines[lines.len().saturating_sub(LINES_SHOWN)..] {
                eprintln!("{line:.300}");
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if thread::panicking() {
            self.show_logs();
        } else if let Err(error) = fs::remove_dir_all(&self.0) {
            eprintln!("cannot remove {}: {error}", self.0.display());
        }
    }
}

/// What a program has written to `path` so far; nothing if it has not started.
pub(crate) fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
