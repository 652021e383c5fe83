//! From the whole policy to the settings for one object.

use std::collections::BTreeMap;

use super::{Allow, Frozen, Glob, List, Matcher, Mode, OnUpgrade, Policy, Rule};
use crate::field::{Json, Path};

/// A label map, which an object may lack.
pub type Labels<'a> = Option<Json<'a>>;

/// What rules match on.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub namespace: &'a str,
    pub namespace_labels: Labels<'a>,
    /// The owner's name, and its release if it has releases.
    pub owner: &'a str,
    pub release: Option<&'a str>,
    /// None for a release or a namespace as a whole.
    pub object: Option<ObjectScope<'a>>,
}

#[derive(Clone, Copy)]
pub struct ObjectScope<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub labels: Labels<'a>,
}

#[derive(Default)]
pub struct Settings<'a> {
    pub mode: Mode,
    pub on_upgrade: OnUpgrade,
    pub frozen: Frozen,
    pub freeze: Vec<&'a Path>,
    pub thaw: Vec<&'a Path>,
    pub hint: Option<&'a str>,
    /// The last rule that matched and set `mode`, `onUpgrade` or `frozen`.
    pub rule: Option<&'a str>,
    allow: Vec<&'a Allow>,
}

impl Policy {
    pub fn resolve(&self, scope: Scope) -> Settings<'_> {
        let mut settings = self.defaults();
        for rule in self.rules.iter().filter(|rule| rule.matches(scope)) {
            settings.apply(rule);
        }
        settings.effective()
    }

    /// Whether anything in this namespace may be set to refuse.
    pub fn may_refuse_in(&self, namespace: &str, labels: Labels) -> bool {
        let mut everywhere = self.defaults();
        let mut somewhere = false;
        for rule in self.rules.iter().filter(|rule| rule.matches_namespace(namespace, labels)) {
            if rule.matcher.as_ref().is_some_and(Matcher::picks_objects) {
                somewhere |= rule.refuses();
            } else {
                everywhere.apply(rule);
            }
        }
        somewhere || everywhere.refuses()
    }

    /// Whether relabelling an object takes it out from under a refusal.
    pub fn object_escapes(&self, before: Scope, after: Scope) -> bool {
        self.resolve(before).refuses()
            && self.rules.iter().any(|rule| rule.loosens(rule.matches(before), rule.matches(after)))
    }

    /// Whether relabelling a namespace may take something in it out from under a refusal.
    pub fn namespace_escapes(&self, namespace: &str, before: Labels, after: Labels) -> bool {
        let loosens = |rule: &Rule| {
            rule.loosens(rule.matches_namespace(namespace, before), rule.matches_namespace(namespace, after))
        };
        self.may_refuse_in(namespace, before) && self.rules.iter().any(loosens)
    }

    fn defaults(&self) -> Settings<'_> {
        Settings {
            mode: self.mode.unwrap_or_default(),
            on_upgrade: self.on_upgrade.unwrap_or_default(),
            frozen: self.frozen.unwrap_or_default(),
            allow: self.allow.iter().collect(),
            ..Settings::default()
        }
    }
}

impl<'a> Settings<'a> {
    /// What happens where driftgate is not running.
    pub fn absent() -> Self {
        Self { mode: Mode::Off, ..Self::default() }.effective()
    }

    /// `mode: off` switches the other settings off with it.
    fn effective(self) -> Self {
        if self.mode == Mode::Off { Self { on_upgrade: OnUpgrade::Leave, frozen: Frozen::Off, ..self } } else { self }
    }

    pub fn refuses(&self) -> bool {
        self.mode != Mode::Off
            && (self.mode == Mode::Deny || self.on_upgrade == OnUpgrade::Refuse || self.frozen == Frozen::Deny)
    }

    pub fn thaws(&self, path: &Path) -> bool {
        self.thaw.iter().any(|thawed| thawed.covers(path))
    }

    /// Whether this user may change `path`, or with no path the whole object, without causing drift.
    pub fn allows(&self, user: &str, groups: &[&str], path: Option<&Path>) -> bool {
        self.allow.iter().any(|Allow(entry)| {
            any(&entry.users, |name| name.matches(user))
                && any(&entry.groups, |name| groups.iter().any(|group| name.matches(group)))
                && any(&entry.paths, |allowed| path.is_some_and(|path| allowed.covers(path)))
        })
    }

    fn apply(&mut self, rule: &'a Rule) {
        self.mode = rule.mode.unwrap_or(self.mode);
        self.on_upgrade = rule.on_upgrade.unwrap_or(self.on_upgrade);
        self.frozen = rule.frozen.unwrap_or(self.frozen);
        self.hint = rule.hint.as_deref().or(self.hint);
        if rule.mode.is_some() || rule.on_upgrade.is_some() || rule.frozen.is_some() {
            self.rule = rule.name.as_deref();
        }
        self.allow.extend(rule.allow.iter());
        self.freeze.extend(rule.freeze.iter());
        self.thaw.extend(rule.thaw.iter());
    }
}

