//! Edits of a spec, drawn from its CRD, so that a new field is edited without anybody asking.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use super::objects::elements;
use crate::kubernetes::text;

/// The schema of one resource's spec.
pub struct Schema {
    kind: String,
    spec: Value,
    samples: BTreeMap<String, Vec<Value>>,
}

/// A change of one field. The API server may refuse it.
#[derive(Debug)]
pub struct Edit {
    /// Such as `listeners.tls.secretName`: the fields that lead to it, with no indexes.
    pub path: String,
    pub spec: Value,
}

impl Schema {
    /// That of `kafkaclusters`, `kafkatopics` or `kafkausers`.
    pub fn of(plural: &str) -> Self {
        let file = crate::e2e_dir().with_file_name("crds").join(format!("{plural}.yaml"));
        let crd: Value = serde_yaml::from_slice(&fs::read(file).expect("the CRD is committed")).expect("it is YAML");
        Self {
            kind: text(&crd, "/spec/names/kind").to_owned(),
            spec: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].clone(),
            samples: serde_yaml::from_str(include_str!("samples.yaml")).expect("the samples are lists"),
        }
    }

    pub fn edit(&self, spec: &Value, rng: &mut Rng) -> Edit {
        loop {
            let mut edited = spec.clone();
            let path = Draw { samples: &self.samples, rng }.change(&self.spec, &mut edited, &self.kind);
            if edited != *spec {
                return Edit { path: path[self.kind.len() + 1..].to_owned(), spec: edited };
            }
        }
    }
}

struct Draw<'a> {
    samples: &'a BTreeMap<String, Vec<Value>>,
    rng: &'a mut Rng,
}

impl Draw<'_> {
    fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    /// Changes something at or below `value`, and returns the path of that.
    fn change(&mut self, schema: &Value, value: &mut Value, path: &str) -> String {
        if value.is_null() {
            *value = self.least(schema, path);
        }
        match value {
            Value::Object(entries) if is_map(schema) => {
                let sample = self.sample(path).unwrap_or_else(|| json!({"key": "value"}));
                entries.extend(sample.as_object().cloned().unwrap_or_default());
            }
            Value::Object(fields) => {
                let known = schema["properties"].as_object().into_iter().flatten();
                let Some((name, field)) = self.rng.choice(Vec::from_iter(known)) else { return path.to_owned() };
                let path = format!("{path}.{name}");
                if !fields.contains_key(name) || !self.one_in(8) {
                    return self.change(field, fields.entry(name).or_insert(Value::Null), &path);
                }
                fields.remove(name);
                return path;
            }
            Value::Array(items) => {
                let index = self.rng.usize(..=items.len());
                if index == items.len() {
                    items.push(self.least(&schema["items"], path));
                } else if self.one_in(5) {
                    items.remove(index);
                    return path.to_owned();
                }
                return self.change(&schema["items"], &mut items[index], path);
            }
            _ if self.one_in(12) => *value = self.misfit(schema),
            _ => *value = self.scalar(schema, path),
        }
        path.to_owned()
    }

    /// A value with nothing but what the schema requires.
    fn least(&mut self, schema: &Value, path: &str) -> Value {
        match text(schema, "/type") {
            "object" => {
                let required = elements(&schema["required"]).filter_map(Value::as_str);
                required
                    .map(|name| (name, self.least(&schema["properties"][name], &format!("{path}.{name}"))))
                    .collect()
            }
            "array" if schema["minItems"].as_u64() > Some(0) => json!([self.least(&schema["items"], path)]),
            "array" => json!([]),
            _ => self.scalar(schema, path),
        }
    }

    fn sample(&mut self, path: &str) -> Option<Value> {
        let fitting = self.samples.iter().filter(|(end, _)| path.ends_with(*end));
        self.rng.choice(fitting.max_by_key(|(end, _)| end.len())?.1).cloned()
    }

    fn scalar(&mut self, schema: &Value, path: &str) -> Value {
        let listed = Vec::from_iter(elements(&schema["enum"]).filter(|value| !value.is_null()));
        let known = self.rng.choice(listed).cloned().or_else(|| self.sample(path));
        known.unwrap_or_else(|| match text(schema, "/type") {
            "boolean" => json!(self.rng.bool()),
            "integer" | "number" => json!(schema["minimum"].as_f64().unwrap_or_default() as i64 + self.rng.i64(0..4)),
            _ if self.one_in(6) => json!("Not valid!"),
            _ => json!(format!("text{}", self.rng.u16(..))),
        })
    }

    /// What lies outside the schema's bounds, or is of another type.
    fn misfit(&mut self, schema: &Value) -> Value {
        let beyond = |bound: &str, by: i64| Some(json!(schema[bound].as_f64()? as i64 + by));
        let too_long = schema["maxLength"].as_u64().map(|length| json!("x".repeat(length as usize + 1)));
        let others = if schema["type"] == "string" { [json!(""), json!(7)] } else { [json!(-1), json!("seven")] };
        let misfits = [beyond("minimum", -1), beyond("maximum", 1), too_long].into_iter().flatten().chain(others);
        self.rng.choice(Vec::from_iter(misfits)).unwrap_or_default()
    }
}

