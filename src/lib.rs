//! driftgate guards objects that have an owner against out-of-band edits.
//!
//! ```text
//! request -> Change -> decide(Change, Context) -> Verdict -> render -> response | patch | audit
//! ```
//!
//! A module imports only those above it, and those from `field` to `render` do no I/O. This library
//! serves the binary and its tests, and is not a stable interface.

pub mod field;
pub mod patterns;

pub mod marks;
pub mod object;

pub mod request;

pub mod drift;
pub mod release;

pub mod facts;

pub mod owner;

pub mod policy;

pub mod plan;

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

#[cfg(test)]
mod tests;
