//! A certificate's subject as Java spells it (RFC 2253), since ACLs and `super.users` hold that spelling.

use x509_parser::asn1_rs::{Any, Tag, ToDer};
use x509_parser::x509::{AttributeTypeAndValue, RelativeDistinguishedName};

const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

/// `None` if the certificate cannot be read.
pub fn subject(certificate: &[u8]) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let part =
        |part: &RelativeDistinguishedName| Some(part.iter().map(attribute).collect::<Option<Vec<_>>>()?.join("+"));
    let mut parts: Vec<String> = certificate.subject().iter().map(part).collect::<Option<_>>()?;
    parts.reverse();
    Some(parts.join(","))
}

fn attribute(attribute: &AttributeTypeAndValue) -> Option<String> {
    let id = attribute.attr_type().to_id_string();
    let value = attribute.attr_value();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == id).map(|(_, keyword)| *keyword);
    if let Some((keyword, text)) = keyword.zip(text(value)) {
        return Some(format!("{keyword}={}", escape(&text)));
    }
    Some(format!("{}=#{}", keyword.unwrap_or(&id), hex::encode(value.to_der_vec().ok()?)))
}

fn text(value: &Any) -> Option<String> {
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::GeneralString => {
            String::from_utf8(value.data.to_vec()).ok()
        }
        Tag::TeletexString => Some(value.data.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            String::from_utf16(&value.data.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect::<Vec<_>>())
                .ok()
        }
        _ => None,
    }
}

/// Escaping is what keeps `CN=a\,O=b` from passing for two parts.
fn escape(text: &str) -> String {
    let blanks = [' ', '\r'];
    let inner = text.len() - text.trim_start_matches(blanks).len()..text.trim_end_matches(blanks).len();
    let escaped = text.char_indices().map(|(position, c)| match c {
        '\0' => "\\00".to_owned(),
        _ if ",=+<>#;\"\\".contains(c) || !inner.contains(&position) => format!("\\{c}"),
        _ => c.to_string(),
    });
    escaped.collect()
}
