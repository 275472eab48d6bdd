//! Recognising *rebuilt* folders, which hold dependencies, build output or caches. A tool can make
//! them again, so the journal does not copy them. The lists of names are in `assets/rebuilt.toml`.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Tracking;
use crate::process::PROGRAMS;

static LISTS: LazyLock<Lists> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/rebuilt.toml")).expect("the tests read this file")
});

/// The content of `assets/rebuilt.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lists {
    always: Vec<String>,
    if_ignored: Vec<String>,
    markers: Vec<String>,
    manifests: Vec<String>,
    beside: HashMap<String, Vec<String>>,
}

/// Whether `folder` is a rebuilt folder. A folder with a tracked file in it never is.
pub fn is_rebuilt(folder: &Path, tracking: Tracking) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_in = |list: &[String]| list.iter().any(|listed| *listed == name);
    let has_neighbour = || {
        let mut neighbours = LISTS.beside.get(&*name).into_iter().flatten();
        neighbours.any(|neighbour| folder.with_file_name(neighbour).exists())
    };
    let has_marker = || LISTS.markers.iter().any(|marker| folder.join(marker).exists());
    let has_own_work = || {
        let is_own =
            |name: &Path| PROGRAMS.is_source(name) || LISTS.manifests.iter().any(|it| name == it);
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .any(|it| is_own(it.file_name().as_ref()))
    };
    match tracking {
        Tracking::Tracked => false,
        Tracking::Ignored if is_in(&LISTS.if_ignored) || has_neighbour() => true,
        Tracking::Ignored | Tracking::Untracked => {
            is_in(&LISTS.always) || (has_marker() && !has_own_work())
        }
    }
}
