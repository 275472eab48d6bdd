//! What the user has granted one project: trust, and saved rules. It is kept outside the project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use toml_edit::{Array, Item, Table};

use crate::config::{Folders, Rule, edit_toml, read_toml};

#[derive(Debug, Clone)]
pub struct Grants {
    file: PathBuf,
    project: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Granted {
    /// The digest of the files that were trusted.
    pub trusted: Option<String>,
    pub allow: Vec<Rule>,
}

impl Grants {
    pub fn of(folders: &Folders, root: &Path) -> Self {
        Self { file: folders.data.join("projects.toml"), project: root.display().to_string() }
    }

    pub(super) fn read(&self) -> Result<Granted> {
        let mut all: BTreeMap<String, Granted> = read_toml(&self.file)?;
        Ok(all.remove(&self.project).unwrap_or_default())
    }

    /// Trusts the files with this digest, or none.
    pub fn set_trust(&self, digest: Option<&str>) -> Result<()> {
        self.set("trusted", digest.map_or(Item::None, toml_edit::value))
    }

    pub fn save_rules(&self, rules: &[Rule]) -> Result<()> {
        let mut saved = self.read()?.allow;
        saved.retain(|old| rules.iter().all(|new| new.words() != old.words()));
        self.set_rules(&[&saved, rules].concat())
    }

    /// Says whether there was such a rule.
    pub fn remove_rule(&self, rule: &Rule) -> Result<bool> {
        let (removed, kept): (Vec<_>, Vec<_>) =
            self.read()?.allow.into_iter().partition(|saved| saved.words() == rule.words());
        self.set_rules(&kept)?;
        Ok(!removed.is_empty())
    }

    fn set_rules(&self, rules: &[Rule]) -> Result<()> {
        self.set("allow", toml_edit::value(rules.iter().map(Rule::to_string).collect::<Array>()))
    }

    fn set(&self, key: &str, value: Item) -> Result<()> {
        // Indexing panics on anything but a table, and reading has made sure of that.
        self.read()?;
        edit_toml(&self.file, |projects| {
            projects.entry(&self.project).or_insert(Item::Table(Table::new()))[key] = value;
            Ok(())
        })
    }
}
