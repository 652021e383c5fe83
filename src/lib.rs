//! driftgate guards objects that Helm or the addon manager owns against out-of-band edits.
//!
//! ```text
//! request -> Change -> decide(Change, Facts) -> Verdict -> render -> response | patch | audit
//! ```
//!
//! The modules from `field` to `render` do no I/O. This library serves the binary and its tests, and
//! is not a stable interface.

pub mod field;

pub mod marks;

pub mod policy;

pub mod owner;

pub mod decide;

pub mod render;

pub mod metrics;
pub mod outlet;

pub mod cluster;

pub mod audit;
pub mod certs;

pub mod review;

pub mod webhook;

pub mod serve;

pub mod cli;
