//! A node's listeners, from the five settings that describe them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use kraftd_wire::Endpoint;

use crate::bearer::{self, TokenSettings};
use crate::error::{ConfigError, excerpt, require};
use crate::layers::BrokerConfig;
use crate::node::Roles;
use crate::table::broker;

/// A port that a node serves.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listener {
    /// In capitals.
    pub name: String,
    /// An empty host means every interface.
    pub bind: Endpoint,
    /// What others are told. Only a broker's listener can be left out of that.
    pub advertised: Option<Endpoint>,
    pub protocol: SecurityProtocol,
}

/// How a listener's connections are protected, numbered as in registrations.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SecurityProtocol {
    Plaintext = 0,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

impl SecurityProtocol {
    pub fn id(self) -> i16 {
        self as i16
    }

    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }

    /// From a name such as `SASL_SSL`.
    pub fn parse(name: &str) -> Option<Self> {
        match name.trim().to_uppercase().as_str() {
            "PLAINTEXT" => Some(Self::Plaintext),
            "SSL" => Some(Self::Ssl),
            "SASL_PLAINTEXT" => Some(Self::SaslPlaintext),
            "SASL_SSL" => Some(Self::SaslSsl),
            _ => None,
        }
    }
}

const MECHANISMS: [&str; 4] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", bearer::MECHANISM];

pub(crate) struct Listeners {
    pub broker: Vec<Listener>,
    pub controller: Vec<Listener>,
    pub controller_name: String,
    pub controller_protocol: SecurityProtocol,
    pub inter_broker_name: String,
}

impl Listeners {
    pub fn new(config: &BrokerConfig, roles: Roles, host_name: &str) -> Result<Self, ConfigError> {
        let controller_names: Vec<String> =
            config.get(broker::CONTROLLER_LISTENER_NAMES).iter().flatten().map(|name| name.to_uppercase()).collect();
        let Some(controller_name) = controller_names.first().cloned() else {
            let advice = "Name the controllers' listener, as in controller.listener.names=CONTROLLER.";
            return Err(ConfigError(format!("controller.listener.names is not set. {advice}")));
        };
        let bound = parse(broker::LISTENERS.name(), &config.get(broker::LISTENERS))?;
        check_controller_names(&controller_names, &bound, roles)?;
        let protocols = Protocols::new(config, &controller_names, &bound)?;
        let controller_protocol = protocols.of(&controller_name)?;
        check_ports(&bound)?;
        let advertised = config.get(broker::ADVERTISED_LISTENERS);
        let advertised = advertised.map(|items| parse(broker::ADVERTISED_LISTENERS.name(), &items)).transpose()?;
        for (name, _) in advertised.iter().flatten() {
            require!(
                controller_names.contains(name) || bound.iter().any(|(other, _)| other == name),
                "advertised.listeners has {name}, but listeners does not. Add it there, or remove it."
            );
        }

        let (mut broker, mut controller) = (Vec::new(), Vec::new());
        for (name, bind) in bound {
            let is_controller = controller_names.contains(&name);
            let given = advertised.iter().flatten().find(|(other, _)| *other == name).map(|pair| pair.1.clone());
            let advertised = match given {
                None if is_controller => Some(name_wildcard(&bind)),
                None if advertised.is_none() => Some(bind.clone()),
                given => given,
            };
            let advertised = advertised.map(|endpoint| routable(&name, endpoint, host_name)).transpose()?;
            let listener = Listener { protocol: protocols.of(&name)?, name, bind, advertised };
            if is_controller { &mut controller } else { &mut broker }.push(listener);
        }
        controller.sort_by_key(|listener| controller_names.iter().position(|name| *name == listener.name));
        let listeners = Self {
            broker,
            controller,
            controller_name,
            controller_protocol,
            inter_broker_name: inter_broker_name(config)?,
        };
        listeners.check_roles(roles)?;
        listeners.broker.iter().chain(&listeners.controller).try_for_each(|it| check_mechanisms(config, it))?;
        Ok(listeners)
    }

