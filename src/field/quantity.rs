//! Resource quantities, compared exactly.

/// The quantity in billionths, rounded up as the API server rounds it.
pub fn nanos(text: &str) -> Option<i128> {
    let (number, suffix) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let position = |names: &[&str]| names.iter().position(|name| *name == suffix).map(|index| index as i32);
    let (twos, tens) = match (
        position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
        position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]),
    ) {
        (Some(index), _) => (10 * (index + 1), 0),
        (_, Some(index)) => (0, 3 * (index - 3)),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
    };
    let scaled = digits.checked_mul(1 << twos)?;
    let shift = tens + 9 - i32::try_from(fraction.len()).ok()?;
    let power = 10_i128.checked_pow(shift.unsigned_abs())?;
    if shift >= 0 { scaled.checked_mul(power) } else { Some(scaled / power + i128::from(scaled % power > 0)) }
}

#[cfg(test)]
mod tests {
    use super::nanos;

    #[test]
    fn spellings_of_one_quantity_are_equal() {
        for (a, b) in [
            ("0.5", "500m"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("1e3", "1k"),
            ("1E", "1e18"),
            (".1", "100m"),
            ("0.1n", "1n"),
        ] {
            assert!(nanos(a).is_some() && nanos(a) == nanos(b), "{a} {b}");
        }
    }

    #[test]
    fn large_quantities_that_differ_by_one_differ() {
        assert_ne!(nanos("9007199254740993"), nanos("9007199254740992"));
    }

    #[test]
    fn other_text_is_no_quantity() {
        for text in ["", "Gi", "1 Gi", "1gi", "1.2.3", "1e999", "1e-32768"] {
            assert_eq!(nanos(text), None, "{text}");
        }
    }
}
