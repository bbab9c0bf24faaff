//! `docs/resources.md`: every field of the resources, read from their CustomResourceDefinitions.

use serde_json::Value;

const INTRODUCTION: &str = "<!-- Generated from operator/api by `make crds`. -->

# The resources' fields

`kubectl explain kfc.spec` shows the same. A field in **bold** is required wherever its parent is. Kubernetes' own types,
such as a pod's `affinity`, are not spelled out. [KafkaCluster](kafkacluster.md) and
[topics and users](topics-and-users.md) say what a change of each does.
";

pub fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for definition in kraftd_api::definitions() {
        let names = &definition["spec"]["names"];
        let root = root(&definition);
        let short = names["shortNames"][0].as_str().map(|name| format!(" Its short name is `{name}`."));
        page +=
            &format!("\n## {}\n\n{}{}\n", text(&names["kind"]), text(&root["description"]), short.unwrap_or_default());
        for part in ["spec", "status"] {
            page += &format!("\n| Field of `{part}` | Type | Description |\n|---|---|---|\n");
            for Field { path, schema, is_required } in fields("", &root["properties"][part]) {
                let name = if is_required { format!("**`{path}`**") } else { format!("`{path}`") };
                let default = schema.get("default").map(|value| format!(" Default: `{value}`.")).unwrap_or_default();
                let description = text(&schema["description"]).replace('|', "\\|").replace('<', "&lt;");
                page += &format!("| {name} | {} | {description}{default} |\n", kind(schema));
            }
        }
    }
    page
}

struct Field<'a> {
    path: String,
    schema: &'a Value,
    is_required: bool,
}

fn root(definition: &Value) -> &Value {
    &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

fn text(value: &Value) -> String {
    Vec::from_iter(value.as_str().unwrap_or_default().split_whitespace()).join(" ")
}

/// The fields below `schema`, each followed by its own.
fn fields<'a>(prefix: &str, schema: &'a Value) -> Vec<Field<'a>> {
    let mut all = Vec::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
        all.push(Field { path: format!("{prefix}{name}"), schema: field, is_required });
        let (brackets, inner) = field.get("items").map_or(("", field), |items| ("[]", items));
        // The definitions carry no descriptions inside Kubernetes' types, and `config` lists only what it refuses.
        let mut children = inner["properties"].as_object().into_iter().flat_map(|children| children.values());
        if name != "config" && children.any(|child| child.get("description").is_some()) {
            all.extend(fields(&format!("{prefix}{name}{brackets}."), inner));
        }
    }
    all
}

fn kind(schema: &Value) -> String {
    if let Some(values) = schema["enum"].as_array() {
        return Vec::from_iter(values.iter().filter_map(Value::as_str).map(|value| format!("`{value}`"))).join(", ");
    }
    let is_map = schema.get("additionalProperties").or(schema.get("x-kubernetes-preserve-unknown-fields")).is_some();
    match schema["type"].as_str() {
        Some("array") => format!("list of {}", kind(&schema["items"])),
        Some("object") if is_map => "map".to_owned(),
        Some(other) => other.to_owned(),
        None => "integer or string".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectl_explain_describes_every_field() {
        let mut silent = Vec::new();
        for definition in kraftd_api::definitions() {
            let kind = text(&definition["spec"]["names"]["kind"]);
            let all = fields(&format!("{kind}."), root(&definition)).into_iter();
            silent.extend(all.filter(|field| text(&field.schema["description"]).is_empty()).map(|field| field.path));
        }
        assert_eq!(silent, [""; 0], "give each a doc comment");
    }
}
