//! What the owner's next write will do to a drifted field. Warnings, Helm's output and `status` all
//! ask here, and the upgrade acts on the answer, so that a prediction is what happens.

use serde::Serialize;

use super::{
    Guard,
    drift::{self, Drift},
    frozen,
};
use crate::{
    field::{Edit, Json, Manager, Path, Shape, ruled_out},
    marks::{DriftKind, Entry, Keep, Overrides, Source},
    owner::{Owner, helm::is_ownership},
    policy::{Frozen, Mode, OnUpgrade},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Kept,
    /// The owner does not declare it.
    Stays,
    /// driftgate sees to it that the next upgrade restores the declared value.
    Reset,
    /// Helm restores the declared value by itself.
    Overwritten,
    /// The addon manager restores the declared value.
    Reverted,
    /// Helm patches a custom resource without looking at it.
    Ignored,
    /// Helm's server-side apply fails on a conflict.
    Conflicts,
    /// The API server rejects Helm's write, since a volume cannot shrink.
    CannotShrink,
    RefusesUpgrade,
    /// A frozen field that driftgate holds against the addon manager.
    Frozen,
    /// The manifest removes the list item or the probe that the field is in, or sets a type that rules it out.
    Dropped,
    ComesBack,
}

impl Fate {
    /// Whether the edited value is lost.
    pub fn is_loss(self) -> bool {
        matches!(self, Self::Reset | Self::Overwritten | Self::Reverted | Self::Dropped)
    }
}

/// A drifted field against the manifest that the owner will write next.
pub(super) struct Clash<'a> {
    pub entry: &'a Entry,
    pub live: Option<Json<'a>>,
    pub wanted: Option<Json<'a>>,
}

impl Guard<'_> {
    /// The fate of drift in the stored object, if the owner writes its newest manifest again.
    pub fn forecast(&self, drift: &Drift, shape: &Shape, keep: Option<&Keep>) -> Fate {
        let clash = Clash { entry: &drift.entry, live: drift.live, wanted: drift.declared[0] };
        self.fate(&clash, shape, keep, !self.is_unlocked(Overrides::of(self.stored)))
    }

    /// `may_refuse` is false for a write that is known to go ahead, as under an unlock.
    pub(super) fn fate(&self, clash: &Clash, shape: &Shape, keep: Option<&Keep>, may_refuse: bool) -> Fate {
        let Clash { entry, live, wanted } = *clash;
        let undoing = Edit { path: entry.path.clone(), before: live, after: wanted, declared: Vec::new() };
        let is_kept = self.settings.mode != Mode::Off
            && !is_ownership(&entry.path)
            && keep.is_some_and(|keep| keep.holds(&undoing, || true));
        let is_added = entry.kind == DriftKind::Added;
        let is_frozen = !is_added && frozen::moves(self, &undoing).is_some();
        let frozen_hard = may_refuse && is_frozen && self.settings.frozen == Frozen::Deny;
        let is_ruled_out = || {
            ruled_out(&entry.path, self.ownership.declared[0].json())
                .is_some_and(|out| !keep.is_some_and(|keep| keep.covers(&out.by)))
        };
        let is_dropped = is_added && shape.is_built_in() && self.may_reset(entry) && is_ruled_out();
        match self.ownership.owner {
            _ if is_kept => Fate::Kept,
            Owner::Addon { .. } if is_dropped => Fate::Dropped,
            Owner::Addon { .. } if is_added => Fate::Stays,
            Owner::Addon { .. } if frozen_hard => Fate::Frozen,
            Owner::Addon { .. } => Fate::Reverted,
            Owner::Helm(_) if may_refuse && self.settings.on_upgrade == OnUpgrade::Refuse => Fate::RefusesUpgrade,
            Owner::Helm(_) if is_dropped => Fate::Dropped,
            Owner::Helm(_) if is_added && self.settings.on_upgrade != OnUpgrade::Leave => Fate::Stays,
            Owner::Helm(_) if !is_frozen && self.may_reset(entry) => Fate::Reset,
            Owner::Helm(_) => match self.left_to_helm(entry, shape) {
                Fate::Ignored => Fate::Ignored,
                _ if frozen_hard => Fate::RefusesUpgrade,
                fate => fate,
            },
        }
    }

    /// driftgate resets only what it saw a person do, what it has saved, and what can be undone.
    fn may_reset(&self, entry: &Entry) -> bool {
        let id = &self.target.id;
        let may_cost_data =
            !id.is_built_in() || (id.is("StatefulSet") && entry.path == Path::of(&["spec", "replicas"]));
        let in_scope = match self.settings.on_upgrade {
            OnUpgrade::Leave => false,
            OnUpgrade::Reset | OnUpgrade::Refuse => !may_cost_data,
            OnUpgrade::ResetAll => true,
        };
        in_scope
            && self.unsaved.is_none()
            && entry.source == Source::Person
            && !id.is("Secret")
            && !is_volume_size(&entry.path)
    }

    fn left_to_helm(&self, entry: &Entry, shape: &Shape) -> Fate {
        let server_side = self.is_server_side();
        let conflicts = || {
            let claims = shape.claims();
            let helm = drift::owners_manager(claims).map(Manager::name);
            // Helm claims a Secret's `stringData`, which nobody contests, and so overwrites `data`.
            let as_string_data = Path::of(&["stringData", entry.path.keys().next().unwrap_or_default()]);
            !(self.target.id.is("Secret") && claims.claimants(&as_string_data, |_| true).next().is_some())
                && (entry.kind != DriftKind::Added || claims.is_inside_atomic(&entry.path))
                && claims
                    .claimants(&entry.path, |manager| !(manager.applies() && Some(manager.name()) == helm))
                    .next()
                    .is_some()
        };
        match entry.kind {
            _ if server_side && conflicts() => Fate::Conflicts,
            DriftKind::Added => Fate::Stays,
            _ if self.target.id.is("PersistentVolumeClaim") && is_volume_size(&entry.path) => Fate::CannotShrink,
            _ if server_side || self.target.id.is_built_in() => Fate::Overwritten,
            _ => Fate::Ignored,
        }
    }

    pub(super) fn is_server_side(&self) -> bool {
        self.ownership.releases.first().is_some_and(|release| release.server_side)
    }
}

fn is_volume_size(path: &Path) -> bool {
    path.keys().take(2).eq(["storage", "requests"])
}
