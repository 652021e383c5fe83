//! What an unquoted YAML word means to Helm, which reads YAML 1.1 with Go's number syntax.
//!
//! The rules are those of `resolve` in <https://github.com/yaml/go-yaml/blob/v2.4.2/resolve.go>, and for
//! keys those of `convertToJSONableObject` in <https://github.com/kubernetes-sigs/yaml/blob/v1.6.0/yaml.go>.

use serde_json::Value;

/// `off` is false, `0644` is 420, `1_000` is 1000, and `tRuE` and `2001-01-01` are text.
pub fn resolve(word: String) -> Value {
    match word.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        // JSON has no such numbers, so Helm takes them only as keys.
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.Inf" | "-.INF" | ".NaN" | ".NAN" => {
            word.trim_start_matches('+').to_lowercase().into()
        }
        _ => number(&word).unwrap_or(Value::String(word)),
    }
}

fn number(word: &str) -> Option<Value> {
    if word.starts_with('.') {
        // Here Go allows an underscore only between two digits.
        let is_digit = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_digit);
        let bytes = word.as_bytes();
        let well_placed =
            word.match_indices('_').all(|(at, _)| is_digit(bytes.get(at - 1)) && is_digit(bytes.get(at + 1)));
        return float(&word.replace('_', "")).filter(|_| well_placed);
    }
    if !word.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') {
        return None;
    }
    let word = word.replace('_', "");
    integer(&word).or_else(|| float(&word))
}

fn integer(word: &str) -> Option<Value> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        // A sign may follow the prefix in one spelling only: `0b-11` is -3.
        return i64::from_str_radix(word.strip_prefix("0b")?, 2).ok().map(Value::from);
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    match word.as_bytes()[0] {
        b'-' => 0_i64.checked_sub_unsigned(magnitude).map(Value::from),
        b'+' => i64::try_from(magnitude).ok().map(Value::from),
        _ => Some(magnitude.into()),
    }
}

fn float(word: &str) -> Option<Value> {
    // Rust also reads `+inf` and `-nan`, and lets `1e999` overflow. To Go, those are text.
    word.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from)
}

/// The JSON key for a YAML key: `y` becomes `true`, and `0x10` becomes `16`.
pub fn key(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Number(number) if number.is_f64() => float_key(number.as_f64().unwrap_or_default() as f32),
        other => other.to_string(),
    }
}

/// As Go's `%g` prints it: `1.10` becomes `1.1`, and `1e6` becomes `1e+06`.
fn float_key(number: f32) -> String {
    let scientific = format!("{number:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return if number < 0.0 { "-.inf" } else { ".inf" }.into();
    };
    match exponent.parse::<i32>().unwrap_or_default() {
        -4..6 => number.to_string(),
        exponent => format!("{digits}e{exponent:+03}"),
    }
}
