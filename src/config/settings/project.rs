//! The files through which a project can make Belay do things.
//!
//! These are its settings, its MCP servers, its command templates and the scripts that hooks run.
//! Trust is bound to a digest of them all, so a change to any one needs the user's trust again.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use crate::config::{Hook, Rule, parse_toml};
use crate::util::text;

pub(super) const CONFIG: &str = ".belay/config.toml";
pub(super) const SERVERS: &str = ".mcp.json";
const TEMPLATES: [&str; 2] = [".belay/commands", ".claude/commands"];
const MAX_FILE: u64 = 16 << 20;
const MAX_TEMPLATES: usize = 500;

/// The content of the project's files that need trust. They are read once, so that the bytes shown
/// to the user are the bytes that get trusted.
#[derive(Debug, Clone, Default)]
pub struct ProjectFiles {
    root: PathBuf,
    /// Each file's content, by its path from the root.
    files: BTreeMap<PathBuf, Vec<u8>>,
}

impl ProjectFiles {
    /// Reads the files of the project at `root`. The project's scripts that `user_hooks` run are
    /// included, since the project decides what those do.
    pub fn read(root: &Path, user_hooks: &[Hook]) -> Result<Self> {
        #[derive(Default, Deserialize)]
        struct Hooks {
            hooks: Vec<Hook>,
        }

        let mut found = Self { root: root.to_owned(), files: BTreeMap::new() };
        found.add_file(&root.join(CONFIG))?;
        found.add_file(&root.join(SERVERS))?;
        // Hooks that cannot be read are reported where they would be used.
        let hooks = toml::from_str::<Hooks>(&found.config()).unwrap_or_default().hooks;
        let using_project = user_hooks.iter().filter(|hook| hook.runs_code_of(root));
        let scripts = hooks.iter().chain(using_project).flat_map(|hook| hook.scripts(root));
        let folders = TEMPLATES.iter().filter_map(|folder| root.join(folder).read_dir().ok());
        let templates = folders.flatten().flatten().take(MAX_TEMPLATES).map(|entry| entry.path());
        for path in scripts.chain(templates).filter(|path| path.is_file()) {
            found.add_file(&path)?;
        }
        Ok(found)
    }

    /// Reads the file at `path` into the set, unless it is missing or outside the project.
    fn add_file(&mut self, path: &Path) -> Result<()> {
        let Ok(name) = path.strip_prefix(&self.root) else { return Ok(()) };
        let read = || {
            let metadata = match path.metadata() {
                Err(e) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&e.kind()) => {
                    return Ok(None);
                }
                metadata => metadata?,
            };
            ensure!(metadata.is_file(), "it is not a plain file");
            ensure!(metadata.len() <= MAX_FILE, "it is over {}", text::bytes(MAX_FILE));
            let mut bytes = Vec::new();
            std::fs::File::open(path)?.take(MAX_FILE).read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        };
        let bytes = read().with_context(|| format!("cannot read {}", path.display()))?;
        self.files.extend(bytes.map(|bytes| (name.to_owned(), bytes)));
        Ok(())
    }

    /// Yields each file's path from the root, and its text.
    pub fn texts(&self) -> impl Iterator<Item = (&Path, String)> {
        self.files.iter().map(|(name, bytes)| (name.as_path(), decode(bytes)))
    }

    /// Yields each file's path from the root.
    pub fn names(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(PathBuf::as_path)
    }

    /// Returns a hash of all the files' names and content. It is stored as the record of trust.
    pub fn digest(&self) -> String {
        let mut all = Sha256::new();
        for (name, bytes) in &self.files {
            all.update(Sha256::digest(name.as_os_str().as_encoded_bytes()));
            all.update(Sha256::digest(bytes));
        }
        format!("{:x}", all.finalize())
    }

    /// Returns the text of the project's settings, which is empty if it has none.
    pub(super) fn config(&self) -> String {
        decode(self.files.get(Path::new(CONFIG)).map_or(&[], Vec::as_slice))
    }

    /// Fails unless the settings could be used as they are.
    pub fn validate(&self) -> Result<()> {
        parse_toml::<super::Settings>(&self.config(), &self.root.join(CONFIG)).map(drop)
    }

    /// Returns the project's deny rules, which apply even without trust. Only `[rules]` is checked,
    /// so that a mistaken setting elsewhere in the file does not disable them.
    pub(super) fn deny_rules(&self) -> Result<Vec<Rule>> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct File {
            rules: Denials,
        }

        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct Denials {
            #[serde(rename = "allow")]
            _allow: IgnoredAny,
            deny: Vec<Rule>,
        }

        Ok(parse_toml::<File>(&self.config(), &self.root.join(CONFIG))?.rules.deny)
    }

    /// Returns the files and folders that hold something which needs trust.
    pub(super) fn needing_trust(&self) -> Vec<&'static str> {
        let settings: toml::Table = toml::from_str(&self.config()).unwrap_or_default();
        let only_denies =
            settings.iter().all(|(key, value)| key == "rules" && value.get("allow").is_none());
        let present = |place: &&str| self.files.keys().any(|name| name.starts_with(place));
        let others = [SERVERS].into_iter().chain(TEMPLATES).filter(present);
        (!only_denies).then_some(CONFIG).into_iter().chain(others).collect()
    }
}

fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
}
