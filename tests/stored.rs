//! What released versions stored still opens, whole. `tests/stored/VERSION` has objects as that version
//! left them in a throwaway cluster. Nothing else ever trusted the CA among them.

use driftgate::{
    audit::DriftEventSpec,
    certs::Authority,
    field::{Doc, Path},
    marks::{DRIFT, DriftRecord, Keep, Overrides, STAMP},
    policy::Policy,
    release::{Driver, Revision},
};
use jiff::SignedDuration;
use serde_json::Value;

fn stored(name: &str) -> Value {
    let path = sandbox::project().join(format!("tests/stored/0.1.0/{name}.json"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn a_drift_record_and_a_keep() {
    let object = Doc::from(&stored("deployment"));
    let object = object.json();
    let record = DriftRecord::of(object);
    assert_eq!(record.fields.len(), 2);
    let [written_again, _] = record.marks(object.meta("uid").unwrap(), object);
    assert_eq!(written_again.value.as_deref(), object.annotation(DRIFT));

    let keep_at = |time: &str| Overrides::of(object).keep(time.parse().unwrap());
    let image = Path::parse_list("spec.template.spec.containers[name=app].image").unwrap();
    assert_eq!([keep_at("2098-01-01T00:00:00Z"), keep_at("2099-01-01T00:00:00Z")], [Some(Keep::Paths(image)), None]);
}

#[test]
fn a_stamp() {
    let record = Doc::from(&stored("release"));
    let stamp = Revision::read(Driver::Secret, record.json()).unwrap().stamp.unwrap();
    assert_eq!(stamp.mark().value.as_deref(), record.json().annotation(STAMP));
}

#[test]
fn a_policy() {
    let policy = Policy::from_config_map(Doc::from(&stored("policy")).json()).unwrap();
    assert_eq!(policy.to_string(), "mode warn, onUpgrade reset, frozen warn, allow entries 1, rules [production]");
}

#[test]
fn drift_events() {
    let events = stored("driftevents")["items"].take();
    assert!(events.to_string().contains("lostValues"));
    for event in events.as_array().unwrap() {
        let opened: DriftEventSpec = serde_json::from_value(event["spec"].clone()).unwrap();
        assert_eq!(serde_json::to_value(opened).unwrap(), event["spec"]);
    }
}

#[test]
fn the_ca_secret() {
    let authority = Authority::open(&serde_json::from_value(stored("ca")).unwrap()).unwrap();
    let leaf = authority.issue("driftgate.example.com", authority.created, SignedDuration::from_hours(3)).unwrap();
    assert_eq!(leaf.renew_at, authority.created + SignedDuration::from_hours(2));
}
