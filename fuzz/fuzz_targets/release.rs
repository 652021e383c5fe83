//! Any manifest decodes or is refused, and every object in it can be found.
#![no_main]

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use driftgate::{
    field::Doc,
    release::{Driver, Release},
};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(json!({"manifest": String::from_utf8_lossy(input)}).to_string().as_bytes()).unwrap();
    for bytes in [&gzip.finish().unwrap(), input] {
        let record = Doc::from(&json!({"data": {"release": BASE64_STANDARD.encode(bytes)}}));
        if let Ok(release) = Release::decode(Driver::ConfigMap, record.json(), &[]) {
            assert!(release.objects().all(|object| release.find(&object.id).is_some()));
        }
    }
});
