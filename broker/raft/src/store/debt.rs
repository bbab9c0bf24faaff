//! What a voter may have acknowledged and no longer has. A leader counted on that, so until the voter has it back it
//! must help elect nobody who lacks it. A file beside the log, which Apache Kafka passes over, keeps that across restarts.

use std::io;
use std::path::Path;

use kraftd_log::{Disk, unless_missing};

use super::guard::{decode, encode};
use super::{LogEnd, Store};
use crate::error::{RaftError, Result};

const FILE: &str = "kraftd-debt";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Debt {
    /// The log ended here before damage was cut from it.
    To(LogEnd),
    /// The disk is new, in a static quorum, which cannot tell a voter's first disk from its second. Or the log was set aside.
    Unknown,
}

impl Debt {
    /// A file that is damaged stands for the worst.
    pub(super) fn load(disk: &dyn Disk, dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        let text = disk.read(&path).map_err(RaftError::at(&path))?;
        Ok(text.map(|text| decode(&text).map_or(Self::Unknown, Self::To)))
    }

    pub(super) fn save(self, disk: &dyn Disk, dir: &Path) -> io::Result<()> {
        let text = match self {
            Self::To(end) => encode(end),
            Self::Unknown => "unknown\n".to_owned(),
        };
        disk.replace(&dir.join(FILE), text.as_bytes())
    }
}

impl Store {
    pub fn debt(&self) -> Option<Debt> {
        self.debt
    }

    /// Adds to the debt, durably.
    pub fn owe(&mut self, debt: Debt) -> Result<()> {
        let debt = match (self.debt, debt) {
            (Some(Debt::Unknown), _) => Debt::Unknown,
            (Some(Debt::To(old)), Debt::To(new)) if old > new => return Ok(()),
            _ => debt,
        };
        debt.save(&*self.disk, &self.dir).map_err(RaftError::at(&self.dir.join(FILE)))?;
        self.debt = Some(debt);
        Ok(())
    }

    pub fn clear_debt(&mut self) -> Result<()> {
        if self.debt.take().is_none() {
            return Ok(());
        }
        let path = self.dir.join(FILE);
        let removed = unless_missing(self.disk.remove_file(&path));
        removed.and_then(|_| self.disk.sync_dir(&self.dir)).map_err(RaftError::at(&path))
    }

    /// How far this replica is known to have told a leader that its log is durable. A candidate must have as much.
    pub fn promised_end(&self) -> LogEnd {
        match self.debt {
            Some(Debt::To(lost)) => lost.max(self.end()),
            Some(Debt::Unknown) | None => self.end(),
        }
    }
}