impl Rule {
    fn matches(&self, scope: Scope) -> bool {
        let Some(matcher) = &self.matcher else { return true };
        self.matches_namespace(scope.namespace, scope.namespace_labels)
            && any(&matcher.owners, |name| name.0 == scope.owner)
            && any(&matcher.releases, |name| scope.release.is_some_and(|release| name.matches(release)))
            && any(&matcher.kinds, |kind| scope.object.is_some_and(|object| kind.matches(object.kind)))
            && any(&matcher.names, |name| scope.object.is_some_and(|object| name.matches(object.name)))
            && has_labels(&matcher.labels, scope.object.and_then(|object| object.labels))
    }

    fn matches_namespace(&self, namespace: &str, labels: Labels) -> bool {
        self.matcher.as_ref().is_none_or(|matcher| {
            any(&matcher.namespaces, |name| name.matches(namespace)) && has_labels(&matcher.namespace_labels, labels)
        })
    }

    fn refuses(&self) -> bool {
        self.mode == Some(Mode::Deny) || self.on_upgrade == Some(OnUpgrade::Refuse) || self.frozen == Some(Frozen::Deny)
    }

    /// Whether a strict rule stopped matching, or a lenient one started.
    fn loosens(&self, matched: bool, matches: bool) -> bool {
        match (matched, matches) {
            (true, false) => self.refuses() || !self.freeze.is_empty(),
            (false, true) => {
                self.mode.is_some_and(|mode| mode != Mode::Deny)
                    || self.on_upgrade.is_some_and(|choice| choice != OnUpgrade::Refuse)
                    || self.frozen.is_some_and(|frozen| frozen != Frozen::Deny)
                    || !(self.allow.is_empty() && self.thaw.is_empty())
            }
            _ => false,
        }
    }
}

impl Matcher {
    fn picks_objects(&self) -> bool {
        self.owners.is_some()
            || self.releases.is_some()
            || self.kinds.is_some()
            || self.names.is_some()
            || self.labels.is_some()
    }
}

/// A key that is not given matches everything.
fn any<T>(given: &Option<List<T>>, test: impl Fn(&T) -> bool) -> bool {
    given.as_ref().is_none_or(|items| items.iter().any(test))
}

fn has_labels(wanted: &Option<BTreeMap<String, Glob>>, labels: Labels) -> bool {
    wanted
        .iter()
        .flatten()
        .all(|(key, value)| labels.and_then(|labels| labels.text(&[key])).is_some_and(|found| value.matches(found)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::field::Doc;

    const POLICY: &str = "
allow: [{groups: [sre], paths: [spec.replicas]}]
rules:
- {name: prod, match: {namespaces: [prod-*]}, mode: deny, freeze: [spec.a]}
- {name: jobs, match: {kinds: [cronjob], releases: [web]}, mode: annotate, freeze: [spec.b]}
- {match: {namespaceLabels: {tier: gold}}, frozen: deny}
- {match: {namespaceLabels: {scratch: '*'}}, mode: off}
";

    fn scope<'a>(namespace: &'a str, kind: &'a str) -> Scope<'a> {
        Scope {
            namespace,
            namespace_labels: None,
            owner: "any",
            release: Some("web"),
            object: Some(ObjectScope { kind, name: "x", labels: None }),
        }
    }

    #[test]
    fn the_last_setting_wins_and_lists_add_up() {
        let policy = Policy::parse(POLICY).unwrap();
        let summary =
            |scope| Some(policy.resolve(scope)).map(|settings| (settings.mode, settings.rule, settings.freeze.len()));
        assert_eq!(summary(scope("dev", "Service")), Some((Mode::Warn, None, 0)));
        assert_eq!(summary(scope("prod-1", "Service")), Some((Mode::Deny, Some("prod"), 1)));
        assert_eq!(summary(scope("prod-1", "CronJob")), Some((Mode::Annotate, Some("jobs"), 2)));
    }

    #[test]
    fn a_kind_may_be_written_as_its_resource() {
        let policy =
            Policy::parse("rules: [{match: {kinds: [deployments, ingresses, networkpolicies]}, mode: deny}]").unwrap();
        let modes =
            ["Deployment", "Ingress", "NetworkPolicy", "Service"].map(|kind| policy.resolve(scope("dev", kind)).mode);
        assert_eq!(modes, [Mode::Deny, Mode::Deny, Mode::Deny, Mode::Warn]);
    }

    #[test]
    fn every_key_of_an_allow_entry_must_match() {
        let policy = Policy::parse(POLICY).unwrap();
        let settings = policy.resolve(scope("dev", "Service"));
        let (sre, replicas) = (["sre"], Path::of(&["spec", "replicas"]));
        assert!(settings.allows("a", &sre, Some(&replicas)));
        assert!(!settings.allows("a", &[], Some(&replicas)));
        assert!(!settings.allows("a", &sre, Some(&Path::of(&["spec"]))));
        assert!(!settings.allows("a", &sre, None));
    }

    #[test]
    fn only_a_label_change_that_lifts_a_refusal_is_an_escape() {
        let policy = Policy::parse(POLICY).unwrap();
        let (gold, scratch) = (Doc::from(&json!({"tier": "gold"})), Doc::from(&json!({"scratch": "1"})));
        assert!(policy.namespace_escapes("dev", Some(gold.json()), None));
        assert!(policy.namespace_escapes("prod-1", None, Some(scratch.json())));
        assert!(!policy.namespace_escapes("dev", None, Some(scratch.json())));
        assert!(!policy.namespace_escapes("prod-1", None, Some(gold.json())));
    }
}
