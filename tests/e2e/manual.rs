//! The manual's policies and commands, run as printed.

use std::fs;

use sandbox::{Helm, project};

use crate::fixture::{self, Shop};

/// In an order in which one cluster can run them all: the kill switch comes last.
const PAGES: [&str; 5] = ["policy", "commands", "annotations", "audit-and-metrics", "operations"];

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(project().join(page)).unwrap();
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(Into::into)
        .collect()
}

#[test]
fn the_manual_works_as_printed() {
    let sandbox = fixture::start("");
    let shell = sandbox.shell().with_helm(Helm::V4).in_namespace("shop");
    shell
        .run(&format!(
            "ln -s '{0}/charts' .; helm install web '{0}/tests/charts/web' --create-namespace",
            project().display()
        ))
        .silent();

    let first_screen = blocks("README.md", "console").remove(0);
    let (command, output) = first_screen.trim_start_matches("$ ").split_once('\n').unwrap();
    assert_eq!(shell.run(command).text(), output);
    Shop(shell.clone()).expect_record("deployment/web", &["spec.replicas changed alice"]);

    let mut count = 0;
    for page in PAGES.map(|page| format!("docs/{page}.md")) {
        let policies = blocks(&page, "yaml")
            .into_iter()
            .map(|policy| shell.pipe(&policy, "cat > policy.yaml; driftgate policy check policy.yaml"));
        for output in policies.chain(blocks(&page, "sh").iter().map(|script| shell.run(script))) {
            output.ok();
            count += 1;
        }
    }
    assert_eq!(count, 11);
    shell.run("driftgate doctor").exits(1).says("undo the kill switch");
    shell
        .run("driftgate status web; kubectl scale deployment/web --replicas=9; driftgate status web")
        .exits(1)
        .says("fails on a conflict");
}
