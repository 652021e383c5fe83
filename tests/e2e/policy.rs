//! The policy's ConfigMap, and `policy check`.

use std::process::Command;

use sandbox::{Helm, NAMESPACE, eventually, http_get, project};

use crate::fixture::{self, BINARY, Shop};

#[test]
fn the_policy_reloads_refuses_mistakes_and_outlives_its_config_map() {
    let sandbox = fixture::start("policy: {mode: off}");
    let (shop, home) = (Shop::on(&sandbox, Helm::V4, ""), sandbox.shell().in_namespace(NAMESPACE));
    let edit = "kubectl scale deployment/web --replicas=5 --dry-run=server";
    shop.run(&format!("helm install web ./web; {edit}")).silent();
    sandbox.set_policy("\u{feff}mode: Deny\r\nrules:\r\n");
    shop.run(edit).fails_with("the policy denies this edit");

    let mistake = r#"kubectl patch configmap/driftgate-policy -p '{"data":{"policy.yaml":"mode: warn\nfrozn: deny"}}'"#;
    home.run(mistake).fails_with(r#"unknown key "frozn" at line 2; the nearest valid key is "frozen""#);
    sandbox
        .install(Helm::V3, &project().join("charts/driftgate"), "policy: {mode: block}")
        .fails_with(r#"mode is "block""#);

    // One gets in while nothing answers.
    home.run(&format!("kubectl delete validatingwebhookconfiguration/driftgate; until {mistake}; do sleep 0.1; done"))
        .ok();
    let running = &sandbox.replicas()[0];
    eventually("the replica says so", || running.metric("driftgate_policy_stale") == 1.0);
    let newcomer = sandbox.add_replica(&[]);
    eventually("the newcomer says why it is unready", || {
        http_get(newcomer.ops_address, "/readyz").is_some_and(|(code, cause)| code == 503 && cause.contains("frozn"))
    });
    home.run("kubectl delete configmap/driftgate-policy").ok();
    shop.run(edit).fails_with("the policy denies this edit");

    home.run("kubectl create configmap driftgate-policy --from-literal=policy.yaml='mode: annotate'").ok();
    newcomer.wait_until_ready();
    eventually("the fix is loaded", || running.metric("driftgate_policy_stale") == 0.0);
    shop.run(edit).silent();
    home.run("kubectl get validatingwebhookconfiguration/driftgate").fails_with("NotFound");
}

#[test]
fn policy_check_needs_no_cluster() {
    let check = |file: &str| {
        let output =
            Command::new(BINARY).env_clear().args(["policy", "check"]).arg(project().join(file)).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert_eq!(
        check("tests/policy.yaml"),
        (
            0,
            "valid: mode annotate, onUpgrade leave, frozen deny, allow entries 2, rules [production, rules[1]]\n"
                .into()
        )
    );
    let (code, message) = check("charts/driftgate/Chart.yaml");
    assert!(code == 1 && message.contains(r#"unknown key "apiVersion" at line 1"#), "{message}");
}
