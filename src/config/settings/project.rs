//! The files through which a project can make Belay do things. Trust is bound to their content.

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

/// The files are read once, so what is shown and what is trusted are the same bytes.
#[derive(Debug, Clone, Default)]
pub struct ProjectFiles {
    root: PathBuf,
    /// By their path from the root.
    files: BTreeMap<PathBuf, Vec<u8>>,
}

impl ProjectFiles {
    /// `own_hooks` are the user's, which may run the project's scripts too.
    pub fn read(root: &Path, own_hooks: &[Hook]) -> Result<Self> {
        #[derive(Default, Deserialize)]
        struct Hooks {
            hooks: Vec<Hook>,
        }

        let mut found = Self { root: root.to_owned(), files: BTreeMap::new() };
        found.take_in(&root.join(CONFIG))?;
        found.take_in(&root.join(SERVERS))?;
        // Hooks that cannot be read are reported where they would be used.
        let hooks = toml::from_str::<Hooks>(&found.config()).unwrap_or_default().hooks;
        let borrowing = own_hooks.iter().filter(|hook| hook.runs_code_of(root));
        let scripts = hooks.iter().chain(borrowing).flat_map(|hook| hook.scripts(root));
        let folders = TEMPLATES.iter().filter_map(|folder| root.join(folder).read_dir().ok());
        let templates = folders.flatten().flatten().take(MAX_TEMPLATES).map(|entry| entry.path());
        for path in scripts.chain(templates).filter(|path| path.is_file()) {
            found.take_in(&path)?;
        }
        Ok(found)
    }

    fn take_in(&mut self, path: &Path) -> Result<()> {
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

    /// Each file's path from the root, and its text.
    pub fn texts(&self) -> impl Iterator<Item = (&Path, String)> {
        self.files.iter().map(|(name, bytes)| (name.as_path(), decode(bytes)))
    }

    pub fn digest(&self) -> String {
        let mut all = Sha256::new();
        for (name, bytes) in &self.files {
            all.update(Sha256::digest(name.as_os_str().as_encoded_bytes()));
            all.update(Sha256::digest(bytes));
        }
        format!("{:x}", all.finalize())
    }

    pub(super) fn config(&self) -> String {
        decode(self.files.get(Path::new(CONFIG)).map_or(&[], Vec::as_slice))
    }

    /// Fails unless the settings could be used as they are.
    pub fn validate(&self) -> Result<()> {
        parse_toml::<super::Settings>(&self.config(), &self.root.join(CONFIG)).map(drop)
    }

    /// All that counts without trust. Other mistakes in the file do not stand in their way.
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

    /// The files and folders that hold something which needs trust.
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
