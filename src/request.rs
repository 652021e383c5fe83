//! One write request, in the terms that deciding needs.

use serde::Deserialize;

use crate::{
    field::{Json, Manager, is_kubectl, last_writer},
    marks::{self, PROBE},
    object::Target,
};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Default)]
pub struct User<'a> {
    pub username: &'a str,
    pub uid: Option<&'a str>,
    pub groups: Vec<&'a str>,
    pub extra: Option<Json<'a>>,
}

pub struct Change<'a> {
    pub request_uid: &'a str,
    pub operation: Operation,
    /// For a scale, the parent, with the kind left open.
    pub target: Target,
    /// For a scale, the parent's resource, such as `deployments`.
    pub scale_of: Option<&'a str>,
    pub user: User<'a>,
    pub field_manager: Option<&'a str>,
    pub dry_run: bool,
    pub old: Option<Json<'a>>,
    pub new: Option<Json<'a>>,
}

impl Change<'_> {
    /// The program that sent an update. `kubectl scale` and `rollout undo` show only in managedFields.
    pub fn client(&self) -> Option<&str> {
        let credited = || last_writer(self.old?, self.new?).map(Manager::name);
        self.field_manager.or_else(credited)
    }

    /// Whether the request names a field manager that is not kubectl's, as an owner's upgrade always does.
    pub fn names_a_tool(&self) -> bool {
        self.field_manager.is_some_and(|manager| !is_kubectl(manager))
    }

    /// The client, unless it is kubectl. One that sends no field manager is named after its user agent.
    pub fn tool(&self) -> Option<&str> {
        self.client().filter(|client| !is_kubectl(client))
    }

    pub fn is_by_controller(&self) -> bool {
        self.user.username.starts_with("system:serviceaccount:") && !self.client().is_some_and(is_kubectl)
    }

    /// Whether an update comes from a program that may be restoring declared values, whoever it runs as.
    pub fn is_by_program(&self) -> bool {
        self.scale_of.is_none() && (self.tool().is_some() || self.is_by_controller())
    }

    /// Whether the client changed an older version than the stored one. After admission, the API server
    /// answers that with a 409. Version 0 stands for "whichever is stored".
    pub fn is_stale(&self) -> bool {
        let version =
            |object: Option<Json>| object?.meta("resourceVersion")?.parse::<u64>().ok().filter(|number| *number > 0);
        version(self.old).zip(version(self.new)).is_some_and(|(stored, read)| stored != read)
    }

    pub fn is_probe(&self) -> bool {
        self.dry_run && self.new.is_some_and(|new| new.label(PROBE).is_some())
    }

    /// A dry run by a diff plugin, Flux or Terraform, which shows what its real run would do.
    pub fn is_preview(&self) -> bool {
        self.dry_run && self.operation != Operation::Delete && !self.client().is_some_and(is_kubectl)
    }
}

/// An update of an object, or a scale seen as an update of its parent.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    pub change: &'a Change<'a>,
    pub target: &'a Target,
    pub old: Json<'a>,
    pub new: Json<'a>,
}

impl Update<'_> {
    pub fn is_marked(&self) -> bool {
        marks::is_marked(self.old) || marks::is_marked(self.new)
    }

    /// Whether only status, finalizers, owner references and the like differ.
    pub fn is_bookkeeping(&self) -> bool {
        fn content(object: Json<'_>) -> impl Iterator<Item = (&str, Json<'_>)> {
            object.entries().filter(|(key, _)| !matches!(*key, "metadata" | "status"))
        }
        let same = |section| self.old.at(&["metadata", section]) == self.new.at(&["metadata", section]);
        same("labels") && same("annotations") && content(self.old).eq(content(self.new))
    }
}
