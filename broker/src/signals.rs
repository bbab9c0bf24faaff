//! SIGTERM and SIGINT, as a request to stop.

use std::io;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

/// Ends at the first signal. Any number of clones can wait for it, on any thread.
pub type Stop = Shared<BoxFuture<'static, ()>>;

/// Catches the signals from now on. A second Ctrl-C ends the process at once. A second SIGTERM does not, since
/// scripts repeat it while they wait.
pub fn watch() -> io::Result<Stop> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let catch = |kind| runtime.block_on(async { signal(kind) });
    let (mut terminate, mut interrupt) = (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    let (stopping, stop) = oneshot::channel::<()>();
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            drop(stopping);
            interrupt.recv().await;
            tracing::warn!("Interrupted again: ending without a clean shutdown");
            std::process::exit(130);
        })
    })?;
    Ok(stop.map(drop).boxed().shared())
}