fn is_map(schema: &Value) -> bool {
    schema["additionalProperties"].is_object() || schema["x-kubernetes-preserve-unknown-fields"] == true
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn leaves(schema: &Value, path: &str) -> Vec<String> {
        match schema["properties"].as_object() {
            _ if schema["type"] == "array" => leaves(&schema["items"], path),
            Some(fields) if !is_map(schema) => {
                fields.iter().flat_map(|(name, field)| leaves(field, &format!("{path}.{name}"))).collect()
            }
            _ => vec![path.to_owned()],
        }
    }

    fn schemas() -> [Schema; 3] {
        ["kafkaclusters", "kafkatopics", "kafkausers"].map(Schema::of)
    }

    #[test]
    fn every_field_near_the_top_is_edited_and_so_is_a_new_one() {
        for mut schema in schemas() {
            schema.spec["properties"]["novel"] = json!({"type": "integer"});
            let mut rng = Rng::with_seed(1);
            let all = leaves(&schema.spec, "");
            let near = all.iter().map(|path| &path[1..]).filter(|path| path.split('.').count() <= 3);
            let mut unedited = BTreeSet::from_iter(near);
            assert!(unedited.contains("novel"));
            // A field of a sidecar is one draw in ten thousand.
            for _ in 0..500_000 {
                unedited.remove(&*schema.edit(&json!({}), &mut rng).path);
                if unedited.is_empty() {
                    break;
                }
            }
            assert_eq!(unedited, BTreeSet::new());
        }
    }

    #[test]
    fn a_field_gets_values_inside_and_outside_its_bounds_and_is_removed() {
        let field = json!({"type": "integer", "minimum": 10.0, "maximum": 20.0});
        let spec = json!({"type": "object", "properties": {"size": field}});
        let schema = Schema { kind: "Thing".to_owned(), spec, samples: BTreeMap::new() };
        let mut rng = Rng::with_seed(1);
        let values: Vec<_> =
            (0..1000).map(|_| schema.edit(&json!({"size": 15}), &mut rng).spec["size"].take()).collect();
        for expected in [json!(10), json!(9), json!(21), json!("seven"), Value::Null] {
            assert!(values.contains(&expected), "{expected}");
        }
    }

    #[test]
    fn every_sample_is_for_a_field_that_exists() {
        let schemas = schemas();
        let paths: Vec<_> = schemas.iter().flat_map(|schema| leaves(&schema.spec, &schema.kind)).collect();
        for end in schemas[0].samples.keys() {
            assert!(paths.iter().any(|path| path.ends_with(end)), "{end}");
        }
    }
}
