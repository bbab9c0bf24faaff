//! The forms of a broker setting's name: plain, for a listener, or for one SASL mechanism of a listener.

use crate::setting::{Reach, Setting};
use crate::table::Scope;

/// A name, taken apart.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Form<'a> {
    pub setting: &'static Setting,
    pub listener: Option<&'a str>,
    pub mechanism: Option<&'a str>,
}

impl<'a> Form<'a> {
    /// From `[listener.name.LISTENER.[MECHANISM.]]SETTING`. `None` if there is no such setting.
    pub fn parse(name: &'a str) -> Option<Self> {
        let Some((listener, rest)) = name.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.')) else {
            return Some(Self { setting: Scope::Broker.find(name)?, listener: None, mechanism: None });
        };
        if let Some(setting) = Scope::Broker.find(rest) {
            return Some(Self { setting, listener: Some(listener), mechanism: None });
        }
        let (mechanism, rest) = rest.split_once('.')?;
        Some(Self { setting: Scope::Broker.find(rest)?, listener: Some(listener), mechanism: Some(mechanism) })
    }

    /// The part of a node that the name is meant for.
    pub fn reach(&self) -> Reach {
        match (self.listener, self.mechanism) {
            (None, _) => Reach::Whole,
            (Some(_), None) => Reach::Listener,
            (Some(_), Some(_)) => Reach::Mechanism,
        }
    }
}

/// The names that give `setting` to a listener, or to one of its mechanisms, the strongest first.
pub(crate) fn names_for(setting: &Setting, listener: &str, mechanism: Option<&str>) -> impl Iterator<Item = String> {
    let name = setting.name;
    let for_mechanism = mechanism.map(|mechanism| format!("listener.name.{listener}.{mechanism}.{name}"));
    let all = for_mechanism.into_iter().chain([format!("listener.name.{listener}.{name}"), name.to_owned()]);
    all.map(|name| name.to_lowercase())
}
