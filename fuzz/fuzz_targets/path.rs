//! A path that parses prints as text that parses to the same path.
#![no_main]

use driftgate::field::Path;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for path in Path::parse_list(text).unwrap_or_default() {
        assert_eq!(path.to_string().parse(), Ok(path));
    }
});
