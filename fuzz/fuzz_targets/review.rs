//! Any request body is rejected or answered, and the answer's patch applies.
#![no_main]

use driftgate::{
    decide::{Context, decide},
    facts::{Facts, Lookup, Need},
    policy::Policy,
    render,
    webhook::wire,
};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    if wire::parse(body).and_then(|review| wire::change(&review).map(drop)).is_err() {
        return;
    }
    // An API server never repeats a key, and which of two a patch would meet is undefined.
    let Ok(unique) = serde_json::from_slice::<serde_json::Value>(body) else { return };
    let Ok(review) = wire::parse(unique.to_string().as_bytes()) else { return };
    let Ok(change) = wire::change(&review) else { return };
    let policy = Policy::default();
    let mut facts = Facts::at(jiff::Timestamp::UNIX_EPOCH);
    // An empty cluster: an addon carries its manifest with it, so it is still judged in full.
    let answer = loop {
        match decide(&change, Context { policy: &policy, home: "driftgate-system", facts: &facts }) {
            Ok(verdict) => break render::answer(&change, &verdict, facts.now),
            Err(Need::Lookup(Lookup::Fresh)) => facts.refresh(),
            Err(Need::Lookup(Lookup::History(storage))) => facts.histories.push((storage, Default::default())),
            Err(Need::Lookup(Lookup::Namespace(name))) => facts.namespaces.push((name, None)),
            Err(Need::Access(access)) => facts.rights.push((access, true)),
            Err(Need::Marked { .. }) => facts.marked = Some(Default::default()),
            Err(Need::Busy(_)) => facts.busy = Some(Vec::new()),
            Err(_) => break render::fault(&change, "unknown", false, facts.now),
        }
    };
    wire::response(&change, &answer);
    if let Some(new) = change.new {
        json_patch::patch(&mut new.to_value(), &answer.patch).unwrap();
    }
});
