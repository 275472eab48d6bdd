//! The limits on ignore files. Their rules are compiled into one matcher, which takes a few hundred
//! times the size of the rules that have wildcards.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::config::read_bytes;
use crate::util::text;

const MAX_FILE: u64 = 1 << 20;
/// The most bytes that the rules with wildcards may have together.
const MAX_WILDCARD_RULES: u64 = 64 << 10;

/// The files that a walk reads in a folder.
const NAMES: [&str; 3] = [".gitignore", ".ignore", ".git/info/exclude"];

/// Reads the rules in an ignore file, and fails if they are past a limit. A missing file has none.
pub fn read_ignore_rules(path: &Path) -> Result<Vec<u8>> {
    let rules = read_bytes(path, MAX_FILE)?.unwrap_or_default();
    let wildcard_rules = super::lines(&rules).filter(|line| !line.starts_with(b"#"));
    let wildcard_rules = wildcard_rules.filter(|line| line.iter().any(|it| b"*?[{".contains(it)));
    ensure!(
        wildcard_rules.map(|line| line.len() as u64).sum::<u64>() <= MAX_WILDCARD_RULES,
        "cannot read {}: its rules with wildcards are over {}",
        path.display(),
        text::bytes(MAX_WILDCARD_RULES)
    );
    Ok(rules)
}

/// Whether `path` holds rules that a matcher can take, or none.
pub fn check_ignore_file(path: &Path) -> Result<()> {
    let is_large = |it: std::fs::Metadata| it.len() > MAX_WILDCARD_RULES;
    // A folder and `/dev/null` give no rules, whereas reading a FIFO or another device may never end.
    let may_block = |it: &std::fs::Metadata| {
        !it.is_file() && !it.is_dir() && path.canonicalize().is_ok_and(|it| it != *"/dev/null")
    };
    match path.metadata().is_ok_and(|it| may_block(&it) || (it.is_file() && is_large(it))) {
        true => read_ignore_rules(path).map(drop),
        false => Ok(()),
    }
}

/// Checks ignore files before a walk reads them, and remembers why it refused any. Clones share that.
#[derive(Debug, Clone, Default)]
pub struct IgnoreFiles {
    refusals: Arc<Mutex<BTreeSet<String>>>,
}

impl IgnoreFiles {
    /// Whether the ignore files in `folder` can be read.
    pub fn accepts_in(&self, folder: &Path) -> bool {
        NAMES.iter().all(|name| self.accepts(folder.join(name)))
    }

    /// Whether all the ignore files can be read that apply in `folder`, the user's own included.
    pub fn accepts_down_to(&self, folder: &Path) -> bool {
        folder.ancestors().all(|folder| self.accepts_in(folder))
            && ignore::gitignore::gitconfig_excludes_path().is_none_or(|path| self.accepts(path))
    }

    fn accepts(&self, path: PathBuf) -> bool {
        let checked = check_ignore_file(&path);
        checked.map_err(|error| self.refusals.lock().insert(format!("{error:#}"))).is_ok()
    }

    /// A sentence for the user about each file that has been refused so far.
    pub fn notices(&self) -> Vec<String> {
        let notice = |why| {
            format!(
                "Belay {why}, and does not apply its rules. A search passes over its folder unless \
                 it starts there, and any file in it that may hold a secret is closed."
            )
        };
        self.refusals.lock().iter().map(notice).collect()
    }
}
