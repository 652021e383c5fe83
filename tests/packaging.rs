//! Each way of installing driftgate, doing the main job outside the checkout. Run by `make test-packaging`.

use std::{env, path::PathBuf, process::Command};

use sandbox::{Helm, NAMESPACE, Sandbox, Shell, project};

/// Runs a script in the checkout with the developer's own toolchain, and returns its output.
fn build(script: &str) -> String {
    let output = Command::new("bash").args(["-eo", "pipefail", "-c", script]).current_dir(project()).output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn scratch(name: &str) -> PathBuf {
    let folder = env::temp_dir().join(format!("driftgate-{name}-{}", std::process::id()));
    std::fs::create_dir(&folder).unwrap();
    folder
}

fn does_the_main_job(sandbox: &Sandbox) -> Shell {
    sandbox.add_replica(&[]).wait_until_ready();
    sandbox.connect();
    let shell = sandbox.shell();
    shell.chart("app").template("a", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata: {a: b}");
    shell
        .run(r#"helm install app ./app; kubectl patch cm/app -p '{"data":{"a":"c"}}'"#)
        .ok()
        .says("the next helm upgrade resets it");
    shell.run("helm upgrade app ./app; driftgate status app").ok().says("is reset");
    shell
}

#[test]
fn the_image_holds_one_static_binary_that_serves_the_plain_manifests() {
    let (engine, image, root) = (env::var("ENGINE").unwrap(), env::var("IMAGE").unwrap(), scratch("image"));
    let (unpack, user) = match engine.as_str() {
        "buildah" => (
            "buildah push -q $image dir:$root/.blobs; tar -xf $root/.blobs/$(ls -S $root/.blobs | sed -n 1p) -C $root",
            "buildah inspect --format '{{.OCIv1.Config.User}}' $image",
        ),
        _ => (
            "c=$($engine create $image); $engine cp $c:/driftgate $root; $engine rm $c",
            "$engine inspect --format '{{.Config.User}}' $image",
        ),
    };
    let run = |script: &str| build(&format!("engine={engine} image={image} root='{}'; {script}", root.display()));
    run(unpack);
    assert_eq!([run(user).trim(), run("ls $root").trim()], ["65532:65532", "driftgate"]);
    assert!(run("ldd $root/driftgate 2>&1 || true").contains("statically linked"));

    let sandbox = Sandbox::empty(root.join("driftgate"));
    // The overlay moves the Service to a port that needs no root.
    let overlay = format!(
        "cp -r '{}' deploy; sed -i 's/port: 443/port: {}/' deploy/driftgate.yaml",
        project().join("deploy").display(),
        sandbox.service_port()
    );
    sandbox.shell().run(&format!("{overlay}; kubectl apply -k deploy")).ok().lacks("Warning");
    does_the_main_job(&sandbox);
    std::fs::remove_dir_all(root).unwrap();
}

#[test]
fn cargo_install_from_git_and_from_the_archive_serves_the_packaged_chart() {
    let root = scratch("install");
    let install = format!(
        "cargo install --quiet --locked --debug --force --target-dir '{}' --root '{}'",
        project().join("target/install").display(),
        root.display()
    );
    let from_git = format!("{install} --git 'file://{}' driftgate", project().display());
    let from_archive = format!(
        "cargo package --quiet --locked --allow-dirty --no-verify; tar -xf target/package/driftgate-*.crate -C '{0}'; {install} --path '{0}'/driftgate-*",
        root.display()
    );
    for (script, helm) in [(from_git, Helm::V3), (from_archive, Helm::V4)] {
        build(&script);
        let sandbox = Sandbox::empty(root.join("bin/driftgate"));
        let shell = sandbox.shell().with_helm(helm);
        shell.run(&format!("helm package '{0}'; helm package '{0}' --version 9.0.0; mv driftgate-9* next.tgz; mv driftgate-* chart.tgz", project().join("charts/driftgate").display())).ok();
        sandbox.install(helm, &shell.folder().join("chart.tgz"), "").ok();
        let shell_in_use = does_the_main_job(&sandbox);

        sandbox.install(helm, &shell.folder().join("next.tgz"), "policy: {mode: deny}").silent();
        sandbox::eventually("the new policy is in force", || {
            shell_in_use.run("kubectl delete cm/app --dry-run=server").stderr.contains("denies this delete")
        });
        shell
            .in_namespace(NAMESPACE)
            .run(&format!("PATH='{}/bin':$PATH kubectl driftgate doctor", root.display()))
            .ok();
    }
    std::fs::remove_dir_all(root).unwrap();
}
