//! The user and password with which a node logs in to others, and accepts the same from them.

use kraftd_auth::Jaas;
use kraftd_auth::scram::{Credential, ITERATIONS, Mechanism};
use kraftd_client::session::{self, Login};
use kraftd_config::{BrokerConfig, NodeConfig, broker as key};

use crate::shared::Fatal;

/// A node's login for one listener.
#[derive(PartialEq)]
pub(crate) struct OwnLogin {
    pub login: Login,
    /// What a server would store of it. `None` for PLAIN.
    scram: Option<(Mechanism, Credential)>,
}

impl OwnLogin {
    /// For a listener with SASL. `None` unless it is the controllers' or the one between brokers.
    pub(super) fn new(config: &NodeConfig, settings: &BrokerConfig, listener: &str) -> Result<Option<Self>, Fatal> {
        let setting = if listener == config.controller_listener_name {
            key::SASL_MECHANISM_CONTROLLER_PROTOCOL
        } else if config.roles.is_broker() && listener == config.inter_broker_listener_name {
            key::SASL_MECHANISM_INTER_BROKER_PROTOCOL
        } else {
            return Ok(None);
        };
        let mechanism = session::Mechanism::from_setting(setting.name(), &settings.get(setting));
        let mechanism = mechanism.map_err(|error| Fatal(error.to_string()))?;
        let entry = jaas(settings, listener, mechanism.name())?;
        let lacking =
            || Fatal(format!("The sasl.jaas.config of {listener} needs the username and password of this node."));
        let (user, password) = entry.option("username").zip(entry.option("password")).ok_or_else(lacking)?;
        let scram = match mechanism {
            session::Mechanism::Plain | session::Mechanism::Token(_) | session::Mechanism::Bearer => None,
            session::Mechanism::Scram(mechanism) => {
                let salt = format!("{listener} {} {user}", config.node_id);
                let iterations = *ITERATIONS.start();
                let salted = mechanism.salt_password(password.as_bytes(), salt.as_bytes(), iterations);
                Some((mechanism, Credential::new(mechanism, &salted, salt.as_bytes(), iterations)))
            }
        };
        Ok(Some(Self { login: Login { mechanism, user: user.to_owned(), password: password.to_owned() }, scram }))
    }

    /// What a server needs to accept this very login.
    pub(super) fn credential(&self, user: &str, mechanism: Mechanism) -> Option<Credential> {
        self.scram
            .clone()
            .filter(|(own, _)| *own == mechanism && user == self.login.user)
            .map(|(_, credential)| credential)
    }

    /// The user and the mechanism, unless that is PLAIN.
    pub(super) fn scram_user(&self) -> Option<(&str, Mechanism)> {
        self.scram.as_ref().map(|(mechanism, _)| (self.login.user.as_str(), *mechanism))
    }

    /// What `stored` would be with this login's password. It is slow.
    pub(super) fn salted_like(&self, mechanism: Mechanism, stored: &Credential) -> Credential {
        let salted = mechanism.salt_password(self.login.password.as_bytes(), &stored.salt, stored.iterations);
        Credential::new(mechanism, &salted, &stored.salt, stored.iterations)
    }
}

pub(super) fn jaas(settings: &BrokerConfig, listener: &str, mechanism: &str) -> Result<Jaas, Fatal> {
    let name = format!("listener.name.{listener}.{mechanism}.sasl.jaas.config").to_lowercase();
    let missing = || {
        Fatal(format!(
            "The listener {listener} uses {mechanism}, which needs {name}, or a KafkaServer section in the \
             file that -Djava.security.auth.login.config names in KAFKA_OPTS."
        ))
    };
    let text = settings.for_mechanism(listener, mechanism, key::SASL_JAAS_CONFIG).ok_or_else(missing)?;
    text.parse().map_err(|error| Fatal(format!("{name} cannot be read: {error}")))
}
