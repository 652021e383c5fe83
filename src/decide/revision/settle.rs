//! The end of an upgrade: the resets and the records of objects that Helm sent no request for.

use super::{guard, marked, require_patch_right};
use crate::{
    decide::{Amendment, Decision, Facts, Fate, Topic, Verdict, Voice, drift, meeting::Meeting},
    marks::{DRIFTED, Overrides, Record},
    owner::helm::Revision,
};

/// Values come from the stored record, which is the one that the upgrade was judged by.
pub(super) fn settle(facts: &Facts, revision: &Revision) -> Decision {
    let mut verdict = Verdict::default();
    let history = facts.history(&revision.id.storage)?;
    let Some(stored) = history.pending().filter(|pending| pending.id.number == revision.id.number) else {
        return Ok(verdict);
    };
    let release = facts.release(&stored.id)?;
    for live in marked(facts, revision, release, &[DRIFTED])?.into_values() {
        let stored = live.object.json();
        let Some(guard) = guard(facts, &live.target, &[release], stored)? else { continue };
        let (record, overrides) = (Record::of(stored), Overrides::of(stored));
        let shape = live.target.id.shape(stored);
        let mut meeting = Meeting::new(&guard, &shape, &record, overrides, false);
        require_patch_right(facts, &guard, &mut meeting)?;
        let resets = meeting.fields_where(|field| field.fate == Some(Fate::Reset) && !live.target.id.is_built_in());

        let gone =
            record.fields.iter().filter(|entry| drift::remains(entry, stored, &guard.ownership.manifests()).is_none());
        // Helm has reset these, and another webhook made of that write the value that was there.
        let rewritten = meeting.fields.iter().filter(|field| {
            field.fate == Some(Fate::Reset)
                && field.before.is_some()
                && shape.is_built_in()
                && drift::is_owners_alone(shape.claims(), &field.path)
        });
        let forget: Vec<_> = gone
            .map(|entry| &entry.path)
            .chain(resets.iter().chain(rewritten).map(|field| &field.path))
            .cloned()
            .collect();
        if !forget.is_empty() {
            let expects = resets.iter().map(|field| (field.path.clone(), field.before.clone())).collect();
            verdict.amendments.push(Amendment {
                expects,
                reset_to: Some(guard.ownership.declared[0].clone()),
                forget,
                ..guard.amendment()
            });
        }
        if !resets.is_empty() {
            verdict.findings.push(guard.finding(overrides, Voice::Quiet, Topic::Met, resets));
        }
    }
    Ok(verdict)
}
