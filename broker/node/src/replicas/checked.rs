//! Checking the records of a fetch's answer before they leave, and withholding those that have changed on the disk.

use std::sync::Arc;

use kraftd_log::ReadCheck;

use super::found::{Found, Unchecked};
use crate::logdirs::LogDir;

/// Makes the checks that may wait for a disk with one job for each directory.
pub(crate) async fn check_all<K>(all: &mut [(K, Found)]) {
    let mut slow = Vec::<(Arc<LogDir>, Vec<(usize, ReadCheck)>)>::new();
    for (at, (_, found)) in all.iter_mut().enumerate() {
        let Some(Unchecked { check, dir }) = found.unchecked.take().map(|unchecked| *unchecked) else { continue };
        if !check.may_block() {
            found.withhold(check.run(), &dir);
        } else if let Some((_, checks)) = slow.iter_mut().find(|(known, _)| known.id == dir.id) {
            checks.push((at, check));
        } else {
            slow.push((dir, vec![(at, check)]));
        }
    }
    for (dir, checks) in slow {
        let run = move || Vec::from_iter(checks.into_iter().map(|(at, check)| (at, check.run())));
        for (at, outcome) in dir.run(run).await {
            all[at].1.withhold(outcome, &dir);
        }
    }
}
