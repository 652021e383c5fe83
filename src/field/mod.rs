//! Fields of Kubernetes objects: how they are held, named, compared and claimed.

pub mod address;
mod compare;
mod dependent;
mod diff;
mod json;
mod managed;
mod path;
mod quantity;
mod restore;
mod shape;

pub use compare::{Match, Place, compare, is_default};
pub use dependent::ruled_out;
pub use diff::{Edit, diff};
pub use json::{Doc, Json};
pub use managed::{Claims, FieldManager, LAST_APPLIED, Manager, is_kubectl, last_writer, last_written};
pub use path::{Path, PathError, PathSet, Step};
pub use restore::{restore, rewritten};
pub use shape::Shape;
