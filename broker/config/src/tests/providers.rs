//! Config providers: what they give, what they may read, and that nothing shows it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::provided::Resolver;
use crate::*;

const JAAS: &str = "listener.name.a.plain.sasl.jaas.config";
const DECLARATIONS: &str = "config.providers=env,file,dir
    config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
    config.providers.env.param.allowlist.pattern=OPEN_.*|PIN
    config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
    config.providers.file.param.allowed.paths=/open
    config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
    config.providers.dir.param.allowed.paths=/open\n";

#[derive(Default)]
struct Sample {
    reads: AtomicUsize,
    java_options: &'static str,
}

impl Machine for Sample {
    fn variable(&self, name: &str) -> Option<String> {
        let value = match name {
            "OPEN_WORD" | "CLOSED" | "PINS" => "hunter2",
            "PIN" => "987654",
            "KAFKA_OPTS" => self.java_options,
            _ => return None,
        };
        Some(value.to_owned())
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(if path == Path::new("/open/link") { "/closed/f".into() } else { path.into() })
    }

    fn read(&self, _: &Path) -> io::Result<Vec<u8>> {
        Ok(format!("k=read-{}", self.reads.fetch_add(1, Relaxed)).into())
    }
}

fn in_file(machine: &Sample, value: &str) -> Result<String, String> {
    let file = Properties::parse(format!("{DECLARATIONS}broker.rack={value}").as_bytes()).unwrap();
    let (resolved, errors) = resolve_references(&file, machine);
    resolved.get("broker.rack").map(str::to_owned).ok_or_else(|| errors[0].to_string())
}

fn node() -> BrokerConfig {
    let file = Properties::parse(format!("{DECLARATIONS}{JAAS}=the file's").as_bytes()).unwrap();
    let mut config = BrokerConfig::from_pairs(file.iter()).unwrap();
    config.resolver = Resolver::on(Arc::new(Sample::default()));
    config
}

fn entry(config: &BrokerConfig) -> String {
    config.for_mechanism("A", "PLAIN", broker::SASL_JAAS_CONFIG).unwrap()
}

#[test]
fn references_to_declared_providers_are_replaced_and_all_else_stays() {
    let resolved =
        in_file(&Sample::default(), "${env:PIN}/${file:/open/f:k}/${dir:/open:f}/${other:PIN}/${PIN}/${env:");
    assert_eq!(resolved.unwrap(), "987654/read-0/k=read-1/${other:PIN}/${PIN}/${env:");
}

#[test]
fn what_an_allow_list_leaves_out_is_an_error_and_is_not_read() {
    let machine = Sample::default();
    for (value, cause) in [
        ("${env:CLOSED}", "allowlist.pattern"),
        ("${env:PINS}", "allowlist.pattern"),
        ("${env:OPEN_UNSET}", "not set"),
        ("${file:/opened/f:k}", "allowed.paths"),
        ("${file:/open/link:k}", "allowed.paths"),
        ("${dir:/open:../closed/f}", "name of a file"),
        ("${dir:/open:/closed/f}", "name of a file"),
    ] {
        assert!(in_file(&machine, value).unwrap_err().contains(cause), "{value}");
    }
    assert_eq!(machine.reads.load(Relaxed), 0);
    let machine = Sample { java_options: "-Xmx1g -Dorg.apache.kafka.automatic.config.providers=none", ..machine };
    assert!(in_file(&machine, "${env:PIN}").unwrap_err().contains("does not list"));
}

#[test]
fn a_dynamic_provider_reaches_no_further_than_those_of_the_file() {
    let own = |value| {
        let class = "org.apache.kafka.common.config.provider.EnvVarConfigProvider";
        let widened = ("config.providers.env.param.allowlist.pattern", ".*");
        [("config.providers", "mine"), ("config.providers.mine.class", class), widened, (JAAS, value)]
    };
    assert_eq!(entry(&node().with_dynamic([], own("${mine:PIN}"))), "987654");
    for value in ["${mine:CLOSED}", "${env:CLOSED}"] {
        assert!(node().validate_dynamic(own(value), true).is_err());
        assert_eq!(entry(&node().with_dynamic([], own(value))), "(a reference that cannot be resolved)");
    }
}

#[test]
fn a_file_is_read_once_until_its_setting_is_set_again() {
    let node = node();
    let own = [(JAAS, "${file:/open/f:k}")];
    let current = || entry(&node.with_dynamic([], own));
    assert_eq!([current(), current()], ["read-0"; 2]);
    node.validate_dynamic(own, true).unwrap();
    assert_eq!(current(), "read-1");
}

#[test]
fn no_description_and_no_refusal_shows_what_a_dynamic_reference_gives() {
    let hides = |text: String| assert!(!text.contains("hunter2") && !text.contains("987654"), "{text}");
    let settings = Scope::Broker.settings().filter(|setting| setting.update != Update::ReadOnly);
    for name in settings.map(|setting| setting.name).chain(["listener.name.a.ssl.keystore.location", JAAS]) {
        for value in ["${env:OPEN_WORD}", "${env:PIN}"] {
            hides(format!("{:?}", [true, false].map(|own| node().validate_dynamic([(name, value)], own))));
        }
    }
    let values = [("log.retention.ms", "${env:PIN}"), ("listener.name.a.ssl.keystore.location", "${env:OPEN_WORD}")];
    for config in [node().with_dynamic(values, []), node().with_dynamic(values, values)] {
        assert_eq!(config.topic([]).get(topic::RETENTION_MS), 987_654);
        hides(format!("{:?}", [config.describe(), config.describe_cluster(), config.topic([]).describe()]));
    }
}
