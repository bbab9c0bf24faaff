//! Whether a name has an effect on one node, given its roles, its listeners and its other settings.
//!
//! A line of the file, a requested change and a value found in the metadata all get their verdict here.

use std::collections::BTreeMap;

use kraftd_wire::{ApiError, ErrorCode};

use crate::bearer;
use crate::describe::Source;
use crate::error::{ConfigError, Warning, excerpt};
use crate::file::{check_setting, too_narrow};
use crate::form::{Form, names_for};
use crate::layers::BrokerConfig;
use crate::listeners::{SecurityProtocol, check_mechanisms};
use crate::node::NodeConfig;
use crate::setting::{CountsOn, Reach, Setting, Stance, Update};
use crate::table::{Scope, broker};

/// What a node does with a listener's name.
struct Use<'a> {
    listener: &'a str,
    protocol: SecurityProtocol,
    serves: bool,
    /// The mechanism with which the node would log in, if it calls other nodes there.
    calls_with: Option<String>,
}

impl Use<'_> {
    /// For which mechanisms the node reads `setting` here. A `None` among them stands for the listener as a whole.
    fn reads(&self, setting: &Setting, settings: &BrokerConfig) -> Vec<Option<String>> {
        let is = |name: &str| setting.name == name;
        let has_tls = self.protocol.has_tls();
        let has_sasl = self.protocol.has_sasl();
        if setting.reach == Reach::Mechanism {
            let offered = settings.for_listener(self.listener, broker::SASL_ENABLED_MECHANISMS);
            let takes = |mechanism: &String| mechanism == bearer::MECHANISM || !bearer::is_for_tokens(setting.name);
            let offered = offered.into_iter().filter(|it| self.serves && takes(it));
            let own = self.calls_with.clone().filter(|_| is(broker::SASL_JAAS_CONFIG.name()));
            return offered.chain(own).filter(|_| has_sasl).map(Some).collect();
        }
        let is_read = if is(broker::SASL_ENABLED_MECHANISMS.name()) {
            has_sasl && self.serves
        } else if is(broker::SSL_CLIENT_AUTH.name()) {
            has_tls && self.serves
        } else if is(broker::SSL_PRINCIPAL_MAPPING_RULES.name()) {
            has_tls && self.serves && !has_sasl
        } else if is(broker::SSL_ENDPOINT_IDENTIFICATION_ALGORITHM.name()) {
            has_tls && self.calls_with.is_some()
        } else {
            has_tls
        };
        is_read.then_some(None).into_iter().collect()
    }
}

impl NodeConfig {
    /// A warning for each reason why lines of the file, though sound by themselves, do nothing on this node.
    pub(crate) fn idle_lines(&self) -> Vec<Warning> {
        let mut by_reason = BTreeMap::<String, Vec<&str>>::new();
        for (name, value) in self.settings.file.iter() {
            let Some(form) = Form::parse(name).filter(|form| form.reach() <= form.setting.reach) else { continue };
            // Many files spell out a default, and lose nothing by its being passed over.
            let is_default = form.setting.default == Some(&form.setting.canonical(value));
            if let Some(reason) = self.why_idle(&self.settings, name).filter(|_| !is_default) {
                by_reason.entry(reason).or_default().push(name);
            }
        }
        let warn = |(reason, names): (String, Vec<&str>)| {
            let verb = if names.len() == 1 { "is" } else { "are" };
            Warning::new(format!("{} {verb} ignored: {reason}.", names.join(", ")))
        };
        by_reason.into_iter().map(warn).collect()
    }

    /// Refuses a change to this node's own dynamic values that would do nothing, or leave a listener unusable.
    ///
    /// What was there before passes, so that it stands in the way of no other change.
    pub fn check_change(&self, before: &BrokerConfig, after: &BrokerConfig) -> Result<(), ApiError> {
        let refuse = |message| ErrorCode::INVALID_REQUEST.with(message);
        for (name, _) in after.this_broker.iter().filter(|(name, value)| before.this_broker.get(*name) != Some(value)) {
            if let Some(reason) = self.why_idle(after, name).or_else(|| self.why_unread_entry(after, name)) {
                return Err(refuse(format!("{name} would have no effect on node {}: {reason}.", self.node_id)));
            }
        }
        let served = self.broker_listeners.iter().chain(&self.controller_listeners);
        let mut sound = served.filter(|listener| check_mechanisms(before, listener).is_ok());
        sound.try_for_each(|listener| check_mechanisms(after, listener).map_err(|error| refuse(error.0)))
    }

