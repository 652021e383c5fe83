//! What kubectl, Helm and command-line users wait for.

use sandbox::{Helm, Sandbox, Shell};

use crate::{
    config_map, deployment, medians, namespace,
    peers::Peer,
    report::{Report, time},
};

const UPGRADES: usize = 5;

pub fn run(sandbox: &Sandbox, report: &mut Report) {
    let _peer = Peer::do_nothing(sandbox);
    let shells = [("shop", "driftgate"), ("strict", "driftgate"), ("idle", "nothing"), ("bare", "none")]
        .map(|(name, webhook)| namespace(sandbox, name, webhook));
    let [shop, strict, idle, bare] = &shells;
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
        let (shells, release) = ([shop, bare].map(|shell| shell.with_helm(helm)), format!("helm{name}"));
        install(&shells, &release, &many);
        let times = upgrades(&shells, &release);
        report.ratio(
            &format!("`helm upgrade` of 200 changed objects with Helm {name}, against no webhook"),
            times,
            Some(1.15),
        );
    }
    let calls = || sandbox.replicas()[0].metric("driftgate_review_duration_seconds_sum");
    for (name, changing) in [("one", 1), ("all", 10)] {
        let document = |n| {
            let text = deployment(&format!("{name}-{n}"), 1800).replace("replicas: 0", "replicas: 0\n  paused: true");
            if n < changing { text } else { text.replace(".Values.image", ".Values.unset") }
        };
        let large: String = (0..10).map(document).collect();
        let shells = [shop.clone(), bare.clone()];
        install(&shells, name, &large);
        let before = calls();
        let [with, without] = upgrades(&shells, name);
        let measure = format!(
            "Time in driftgate for an upgrade of {:.1} MB of manifests, {changing} of 10 objects changed",
            large.len() as f64 / 1e6
        );
        let detail = format!("the whole upgrade: {} against {}", time(with), time(without));
        report.row(&measure, detail, (calls() - before) / UPGRADES as f64 * 1e3, " ms", Some(100.0));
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
            medians(5, [&run, &|_| drop(shop.run("kubectl get deployment/web").ok())]),
            None,
        );
    }
}

fn install(shells: &[Shell], release: &str, template: &str) {
    for shell in shells {
        shell.chart(release).template("all", template);
        shell.run(&format!("helm install {release} ./{release}")).silent();
    }
}

fn upgrades(shells: &[Shell; 2], release: &str) -> [f64; 2] {
    let upgrade = |shell: &Shell, round| {
        drop(shell.run(&format!("helm upgrade {release} ./{release} --set image=app:v{round}")).silent())
    };
    medians(UPGRADES, [&|round| upgrade(&shells[0], round), &|round| upgrade(&shells[1], round)])
}
