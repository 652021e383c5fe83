//! Finding the programs that `install-tools` installed, or the user's own.

use std::{
    env,
    path::{Path, PathBuf},
};

const KUBERNETES_VERSION: &str = "1.34.3";

/// The root of the checkout.
pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// `package` is a name that `install-tools` takes.
pub fn tool(package: &str, program: &str) -> PathBuf {
    let variable = format!("DRIFTGATE_{}_BIN", package.to_uppercase());
    let prefix = match package {
        "kubernetes" => format!("kubernetes-{}", env::var("KUBERNETES_VERSION").unwrap_or(KUBERNETES_VERSION.into())),
        other => other.into(),
    };
    let path = env::var_os(&variable)
        .map_or_else(|| project().join(".tools").join(prefix).join("bin"), PathBuf::from)
        .join(program);
    assert!(path.exists(), "{} is missing: run `make tools`, or set {variable}", path.display());
    path
}