    /// A warning for each of the metadata's values, for all nodes and for this one, that does nothing here.
    pub fn idle_dynamic(&self, cluster: &[(&str, &str)], own: &[(&str, &str)]) -> Vec<Warning> {
        let settings = self.settings.with_dynamic(cluster.iter().copied(), own.iter().copied());
        let all = cluster.iter().map(|pair| (*pair, false)).chain(own.iter().map(|pair| (*pair, true)));
        let warn = |((name, value), is_own): ((&str, &str), bool)| {
            let source = if is_own { Source::DynamicBroker } else { Source::DynamicCluster };
            let checked = match settings.provided(source, name) {
                Some(provided) => provided.outcome.as_ref().map(|_| None).map_err(|fault| ConfigError(fault.clone())),
                None => check_setting(name, value),
            };
            let problem = match checked {
                Ok(None) => format!("{name} is ignored: {}.", self.why_idle_dynamic(&settings, name, value, is_own)?),
                Ok(Some(warning)) => warning.message,
                Err(error) => error.0,
            };
            let whom = if is_own { "this node" } else { "all nodes" };
            Some(Warning::new(format!("In the dynamic settings for {whom}: {problem}")))
        };
        all.filter_map(warn).collect()
    }

    fn why_idle_dynamic(&self, settings: &BrokerConfig, name: &str, value: &str, is_own: bool) -> Option<String> {
        let setting = Form::parse(name)?.setting;
        let is_listeners = [broker::LISTENERS.name(), broker::LISTENER_SECURITY_PROTOCOL_MAP.name()].contains(&name);
        let in_file = settings.file.get(name).map(String::as_str).or(setting.default);
        let departs_from_file = in_file.map(|it| setting.canonical(it)) != Some(setting.canonical(value));
        if setting.update == Update::ReadOnly || (is_listeners && departs_from_file) {
            Some("it counts only in server.properties".to_owned())
        } else if is_own {
            self.why_idle(settings, name).or_else(|| self.why_unread_entry(settings, name))
        } else {
            // A value for all nodes is not meant for each role.
            (setting.update == Update::PerBroker).then(|| "it can be set only for one node at a time".to_owned())
        }
    }

    /// Why this node takes no notice of `name`, which is set in `settings`. `None` also for what kraftd does not honour.
    fn why_idle(&self, settings: &BrokerConfig, name: &str) -> Option<String> {
        let form = Form::parse(name).filter(|form| form.setting.stance == Stance::Honoured)?;
        if let Some(reason) = why_misspelt(name) {
            return Some(reason);
        }
        match form.setting.counts_on {
            CountsOn::Brokers if !self.roles.is_broker() => Some("this node is no broker".to_owned()),
            CountsOn::Controllers if !self.roles.is_controller() => Some("the controllers decide that".to_owned()),
            _ if form.setting.reach > Reach::Whole => self.why_no_listener_reads(settings, name, form),
            _ => (self.why_unneeded(settings, name))
                .or_else(|| stronger_synonym(settings, name).map(|other| format!("{other} is set too, and wins"))),
        }
    }

    /// For the settings that look like a safeguard, and are none while something else is off.
    fn why_unneeded(&self, settings: &BrokerConfig, name: &str) -> Option<String> {
        let lacks_sasl =
            |listener: &str| (!self.protocol(listener).has_sasl()).then(|| format!("{listener} has no SASL"));
        if name == broker::SASL_MECHANISM_CONTROLLER_PROTOCOL.name() {
            lacks_sasl(&self.controller_listener_name)
        } else if name == broker::SASL_MECHANISM_INTER_BROKER_PROTOCOL.name() {
            lacks_sasl(&self.inter_broker_listener_name)
        } else if crate::plug_in::owns(name) {
            (!settings.get(broker::REMOTE_LOG_STORAGE_SYSTEM_ENABLE))
                .then(|| "remote.log.storage.system.enable is not true".to_owned())
        } else {
            let is_for_acls =
                [broker::SUPER_USERS.name(), broker::ALLOW_EVERYONE_IF_NO_ACL_FOUND.name()].contains(&name);
            (is_for_acls && settings.get(broker::AUTHORIZER_CLASS_NAME).is_empty())
                .then(|| "authorizer.class.name is not set, so everyone may do everything".to_owned())
        }
    }

