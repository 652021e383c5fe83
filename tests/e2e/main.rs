//! driftgate on a real API server, with real kubectl, Helm 3 and Helm 4.

/// Runs each `fn(Helm)` as two tests.
macro_rules! on_both_helms {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn helm3() {
                super::$test(sandbox::Helm::V3)
            }

            #[test]
            fn helm4() {
                super::$test(sandbox::Helm::V4)
            }
        }
    )+};
}

mod fixture;
mod mirror;
mod odd_yaml;

mod addons;
mod chart;
mod commands;
mod corpus;
mod dependent_fields;
mod edits;
mod faults;
mod frozen;
mod helm_writes;
mod helm_yaml;
mod isolation;
mod keeps;
mod limits;
mod manual;
mod not_drift;
mod old_releases;
mod other_releases;
mod policy;
mod restorers;
mod strangers;
mod upgrades;
