//! The stamp on a release record: who wrote it, and where the release came from.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::marks::{Mark, STAMP};

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    version: u32,
    pub by: String,
    pub origin: Origin,
}

/// The first install. For a release older than driftgate, only what its records still showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub by: Option<String>,
    pub at: Option<Timestamp>,
    pub chart: Option<String>,
}

impl Stamp {
    pub fn new(by: String, origin: Origin) -> Self {
        Self { version: VERSION, by, origin }
    }

    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|stamp: &Self| stamp.version == VERSION)
    }

    pub fn mark(&self) -> Mark {
        Mark::annotation(STAMP, serde_json::to_string(self).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_whole() {
        let text =
            r#"{"version":1,"by":"bob","origin":{"by":"alice","at":"2027-01-01T00:00:00Z","chart":"web-0.12.0"}}"#;
        assert_eq!(Stamp::parse(text).unwrap().mark().value.as_deref(), Some(text));
    }
}
