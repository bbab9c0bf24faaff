//! Every setting of Apache Kafka 4.4, one a line, with what kraftd does about it.

use std::marker::PhantomData;

use crate::setting::Type::{Boolean, Class, Double, Int, List, Long, Password, Short};
use crate::setting::{Check, Reach, Setting, Stance, Type};

/// Declares settings that kraftd acts on, each with a typed key to read it by.
macro_rules! honoured {
    ($list:ident: $scope:ident; $($key:ident: $value:ty = $setting:expr;)*) => {
        $(pub const $key: Key<$value, $scope> = Key { setting: &$setting.reach($scope::REACH), read_as: PhantomData };)*
        pub(super) const $list: &[&Setting] = &[$($key.setting),*];
    };
}

/// Declares settings that have no key, so that nothing can read them.
macro_rules! others {
    ($($stance:ident => [$($setting:expr,)*])*) => {
        pub(super) const OTHERS: &[&Setting] = &[$($(&$setting.stance($stance),)*)*];
    };
}

pub mod broker;
mod broker_others;
pub mod group;
pub(crate) mod removed;
pub mod topic;

const JVM: Stance = Stance::Ignored("it only tunes the JVM broker");
const CONNECTION_RATE: Stance =
    Stance::Ignored("kraftd limits new connections only by the quota connection_creation_rate");
const TELEMETRY: Stance = Stance::Ignored("only a Java plug-in can receive the metrics of clients");
const CERTIFICATE_CHANGES: Stance = Stance::Ignored("kraftd takes any new certificate that matches its key");
const KERBEROS: Stance = Stance::Ignored("kraftd has no GSSAPI");
const OWN_TOKENS: Stance = Stance::Ignored("a kraftd node logs in to others by neither GSSAPI nor OAUTHBEARER");
const TOKEN_CHECKS: Stance = Stance::Ignored("kraftd checks tokens in one way, and grants nothing by their scope");
const LZ4_LEVELS: Stance = Stance::Ignored("kraftd compresses LZ4 at one level");
const QUOTA_WINDOWS: Stance = Stance::Ignored("kraftd does not measure the rate of copying in windows");
const UNCOMPRESSED: Stance = Stance::Ignored("kraftd writes its coordinators' records uncompressed");
const SHARE_ASSIGNORS: Stance = Stance::Ignored("kraftd has only the share assignor `simple`");
const WARM_UPS: Stance = Stance::Ignored("kraftd, like Apache Kafka 4.4, assigns no warm-up tasks");
const TOPOLOGY_DESCRIPTIONS: Stance = Stance::Ignored("kraftd stores no descriptions of topologies");
const TIERING_PLUG_INS: Stance = Stance::Ignored("it only loads or tunes the Java classes of tiered storage");
const PLUG_INS: Stance = Stance::Refused("kraftd cannot load Java plug-ins");
const TWO_PHASE: Stance = Stance::Refused("kraftd has no two-phase commit");

const RACK_AWARE_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
/// The handler that checks the signatures of OAUTHBEARER's tokens. Kafka's default takes tokens that have none.
pub const TOKEN_VALIDATOR: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler";
const TOKEN_LOGIN: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler";
const JWT_VALIDATOR: &str = "org.apache.kafka.common.security.oauthbearer.BrokerJwtValidator";
const STANDARD_AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

macro_rules! constructors {
    ($($name:ident => $kind:expr),*) => {
        $(const fn $name(name: &'static str) -> Setting {
            Setting::new(name, $kind)
        })*
    };
}

constructors! {
    boolean => Boolean, class => Class, double => Double, int => Int, list => List, long => Long,
    password => Password, short => Short, string => Type::String
}

/// Reads a setting as a `T` from the config of the scope `S`.
#[derive(Debug)]
pub struct Key<T, S> {
    pub(crate) setting: &'static Setting,
    read_as: PhantomData<fn() -> (T, S)>,
}

impl<T, S> Key<T, S> {
    /// Kafka's name for the setting.
    pub const fn name(&self) -> &'static str {
        self.setting.name
    }
}

/// Marks the keys of a [`BrokerConfig`](crate::BrokerConfig).
#[derive(Debug)]
pub enum Broker {}
/// Marks the keys that a listener can have its own value of. They can be read only for a listener.
#[derive(Debug)]
pub enum PerListener {}
/// Marks the keys that each SASL mechanism of a listener can have its own value of. They can be read only for one.
#[derive(Debug)]
pub enum PerMechanism {}
/// Marks the keys of a [`TopicConfig`](crate::TopicConfig).
#[derive(Debug)]
pub enum Topic {}
/// Marks the keys of a [`GroupConfig`](crate::GroupConfig).
#[derive(Debug)]
pub enum Group {}

/// The prefixes that count before a key follow from the way in which it can be read, so the two cannot disagree.
trait Reaches {
    const REACH: Reach = Reach::Whole;
}

impl Reaches for Broker {}
impl Reaches for Topic {}
impl Reaches for Group {}

impl Reaches for PerListener {
    const REACH: Reach = Reach::Listener;
}

impl Reaches for PerMechanism {
    const REACH: Reach = Reach::Mechanism;
}

/// What a setting belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Broker,
    Topic,
    Group,
}

impl Scope {
    /// Every setting, the honoured ones first.
    pub fn settings(self) -> impl Iterator<Item = &'static Setting> {
        let lists: &[&[&Setting]] = match self {
            Self::Broker => &[broker::HONOURED, broker::PER_LISTENER, broker::PER_MECHANISM, broker_others::OTHERS],
            Self::Topic => &[topic::HONOURED, topic::OTHERS],
            Self::Group => &[group::HONOURED, group::OTHERS],
        };
        lists.iter().copied().flatten().copied()
    }

    /// The setting of exactly this name.
    pub fn find(self, name: &str) -> Option<&'static Setting> {
        self.settings().find(|setting| setting.name == name)
    }

    /// The setting that `name` is most likely a slip for.
    pub(crate) fn nearest(self, name: &str) -> Option<&'static str> {
        const LONGEST_NAME: usize = 100;
        if name.len() > LONGEST_NAME {
            return None;
        }
        let name = name.to_lowercase().replace(['_', '-'], ".");
        let name = name.strip_prefix("kafka.").filter(|rest| self.find(rest).is_some()).unwrap_or(&name);
        let distances = self.settings().map(|setting| (strsim::osa_distance(name, setting.name), setting.name));
        distances.min().filter(|(distance, _)| *distance <= (name.len() / 4).max(2)).map(|(_, name)| name)
    }
}
