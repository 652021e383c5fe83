//! What the code's layout promises, and what the chart must know of the owners.

use std::{fs, path::Path};

use driftgate::owner::Owners;
use sandbox::project;
use serde_json::Value;

/// The owners' folder, and the code for Helm's release records.
const MAY_NAME_OWNERS: [&str; 7] = [
    "src/owner/",
    "src/release/",
    "src/decide/release/",
    "src/cluster/releases.rs",
    "src/cli/survey/releases.rs",
    "src/cli/survey/listed.rs",
    "src/cli/commands/history.rs",
];

/// The path and the text of each source file, without tests.
fn sources(folder: &Path) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_file() {
            let text = fs::read_to_string(&path).unwrap();
            let name = path.strip_prefix(project()).unwrap().display().to_string();
            files.push((name, text.split("#[cfg(test)]\nmod tests {").next().unwrap().into()));
        } else if !path.ends_with("src/tests") {
            files.extend(sources(&path));
        }
    }
    files
}

#[test]
fn no_other_source_file_names_an_owner() {
    let (files, owners) = (sources(&project().join("src")), Owners::default());
    assert!(files.len() > 50);
    for (file, text) in files.iter().filter(|(file, _)| !MAY_NAME_OWNERS.iter().any(|place| file.starts_with(place))) {
        for name in owners.iter().map(|owner| owner.profile().name) {
            assert_eq!(text.lines().find(|line| line.to_lowercase().contains(name)), None, "{file} names {name}");
        }
    }
}

#[test]
fn the_chart_selects_exactly_the_markers_of_the_owners() {
    let manifests: Vec<Value> = serde_saphyr::from_multiple(include_str!("../deploy/driftgate.yaml")).unwrap();
    let entries: Vec<_> = manifests.iter().filter_map(|manifest| manifest["webhooks"].as_array()).flatten().collect();
    let owners = Owners::default();
    let markers: Vec<_> = owners.iter().flat_map(|owner| owner.profile().markers).collect();

    // Edits, deletes, and the updates that may undo a keep.
    for (operation, failure_policy) in [("UPDATE", "Ignore"), ("DELETE", "Ignore"), ("UPDATE", "Fail")] {
        let mut selected = Vec::new();
        for entry in &entries {
            let Some(label) = entry["objectSelector"]["matchExpressions"][0]["key"].as_str() else { continue };
            if entry["rules"][0]["operations"][0] == operation
                && entry["failurePolicy"] == failure_policy
                && !label.starts_with("driftgate.io/")
            {
                selected.push((label, entry["matchConditions"].to_string()));
            }
        }
        assert_eq!(selected.len(), markers.len(), "{operation}, {failure_policy}");
        for (marker, (label, conditions)) in markers.iter().zip(selected) {
            let annotation =
                marker.annotation.map(|key| format!(" && oldObject.metadata.?annotations[?'{key}'].hasValue()"));
            let condition = format!(
                "(oldObject.metadata.?labels[?'{}'].hasValue(){})",
                marker.label,
                annotation.unwrap_or_default()
            );
            assert!(label == marker.label && conditions.contains(&condition), "{condition} is not in {conditions}");
        }
    }
}
