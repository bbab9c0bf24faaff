//! The threads on which tiered segments are checked, compressed and encrypted. Live traffic comes before them.

use std::io;

use tokio::runtime::{Builder, Handle, Runtime};

/// How much less of a busy CPU they get: about a third of a worker's share.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;

pub struct StoreThreads(Option<Runtime>);

impl StoreThreads {
    pub fn start(cpus: usize) -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(cpus.div_ceil(2)).thread_name("tiering").enable_all();
        // Elsewhere it would hold for the whole process.
        #[cfg(target_os = "linux")]
        builder.on_thread_start(|| _ = rustix::process::nice(NICENESS));
        builder.build().map(Some).map(Self)
    }

    pub fn handle(&self) -> &Handle {
        self.0.as_ref().expect("it is taken only by the drop").handle()
    }
}

impl Drop for StoreThreads {
    /// The last owner may be a task, which must not wait for threads.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
