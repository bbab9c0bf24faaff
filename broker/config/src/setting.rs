//! One setting: its type, its default, the values that it takes, and what kraftd does about it.

use std::fmt;

use crate::offset_reset::OffsetReset;
use crate::value::{items, java_double, parse_boolean, parse_double};

/// A line of the table.
#[derive(Debug, PartialEq)]
pub struct Setting {
    pub name: &'static str,
    pub kind: Type,
    pub default: Option<&'static str>,
    pub update: Update,
    pub stance: Stance,
    pub(crate) reach: Reach,
    pub(crate) counts_on: CountsOn,
    pub(crate) check: Check,
    pub(crate) non_empty: bool,
    /// Described only when it is set.
    pub(crate) internal: bool,
    /// The broker settings that stand in for a topic's or a group's own value, the strongest first.
    pub(crate) inherits: &'static [&'static str],
}

/// Kafka's types, numbered as in DescribeConfigs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Unknown = 0,
    Boolean,
    String,
    Int,
    Short,
    Long,
    Double,
    List,
    Class,
    Password,
}

impl Type {
    pub fn id(self) -> i8 {
        self as i8
    }
}

/// Where a broker setting can be changed while the node runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Update {
    ReadOnly,
    PerBroker,
    ClusterWide,
}

/// The smallest part of a node that can have its own value of a setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Whole,
    /// As `listener.name.LISTENER.SETTING`.
    Listener,
    /// Also as `listener.name.LISTENER.MECHANISM.SETTING`.
    Mechanism,
}

/// The nodes that act on a broker setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CountsOn {
    Brokers,
    Controllers,
    AllNodes,
}

/// What kraftd does about a setting. The text says why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stance {
    Honoured,
    /// Accepted with a warning: neither records nor access to them depend on it.
    Ignored(&'static str),
    /// Only the default is accepted, since passing over any other value would be unsafe.
    Refused(&'static str),
}

/// The values that a setting takes, beyond those of its type.
#[derive(Debug, PartialEq)]
pub(crate) enum Check {
    Any,
    Between(i64, i64),
    /// From 0 to this.
    Fraction(f64),
    /// For a list, this holds for each item.
    OneOf(&'static [&'static str]),
    AnyCase(&'static [&'static str]),
    GzipLevel,
    OffsetReset,
    /// The replicas to throttle.
    Replicas,
    /// A plug-in's class, of which kraftd has only this one.
    BuiltIn(&'static str),
}

impl Setting {
    pub(crate) const fn new(name: &'static str, kind: Type) -> Self {
        Self {
            name,
            kind,
            default: None,
            update: Update::ReadOnly,
            stance: Stance::Honoured,
            reach: Reach::Whole,
            counts_on: CountsOn::Brokers,
            check: Check::Any,
            non_empty: false,
            internal: false,
            inherits: &[],
        }
    }

    pub(crate) const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    pub(crate) const fn check(self, check: Check) -> Self {
        Self { check, ..self }
    }

    pub(crate) const fn at_least(self, least: i64) -> Self {
        self.between(least, i64::MAX)
    }

    pub(crate) const fn between(self, least: i64, most: i64) -> Self {
        self.check(Check::Between(least, most))
    }

