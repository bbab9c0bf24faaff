//! The files of a log directory that wait to be checked for damage.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The files that something has reported as damaged.
#[derive(Default)]
pub(crate) struct Suspects {
    files: Mutex<BTreeSet<PathBuf>>,
    added: Notify,
}

impl Suspects {
    pub fn add(&self, file: &Path) {
        self.files.lock().insert(file.to_owned());
        self.added.notify_one();
    }

    pub async fn next(&self) -> PathBuf {
        loop {
            if let Some(file) = self.files.lock().pop_first() {
                return file;
            }
            self.added.notified().await;
        }
    }
}
