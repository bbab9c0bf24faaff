//! A fixed number of threads for work that blocks.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

type Job = Box<dyn FnOnce() + Send>;

/// Runs jobs in the order in which they came. Dropping it drops those that have not begun, and waits for none: a
/// thread may be stuck on a dead disk.
pub struct Threads(Arc<Queue>);

struct Queue {
    /// `None` once the threads are to end.
    jobs: Mutex<Option<VecDeque<Job>>>,
    changed: Condvar,
}

impl Threads {
    pub fn start(name: &str, count: usize) -> io::Result<Self> {
        let threads = Self(Arc::new(Queue { jobs: Mutex::new(Some(VecDeque::new())), changed: Condvar::new() }));
        for _ in 0..count {
            let queue = threads.0.clone();
            std::thread::Builder::new().name(name.to_owned()).spawn(move || {
                while let Some(job) = queue.next() {
                    job();
                }
            })?;
        }
        Ok(threads)
    }

    /// Queues `job` and returns at once.
    pub fn run(&self, job: Job) {
        if let Some(jobs) = self.0.jobs.lock().as_mut() {
            jobs.push_back(job);
        }
        self.0.changed.notify_one();
    }
}

impl Queue {
    fn next(&self) -> Option<Job> {
        let mut jobs = self.jobs.lock();
        self.changed.wait_while(&mut jobs, |jobs| jobs.as_ref().is_some_and(VecDeque::is_empty));
        jobs.as_mut()?.pop_front()
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let _dropped_unlocked = self.0.jobs.lock().take();
        self.0.changed.notify_all();
    }
}
