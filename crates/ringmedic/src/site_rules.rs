//! `--rules DIR`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ringmedic_rules::Catalog;

#[derive(Debug, clap::Args)]
pub(crate) struct SiteRules {
    /// Add the rules in DIR's *.toml files; docs/site-rules.md describes them
    #[arg(long = "rules", value_name = "DIR")]
    folders: Vec<PathBuf>,
}

impl SiteRules {
    pub(crate) fn catalog(&self) -> Result<Catalog> {
        let mut files = Vec::new();
        for folder in &self.folders {
            let paths = rule_files(folder).with_context(|| folder.display().to_string())?;
            ensure!(!paths.is_empty(), "{}: it holds no *.toml file", folder.display());
            for path in paths {
                let name = path.display().to_string();
                files.push((fs::read_to_string(&path).with_context(|| name.clone())?, name));
            }
        }
        Ok(Catalog::new(files.iter().map(|(text, name)| (name.as_str(), text.as_str())))?)
    }
}

fn rule_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            files.extend(rule_files(&path)?);
        } else if path.is_file() && path.extension().is_some_and(|ending| ending == "toml") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
