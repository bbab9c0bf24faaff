//! Giving freed memory back to the system. The allocator does that only in passing, and so not at all after a burst.

use std::io;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(10);

/// Until the process ends.
pub fn keep_returning() -> io::Result<()> {
    let run = || loop {
        std::thread::sleep(INTERVAL);
        collect();
    };
    std::thread::Builder::new().name("memory".to_owned()).spawn(run).map(drop)
}

#[expect(unsafe_code)]
fn collect() {
    // The call does nothing on a thread that has never allocated.
    drop(std::hint::black_box(Box::new(0)));
    // SAFETY: it takes no pointer, and may be called on any thread at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
