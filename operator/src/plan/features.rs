//! Raises `metadata.version` and Kafka's other features to the levels in the spec.

use kraftd_metadata::{MetadataVersion, feature};

use super::{Plan, Request};
use crate::model::layout::Layout;
use crate::note::Note;
use crate::observe::Observed;
use crate::settings::{METADATA_VERSION, METADATA_VERSIONS, is_users_feature, level_of, name_of};

/// The levels that the spec asks for. `metadata.version` is first, since others need it.
pub fn wanted(layout: &Layout, observed: &Observed) -> Result<Vec<(&'static str, i16)>, Note> {
    let invalid = |message| Note::new("InvalidSpec", message);
    let known = METADATA_VERSIONS.map(|(_, name)| name).join(", ");
    let version = layout.spec.metadata_version.as_ref().map(|name| {
        level_of(name).ok_or_else(|| invalid(format!("metadataVersion is {name}. Set it to one of {known}")))
    });
    let version = version.transpose()?;
    let release = version.or(observed.metadata.as_ref().ok().map(|it| it.version));
    let release = release.and_then(MetadataVersion::from_level).unwrap_or(MetadataVersion::LATEST);

    let mut wanted = Vec::from_iter(version.map(|level| (METADATA_VERSION, level)));
    for (name, &level) in &layout.spec.features {
        let all = || feature::ALL.iter().filter(|it| is_users_feature(it.name));
        let Some(feature) = all().find(|it| it.name == name) else {
            let known = Vec::from_iter(all().map(|it| it.name)).join(", ");
            return Err(invalid(format!("features has {name}. Use one of {known}")));
        };
        let highest = feature.supported.end();
        let Some(level) = i16::try_from(level).ok().filter(|level| feature.supported.contains(level)) else {
            return Err(invalid(format!("features has {name} at {level}. Give a level from 0 to {highest}")));
        };
        feature.check(level, release).map_err(|why| invalid(format!("In features, {why}. Raise metadataVersion")))?;
        wanted.push((feature.name, level));
    }
    Ok(wanted)
}

/// An upgrade cannot be undone, so it waits until the cluster is `calm`: every node is healthy on the spec's image.
pub fn upgrade(layout: &Layout, observed: &Observed, calm: bool, plan: &mut Plan) {
    let (Ok(metadata), Ok(wanted)) = (&observed.metadata, wanted(layout, observed)) else { return };
    let in_force = |name| match name {
        METADATA_VERSION => metadata.version,
        _ => metadata.features.get(name).copied().unwrap_or(0),
    };
    // One at a time, and none while the spec has a mistake.
    let lowered = wanted.iter().find(|&&(name, level)| level < in_force(name));
    let raised = || wanted.iter().find(|&&(name, level)| level > in_force(name));
    let Some(&(name, level)) = lowered.or_else(raised) else { return };
    let is_version = name == METADATA_VERSION;
    let [from, to] = [in_force(name), level].map(|it| if is_version { name_of(it) } else { it.to_string() });
    if lowered.is_some() {
        let field = if is_version { "metadataVersion".to_owned() } else { format!("In features, {name}") };
        let message = format!("{field} is {to}, but the cluster is at {from} and cannot go back. Set it to {from}");
        plan.stall("InvalidSpec", message);
    } else if calm {
        let why = format!("Raising {name} from {from} to {to}");
        plan.ask(metadata.source, Request::Upgrade(name, level), "Upgrading", why);
    } else {
        plan.wait("Upgrading", format!("{name} goes to {to} once every node is up to date and in sync"));
    }
}
