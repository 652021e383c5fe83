//! The annotations that users set: keeps and unlocks.

use jiff::{SignedDuration, Timestamp};

use super::{KEEP, KEEP_UNTIL, KEPT, Mark, REASON, UNLOCK_UNTIL};
use crate::field::{Edit, Json, Path, PathError};

const MAX_UNLOCK: SignedDuration = SignedDuration::from_hours(24);
/// So that "24 hours from now" by a client's slightly fast clock is accepted.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);
const MAX_PATHS: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub enum Keep {
    Paths(Vec<Path>),
    Edits,
    All,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum OverrideError {
    #[error("{KEEP}: {0}")]
    Path(PathError),
    #[error("{KEEP} takes edits, all, or 1 to {MAX_PATHS} field paths such as spec.replicas")]
    NoPath,
    #[error(
        "{KEEP}: {0} does not start at a top-level field of this object, as spec.replicas does, and is not edits or all"
    )]
    Unrooted(Path),
    #[error("{KEEP}: the items of {list} are named by {keys}")]
    WrongKey { list: Path, keys: String },
    #[error("{0} must be an RFC 3339 time such as 2030-01-31T12:00:00Z")]
    Time(&'static str),
    #[error("{UNLOCK_UNTIL} may be at most 24 hours ahead")]
    TooLong,
}

impl Keep {
    pub fn parse(text: &str) -> Result<Self, OverrideError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "edits" => Ok(Self::Edits),
            "all" => Ok(Self::All),
            _ => Some(Path::parse_list(text).map_err(OverrideError::Path)?)
                .filter(|paths| (1..=MAX_PATHS).contains(&paths.len()))
                .map(Self::Paths)
                .ok_or(OverrideError::NoPath),
        }
    }

    /// Whether drift at `path` is kept.
    pub fn covers(&self, path: &Path) -> bool {
        match self {
            Self::Paths(paths) => paths.iter().any(|kept| kept.covers(path)),
            Self::Edits | Self::All => true,
        }
    }

    /// Whether this keep stops an owner from making `edit`.
    pub fn holds(&self, edit: &Edit, has_drifted: impl FnOnce() -> bool) -> bool {
        match self {
            Self::Paths(paths) => paths.iter().any(|kept| edit.changes(kept)),
            Self::Edits => has_drifted(),
            Self::All => true,
        }
    }

    /// The annotation's value for a keep of what `existing` keeps and of `more`.
    pub fn widened<'a>(existing: Option<&'a Self>, more: impl IntoIterator<Item = &'a Path>) -> String {
        let kept = match existing {
            Some(Self::Edits) => return "edits".into(),
            Some(Self::All) => return "all".into(),
            Some(Self::Paths(paths)) => paths.as_slice(),
            None => &[],
        };
        let new = more.into_iter().filter(|path| !existing.is_some_and(|keep| keep.covers(path)));
        kept.iter().chain(new).map(Path::to_string).collect::<Vec<_>>().join(",")
    }
}

/// The override annotations of one object, as typed.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Overrides<'a> {
    pub keep: Option<&'a str>,
    pub keep_until: Option<&'a str>,
    pub unlock_until: Option<&'a str>,
    pub reason: Option<&'a str>,
}

impl<'a> Overrides<'a> {
    pub const KEYS: [&'static str; 4] = [KEEP, KEEP_UNTIL, UNLOCK_UNTIL, REASON];

    pub fn of(object: Json<'a>) -> Self {
        Self::from_keys(|key| object.annotation(key))
    }

    pub fn from_keys(value: impl FnMut(&'static str) -> Option<&'a str>) -> Self {
        let [keep, keep_until, unlock_until, reason] = Self::KEYS.map(value);
        Self { keep, keep_until, unlock_until, reason }
    }

    /// The keep in force. One that got in malformed errs on the side of keeping.
    pub fn keep(self, now: Timestamp) -> Option<Keep> {
        self.keep.filter(|_| !self.has_expired(now)).map(|text| Keep::parse(text).unwrap_or(Keep::Edits))
    }

    pub fn has_expired(self, now: Timestamp) -> bool {
        self.keep_ends().is_some_and(|until| until <= now)
    }

    pub fn keep_ends(self) -> Option<Timestamp> {
        time(self.keep_until)
    }

    pub fn is_unlocked(self, now: Timestamp) -> bool {
        time(self.unlock_until).is_some_and(|until| now < until && until <= now + MAX_UNLOCK + CLOCK_SKEW)
    }

    /// Whether going from `before` to these sets or changes a keep or an unlock. Removing one does not.
    pub fn extends(self, before: Self) -> bool {
        (self.keep.is_some() && (self.keep, self.keep_until) != (before.keep, before.keep_until))
            || (self.unlock_until.is_some() && self.unlock_until != before.unlock_until)
    }

    /// Checks the times that differ from `before`.
    pub fn check_times(self, before: Self, now: Timestamp) -> Result<(), OverrideError> {
        for (key, text, was) in
            [(KEEP_UNTIL, self.keep_until, before.keep_until), (UNLOCK_UNTIL, self.unlock_until, before.unlock_until)]
        {
            if text.is_some() && text != was {
                let until = time(text).ok_or(OverrideError::Time(key))?;
                if key == UNLOCK_UNTIL && until > now + MAX_UNLOCK + CLOCK_SKEW {
                    return Err(OverrideError::TooLong);
                }
            }
        }
        Ok(())
    }

    /// These annotations, and the label that follows from them. It is `false` for a keep that has ended,
    /// since the API server takes a keep with no label for one that is in force.
    pub fn marks(self, now: Timestamp) -> impl Iterator<Item = Mark> {
        let annotations = Self::KEYS.into_iter().zip([self.keep, self.keep_until, self.unlock_until, self.reason]);
        annotations.map(|(key, value)| Mark::annotation(key, value)).chain([Mark {
            section: "labels",
            key: KEPT,
            value: self.keep.map(|_| (!self.has_expired(now)).to_string()),
        }])
    }
}

fn time(text: Option<&str>) -> Option<Timestamp> {
    text?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn now() -> Timestamp {
        "2027-01-01T00:00:00Z".parse().unwrap()
    }

    #[test]
    fn a_keep_ends_at_its_time() {
        let until =
            |time| Overrides { keep: Some(" Edits "), keep_until: Some(time), ..Overrides::default() }.keep(now());
        assert_eq!(until("2027-01-01T00:00:01Z"), Some(Keep::Edits));
        assert_eq!(until("2027-01-01T01:00:00+01:00"), None);
    }

    #[test]
    fn an_unlock_past_a_day_is_refused_and_has_no_effect() {
        let unlock = Overrides { unlock_until: Some("2027-01-03T00:00:00Z"), ..Overrides::default() };
        assert_eq!(unlock.check_times(Overrides::default(), now()), Err(OverrideError::TooLong));
        assert!(!unlock.is_unlocked(now()));
    }

    #[test]
    fn removing_an_expiry_extends_a_keep_and_removing_the_keep_does_not() {
        let before = Overrides { keep: Some("all"), keep_until: Some("2027-01-01T00:00:00Z"), ..Overrides::default() };
        assert!(Overrides { keep_until: None, ..before }.extends(before));
        assert!(!Overrides::default().extends(before));
    }

    #[test]
    fn widening_adds_only_what_is_not_covered() {
        let more = Path::parse_list("spec.a.b,spec.c").unwrap();
        assert_eq!(Keep::widened(Some(&Keep::parse("spec.a").unwrap()), &more), "spec.a,spec.c");
    }
}
