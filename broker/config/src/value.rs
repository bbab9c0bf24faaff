//! From a setting's text to its Rust type, by Kafka's rules.

/// A type that a setting can be read as.
pub trait Value: Sized {
    /// `text` is `None` for a setting with no value. The result is `None` if the text is not of this type.
    fn read(text: Option<&str>) -> Option<Self>;
}

macro_rules! values {
    ($($type:ty => $parse:expr,)*) => {
        $(impl Value for $type {
            fn read(text: Option<&str>) -> Option<Self> {
                text.map(str::trim).and_then($parse)
            }
        })*
    };
}

values! {
    bool => parse_boolean,
    i16 => |text| text.parse().ok(),
    i32 => |text| text.parse().ok(),
    i64 => |text| text.parse().ok(),
    f64 => parse_double,
    String => |text| Some(text.to_owned()),
    Vec<String> => |text| Some(items(text).into_iter().map(str::to_owned).collect()),
}

impl<T: Value> Value for Option<T> {
    fn read(text: Option<&str>) -> Option<Self> {
        if text.is_some() { T::read(text).map(Some) } else { Some(None) }
    }
}

pub(crate) fn parse_boolean(text: &str) -> Option<bool> {
    [("true", true), ("false", false)].iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|pair| pair.1)
}

pub(crate) fn parse_double(text: &str) -> Option<f64> {
    text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text).parse().ok().filter(|number: &f64| number.is_finite())
}

/// A list's items, in order, each once.
pub(crate) fn items(text: &str) -> Vec<&str> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    let mut seen = std::collections::BTreeSet::new();
    text.split(',').map(str::trim).filter(|item| seen.insert(*item)).collect()
}

/// A number as Java prints it, which is how Kafka's tools show it.
pub(crate) fn java_double(number: f64) -> String {
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}
