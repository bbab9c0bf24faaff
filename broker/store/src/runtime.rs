//! The threads on which stores wait, so that a caller may be on any executor, and a store that hangs holds none of its threads.

use std::sync::OnceLock;
use std::time::Duration;

use kraftd_remote::store::StoreError;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{AbortHandle, JoinHandle};

/// For one call with all its retries, or for one part of an upload.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// How many calls a directory that hangs can hold. Later ones wait for a thread, within their limit of time.
const BLOCKING_THREADS: usize = 32;

fn runtime() -> Result<&'static Runtime, StoreError> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).max_blocking_threads(BLOCKING_THREADS).thread_name("store").enable_all();
    let started = builder.build().map_err(|error| StoreError::Failed(format!("The store has no threads: {error}")))?;
    if let Err(spare) = RUNTIME.set(started) {
        spare.shutdown_background();
    }
    Ok(RUNTIME.wait())
}

/// Starts `work` at once. It ends at the limit of time, or when the result is dropped.
pub fn start<T: Send + 'static, F: Future<Output = Result<T, StoreError>> + Send + 'static>(
    subject: String,
    work: F,
) -> impl Future<Output = Result<T, StoreError>> + Send + use<T, F> {
    limited(subject, runtime().map(|runtime| (runtime, runtime.spawn(work))))
}

/// As [`start`], for work that blocks. Once that has begun, it runs to its end.
pub fn start_blocking<T: Send + 'static, F: FnOnce() -> Result<T, StoreError> + Send + 'static>(
    subject: String,
    work: F,
) -> impl Future<Output = Result<T, StoreError>> + Send + use<T, F> {
    limited(subject, runtime().map(|runtime| (runtime, runtime.spawn_blocking(work))))
}

/// Starts a clean-up that nobody waits for.
pub fn detach(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = runtime() {
        runtime.spawn(async { tokio::time::timeout(TIME_LIMIT, work).await });
    }
}

type Task<T> = JoinHandle<Result<T, StoreError>>;

fn limited<T>(
    subject: String,
    started: Result<(&'static Runtime, Task<T>), StoreError>,
) -> impl Future<Output = Result<T, StoreError>> {
    let started = started.map(|(runtime, task)| {
        let _timers = runtime.enter();
        (AbortOnDrop(task.abort_handle()), tokio::time::timeout(TIME_LIMIT, task))
    });
    async move {
        let (_abort, task) = started?;
        match task.await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => Err(StoreError::Failed(format!("{subject}: {error}"))),
            Err(_) => Err(StoreError::Failed(format!("{subject}: no answer in {} s", TIME_LIMIT.as_secs()))),
        }
    }
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
