//! `make demo`: real commands and their real output. `make sandbox`: the same cluster, left running.

use sandbox::{Output, Sandbox, Shell, eventually, project};

const ADDON: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dns
  namespace: kube-system
  labels: {addonmanager.kubernetes.io/mode: Reconcile}
spec:
  selector: {matchLabels: {app: dns}}
  template:
    metadata: {labels: {app: dns}}
    spec: {containers: [{name: dns, image: 'dns:1.10'}]}
";

const REPLICAS: &str = "kubectl get deployment/web -o jsonpath='{.spec.replicas}'";
const IMAGE: &str = "kubectl get deployment/dns -o jsonpath='{..image}'";

fn main() {
    println!("Starting etcd, kube-apiserver, kube-controller-manager and driftgate on loopback...");
    let sandbox = Sandbox::start(env!("CARGO_BIN_EXE_driftgate"), "");
    let shop = sandbox.shell().in_namespace("shop");
    shop.run(&format!(
        "cp -r '{0}'/tests/charts/* '{0}/charts' .; helm install web ./web --create-namespace",
        project().display()
    ))
    .ok();
    if std::env::args().any(|argument| argument == "--sandbox") {
        return stay(&shop);
    }
    a_scale_and_the_next_upgrade(&sandbox, &shop);
    an_addon_upgraded_by_hand(&sandbox);
    a_default_that_moved(&sandbox, &shop);
    denying_edits(&sandbox, &shop);
}

fn stay(shop: &Shell) {
    let folder = shop.folder().display();
    println!("\nThe release shop/web is installed. In another terminal:\n");
    println!("  export KUBECONFIG={}", shop.kubeconfig().display());
    println!("  export PATH={}:$PATH", shop.tool_path());
    println!(
        "  cd {folder} && kubectl scale deployment/web --replicas=5\n\nPress Enter or Ctrl-C to stop the cluster."
    );
    if std::io::stdin().read_line(&mut String::new()).is_ok_and(|read| read == 0) {
        // No terminal to press Enter on: stay until a signal comes.
        loop {
            std::thread::park();
        }
    }
}

fn show(shell: &Shell, command: &str) -> Output {
    let output = shell.run(command);
    let is_chatter = |line: &&str| {
        ["NAME:", "LAST DEPLOYED:", "NAMESPACE:", "STATUS:", "REVISION:", "DESCRIPTION:", "TEST SUITE:"]
            .iter()
            .any(|start| line.starts_with(start))
    };
    println!("$ {command}");
    output.text().lines().filter(|line| !is_chatter(line)).for_each(|line| println!("{line}"));
    output
}

fn scene(sandbox: &Sandbox, title: &str, policy: &str) {
    sandbox.set_policy(policy);
    println!("\n## {title} (policy: {policy})\n");
}

fn a_scale_and_the_next_upgrade(sandbox: &Sandbox, shop: &Shell) {
    scene(sandbox, "A scale by hand, without driftgate", "mode: off");
    show(shop, "kubectl scale deployment/web --replicas=5").silent();
    show(shop, "helm upgrade web ./web").fails_with("conflict");
    shop.run("helm uninstall web; helm install web ./web").ok();

    scene(sandbox, "The same with driftgate", "mode: warn");
    show(shop, "kubectl scale deployment/web --replicas=5").ok().says("the next helm upgrade resets it");
    eventually("the scale is recorded", || shop.run("driftgate status web").stdout.contains("alice"));
    show(shop, "driftgate status web").exits(1);
    show(shop, "helm upgrade web ./web").ok().says("changed by alice");
    assert_eq!(show(shop, REPLICAS).stdout, "1");
}

fn an_addon_upgraded_by_hand(sandbox: &Sandbox) {
    let system = sandbox.shell().in_namespace("kube-system");
    system.write("addons/dns.yaml", ADDON);
    system.addon_pass("addons").ok();
    let after_a_pass = || {
        println!("# A minute later, the addon manager has made its next pass.");
        system.addon_pass("addons").ok();
        show(&system, IMAGE).stdout
    };
    scene(sandbox, "An addon upgraded by hand, without driftgate", "mode: off");
    show(&system, "kubectl set image deployment/dns dns=dns:1.12").silent();
    assert_eq!(after_a_pass(), "dns:1.10");

    scene(sandbox, "The same with driftgate", "mode: warn");
    let warning = show(&system, "kubectl set image deployment/dns dns=dns:1.12").ok();
    show(&system, &warning.after("to keep it: ")).ok();
    assert_eq!(after_a_pass(), "dns:1.12");
}

fn a_default_that_moved(sandbox: &Sandbox, shop: &Shell) {
    scene(sandbox, "More nodes, from a chart whose default addresses have moved", "frozen: deny");
    show(shop, "helm install k8s ./cluster-0.12").silent();
    let upgrade = "helm upgrade k8s ./cluster-0.15 --set agents=5";
    let refusal = show(shop, upgrade).fails_with("is frozen");
    show(shop, &format!("{upgrade} {}", refusal.after("add to the same command: "))).ok();
    show(shop, "driftgate history k8s").ok().says("cluster-0.12.0 by alice");
}

fn denying_edits(sandbox: &Sandbox, shop: &Shell) {
    scene(sandbox, "Refusing edits, but not Helm", "mode: deny");
    show(shop, "kubectl scale deployment/web --replicas=5").fails_with("denies this edit");
    show(shop, "helm upgrade web ./web --set replicas=5").silent();
    assert_eq!(show(shop, REPLICAS).stdout, "5");
    eventually("the denial is stored", || shop.run("driftgate audit --release web").stdout.contains("denied"));
    show(shop, "driftgate audit --release web").ok();
}
