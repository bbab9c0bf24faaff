//! Kubernetes' quantities, such as `100m` and `1.5Gi`.

/// The number that a quantity stands for, to a thousandth.
pub fn amount(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let (prefix, base) = match quantity[number.len()..].strip_suffix('i') {
        Some(prefix) => (prefix, 1024_f64),
        None => (&quantity[number.len()..], 1000_f64),
    };
    let power = match prefix {
        "m" => -1,
        "" => 0,
        "k" | "K" => 1,
        "M" => 2,
        "G" => 3,
        "T" => 4,
        "P" => 5,
        "E" => 6,
        _ => return None,
    };
    Some((number.parse::<f64>().ok()? * base.powi(power) * 1000.0).round() / 1000.0)
}

/// The bytes of a quantity, rounded up.
pub fn bytes(quantity: &str) -> Option<u64> {
    amount(quantity).map(|amount| amount.ceil() as u64)
}

/// So many bytes, in the largest unit that leaves a whole number.
pub fn of_bytes(bytes: u64) -> String {
    let unit = [(40, "Ti"), (30, "Gi"), (20, "Mi")].into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift);
    unit.map_or_else(|| bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_compare_across_units() {
        assert_eq!(bytes("1.5Gi"), bytes("1536Mi"));
        assert_eq!(bytes("1.1G"), Some(1_100_000_000));
        assert_eq!(bytes("1.1Gi"), bytes("1181116006400m"));
        assert_eq!(bytes("1e3"), Some(1000));
        assert_eq!(bytes("lots"), None);
        assert_eq!([3 << 29, 1 << 40, 1000].map(of_bytes), ["1536Mi", "1Ti", "1000"]);
        assert_eq!(amount("250m"), Some(0.25));
    }
}
