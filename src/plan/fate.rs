//! What the owner's next write does to one field, and why. No other code assigns a fate.

use serde::Serialize;

use super::{Difference, Occasion, Planner, frozen};
use crate::{
    field::{Edit, Path, ruled_out},
    marks::{DriftKind, Source},
    owner::Effect,
    policy::{Frozen, OnUpgrade},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Kept,
    /// The owner does not declare it.
    Stays,
    /// driftgate sees to it that the next upgrade restores the declared value.
    Reset,
    /// The upgrade restores the declared value by itself.
    Overwritten,
    /// An owner without upgrades restores the declared value.
    Reverted,
    /// The upgrade patches the object without looking at it.
    Ignored,
    /// The upgrade's server-side apply fails on a conflict.
    Conflicts,
    /// The API server rejects the upgrade's write, since a volume cannot shrink.
    CannotShrink,
    RefusesUpgrade,
    /// A frozen field that driftgate holds against an owner without upgrades.
    Frozen,
    /// The next manifest leaves no place for it.
    Dropped,
    ComesBack,
}

impl Fate {
    /// Whether the edited value is lost.
    pub fn is_loss(self) -> bool {
        matches!(self, Self::Reset | Self::Overwritten | Self::Reverted | Self::Dropped)
    }
}

/// Why a field has its fate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FateReason {
    Keep,
    Declared,
    NotDeclared,
    /// The next manifest removes the list item or the probe that the field is in.
    ParentRemoved,
    /// The next manifest has a type that the field is invalid with, as `nodePort` is with `ClusterIP`.
    RuledOut,
    /// The policy's `onUpgrade`.
    OnUpgrade,
    Frozen,
    /// The upgrade runs with its conflicts forced.
    Forced,
    // The rest say why driftgate leaves the field to the owner.
    /// driftgate is not installed, or `mode` is `off`.
    Unguarded,
    /// A custom resource or a StatefulSet's count, which only `reset-all` resets.
    MayCostData,
    /// The audit could not store the value.
    Unsaved,
    ByController,
    /// driftgate did not see the edit.
    Unseen,
    /// Its value cannot be saved.
    Secret,
    VolumeSize,
    /// The user who upgrades may not patch the object.
    NoPatchRight,
}

impl<'s: 'a, 'a> Planner<'a, 's> {
    /// The first rule that applies decides.
    pub(super) fn fate(&self, field: &Difference) -> (Fate, FateReason) {
        let settings = &self.object.settings;
        let has_upgrades = self.object.ownership.profile().has_upgrades();
        let is_added = field.kind == DriftKind::Added;
        let undoing = Edit { path: field.path.clone(), before: field.live, after: field.wanted, declared: Vec::new() };

        if field.kind == DriftKind::Deleted {
            return (Fate::ComesBack, FateReason::Declared);
        }
        if self.held.covers(field.path) {
            return (Fate::Kept, FateReason::Keep);
        }
        // A keep on a field does not hold the list item around it.
        if self.loses_its_parent(field.path) {
            return (Fate::Dropped, FateReason::ParentRemoved);
        }
        if self.keeps(&undoing, || true) {
            return (Fate::Kept, FateReason::Keep);
        }
        if has_upgrades && self.may_refuse && settings.on_upgrade == OnUpgrade::Refuse {
            return (Fate::RefusesUpgrade, FateReason::OnUpgrade);
        }
        if is_added && self.is_ruled_out(field.path) && self.why_not_reset(field).is_none() {
            return (Fate::Dropped, FateReason::RuledOut);
        }
        // Under `leave`, an addition inside a selector can still fail the upgrade.
        if is_added && !(has_upgrades && settings.on_upgrade == OnUpgrade::Leave) {
            return (Fate::Stays, FateReason::NotDeclared);
        }

        let is_frozen = !is_added && frozen::moves(self.object, &undoing).is_some();
        let must_not_move = is_frozen && self.may_refuse && settings.frozen == Frozen::Deny;
        if !has_upgrades {
            return if must_not_move {
                (Fate::Frozen, FateReason::Frozen)
            } else {
                (Fate::Reverted, FateReason::Declared)
            };
        }
        let Some(reason) = is_frozen.then_some(FateReason::Frozen).or_else(|| self.why_not_reset(field)) else {
            return (Fate::Reset, FateReason::OnUpgrade);
        };

        let ownership = &self.object.ownership;
        let is_a_volume = self.object.target.id.is("PersistentVolumeClaim") && is_volume_size(field.path);
        match ownership.owner.effect(ownership, self.shape, field.path, field.kind) {
            Effect::Overlooks if !is_added => (Fate::Ignored, reason),
            _ if must_not_move => (Fate::RefusesUpgrade, FateReason::Frozen),
            // A conflict is raised before admission, so a write that gets as far as driftgate was forced.
            Effect::Conflicts if self.is_being_written(field.path) => (Fate::Overwritten, FateReason::Forced),
            Effect::Conflicts => (Fate::Conflicts, reason),
            _ if is_added => (Fate::Stays, FateReason::NotDeclared),
            _ if is_a_volume => (Fate::CannotShrink, FateReason::VolumeSize),
            _ => (Fate::Overwritten, reason),
        }
    }

    /// driftgate resets only what it saw a person do, what it has saved, and what can be undone.
    fn why_not_reset(&self, field: &Difference) -> Option<FateReason> {
        let (id, on_upgrade) = (&self.object.target.id, self.object.settings.on_upgrade);
        let may_cost_data =
            !id.is_built_in() || (id.is("StatefulSet") && *field.path == Path::of(&["spec", "replicas"]));
        let lacks_the_right = matches!(self.occasion, Occasion::Upgrade { may_patch: false });
        let obstacles = [
            (self.object.is_off(), FateReason::Unguarded),
            (on_upgrade == OnUpgrade::Leave, FateReason::OnUpgrade),
            (id.is("Secret"), FateReason::Secret),
            (is_volume_size(field.path), FateReason::VolumeSize),
            (field.source == Source::Controller, FateReason::ByController),
            (field.source == Source::Found, FateReason::Unseen),
            (may_cost_data && on_upgrade != OnUpgrade::ResetAll, FateReason::MayCostData),
            (lacks_the_right, FateReason::NoPatchRight),
            (self.object.unsaved.is_some(), FateReason::Unsaved),
        ];
        obstacles.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason)
    }

    fn loses_its_parent(&self, path: &Path) -> bool {
        path.0.split_last().is_some_and(|(_, parent)| self.removed.covers(&Path(parent.to_vec())))
    }

    /// Unless a keep holds the type that the field goes with.
    fn is_ruled_out(&self, path: &Path) -> bool {
        let ruled_out = ruled_out(path, self.object.ownership.next().json()).filter(|_| self.shape.is_built_in());
        ruled_out.is_some_and(|out| !self.keep.as_ref().is_some_and(|keep| keep.covers(&out.by)))
    }

    fn is_being_written(&self, path: &Path) -> bool {
        matches!(self.occasion, Occasion::OwnersWrite { changed } if changed.overlaps(path))
    }
}

fn is_volume_size(path: &Path) -> bool {
    path.keys().take(2).eq(["storage", "requests"])
}
