//! The environment of the commands in a worktree: its ports, and what makes them run its own code.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use super::Worktree;
use crate::config::read_settings;
use crate::process::{Environment, variable};

/// The ports that worktrees get. They end where Linux begins to hand out its own.
const PORTS: Range<u16> = 20_000..32_760;
const PORTS_EACH: u16 = 10;

/// Cargo goes by file times, so checkouts that share one of these folders can run each other's build.
/// Each is a variable, its other name, and its key in cargo's settings.
const CARGO_FOLDERS: [(&str, &str, &str); 2] = [
    ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "target-dir"),
    ("CARGO_BUILD_BUILD_DIR", "CARGO_BUILD_BUILD_DIR", "build-dir"),
];

/// The first port of a range that begins with none of `taken`.
pub(super) fn free_port(taken: &[u16]) -> Result<u16> {
    let free = PORTS.step_by(PORTS_EACH.into()).find(|port| !taken.contains(port));
    free.context(
        "there are too many worktrees. Remove some: `belay worktree list --all` shows them",
    )
}

impl Worktree {
    /// `inherited`, as the worktree's commands get it. `project` is the root of the user's checkout.
    pub fn variables(&self, inherited: &Environment, project: &Path) -> Vec<(OsString, OsString)> {
        let (root, port) = (self.path(), self.record.port);
        let moved =
            |(name, value): &(OsString, OsString)| (name.clone(), self.moved(value, project));
        let mut variables = Vec::from_iter(inherited.iter().map(moved));
        let mut own: Vec<(&str, OsString)> = vec![
            ("BELAY_WORKTREE", root.clone().into()),
            ("BELAY_PROJECT", project.into()),
            ("BELAY_PORT", port.to_string().into()),
            ("BELAY_PORTS", format!("{port}-{}", port + PORTS_EACH - 1).into()),
        ];
        if self.python_folder().exists() {
            let others = variable(&variables, "PYTHONPATH").into_iter().flat_map(env::split_paths);
            // The hook of another worktree is inherited when Belay runs within that one.
            let others = others.filter(|it| {
                !self
                    .folder
                    .parent()
                    .is_some_and(|all| it.starts_with(all) && it.ends_with("python"))
            });
            let joined = env::join_paths([self.python_folder()].into_iter().chain(others));
            own.extend(joined.map(|paths| ("PYTHONPATH", paths)));
        }
        let settings = cargo_settings(&root, inherited);
        for (name, alias, key) in CARGO_FOLDERS {
            let given = variable(inherited, name).or(variable(inherited, alias));
            let mut named = given.into_iter().chain(
                settings.iter().filter_map(|it| it.get("build")?.get(key)?.as_str().map(Path::new)),
            );
            if named
                .next()
                .is_some_and(|folder| folder.is_absolute() || !root.join(".cargo").exists())
            {
                own.push((name, root.join("target").into()));
            }
        }
        variables.retain(|(name, _)| own.iter().all(|(replaced, _)| name != replaced));
        variables.extend(own.into_iter().map(|(name, value)| (name.into(), value)));
        variables
    }

    /// The folder that is put on Python's path, if the worktree has Python code.
    pub fn python_folder(&self) -> PathBuf {
        self.folder.join("python")
    }

    pub(super) fn write_python_hook(&self) -> Result<()> {
        let hook = include_str!("../../../assets/python/sitecustomize.py");
        fs::create_dir(self.python_folder())?;
        Ok(fs::write(self.python_folder().join("sitecustomize.py"), hook)?)
    }

    /// A variable's `value`, in which each path into `project` leads to the worktree if that has it too.
    fn moved(&self, value: &OsString, project: &Path) -> OsString {
        let moved = |path: PathBuf| {
            let own = path.strip_prefix(project).ok().filter(|_| !path.starts_with(&self.folder));
            let own = own.map(|name| self.path().join(name).components().collect::<PathBuf>());
            own.filter(|own| own.exists()).unwrap_or(path)
        };
        env::join_paths(env::split_paths(value).map(moved)).unwrap_or_else(|_| value.clone())
    }
}

/// The settings of cargo that apply at `root`, the strongest first.
fn cargo_settings(root: &Path, environment: &Environment) -> Vec<toml::Table> {
    let in_home = || Some(variable(environment, "HOME")?.join(".cargo"));
    let home = variable(environment, "CARGO_HOME").map(PathBuf::from).or_else(in_home);
    let files = [root.join(".cargo")].into_iter().chain(home).map(|it| it.join("config.toml"));
    files.filter_map(|file| read_settings(&file).ok()?.parse().ok()).collect()
}
