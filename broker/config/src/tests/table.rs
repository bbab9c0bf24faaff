//! The table agrees with itself, with the code, and with `docs/settings.md`.

#![expect(clippy::disallowed_methods, reason = "these tests read the source tree")]

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::Path;

use crate::setting::{CountsOn, Expected, Reach};
use crate::table::removed;
use crate::*;

const SCOPES: [Scope; 3] = [Scope::Broker, Scope::Topic, Scope::Group];
const MARKER: &str = "<!-- The rest is generated from the table: UPDATE_DOCS=1 cargo test -p kraftd-config -->\n";

fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

#[test]
fn every_setting_is_there_once_with_a_valid_default() {
    for scope in SCOPES {
        let mut names = BTreeSet::new();
        for setting in scope.settings() {
            assert!(names.insert(setting.name) && !removed::is_removed(setting.name), "{}", setting.name);
            if let Some(default) = setting.default {
                assert_eq!(setting.validate(default).and_then(|()| setting.support(default)), Ok(()));
            }
        }
    }
}

#[test]
fn an_honoured_setting_inherits_only_from_honoured_ones_with_the_same_default() {
    for setting in SCOPES.into_iter().flat_map(Scope::settings).filter(|setting| setting.stance == Stance::Honoured) {
        for source in setting.inherits.iter().map(|name| Scope::Broker.find(name).unwrap()) {
            assert_eq!(source.stance, Stance::Honoured, "{}", source.name);
            let spelt_out = BrokerConfig::from_pairs(source.default.map(|value| (source.name, value))).unwrap();
            // Kafka describes a group's assignor as unset until one is chosen.
            let expected = if setting.name == "streams.assignor.name" { source.default } else { setting.default };
            assert_eq!(spelt_out.topic([]).text(setting).as_deref(), expected, "{}", source.name);
        }
    }
}

#[test]
fn every_honoured_setting_is_read_by_some_code() {
    let code = product_code(&repository().join("broker"));
    let words: BTreeSet<&str> = code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    let honoured = || SCOPES.into_iter().flat_map(Scope::settings).filter(|setting| setting.stance == Stance::Honoured);
    let inherited: BTreeSet<&str> = honoured().flat_map(|setting| setting.inherits).copied().collect();
    let is_read = |name: &str| {
        (inherited.contains(name) && Scope::Topic.find(name).is_none())
            || words.contains(name.to_uppercase().replace('.', "_").as_str())
    };
    let unread: Vec<&str> = honoured().map(|setting| setting.name).filter(|name| !is_read(name)).collect();
    assert!(unread.is_empty(), "nothing reads {unread:?}: implement them, or move them among the ignored");
}

#[test]
fn a_setting_is_read_only_in_the_roles_that_its_line_names() {
    let words = |folders: &[&str]| -> BTreeSet<String> {
        let code: String = folders.iter().map(|it| product_code(&repository().join("broker").join(it))).collect();
        code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').map(str::to_owned).collect()
    };
    let by_controllers = words(&["controller", "node/src/control", "node/src/security", "network", "src"]);
    let by_brokers = words(&[
        "coordinator",
        "node/src/replicas",
        "node/src/logdirs",
        "node/src/groups",
        "node/src/security",
        "network",
        "src",
    ]);
    assert!(by_controllers.contains("DELETE_TOPIC_ENABLE") && by_brokers.contains("REPLICA_FETCH_MIN_BYTES"));
    // The controller only keeps the record of the first, and the code that all nodes share asks for the role itself.
    let exempt = ["cordoned.log.dirs", "sasl.mechanism.inter.broker.protocol"];
    let judged = Scope::Broker.settings().filter(|it| it.stance == Stance::Honoured && !exempt.contains(&it.name));
    let misplaced = judged.filter(|setting| {
        let key = setting.name.to_uppercase().replace('.', "_");
        match setting.counts_on {
            CountsOn::Brokers => by_controllers.contains(&key),
            CountsOn::Controllers => by_brokers.contains(&key) || !by_controllers.contains(&key),
            CountsOn::AllNodes => false,
        }
    });
    let misplaced = Vec::from_iter(misplaced.map(|setting| setting.name));
    assert!(misplaced.is_empty(), "{misplaced:?} would be reported as ignored where they count: correct their lines");
}

/// The source under `path`, apart from the table, the tests and the simulator.
fn product_code(path: &Path) -> String {
    if ["table", "tests", "tests.rs", "sim", "generated"].iter().any(|name| path.ends_with(name)) {
        String::new()
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().map(|entry| product_code(&entry.unwrap().path())).collect()
    } else {
        let text = fs::read_to_string(path).ok().filter(|_| path.extension().is_some_and(|suffix| suffix == "rs"));
        text.unwrap_or_default().split("#[cfg(test)]\nmod tests {").take(1).collect()
    }
}

#[test]
fn the_reference_page_is_current() {
    let path = repository().join("docs/settings.md");
    let page = fs::read_to_string(&path).unwrap();
    let expected = format!("{}{MARKER}{}", page.split_once(MARKER).unwrap().0, reference().unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == expected, "run UPDATE_DOCS=1 cargo test -p kraftd-config");
}

fn reference() -> Result<String, std::fmt::Error> {
    let mut page = String::new();
    for scope in SCOPES {
        let last_columns = match scope {
            Scope::Broker => "Counts on | Changes while running |\n|---",
            Scope::Topic | Scope::Group => "Default from |\n",
        };
        writeln!(page, "\n## {scope:?} settings\n\n| Setting | Default | Takes | {last_columns}|---|---|---|---|")?;
        let mut settings: Vec<&Setting> = scope.settings().collect();
        settings.sort_by_key(|setting| setting.name);
        let mut others: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for setting in settings {
            match setting.stance {
                Stance::Honoured => writeln!(page, "{}", row(scope, setting))?,
                Stance::Ignored(why) => others.entry(format!("**Ignored**, as {why}")).or_default().push(setting.name),
                Stance::Refused(why) => others.entry(format!("**Refused**, as {why}")).or_default().push(setting.name),
            }
        }
        for (heading, names) in others {
            writeln!(page, "\n{heading}: {}.", quoted(&names))?;
        }
    }
    let families = removed::REMOVED_FAMILIES.join("*`, `");
    writeln!(page, "\n## Settings that Kafka has removed\n\n{}, `{families}*`.", quoted(removed::REMOVED))?;
    Ok(page)
}

fn row(scope: Scope, setting: &Setting) -> String {
    let default = setting.default.filter(|value| !value.is_empty()).map(|value| format!("`{value}`"));
    let last = match setting.update {
        Update::ReadOnly => quoted(setting.inherits),
        Update::PerBroker if setting.name.starts_with("listener") => String::new(),
        Update::PerBroker => "for one broker".to_owned(),
        Update::ClusterWide => "for one broker or all".to_owned(),
    };
    let counts_on = match (setting.reach, setting.counts_on) {
        _ if scope != Scope::Broker => "",
        (Reach::Mechanism, _) => "each mechanism | ",
        (Reach::Listener, _) => "each listener | ",
        (Reach::Whole, CountsOn::Brokers) => "brokers | ",
        (Reach::Whole, CountsOn::Controllers) => "controllers | ",
        (Reach::Whole, CountsOn::AllNodes) => "all nodes | ",
    };
    let takes = Expected(setting).to_string().replace(", with one comma between items", "");
    format!("| `{}` | {} | {takes} | {counts_on}{last} |", setting.name, default.unwrap_or_default())
}

fn quoted(names: &[&str]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