    pub(crate) const fn one_of(self, choices: &'static [&'static str]) -> Self {
        self.check(Check::OneOf(choices))
    }

    pub(crate) const fn non_empty(self) -> Self {
        Self { non_empty: true, ..self }
    }

    pub(crate) const fn per_broker(self) -> Self {
        Self { update: Update::PerBroker, ..self }
    }

    pub(crate) const fn cluster_wide(self) -> Self {
        Self { update: Update::ClusterWide, ..self }
    }

    pub(crate) const fn internal(self) -> Self {
        Self { internal: true, ..self }
    }

    pub(crate) const fn inherits(self, inherits: &'static [&'static str]) -> Self {
        Self { inherits, ..self }
    }

    pub(crate) const fn stance(self, stance: Stance) -> Self {
        Self { stance, ..self }
    }

    pub(crate) const fn reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    pub(crate) const fn on_controllers(self) -> Self {
        Self { counts_on: CountsOn::Controllers, ..self }
    }

    pub(crate) const fn on_all_nodes(self) -> Self {
        Self { counts_on: CountsOn::AllNodes, ..self }
    }

    /// Whether `value` has this setting's type and is in its range. The error is a sentence for a person.
    pub(crate) fn validate(&self, value: &str) -> Result<(), String> {
        let value = value.trim();
        if self.accepts(value) {
            return Ok(());
        }
        let Self { name, .. } = self;
        let problem = format!("{name} is {:?}, but must be {}.", crate::error::excerpt(value), Expected(self));
        let uncommented = value.split_once(['#', '!', ';']).or_else(|| value.split_once("//"));
        let unquoted = value.trim_matches(['"', '\'']);
        Err(if uncommented.is_some_and(|(before, after)| !after.is_empty() && self.accepts(before.trim())) {
            format!("{problem} A comment after a value becomes part of it: put the # comment on a line of its own.")
        } else if self.accepts(unquoted) {
            format!("{problem} Quotes become part of a value: remove them.")
        } else {
            problem
        })
    }

    /// Whether kraftd can run with `value`, which is valid.
    pub(crate) fn support(&self, value: &str) -> Result<(), String> {
        let is_default = || self.canonical(value) == self.default.unwrap_or_default();
        let reason = match (self.stance, &self.check) {
            (Stance::Refused(reason), _) if !is_default() => reason.to_owned(),
            (_, Check::BuiltIn(class)) if value.trim() != *class && !is_default() => {
                format!("kraftd cannot load Java plug-ins, and has only {class} built in")
            }
            _ => return Ok(()),
        };
        Err(format!("{} is set, but {reason}. Remove the setting, or run this node with Apache Kafka.", self.name))
    }

    /// A valid value, spelt as Kafka reports it.
    pub(crate) fn canonical(&self, value: &str) -> String {
        let value = value.trim();
        let respelt = match self.kind {
            Type::Boolean => parse_boolean(value).map(|value| value.to_string()),
            Type::Short | Type::Int | Type::Long => value.parse::<i64>().ok().map(|value| value.to_string()),
            Type::Double => parse_double(value).map(java_double),
            Type::List => Some(items(value).join(",")),
            _ => None,
        };
        respelt.unwrap_or_else(|| value.to_owned())
    }

    fn accepts(&self, value: &str) -> bool {
        if self.non_empty && value.is_empty() {
            return false;
        }
        match (self.kind, &self.check) {
            (Type::Boolean, _) => parse_boolean(value).is_some(),
            (Type::Short | Type::Int | Type::Long, check) => value.parse::<i64>().is_ok_and(|number| {
                let (least, most) = self.range();
                (least..=most).contains(&number) && (*check != Check::GzipLevel || number != 0)
            }),
            (Type::Double, Check::Fraction(most)) => parse_double(value).is_some_and(|n| (0.0..=*most).contains(&n)),
            (Type::Double, _) => parse_double(value).is_some(),
            (Type::List, Check::Replicas) => value == "*" || items(value).into_iter().all(is_replica),
            (Type::List, check) => items(value).into_iter().all(|item| !item.is_empty() && check.allows(item)),
            (_, check) => check.allows(value),
        }
    }

    fn range(&self) -> (i64, i64) {
        let (least, most) = match self.kind {
            Type::Short => (i16::MIN.into(), i16::MAX.into()),
            Type::Int => (i32::MIN.into(), i32::MAX.into()),
            _ => (i64::MIN, i64::MAX),
        };
        match self.check {
            Check::Between(low, high) => (low.max(least), high.min(most)),
            Check::GzipLevel => (-1, 9),
            _ => (least, most),
        }
    }
}

impl Check {
    fn allows(&self, word: &str) -> bool {
        match self {
            Self::OneOf(choices) => choices.contains(&word),
            Self::AnyCase(choices) => choices.iter().any(|choice| choice.eq_ignore_ascii_case(word)),
            Self::OffsetReset => OffsetReset::parse(word).is_some(),
            _ => true,
        }
    }
}

fn is_replica(item: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    item.is_empty() || item.split_once(':').is_some_and(|(partition, broker)| is_number(partition) && is_number(broker))
}

/// The values that a setting takes, in words.
pub(crate) struct Expected<'a>(pub &'a Setting);

impl fmt::Display for Expected<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setting = self.0;
        let filled = if setting.non_empty { "non-empty " } else { "" };
        match (setting.kind, &setting.check) {
            (Type::Boolean, _) => write!(f, "true or false"),
            (_, Check::GzipLevel) => write!(f, "-1, or a whole number from 1 to 9"),
            (_, Check::OffsetReset) => write!(f, "latest, earliest, or by_duration: and a time such as P1DT2H30M"),
            (_, Check::Replicas) => write!(f, "*, or a list of PARTITION:BROKER"),
            (_, Check::BuiltIn(class)) => write!(f, "{class}"),
            (_, Check::Fraction(most)) => write!(f, "a number from 0 to {most}"),
            (Type::Long, Check::Any) => write!(f, "a whole number"),
            (Type::Long, Check::Between(least, i64::MAX)) => write!(f, "a whole number from {least} up"),
            (Type::Short | Type::Int | Type::Long, _) => {
                let (least, most) = setting.range();
                write!(f, "a whole number from {least} to {most}")
            }
            (Type::Double, _) => write!(f, "a number"),
            (Type::List, Check::OneOf(choices)) => write!(f, "a {filled}list out of {}", choices.join(", ")),
            (Type::List, _) => write!(f, "a {filled}list, with one comma between items"),
            (_, Check::OneOf(choices) | Check::AnyCase(choices)) => write!(f, "one of {}", choices.join(", ")),
            _ => write!(f, "{filled}text"),
        }
    }
}
