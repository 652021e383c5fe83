//! One file for each command, or for a few that belong together.

pub mod audit;
pub mod cleanup;
pub mod diff;
pub mod doctor;
pub mod history;
pub mod overrides;
pub mod revert;
pub mod status;
