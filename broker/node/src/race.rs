//! Waiting for whichever of two things ends sooner. They are polled in a fixed order, so that a simulation replays.

use std::pin::pin;

use futures::future::{Either, select};

/// Which of two futures ended sooner, and what it gave.
pub(crate) enum Winner<A, B> {
    First(A),
    Second(B),
}

/// Runs both until one ends, and drops the other. `first` wins a tie.
pub(crate) async fn race<A, B>(first: impl Future<Output = A>, second: impl Future<Output = B>) -> Winner<A, B> {
    match select(pin!(first), pin!(second)).await {
        Either::Left((value, _)) => Winner::First(value),
        Either::Right((value, _)) => Winner::Second(value),
    }
}

/// What `work` gives, or `None` if `interruption` ends sooner or at the same time.
pub(crate) async fn unless<T>(interruption: impl Future, work: impl Future<Output = T>) -> Option<T> {
    match race(interruption, work).await {
        Winner::First(_) => None,
        Winner::Second(value) => Some(value),
    }
}
