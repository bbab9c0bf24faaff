//! Waiting for whichever of two things ends sooner. They are polled in a fixed order, so that a simulation replays.
//!
//! None of these is an `async fn`, whose future would have room for each argument twice. Nested, that doubles at every
//! level, and each task and connection pays for it.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::FutureExt;
use pin_project_lite::pin_project;

/// Which of two futures ended sooner, and what it gave.
pub(crate) enum Winner<A, B> {
    First(A),
    Second(B),
}

pin_project! {
    struct Race<A, B> {
        #[pin]
        first: A,
        #[pin]
        second: B,
    }
}

impl<A: Future, B: Future> Future for Race<A, B> {
    type Output = Winner<A::Output, B::Output>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.first.poll(context) {
            Poll::Ready(value) => Poll::Ready(Winner::First(value)),
            Poll::Pending => this.second.poll(context).map(Winner::Second),
        }
    }
}

/// Runs both until one ends. `first` wins a tie.
pub(crate) fn race<A: Future, B: Future>(first: A, second: B) -> impl Future<Output = Winner<A::Output, B::Output>> {
    Race { first, second }
}

/// What `work` gives, or `None` if `interruption` ends sooner or at the same time.
pub(crate) fn unless<T>(interruption: impl Future, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
    race(interruption, work).map(|winner| match winner {
        Winner::First(_) => None,
        Winner::Second(value) => Some(value),
    })
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[test]
    fn nested_races_take_hardly_more_room_than_their_work() {
        let nested = unless(pending::<()>(), unless(pending::<()>(), race(ready([0_u8; 1000]), pending::<()>())));
        assert!(size_of_val(&nested) < 1100, "{}", size_of_val(&nested));
    }
}
