//! What the user has granted one project: trust, and the allow rules saved in reviews.
//!
//! Grants are kept in `projects.toml` in Belay's data folder, so a project cannot grant itself any.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use toml_edit::{Array, Item, Table};

use crate::config::{Folders, Rule, edit_toml, read_toml};

/// A handle to one project's table in `projects.toml`. Every operation reads the file afresh.
#[derive(Debug, Clone)]
pub struct Grants {
    file: PathBuf,
    project: String,
}

/// The content of one project's table.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Granted {
    /// The digest of the files that were trusted.
    pub trusted: Option<String>,
    pub allow: Vec<Rule>,
}

impl Grants {
    /// Returns the handle for the project at `root`, without reading anything.
    pub fn of(folders: &Folders, root: &Path) -> Self {
        Self { file: folders.data.join("projects.toml"), project: root.display().to_string() }
    }

    pub(super) fn read(&self) -> Result<Granted> {
        let mut all: BTreeMap<String, Granted> = read_toml(&self.file)?;
        Ok(all.remove(&self.project).unwrap_or_default())
    }

    /// Trusts the project's files while they have this digest. `None` withdraws the trust.
    pub fn set_trust(&self, digest: Option<&str>) -> Result<()> {
        self.set("trusted", digest.map_or(Item::None, toml_edit::value))
    }

    /// Adds `rules` to the saved allow rules, replacing any with the same words.
    pub fn save_rules(&self, rules: &[Rule]) -> Result<()> {
        let mut saved = self.read()?.allow;
        saved.retain(|old| rules.iter().all(|new| new.words() != old.words()));
        self.set_rules(&[&saved, rules].concat())
    }

    /// Removes a saved rule, and returns whether it was there.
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
        // Indexing below would panic if the project's entry were not a table, and `read` fails
        // then.
        self.read()?;
        edit_toml(&self.file, |projects| {
            projects.entry(&self.project).or_insert(Item::Table(Table::new()))[key] = value;
            Ok(())
        })
    }
}
