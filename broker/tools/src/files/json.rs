//! Stored records in the JSON that Kafka's tools print.

use std::fmt::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use kraftd_protocol::Tree;
use serde_json::Value;

/// Writes a tree on one line, with its fields in their order.
pub struct Json<'a>(pub &'a Tree);

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Tree::Null => f.write_str("null"),
            Tree::Bool(value) => value.fmt(f),
            Tree::Integer(value) => value.fmt(f),
            Tree::Float(value) => Value::from(*value).fmt(f),
            Tree::Text(text) => Value::from(text.as_str()).fmt(f),
            Tree::Bytes(bytes) => write!(f, "\"{}\"", BASE64.encode(bytes)),
            Tree::List(items) => {
                f.write_char('[')?;
                for (at, item) in items.iter().enumerate() {
                    write!(f, "{}{}", if at == 0 { "" } else { "," }, Json(item))?;
                }
                f.write_char(']')
            }
            Tree::Fields(fields) => {
                f.write_char('{')?;
                for (at, (name, value)) in fields.iter().enumerate() {
                    write!(f, "{}\"{}\":{}", if at == 0 { "" } else { "," }, camel_case(name), Json(value))?;
                }
                f.write_char('}')
            }
        }
    }
}

fn camel_case(name: &str) -> String {
    let name = name.trim_start_matches("r#").replace("kraft_", "k_raft_");
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |all, word| all + &word[..1].to_uppercase() + &word[1..])
}

/// The field of that name, if `tree` is a structure that has it.
pub fn field<'a>(tree: &'a mut Tree, name: &str) -> Option<&'a mut Tree> {
    let Tree::Fields(fields) = tree else { return None };
    fields.iter_mut().find(|(own, _)| *own == name).map(|(_, value)| value)
}
