//! Waiting for a condition, never for a time.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. It bounds a failure, and is no claim about speed.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// What one look at a condition gives: the awaited value, or what was seen instead.
pub trait Observation {
    type Value;
    fn into_value(self) -> Result<Self::Value, String>;
}

impl Observation for bool {
    type Value = ();
    fn into_value(self) -> Result<(), String> {
        self.then_some(()).into_value()
    }
}

impl<T> Observation for Option<T> {
    type Value = T;
    fn into_value(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Debug> Observation for Result<T, E> {
    type Value = T;
    fn into_value(self) -> Result<T, String> {
        self.map_err(|seen| format!("; last seen: {seen:?}"))
    }
}

/// Looks until `look` gives `true`, `Some` or `Ok`, and panics after [`PATIENCE`].
#[track_caller]
pub fn eventually<O: Observation>(what: &str, look: impl FnMut() -> O) -> O::Value {
    within(PATIENCE, what, look)
}

/// As [`eventually`], with a limit of its own. The pauses grow with the wait, so that they add a twentieth at most.
#[track_caller]
pub fn within<O: Observation>(limit: Duration, what: &str, mut look: impl FnMut() -> O) -> O::Value {
    let start = Instant::now();
    loop {
        match look().into_value() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() >= limit => panic!("gave up after {limit:?} of waiting until {what}{seen}"),
            Err(_) => thread::sleep((start.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(250))),
        }
    }
}
