//! A drift record that opens is stored again with the same entries.
#![no_main]

use driftgate::{
    field::Doc,
    marks::{DRIFT, DriftRecord},
};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let object = |text: Option<&str>| Doc::from(&json!({"metadata": {"uid": "u", "annotations": {DRIFT: text}}}));
    let record = DriftRecord::of(object(Some(text)).json());
    let [stored, _] = record.clone().marks("u", object(None).json());
    assert_eq!(DriftRecord::of(object(stored.value.as_deref()).json()).fields, record.fields);
});
