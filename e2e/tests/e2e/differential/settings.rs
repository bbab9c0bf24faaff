//! The whole table of broker settings, as DescribeConfigs shows it.

use kraftd_e2e::differential::compare;
use kraftd_protocol::DescribeConfigsRequest;
use kraftd_protocol::describe_configs_request::DescribeConfigsResource;

const BROKER: i8 = 4;
const DEFAULT_SOURCE: i8 = 5;

#[test]
fn every_broker_setting_has_kafkas_type_default_and_mode() {
    compare(|side| {
        let resource = DescribeConfigsResource {
            resource_type: BROKER,
            resource_name: "1".into(),
            configuration_keys: None,
            ..Default::default()
        };
        let request =
            DescribeConfigsRequest { resources: vec![resource], include_synonyms: true, ..Default::default() };
        let mut settings = side.client().call(&request).results.remove(0).configs;
        // These are listed only while another case has them set.
        settings.retain(|it| !it.name.contains("throttled.rate") && !it.name.starts_with("replica.alter.log.dirs"));
        settings.sort_by(|a, b| a.name.cmp(&b.name));
        assert!(settings.len() > 300, "only {} settings are listed", settings.len());
        for setting in settings {
            let default = setting.synonyms.iter().find(|it| it.source == DEFAULT_SOURCE && it.name == setting.name);
            let default = default.map(|synonym| &synonym.value);
            side.note(&setting.name, &(setting.config_type, setting.read_only, setting.is_sensitive, default));
        }
    });
}
