//! The files that commands leave in the sandbox's own `/tmp`, where the user will not find them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const MAX_FILES: usize = 1000;

/// The files below `root`, each by its path in the sandbox, with its modification time. `root` is
/// the folder that stands for `/`.
pub fn below(root: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false)
        .filter_entry(|it| !is_working_file(&it.file_name().to_string_lossy()));
    let stranded = |entry: ignore::DirEntry| {
        let changed = entry.metadata().ok().filter(|it| it.is_file())?.modified().ok()?;
        Some((Path::new("/").join(entry.path().strip_prefix(root).ok()?), changed))
    };
    walk.build().flatten().take(MAX_FILES).filter_map(stranded).collect()
}

/// Whether `name` looks like a program's own scratch file, such as a lock file or Java's
/// `hsperfdata_*`. The user has no use for those.
fn is_working_file(name: &str) -> bool {
    [".", "tmp.", "hsperfdata_"].iter().any(|start| name.starts_with(start))
        || [".tmp", ".lock", ".lck", ".pid", ".so"].iter().any(|ending| name.ends_with(ending))
        || name.split(|c: char| !c.is_ascii_digit()).any(|number| number.len() > 14)
}
