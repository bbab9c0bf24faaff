//! The settings of a client-metrics subscription (KIP-714).
//!
//! They tell a Java plug-in which metrics to ask clients for. Like an Apache Kafka node that has no such plug-in, kraftd
//! checks, stores and describes them, and asks for nothing.

use std::collections::BTreeMap;

use kraftd_wire::{ApiError, ErrorCode};

use crate::describe::{Entry, Source, Synonym};
use crate::error::excerpt;
use crate::setting::{Setting, Type};
use crate::value::{Value, items};

const INTERVAL: Setting = Setting::new("interval.ms", Type::Int).default("300000");
const MATCH: Setting = Setting::new("match", Type::List).default("");
const SETTINGS: [Setting; 3] = [INTERVAL, MATCH, Setting::new("metrics", Type::List).default("")];

/// What a subscription can pick its clients by.
const SELECTORS: [&str; 6] = [
    "client_id",
    "client_instance_id",
    "client_software_name",
    "client_software_version",
    "client_source_address",
    "client_source_port",
];

/// Checks a subscription's values.
pub fn validate<'a>(own: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<(), ApiError> {
    own.into_iter().try_for_each(|(name, value)| {
        let setting = SETTINGS.iter().find(|setting| setting.name == name).ok_or_else(|| {
            let message = format!("A subscription has metrics, interval.ms and match, and no {}.", excerpt(name));
            ErrorCode::INVALID_REQUEST.with(message)
        })?;
        setting.validate(value).map_err(|message| ErrorCode::INVALID_CONFIG.with(message))?;
        if name == INTERVAL.name && i32::read(Some(value)).is_none_or(|ms| !(100..=3_600_000).contains(&ms)) {
            return Err(ErrorCode::INVALID_REQUEST.with("interval.ms must be from 100 to 3600000."));
        }
        match items(value).into_iter().find(|item| name == MATCH.name && !is_selection(item)) {
            Some(item) => Err(ErrorCode::INVALID_CONFIG.with(format!(
                "match has {:?}, but takes NAME=REGEX, where NAME is one of {}.",
                excerpt(item),
                SELECTORS.join(", ")
            ))),
            None => Ok(()),
        }
    })
}

/// The pattern is for Java to run, which has three kinds of group that the parser lacks.
fn is_selection(item: &str) -> bool {
    let [name, pattern] = item.trim_end_matches('=').split('=').collect::<Vec<_>>()[..] else { return false };
    let pattern =
        ["(?!", "(?<!", "(?>"].iter().fold(pattern.to_owned(), |pattern, group| pattern.replace(group, "(?:"));
    SELECTORS.contains(&name.trim()) && regex_syntax::ast::parse::Parser::new().parse(pattern.trim()).is_ok()
}

/// The settings of a subscription with these values of its own, by name.
pub fn describe<'a>(own: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Entry> {
    let own = BTreeMap::from_iter(own);
    let entry = |setting: &Setting| {
        let value = own.get(setting.name).map(|value| setting.canonical(value));
        let synonym = |value: &String| Synonym {
            name: setting.name.to_owned(),
            value: Some(value.clone()),
            source: Source::ClientMetrics,
        };
        let synonyms = value.iter().map(synonym).collect();
        Entry::new(setting.name, setting.kind, value.or(setting.default.map(str::to_owned)), false, synonyms)
    };
    SETTINGS.iter().map(entry).collect()
}
