//! The commands that messages suggest. Each works as pasted into a shell.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};

use crate::{
    decide::Subject,
    field::Path,
    marks::{KEEP, KEEP_UNTIL, Keep, UNLOCK_UNTIL},
};

/// Past this, a list of paths would crowd out the warnings themselves.
const MAX_KEEP: usize = 1000;

fn quote(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or("''".into())
}

fn in_namespace(program: &str, namespace: &str) -> String {
    if namespace.is_empty() { program.into() } else { format!("{program} -n {}", quote(namespace)) }
}

/// `kubectl [-n NAMESPACE] VERB KIND/NAME ARGUMENTS`
pub fn kubectl(subject: &Subject, verb: &str, arguments: &str) -> String {
    let id = &subject.target.id;
    format!("{} {verb} {} {arguments}", in_namespace("kubectl", &id.namespace), quote(&id.to_string()))
}

/// `driftgate [-n NAMESPACE] VERB KIND/NAME [PATH...]`. An object that is cluster-scoped or gone is
/// found through its release.
pub fn driftgate(subject: &Subject, verb: &str, paths: &[&Path]) -> String {
    let id = &subject.target.id;
    let release = subject.release().filter(|_| id.namespace.is_empty() || paths.is_empty());
    let paths: String = paths.iter().map(|path| format!(" {}", quote(&path.to_string()))).collect();
    format!(
        "{} {verb} {}{paths}",
        in_namespace("driftgate", release.map_or(&id.namespace, |release| &release.namespace)),
        quote(&id.to_string())
    )
}

pub fn keep<'a>(subject: &'a Subject, paths: impl IntoIterator<Item = &'a Path>) -> String {
    let value = Keep::widened(subject.keep.as_ref(), paths);
    let value = if value.len() > MAX_KEEP && subject.keep.is_none() { "edits" } else { &value };
    let expiry = if subject.keep_expired { format!(" {KEEP_UNTIL}-") } else { String::new() };
    kubectl(subject, "annotate --overwrite", &format!("{KEEP}={}{expiry}", quote(value)))
}

/// Removes no more of the keep than what holds `paths`.
pub fn unkeep(subject: &Subject, paths: &[&Path]) -> String {
    if let Some(Keep::Paths(kept)) = &subject.keep {
        let holding: Vec<_> = kept.iter().filter(|kept| paths.iter().any(|path| kept.overlaps(path))).collect();
        if holding.len() < kept.len() {
            return driftgate(subject, "unkeep", &holding);
        }
    }
    kubectl(subject, "annotate", &format!("{KEEP}-"))
}

pub fn unlock(subject: &Subject, now: Timestamp) -> String {
    kubectl(subject, "annotate --overwrite", &format!("{UNLOCK_UNTIL}={:.0}", now + SignedDuration::from_hours(1)))
}
