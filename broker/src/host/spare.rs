//! Descriptors that are held back for the disk.
//!
//! The shares in `limits` keep the process within its limit, but the limit can be lowered, and the machine's table can
//! fill. If sockets then had the last descriptor, the threads that could close them might all be waiting to open a file.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// More than the files that the threads of a node have open for one step.
const COUNT: usize = 16;
const PAUSE: Duration = Duration::from_millis(20);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

static SPARE: Mutex<Vec<File>> = Mutex::new(Vec::new());
static WARNED: Mutex<Option<Instant>> = Mutex::new(None);

/// Takes back what has been given up. No connection is accepted unless this works.
pub fn restock() -> io::Result<()> {
    let mut spare = SPARE.lock();
    while spare.len() < COUNT {
        // Any file will do, and this device is in every container.
        spare.push(File::open("/dev/null").or_else(|_| File::open("/"))?);
    }
    Ok(())
}

/// Gives up one descriptor, or else waits a moment.
pub fn relieve(shortage: &io::Error) {
    let mut warned = WARNED.lock();
    if warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
        *warned = Some(Instant::now());
        tracing::warn!(
            "The node is short of descriptors or memory, and its disk work may have to wait: {shortage}. Raise `ulimit -n`, \
             fs.file-max or the limit on memory."
        );
    }
    drop(warned);
    let given_up = SPARE.lock().pop();
    if given_up.is_none() {
        std::thread::sleep(PAUSE);
    }
}
