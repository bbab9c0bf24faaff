//! kraftd's verdict on each line of a `server.properties`.

use crate::error::{ConfigError, Warning, excerpt};
use crate::form::Form;
use crate::plug_in;
use crate::providers::{check_declaration, is_declaration};
use crate::setting::{Reach, Setting, Stance, Type};
use crate::table::{Scope, removed};

/// Checks one line of a `server.properties` by itself. An error stops a node's start, and a warning does not.
pub fn check_setting(name: &str, value: &str) -> Result<Option<Warning>, ConfigError> {
    let Some(form @ Form { setting, .. }) = Form::parse(name) else {
        if is_declaration(name) {
            return check_declaration(name, value).map(|()| None).map_err(ConfigError);
        }
        return Ok((!plug_in::is_key_file(name)).then(|| unknown(name)));
    };
    setting.validate(value).and_then(|()| setting.support(value)).map_err(ConfigError)?;
    let warning = match setting.stance {
        Stance::Ignored(reason) => format!("{name} is ignored: {reason}."),
        Stance::Honoured if form.reach() > setting.reach => format!("{name} is ignored: {}.", too_narrow(form)),
        _ if name.contains(char::is_uppercase) => {
            let advice = "Kafka takes no notice of it, and the safeguard that it may be meant as would be missing";
            return Err(ConfigError(format!("{name} has capitals, so {advice}. Write {}.", name.to_lowercase())));
        }
        _ if setting.kind != Type::Password && (value.contains(" #") || value.contains("\t#")) => format!(
            "{name} is {:?}. A comment after a value becomes part of it: put the # comment on a line of its own.",
            excerpt(value)
        ),
        _ => return Ok(None),
    };
    Ok(Some(Warning::new(warning)))
}

/// Whether a name is that of a broker setting, in any of its forms.
pub fn is_setting(name: &str) -> bool {
    resolve(name).is_some() || plug_in::is_key_file(name)
}

/// Checks only what Apache Kafka would: that a known setting's value has its type and is in its range.
pub fn check_value(name: &str, value: &str) -> Result<(), ConfigError> {
    resolve(name).map_or(Ok(()), |setting| setting.validate(value).map_err(ConfigError))
}

/// Checks every line, so that all mistakes are reported at once.
pub(crate) fn check_all<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Vec<Warning>, ConfigError> {
    let (mut warnings, mut errors) = (Vec::new(), Vec::new());
    for (name, value) in pairs {
        match check_setting(name, value) {
            Ok(warning) => warnings.extend(warning),
            Err(error) => errors.push(error.0),
        }
    }
    if errors.is_empty() { Ok(warnings) } else { Err(ConfigError(errors.join("\n"))) }
}

/// The broker setting that `name` sets, perhaps as `listener.name.LISTENER[.MECHANISM].SETTING`.
pub(crate) fn resolve(name: &str) -> Option<&'static Setting> {
    Form::parse(name).map(|form| form.setting)
}

/// Why a prefix that the setting does not take has no effect.
pub(crate) fn too_narrow(Form { setting, listener, .. }: Form) -> String {
    match listener.filter(|_| setting.reach == Reach::Listener) {
        Some(listener) => format!("a mechanism has none of its own. Set listener.name.{listener}.{}", setting.name),
        None => format!("only {} counts", setting.name),
    }
}

fn unknown(name: &str) -> Warning {
    if removed::is_removed(name) {
        return Warning::new(format!("{} is ignored: Kafka has removed it.", excerpt(name).escape_debug()));
    }
    if plug_in::tunes_metadata_clients(name) {
        let name = excerpt(name);
        return Warning::new(format!(
            "{} is ignored: it only tunes the Java classes of tiered storage.",
            name.escape_debug()
        ));
    }
    let for_all_topics = Scope::Topic.find(name).and_then(|setting| setting.inherits.first().copied());
    let advice = for_all_topics.or_else(|| Scope::Broker.nearest(name));
    let advice = advice.map(|nearest| format!(" Did you mean {nearest}?")).unwrap_or_default();
    Warning { message: format!("{:?} is not a broker setting.{advice}", excerpt(name)), is_unknown_name: true }
}
