//! How far long work has come, on standard error: a bar on a terminal, and otherwise a line every few seconds.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const TICK: Duration = Duration::from_millis(100);
const BETWEEN_LINES: Duration = Duration::from_secs(5);
const WITH_A_TOTAL: &str = "{bar:24} {percent:>3}% {elapsed:>3} {wide_msg}";
const WITHOUT_A_TOTAL: &str = "{spinner} {elapsed:>3} {wide_msg}";

enum Shown {
    Nothing,
    Bar(ProgressBar),
    Line { written_at: Instant },
}

/// There is one standard error, and whatever else is printed must clear the bar first.
static SHOWN: Mutex<Shown> = Mutex::new(Shown::Nothing);

fn shown() -> MutexGuard<'static, Shown> {
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Work whose end is not known.
pub fn busy(text: String) {
    show(0, None, text);
}

/// Work of which `done` of `total` units are behind.
pub fn part(done: u64, total: u64, text: String) {
    show(done, Some(total), text);
}

/// Takes the bar off the screen.
pub fn end() {
    clear(&mut shown());
}

fn clear(shown: &mut Shown) {
    if let Shown::Bar(bar) = std::mem::replace(shown, Shown::Nothing) {
        bar.finish_and_clear();
    }
}

fn show(done: u64, total: Option<u64>, text: String) {
    let mut shown = shown();
    match &*shown {
        Shown::Bar(bar) if bar.length() == total => {
            bar.set_position(done);
            bar.set_message(text);
        }
        Shown::Line { written_at } if written_at.elapsed() < BETWEEN_LINES => {}
        _ => {
            clear(&mut shown);
            *shown = begin(done, total, text);
        }
    }
}

fn begin(done: u64, total: Option<u64>, text: String) -> Shown {
    let target = ProgressDrawTarget::stderr();
    if target.is_hidden() {
        _ = writeln!(io::stderr(), "{text}");
        return Shown::Line { written_at: Instant::now() };
    }
    let template = if total.is_some() { WITH_A_TOTAL } else { WITHOUT_A_TOTAL };
    let style = ProgressStyle::with_template(template).expect("the templates are constants");
    let bar = ProgressBar::with_draw_target(total, target).with_style(style).with_position(done).with_message(text);
    bar.enable_steady_tick(TICK);
    Shown::Bar(bar)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No other test has a terminal, and so none would reach them.
    #[test]
    fn the_templates_are_valid() {
        for template in [WITH_A_TOTAL, WITHOUT_A_TOTAL] {
            assert!(ProgressStyle::with_template(template).is_ok(), "{template}");
        }
    }
}
