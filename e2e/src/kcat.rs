//! kcat, as a reader that shares no code with the Java client or with kraftd.

use std::process::Command;

use crate::numbered::Read;

/// Every numbered record of `topic`, in the order read.
#[track_caller]
pub fn read(bootstrap: &str, topic: &str) -> Vec<Read> {
    Read::parse_all(&crate::run(Command::new("kcat").args(read_arguments(bootstrap, topic))))
}

/// The arguments of [`read`], for a kcat that runs elsewhere. [`Read::parse_all`] reads what it prints.
pub fn read_arguments(bootstrap: &str, topic: &str) -> Vec<String> {
    let consume = ["-C", "-b", bootstrap, "-t", topic, "-o", "beginning", "-e", "-q", "-f", r"%p %o %s\n"];
    // -E: a broker that is down is no reason to give up.
    let settings = ["-E", "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=50"];
    consume.into_iter().chain(settings).map(str::to_owned).collect()
}
