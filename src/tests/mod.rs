//! Whole decisions, with no cluster: tables over objects recorded from a real API server, and seeded
//! property tests over random ones.

mod edits;
mod made_up_owner;
mod overrides;
mod plans;
mod properties;
mod world;