    fn check_roles(&self, roles: Roles) -> Result<(), ConfigError> {
        if !roles.is_broker() {
            let names = names(self.broker.iter());
            require!(
                self.broker.is_empty(),
                "listeners has {names}, but a node with process.roles=controller may have only those of \
                 controller.listener.names. Remove it, or add the broker role."
            );
            return Ok(());
        }
        let advertised = || self.broker.iter().filter(|listener| listener.advertised.is_some());
        require!(
            advertised().next().is_some(),
            "This broker advertises no listener. Add one that is not in controller.listener.names to listeners, and to \
             advertised.listeners if that is set."
        );
        require!(
            advertised().any(|listener| listener.name == self.inter_broker_name),
            "Brokers would talk over {}, which is not advertised. Set inter.broker.listener.name to one of: {}.",
            self.inter_broker_name,
            names(advertised())
        );
        Ok(())
    }
}

fn check_controller_names(
    controller_names: &[String],
    bound: &[(String, Endpoint)],
    roles: Roles,
) -> Result<(), ConfigError> {
    for name in controller_names {
        match (roles.is_controller(), bound.iter().any(|(other, _)| other == name)) {
            (true, is_bound) => require!(
                is_bound,
                "controller.listener.names has {name}, but listeners does not. Add it there, as in {name}://:9093."
            ),
            (false, is_bound) => require!(
                !is_bound,
                "listeners has the controllers' listener {name}, but process.roles is broker. Remove it there."
            ),
        }
    }
    Ok(())
}

fn names<'a>(listeners: impl Iterator<Item = &'a Listener>) -> String {
    listeners.map(|listener| listener.name.as_str()).collect::<Vec<_>>().join(", ")
}

pub(crate) fn check_mechanisms(config: &BrokerConfig, listener: &Listener) -> Result<(), ConfigError> {
    let enabled = config.for_listener(&listener.name, broker::SASL_ENABLED_MECHANISMS);
    require!(
        !listener.protocol.has_sasl()
            || (!enabled.is_empty() && enabled.iter().all(|it| MECHANISMS.contains(&it.as_str()))),
        "The listener {} has the SASL mechanisms [{}], but kraftd has {}. Set sasl.enabled.mechanisms to some of those.",
        listener.name,
        excerpt(&enabled.join(", ")),
        MECHANISMS.join(", ")
    );
    if listener.protocol.has_sasl() && enabled.iter().any(|it| it == bearer::MECHANISM) {
        TokenSettings::of(config, &listener.name)?;
    }
    Ok(())
}

fn inter_broker_name(config: &BrokerConfig) -> Result<String, ConfigError> {
    let name = config.get(broker::INTER_BROKER_LISTENER_NAME);
    require!(
        name.is_none() || !config.is_set(broker::SECURITY_INTER_BROKER_PROTOCOL),
        "inter.broker.listener.name and security.inter.broker.protocol are both set. Remove one."
    );
    Ok(name.unwrap_or_else(|| config.get(broker::SECURITY_INTER_BROKER_PROTOCOL)).to_uppercase())
}

fn parse(setting: &str, items: &[String]) -> Result<Vec<(String, Endpoint)>, ConfigError> {
    let mut listeners: Vec<(String, Endpoint)> = Vec::new();
    for item in items {
        let parsed = item.split_once("://").and_then(|(name, address)| Some((name, address.parse().ok()?)));
        let Some((name, endpoint)) = parsed.filter(|(name, _)| !name.is_empty()) else {
            return Err(malformed(
                setting,
                item,
                "NAME://HOST:PORT, as in PLAINTEXT://:9092 or PLAINTEXT://[::1]:9092",
            ));
        };
        let name = name.to_uppercase();
        require!(listeners.iter().all(|(other, _)| *other != name), "{setting} has {name} twice. Rename one.");
        listeners.push((name, endpoint));
    }
    Ok(listeners)
}

