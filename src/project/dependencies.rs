//! Where the source of a project's dependencies lies. The data is `assets/dependencies.toml`.

use std::path::Path;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};
use serde::Deserialize;

static FOLDERS: LazyLock<GlobSet> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct List {
        folders: Vec<String>,
    }

    let read = || {
        let List { folders } = toml::from_str(include_str!("../../assets/dependencies.toml"))?;
        let glob = |pattern: &String| GlobBuilder::new(pattern).literal_separator(true).build();
        anyhow::Ok(GlobSet::new(folders.iter().map(glob).collect::<Result<Vec<_>, _>>()?)?)
    };
    read().expect("the tests read this file")
});

/// Whether a real path is in a folder where a package manager or a toolchain keeps source code.
pub fn is_dependency_source(path: &Path) -> bool {
    path.ancestors().any(|folder| FOLDERS.is_match(folder))
}
