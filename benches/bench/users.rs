//! What kubectl, Helm and command-line users wait for.

use sandbox::{Helm, Sandbox, Shell, eventually};

use crate::{
    config_map, deployment, medians, namespace,
    peers::Peer,
    report::{Report, time},
};

const UPGRADES: usize = 9;

pub fn run(sandbox: &Sandbox, report: &mut Report) {
    let (_peer, replica) = (Peer::do_nothing(sandbox), sandbox.serve_directly());
    let shells = [("shop", "driftgate"), ("strict", "driftgate"), ("idle", "nothing")]
        .map(|(name, webhook)| namespace(sandbox, name, webhook));
    let [shop, strict, idle] = &shells;
    let addon = deployment("addon", 20)
        .replace("labels: {app: addon}}\nspec", "labels: {addonmanager.kubernetes.io/mode: Reconcile}}\nspec")
        .replace(r#"{{ .Values.image | default "app:1" }}"#, "app:1");
    for shell in &shells {
        shell.chart("app").template("web", &deployment("web", 20));
        shell.write("addon.yaml", &addon);
        shell.run("helm install app ./app; kubectl apply -f addon.yaml; kubectl annotate deployment/addon driftgate.io/keep=edits").ok();
    }

    let mut against_idle = |measure: &str, shell: &Shell, command: &dyn Fn(usize) -> String, code, goal| {
        let times = medians(
            40,
            [&|round| drop(shell.run(&command(round)).exits(code)), &|round| drop(idle.run(&command(round)).ok())],
        );
        report.ratio(&format!("{measure}, against a do-nothing webhook"), times, goal);
    };
    let edit = |round| format!("kubectl set image deployment/web app=app:v{round}");
    against_idle("`kubectl set image`", shop, &edit, 0, Some(1.1));
    against_idle("A denied `kubectl set image`", strict, &|round| edit(round + 100), 1, None);
    against_idle(
        "`kubectl scale`",
        shop,
        &|round| format!("kubectl scale deployment/web --replicas={}", 1 - round % 2),
        0,
        None,
    );
    let held = "kubectl set image deployment/addon app=app:2; kubectl apply -f addon.yaml --as=system:addon-manager --as-group=system:masters";
    against_idle("An addon edit and the held write after it", shop, &|_| held.into(), 0, None);

    let many: String = (0..100)
        .flat_map(|n| {
            [
                config_map(&format!("{{{{ .Release.Name }}}}-{n}"), 5, 40),
                deployment(&format!("h{{{{ .Release.Name }}}}-{n}"), 5)
                    .replace("replicas: 0", "replicas: 0\n  paused: true"),
            ]
        })
        .collect();
    for (helm, name) in [(Helm::V3, "3"), (Helm::V4, "4")] {
        let shells = installed(sandbox, &format!("helm{name}"), ["driftgate", "none", "nothing"], helm, &many);
        let [with, without, nothing] = upgrades(&shells);
        let measure = format!("`helm upgrade` of 200 changed objects with Helm {name}, against no webhook");
        let detail = format!("{} against {} (doing nothing: {})", time(with), time(without), time(nothing));
        report.row(&measure, detail, with / without, "x", Some(1.15));
    }
    let calls = || replica.metric("driftgate_review_duration_seconds_sum");
    for (name, changing) in [("one", 1), ("all", 10)] {
        let document = |n| {
            let text = deployment(&format!("{name}-{n}"), 1800).replace("replicas: 0", "replicas: 0\n  paused: true");
            if n < changing { text } else { text.replace(".Values.image", ".Values.unset") }
        };
        let large: String = (0..10).map(document).collect();
        let shells = installed(sandbox, name, ["driftgate", "none"], Helm::V4, &large);
        let before = calls();
        let [with, without] = upgrades(&shells);
        let measure = format!(
            "Time in driftgate for an upgrade of {:.1} MB of manifests, {changing} of 10 objects changed",
            large.len() as f64 / 1e6
        );
        let detail = format!("the whole upgrade: {} against {}", time(with), time(without));
        report.row(&measure, detail, (calls() - before) / UPGRADES as f64 * 1e3, " ms", Some(100.0));
    }
    for (name, what) in [("helm4", "200 objects"), ("all", "1 MB of manifests")] {
        let shell = sandbox.shell().in_namespace(&format!("{name}-driftgate"));
        let [status, get] = ["driftgate status app", "kubectl get deployments,configmaps -o json"].map(|command| {
            let shell = &shell;
            move |_| drop(shell.run(command).ok())
        });
        report.ratio(
            &format!("`driftgate status app` on {what}, against getting them with kubectl"),
            medians(5, [&status, &get]),
            None,
        );
    }

    // A new label gives the record a new version, which the cache does not have.
    let cold = |round| format!("kubectl label --overwrite secret -l name=app round=r{round}; {}", edit(round + 200));
    let times = medians(20, [&|round| drop(shop.run(&cold(round)).ok()), &|round| drop(idle.run(&cold(round)).ok())]);
    report.ratio("An edit whose release must be fetched again, against a do-nothing webhook", times, None);

    let commands = [
        "status app",
        "status",
        "diff app",
        "revert app --dry-run",
        "keep deploy/web",
        "unlock deploy/web",
        "audit",
        "history app",
        "doctor",
        "cleanup",
    ];
    for command in commands {
        let run = |_| assert!(shop.run(&format!("driftgate {command}")).code < 2);
        report.ratio(
            &format!("`driftgate {command}`, against `kubectl get deployment/web`"),
            medians(15, [&run, &|_| drop(shop.run("kubectl get deployment/web").ok())]),
            None,
        );
    }

    sandbox.control_plane.stop_api_server();
    sandbox.control_plane.start_api_server("");
    let [seconds] = medians(
        1,
        [&|_| {
            eventually("an edit is denied", || {
                strict.run(&format!("{} --dry-run=server", edit(300))).stderr.contains("denies this edit")
            })
        }],
    );
    report.row("From a restarted API server being ready to the first denial", String::new(), seconds, " s", Some(5.0));
}

/// The release `app` in a namespace of its own behind each of these webhooks.
fn installed<const N: usize>(
    sandbox: &Sandbox,
    name: &str,
    webhooks: [&str; N],
    helm: Helm,
    template: &str,
) -> [Shell; N] {
    webhooks.map(|webhook| {
        let shell = namespace(sandbox, &format!("{name}-{webhook}"), webhook).with_helm(helm);
        shell.chart("app").template("all", template);
        shell.run("helm install app ./app").silent();
        shell
    })
}

fn upgrades<const N: usize>(shells: &[Shell; N]) -> [f64; N] {
    let upgrades = shells.each_ref().map(|shell| {
        move |round| drop(shell.run(&format!("helm upgrade app ./app --set image=app:v{round}")).silent())
    });
    medians(UPGRADES, upgrades.each_ref().map(|upgrade| upgrade as &dyn Fn(usize)))
}
