//! Applies the settings that Kafka can change at run time.

use std::collections::BTreeSet;

use super::draft::Draft;
use super::identity::Stage;
use super::{Edits, Plan, REBALANCING, Request, members, moves};
use crate::model::layout::{Config, Layout};
use crate::names::first_few;
use crate::note::Note;
use crate::observe::Observed;
use crate::settings::{MIN_ISR, SHUFFLE_RATE, THROTTLED_RATES, changes_at_run_time, is_shown_as};

/// `rate` is that of the throttles, while partitions move.
pub fn configure(layout: &Layout, observed: &Observed, rate: Option<u64>, draft: &mut Draft, plan: &mut Plan) {
    let Ok(metadata) = &observed.metadata else { return };
    let mut wanted = layout.tiering_defaults(metadata.version);
    wanted.extend(at_run_time(&layout.config));
    wanted.extend(rate.into_iter().flat_map(|rate| THROTTLED_RATES.map(|key| (key.to_owned(), rate.to_string()))));
    if !layout.ledger.shuffling.is_empty() {
        wanted.entry(SHUFFLE_RATE.to_owned()).or_insert_with(|| moves::rate(layout).to_string());
    }
    let managed = &layout.ledger.settings;
    let edits = edits(&wanted, managed, &metadata.defaults);
    // The minimum ISR has a default in every cluster, so it is never removed, and needs no record.
    draft.next.settings = wanted.keys().chain(edits.keys()).filter(|key| *key != MIN_ISR).cloned().collect();
    if edits.is_empty() {
        return;
    }

    let is_throttle =
        |key: &str| THROTTLED_RATES.contains(&key) || key == SHUFFLE_RATE && !layout.config.contains_key(key);
    let only_rates = edits.keys().all(|key| is_throttle(key));
    let reason = if only_rates { REBALANCING } else { "Configuring" };
    let why = describe(&edits);
    if only_rates {
        plan.rebalancing.get_or_insert_with(|| Note::new(REBALANCING, "Removing the throttles"));
    }
    // Only a key that is on record can be removed again.
    if edits.keys().all(|key| key == MIN_ISR || draft.is_agreed && managed.contains(key)) {
        plan.ask(metadata.source, Request::Configure(edits), reason, why);
    } else if !only_rates {
        plan.wait(reason, why);
    }
}

/// Gives each broker of a pool that pool's settings, which win over the cluster's.
pub fn configure_pools(layout: &Layout, observed: &Observed, draft: &mut Draft, plan: &mut Plan) {
    let Ok(metadata) = &observed.metadata else { return };
    draft.next.pool_settings.clear();
    for broker in layout.brokers().filter(|broker| !layout.ledger.retiring.contains(broker)) {
        let pool = layout.names.pool(broker);
        let managed = layout.ledger.pool_settings.get(pool).cloned().unwrap_or_default();
        let wanted = layout.pool_configs.get(pool).map(at_run_time);
        // A broker that is away, or one whose pool's settings are not known, keeps what it has.
        let edits =
            wanted.as_ref().zip(metadata.overrides.get(&broker)).map(|(wanted, set)| edits(wanted, &managed, set));
        let mut keys = edits.as_ref().map_or(managed.clone(), |edits| edits.keys().cloned().collect());
        keys.extend(wanted.into_iter().flat_map(Config::into_keys));
        if !keys.is_empty() {
            draft.next.pool_settings.entry(pool.to_owned()).or_default().extend(keys);
        }
        let Some(edits) = edits.filter(|edits| !edits.is_empty()) else { continue };
        let why = format!("{} on {}", describe(&edits), layout.names.pod(broker));
        if draft.is_agreed && edits.keys().all(|key| managed.contains(key)) {
            plan.ask(broker, Request::ConfigureBroker(edits), "Configuring", why);
        } else {
            plan.wait("Configuring", why);
        }
    }
}

fn at_run_time(config: &Config) -> Config {
    let live = config.iter().filter(|(key, _)| changes_at_run_time(key));
    live.map(|(key, value)| (key.clone(), value.trim().to_owned())).collect()
}

/// What makes the settings that are `set` the wanted ones. Of the others, only the `managed` are removed.
fn edits(wanted: &Config, managed: &BTreeSet<String>, set: &Config) -> Edits {
    let dropped = managed.iter().filter(|key| !wanted.contains_key(*key) && set.contains_key(*key));
    let differing = wanted.iter().filter(|(key, value)| !set.get(*key).is_some_and(|it| is_shown_as(value, it)));
    let differing = differing.map(|(key, value)| (key.clone(), Some(value.clone())));
    differing.chain(dropped.map(|key| (key.clone(), None))).collect()
}

fn describe(edits: &Edits) -> String {
    let describe = |(key, value): (&String, &Option<String>)| match value {
        Some(value) => format!("{key} to {value}"),
        None => format!("{key} to its default"),
    };
    format!("Setting {}", first_few(edits.iter().map(describe)))
}

/// Refuses a minimum ISR that the brokers cannot reach. Kafka would take it to mean every replica, so that any restart
/// stops writes. One that is in force stays, and so does a restored cluster's, which must be able to start.
pub fn check_min_isr(layout: &Layout, stage: Stage, in_force: Option<&Config>) -> Result<(), String> {
    let Some(wanted) = layout.spec.config.get(MIN_ISR).map(ToString::to_string) else { return Ok(()) };
    let is_new = in_force.map_or(stage == Stage::Founding, |config| config.get(MIN_ISR) != Some(&wanted));
    let brokers = layout.spec.brokers();
    match is_new && wanted.trim().parse().is_ok_and(|wanted: i32| wanted > brokers) {
        true => {
            Err(format!("{MIN_ISR} is {wanted}, but {}. Lower it, or add brokers", members::tally(layout, brokers)))
        }
        false => Ok(()),
    }
}
