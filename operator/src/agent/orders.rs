//! What the operator tells the agent, by the pod's files, and how the agent answers.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kraftd_config::Properties;
use serde::Serialize;

use crate::paths::{FILES, ORDER_FILE, PROPERTIES_FILE, UID_FILE};
use crate::volume::{Finding, Further, Order, Permit};

const TERMINATION_MESSAGE: &str = "/dev/termination-log";
/// Of a longer one the kubelet keeps the end, and the operator knows a report by its beginning.
const MOST_MESSAGE_BYTES: usize = 4096;

pub fn file(name: &str) -> PathBuf {
    Path::new(FILES).join(name)
}

pub fn properties() -> Result<Properties> {
    Ok(Properties::parse(&fs::read(file(PROPERTIES_FILE)).context("cannot read the node's settings")?)?)
}

pub fn order() -> Result<Order> {
    let path = file(ORDER_FILE);
    let text = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_slice(&text).with_context(|| format!("{} holds no order that this image knows", path.display()))
}

pub fn is_for_this_pod(permit: &Permit) -> bool {
    fs::read_to_string(file(UID_FILE)).is_ok_and(|uid| uid == permit.pod_uid)
}

/// One object, from which each of the two can be read by itself.
#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    finding: &'a Finding,
    #[serde(flatten)]
    further: &'a Further,
}

pub fn report(finding: &Finding, further: &Further) -> Result<()> {
    let message = serde_json::to_string(&Report { finding, further })?;
    // Whatever the log's level and format: the operator reads it there if the kubelet cuts the message short.
    eprintln!("{message}");
    let beginning = &message[..message.floor_char_boundary(MOST_MESSAGE_BYTES)];
    fs::write(TERMINATION_MESSAGE, beginning).context("cannot write the termination message")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::volume::Holding;

    #[test]
    fn both_parts_of_a_report_are_read_back() {
        let further = Further {
            holdings: [("/a/log".to_owned(), Holding::Empty)].into(),
            served_with: vec!["a".into()],
            replicas: [("/a/log".to_owned(), ["t-0".to_owned()].into())].into(),
            point: Some("2027-01-01T10:00:00Z".to_owned()),
        };
        for finding in [Finding::Empty, Finding::Unusable { reason: "is damaged".to_owned() }] {
            let message = serde_json::to_string(&Report { finding: &finding, further: &further }).unwrap();
            assert!(message.starts_with(r#"{"found":"#));
            assert_eq!(serde_json::from_str::<Finding>(&message).unwrap(), finding);
            assert_eq!(serde_json::from_str::<Further>(&message).unwrap(), further);
        }
    }
}