    fn why_no_listener_reads(&self, settings: &BrokerConfig, name: &str, form: Form) -> Option<String> {
        let is_meant = |part: Option<&str>, actual: &str| part.is_none_or(|it| it.eq_ignore_ascii_case(actual));
        let mut uses = self.uses(settings);
        uses.retain(|it| is_meant(form.listener, it.listener));
        let mut reason = match form.listener {
            Some(listener) if uses.is_empty() => format!("this node has no listener {}", excerpt(listener)),
            Some(_) => "that listener has no use for it, with its protocol and mechanisms".to_owned(),
            None => "no listener of this node has a use for it".to_owned(),
        };
        for used in &uses {
            for mechanism in used.reads(form.setting, settings) {
                // Beside SASL, only the listener's own name asks for a certificate (KIP-684).
                if name == broker::SSL_CLIENT_AUTH.name() && used.protocol.has_sasl() {
                    let own = format!("listener.name.{}.{name}", used.listener.to_lowercase());
                    reason = format!("beside SASL only {own} counts");
                    continue;
                }
                match winner(settings, form.setting, used.listener, mechanism.as_deref()) {
                    Some(winner) if winner == name => return None,
                    Some(winner) if is_meant(form.mechanism, mechanism.as_deref().unwrap_or_default()) => {
                        reason = match settings.login_file.contains_key(&winner) {
                            true => "the JAAS file has a section for it, which wins".to_owned(),
                            false => format!("{winner} is set too, and wins"),
                        };
                    }
                    _ => {}
                }
            }
        }
        Some(reason)
    }

    /// Apache Kafka needs a JAAS entry for each mechanism, so a file may have one that nothing is read from. To change
    /// such an entry is a mistake.
    fn why_unread_entry(&self, settings: &BrokerConfig, name: &str) -> Option<String> {
        let setting = Form::parse(name).filter(|it| it.setting.name == broker::SASL_JAAS_CONFIG.name())?.setting;
        let is_read = self.uses(settings).iter().any(|used| {
            let mechanisms = used.reads(setting, settings).into_iter().flatten();
            let mut with_entry = mechanisms.filter(|it| it == "PLAIN" || used.calls_with.as_ref() == Some(it));
            with_entry.any(|it| winner(settings, setting, used.listener, Some(&it)).as_deref() == Some(name))
        });
        let reason = match name.contains(".oauthbearer.") {
            true => "the entry of OAUTHBEARER counts only in server.properties",
            false => "SCRAM's users live in the metadata, and this node logs in with another entry",
        };
        (!is_read).then(|| reason.to_owned())
    }

    fn uses(&self, settings: &BrokerConfig) -> Vec<Use<'_>> {
        let served = self.broker_listeners.iter().chain(&self.controller_listeners).map(|it| it.name.as_str());
        let unserved = (!self.roles.is_controller()).then_some(self.controller_listener_name.as_str());
        let describe = |(listener, serves)| {
            let key = if listener == self.controller_listener_name {
                Some(broker::SASL_MECHANISM_CONTROLLER_PROTOCOL)
            } else {
                let is_between_brokers = self.roles.is_broker() && listener == self.inter_broker_listener_name;
                is_between_brokers.then_some(broker::SASL_MECHANISM_INTER_BROKER_PROTOCOL)
            };
            Use { listener, protocol: self.protocol(listener), serves, calls_with: key.map(|key| settings.get(key)) }
        };
        served.map(|name| (name, true)).chain(unserved.map(|name| (name, false))).map(describe).collect()
    }
}

/// Why no node takes notice of `name`, though it stands for a setting that kraftd honours.
fn why_misspelt(name: &str) -> Option<String> {
    let form = Form::parse(name).filter(|form| form.setting.stance == Stance::Honoured)?;
    if form.reach() > form.setting.reach {
        return Some(too_narrow(form));
    }
    name.contains(char::is_uppercase).then(|| format!("it has capitals. Write {}", name.to_lowercase()))
}

/// The name from which a listener, or one of its mechanisms, gets `setting`.
fn winner(settings: &BrokerConfig, setting: &Setting, listener: &str, mechanism: Option<&str>) -> Option<String> {
    names_for(setting, listener, mechanism).find(|name| settings.explicit(name).is_some())
}

/// Another name for the same thing that is set, and goes before `name`.
fn stronger_synonym(settings: &BrokerConfig, name: &str) -> Option<&'static str> {
    const DIRECTORIES: &[&str] = &[broker::LOG_DIRS.name(), broker::LOG_DIR.name()];
    let mut families = Scope::Topic.settings().map(|setting| setting.inherits).chain([DIRECTORIES]);
    let family = families.find(|family| family.contains(&name))?;
    family.iter().copied().take_while(|other| *other != name).find(|other| settings.explicit(other).is_some())
}
