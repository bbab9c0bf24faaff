//! The checking load: twice a second, one numbered record to each partition.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use kraftd_wire::Offset;
use parking_lot::{Mutex, MutexGuard};

use super::client::{Access, Placement, Session};

const PAUSE: Duration = Duration::from_millis(500);
/// An open connection would hide that new ones are refused.
const SESSION_LIFE: Duration = Duration::from_secs(15);

/// It ends when it is dropped.
pub struct Load(Arc<Mutex<Journal>>);

#[derive(Default)]
pub struct Journal {
    /// What the load is to log in with.
    pub access: Option<Access>,
    pub acknowledged: Vec<Record>,
    pub last_round: Option<Round>,
    /// Each placement, from the time at which it was first seen.
    pub placements: Vec<(Instant, Placement)>,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub partition: i32,
    pub offset: Offset,
    pub value: String,
    pub acknowledged: Instant,
}

/// One try to reach the quorum and to write to every partition.
#[derive(Clone, Debug)]
pub struct Round {
    pub began: Instant,
    pub outcome: Result<Placement, String>,
}

impl Load {
    pub fn start() -> Self {
        let journal = Arc::<Mutex<Journal>>::default();
        let writer = Writer { journal: Arc::downgrade(&journal), login: None };
        thread::spawn(|| writer.run());
        Self(journal)
    }

    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        self.0.lock()
    }
}

struct Writer {
    journal: Weak<Mutex<Journal>>,
    login: Option<Login>,
}

struct Login {
    session: Session,
    access: Access,
    since: Instant,
}

impl Writer {
    fn run(mut self) {
        for number in 0.. {
            let Some(journal) = self.journal.upgrade() else { return };
            let access = journal.lock().access.clone();
            if let Some(access) = access {
                let began = Instant::now();
                let outcome = self.session(access).and_then(|session| round(session, number, &journal));
                journal.lock().last_round = Some(Round { began, outcome: outcome.map_err(|error| error.to_string()) });
            }
            thread::sleep(PAUSE);
        }
    }

    fn session(&mut self, access: Access) -> Result<&mut Session> {
        let login = match self.login.take() {
            Some(login) if login.access == access && login.since.elapsed() < SESSION_LIFE => login,
            _ => Login { session: Session::new(&access)?, access, since: Instant::now() },
        };
        Ok(&mut self.login.insert(login).session)
    }
}

fn round(session: &mut Session, number: u64, journal: &Mutex<Journal>) -> Result<Placement> {
    let placement = session.locate()?;
    if journal.lock().placements.last().is_none_or(|(_, last)| *last != placement) {
        journal.lock().placements.push((Instant::now(), placement.clone()));
    }
    let mut outcome = Ok(());
    for &partition in placement.partitions.keys() {
        let value = format!("{number} of {partition}");
        match session.write(&placement, partition, &value) {
            Ok(offset) => {
                journal.lock().acknowledged.push(Record { partition, offset, value, acknowledged: Instant::now() });
            }
            Err(error) => outcome = Err(error),
        }
    }
    outcome.and_then(|()| session.find_quorum()).map(|()| placement)
}
