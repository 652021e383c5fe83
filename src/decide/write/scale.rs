//! A write to `/scale`, judged as the edit of the parent that it is.

use serde_json::{Value, json};

use super::edit::judge_edit;
use crate::{
    decide::{Amendment, Context, Decision, Reason, RecordUpdate, Verdict},
    facts::{Need, Parent},
    field::{Doc, Json, restore},
    marks::DriftRecord,
    object::is_terminating,
    owner::Stored,
    request::{Change, Update},
};

pub fn judge_scale(change: &Change, old: Json, new: Json, context: Context) -> Decision {
    let passes = |reason| Ok(Verdict::because(reason));
    let [was, count] = [old, new].map(|scale| scale.at(&["spec", "replicas"]).and_then(Json::as_i64).unwrap_or(0));
    if was == count {
        return passes(Reason::NoDrift);
    }
    if change.is_by_controller() {
        return passes(Reason::ControllersScale);
    }
    let Some(parent) = context.facts.parent.as_ref().ok_or(Need::Parent)? else { return passes(Reason::Unowned) };
    let (target, stored) = (&parent.live.target, parent.live.object.json());
    if is_terminating(stored) {
        return passes(Reason::Terminating);
    }
    let record = DriftRecord::of(stored);
    let as_stored = Stored { id: &target.id, object: stored, record: &record };
    let Some(ownership) = context.policy.owners.owner_of(&as_stored, context.facts)? else {
        return passes(Reason::Unowned);
    };
    let Some(object) = context.owned(target, ownership, stored)? else { return passes(Reason::Terminating) };
    if object.is_off() {
        return passes(Reason::ModeOff);
    }

    let scaled = scaled(parent, count, change.client());
    let judged = judge_edit(&Update { change, target, old: stored, new: scaled.json() }, &object, record, context)?;
    // Marks patched into a Scale never reach the parent, and a write during admission would make
    // the API server retry the scale.
    let replicas = parent.replicas.clone();
    let record = RecordUpdate::new(&object, vec![replicas.clone()], judged.entries);
    let amendment = Amendment::RecordScale { replicas, count, record, hand_back: judged.verdict.hand_back };
    Ok(Verdict {
        findings: judged.verdict.findings,
        amendments: vec![(target.clone(), amendment)],
        ..Verdict::because(judged.verdict.reason)
    })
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
