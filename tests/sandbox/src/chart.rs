//! A throwaway chart in a shell's folder.

use std::{fs, path::PathBuf};

use crate::Shell;

pub struct Chart {
    folder: PathBuf,
    name: String,
}

impl Shell {
    /// Starts the chart `./NAME`, version 1.0.0, or opens it again.
    pub fn chart(&self, name: &str) -> Chart {
        let chart = Chart { folder: self.folder().join(name), name: name.into() };
        if chart.folder.exists() { chart } else { chart.version("1.0.0") }
    }
}

impl Chart {
    pub fn version(self, version: &str) -> Self {
        let metadata = format!("apiVersion: v2\nname: {}\nversion: {version}\n", self.name);
        self.file("Chart.yaml", &metadata)
    }

    pub fn values(self, yaml: &str) -> Self {
        self.file("values.yaml", yaml)
    }

    pub fn template(self, name: &str, text: &str) -> Self {
        self.file(&format!("templates/{name}.yaml"), text)
    }

    pub fn file(self, name: &str, text: &str) -> Self {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }
}