/// An item of a list that does not have the `form` it should.
pub(crate) fn malformed(setting: &str, item: &str, form: &str) -> ConfigError {
    let comment = " A comment after a value becomes part of it: put the # comment on a line of its own.";
    let cause = if item.contains('#') { comment } else { "" };
    ConfigError(format!("{setting} has {:?}, but takes {form}.{cause}", excerpt(item)))
}

/// Two listeners may share a port only if one has an IPv4 address and the other an IPv6 address.
fn check_ports(listeners: &[(String, Endpoint)]) -> Result<(), ConfigError> {
    let is_v4 = |endpoint: &Endpoint| endpoint.host.parse::<IpAddr>().ok().map(|address| address.is_ipv4());
    for (index, (name, endpoint)) in listeners.iter().enumerate() {
        for (other_name, other) in &listeners[..index] {
            let port = endpoint.port;
            let families_differ = is_v4(endpoint).zip(is_v4(other)).is_some_and(|(one, other)| one != other);
            require!(
                port == 0 || port != other.port || families_differ,
                "listeners has {other_name} and {name} both on port {port}. Give each its own."
            );
        }
    }
    Ok(())
}

/// A controller that listens on 0.0.0.0 and advertises nothing is known by its host's name.
fn name_wildcard(bind: &Endpoint) -> Endpoint {
    Endpoint::new(if bind.host == "0.0.0.0" { "" } else { &bind.host }, bind.port)
}

fn routable(name: &str, endpoint: Endpoint, host_name: &str) -> Result<Endpoint, ConfigError> {
    require!(
        endpoint.host != "0.0.0.0",
        "{name} would be advertised as 0.0.0.0, which nobody can connect to. Set advertised.listeners to an address \
         that clients reach, as in {name}://{host_name}:{}.",
        endpoint.port
    );
    Ok(if endpoint.host.is_empty() { Endpoint::new(host_name, endpoint.port) } else { endpoint })
}

/// `listener.security.protocol.map`.
struct Protocols(BTreeMap<String, SecurityProtocol>);

impl Protocols {
    fn new(
        config: &BrokerConfig,
        controller_names: &[String],
        bound: &[(String, Endpoint)],
    ) -> Result<Self, ConfigError> {
        let key = broker::LISTENER_SECURITY_PROTOCOL_MAP;
        let (setting, mut map) = (key.name(), BTreeMap::new());
        for item in crate::value::items(&config.get(key)) {
            let pair = item.rsplit_once(':').and_then(|(name, it)| Some((name, SecurityProtocol::parse(it)?)));
            let form = "NAME:PROTOCOL, with one of PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL";
            let (name, protocol) = pair.ok_or_else(|| malformed(setting, item, form))?;
            require!(map.insert(name.trim().to_uppercase(), protocol).is_none(), "{setting} has {name} twice.");
        }
        // Controllers are in the clear by default only where nothing else is protected.
        let mut names = bound.iter().map(|(name, _)| name).chain(controller_names);
        let is_protected = names.any(|name| map.get(name).is_some_and(|it| *it != SecurityProtocol::Plaintext));
        if !config.is_set(broker::LISTENER_SECURITY_PROTOCOL_MAP) && !is_protected {
            map.extend(controller_names.iter().map(|name| (name.clone(), SecurityProtocol::Plaintext)));
        }
        Ok(Self(map))
    }

    fn of(&self, listener: &str) -> Result<SecurityProtocol, ConfigError> {
        self.0.get(listener).copied().ok_or_else(|| {
            ConfigError(format!(
                "The listener {listener} has no protocol. Add {listener}:PLAINTEXT to listener.security.protocol.map, or \
                 the same with SSL, SASL_PLAINTEXT or SASL_SSL."
            ))
        })
    }
}
