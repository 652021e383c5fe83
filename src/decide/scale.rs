//! A write to `/scale`, judged as the edit of the parent that it is.

use serde_json::{Value, json};

use super::{Amendment, Change, Decision, Facts, Guard, Need, Ownership, Parent, Verdict, change::Update, edit};
use crate::{
    field::{Doc, Json, restore},
    marks::Record,
    policy::Mode,
};

pub(super) fn decide(change: &Change, facts: &Facts, old: Json, new: Json) -> Decision {
    let [was, count] = [old, new].map(|scale| scale.at(&["spec", "replicas"]).and_then(Json::as_i64).unwrap_or(0));
    if was == count || change.is_by_controller() {
        return Ok(Verdict::default());
    }
    let Some(parent) = facts.parent.as_ref().ok_or(Need::Parent)? else { return Ok(Verdict::default()) };
    let (target, stored) = (&parent.live.target, parent.live.object.json());
    let record = Record::of(stored);
    let guard = Ownership::of(&target.id, stored, &record, facts)?
        .map(|ownership| Guard::in_cluster(target, ownership, stored, facts))
        .transpose()?;
    let Some(guard) =
        guard.flatten().filter(|guard| guard.settings.mode != Mode::Off && stored.meta("deletionTimestamp").is_none())
    else {
        return Ok(Verdict::default());
    };

    let scaled = scaled(parent, count, change.client());
    let judged = edit::decide(&Update { change, target, old: stored, new: scaled.json() }, &guard, record, facts)?;
    // Marks patched into a Scale never reach the parent, and a write during admission would make
    // the API server retry the scale.
    let amendment = Amendment {
        expects: vec![(parent.replicas.clone(), Some(Doc::from(&json!(count))))],
        follows_commit: true,
        forget: vec![parent.replicas.clone()],
        note: judged.entries,
        unclaim: judged.verdict.handed_back,
        hands_back: true,
        ..guard.amendment()
    };
    Ok(Verdict { findings: judged.verdict.findings, amendments: vec![amendment], ..Verdict::default() })
}

/// The parent as it will be stored, with the scaler's claim on its count.
fn scaled(parent: &Parent, count: i64, client: Option<&str>) -> Doc {
    let mut object = parent.live.object.json().to_value();
    restore(&mut object, Doc::from(&parent.replicas.nest("", json!(count))).json(), [&parent.replicas]);
    if let Some(managers) = object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut) {
        managers.push(json!({"manager": client, "fieldsV1": parent.replicas.nest("f:", json!({}))}));
    }
    Doc::from(&object)
}
