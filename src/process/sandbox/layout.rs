//! What a confined command may write, may only read, and cannot see.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::config::SandboxSettings;
use crate::process::{self, Environment};
use crate::project::{Project, credentials_in, is_installed, is_sensitive_name};

const CACHES: [&str; 5] =
    ["XDG_CACHE_HOME", "GOCACHE", "npm_config_cache", "CCACHE_DIR", "UV_CACHE_DIR"];
/// The folders for which the sandbox has its own on Linux, as it must hide the sockets in them.
pub const SHADOWED: [&str; 2] = ["/tmp", "/var/tmp"];
/// Where those are, in the private folder.
pub const SHADOWS: &str = "root";
/// Where git notes what it runs, in the private folder.
pub const GIT_TRACE: &str = "cache/git-trace";
const MAX_SEARCHED: usize = 1_000_000;
/// Each is a mount.
const MAX_COVERED: usize = 1000;
const MAX_PROTECTED: usize = 200;

/// Every path exists, and has its links resolved. Later fields win over earlier ones.
#[derive(Debug)]
pub struct Layout {
    /// The home folder and those in `PATH`, which must stay in sight. They are as they were named.
    pub needed: BTreeSet<PathBuf>,
    /// Only folders in it are writable, so that no link can take the place of what is mounted.
    private: PathBuf,
    pub writable: BTreeSet<PathBuf>,
    pub read_only: BTreeSet<PathBuf>,
    pub hidden: BTreeSet<PathBuf>,
    pub network: bool,
}

impl Layout {
    pub fn new(
        project: &Project,
        settings: &SandboxSettings,
        environment: &Environment,
        private: &Path,
    ) -> Result<Self> {
        let private = private.canonicalize()?;
        let own = ["tmp", "cache"].map(|name| private.join(name));
        own.iter().try_for_each(std::fs::create_dir_all)?;
        SHADOWED.iter().try_for_each(|folder| std::fs::create_dir_all(shadow(&private, folder)))?;
        let home = process::variable(environment, "HOME");
        let mut hidden = settings.hidden.clone();
        if let Some(home) = home {
            hidden.extend(credentials_in(home));
            let entries = home.read_dir().into_iter().flatten().flatten();
            hidden.extend(entries.filter(|e| is_sensitive_name(&e.file_name())).map(|e| e.path()));
        }
        let added = added_paths(project, settings, environment);
        let writable = project.roots().iter().cloned().chain(own).chain(added);
        let needed = process::search_path(environment).chain(home.map(Path::to_owned));
        let mut layout = Self {
            needed: needed.filter(|path| path.exists()).collect(),
            private,
            writable: existing(writable),
            read_only: existing(settings.read_only.iter().cloned()),
            hidden: existing(hidden),
            network: settings.network.unwrap_or(false),
        };
        layout.hide_sockets();
        Ok(layout)
    }

    /// A read-only mount still lets a process connect to a socket, such as that of Docker or of an
    /// SSH agent. Linux lists those that are in use.
    fn hide_sockets(&mut self) {
        let table = std::fs::read_to_string("/proc/net/unix").unwrap_or_default();
        let bound =
            table.lines().filter_map(|row| Some(Path::new("/").join(row.split_once(" /")?.1)));
        let is_in_sight = |socket: &PathBuf| {
            let is_replaced =
                ["/run", "/dev"].iter().chain(&SHADOWED).any(|it| socket.starts_with(it));
            let is_below =
                |folders: &BTreeSet<PathBuf>| folders.iter().any(|it| socket.starts_with(it));
            (!is_replaced || is_below(&self.needed))
                && !is_below(&self.writable)
                && !is_below(&self.hidden)
        };
        let sockets =
            Vec::from_iter(existing(BTreeSet::from_iter(bound)).into_iter().filter(is_in_sight));
        self.hidden.extend(sockets);
    }

    /// Makes `paths` read-only. If they are too many, their folders stand for the deepest.
    pub fn protect(&mut self, paths: &[PathBuf], project: &Project) {
        let mut paths = BTreeSet::from_iter(paths.iter().map(PathBuf::as_path));
        while paths.len() > MAX_PROTECTED {
            let depth = |path: &Path| path.components().count();
            let deepest = paths.iter().map(|path| depth(path)).max();
            let lift = |path| {
                Path::parent(path).filter(|it| Some(depth(path)) == deepest && project.contains(it))
            };
            let lifted = BTreeSet::from_iter(paths.iter().map(|&path| lift(path).unwrap_or(path)));
            if std::mem::replace(&mut paths, lifted) == paths {
                break;
            }
        }
        self.read_only.extend(existing(paths.into_iter().map(Path::to_owned)));
    }

    /// Adds the project's repositories, settings and secrets, ignored by git or not.
    pub fn search(&mut self, project: &Project) -> Result<()> {
        let (mut folders, mut searched) = (project.roots().to_vec(), 0);
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let (name, path) = (entry.file_name(), entry.path());
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                if is_folder && is_installed(&path) {
                    continue;
                } else if name == ".git" || name == ".belay" || name == ".mcp.json" {
                    self.read_only.extend(path.canonicalize());
                } else if is_sensitive_name(&name) {
                    self.hidden.extend(path.canonicalize());
                } else if is_folder {
                    folders.push(path);
                }
                searched += 1;
            }
            ensure!(
                searched <= MAX_SEARCHED && self.hidden.len() + self.read_only.len() <= MAX_COVERED,
                "the project has too many files for the sandbox to hide its secrets. Start Belay \
                 in a smaller folder, or use --approval always"
            );
        }
        // A link must not bring into sight what the sandbox leaves out.
        self.read_only.retain(|path| self.writable.iter().any(|root| path.starts_with(root)));
        Ok(())
    }

    /// An empty file that nobody may read, to stand in for a hidden one.
    pub fn blank(&self) -> PathBuf {
        self.private.join("blank")
    }

    pub fn temp(&self) -> PathBuf {
        self.private.join("tmp")
    }

    /// What stands in for one of [`SHADOWED`].
    pub fn shadow(&self, folder: &str) -> PathBuf {
        shadow(&self.private, folder)
    }

    /// As `NAME=value`.
    pub fn variables(&self) -> Vec<OsString> {
        let caches = CACHES.map(|name| (name, self.private.join("cache").join(name)));
        let set = |(name, path): (&str, PathBuf)| {
            [format!("{name}=").into(), path.into_os_string()].into_iter().collect::<OsString>()
        };
        let offline = (!self.network).then(|| "CARGO_NET_OFFLINE=true".into());
        let own = [("TMPDIR", self.temp()), ("GIT_TRACE2_EVENT", self.private.join(GIT_TRACE))];
        caches.into_iter().chain(own).map(set).chain(offline).collect()
    }

    /// The writable folders above what is covered. Renaming one would carry a secret out of sight of
    /// the next search, or make way for a forged script.
    pub fn pinned(&self) -> BTreeSet<&Path> {
        let above =
            self.read_only.iter().chain(&self.hidden).flat_map(|path| path.ancestors().skip(1));
        above.filter(|folder| self.writable.iter().any(|root| folder.starts_with(root))).collect()
    }
}

/// The paths beyond the project that the settings make writable, whether they exist or not.
pub fn added_paths(
    project: &Project,
    settings: &SandboxSettings,
    environment: &Environment,
) -> Vec<PathBuf> {
    let home = process::variable(environment, "HOME");
    let expand = |path: &PathBuf| match path.strip_prefix("~").ok().zip(home) {
        Some((rest, home)) => home.join(rest),
        None => project.root().join(path),
    };
    // What is in the project is writable anyway, and could be swapped for a link to elsewhere.
    let is_outside = |path: &PathBuf| {
        path.iter().any(|part| part == "..") || !project.roots().iter().any(|r| path.starts_with(r))
    };
    settings.writable.iter().map(expand).filter(is_outside).collect()
}

fn shadow(private: &Path, folder: &str) -> PathBuf {
    private.join(SHADOWS).join(folder.trim_start_matches('/'))
}

fn existing(paths: impl IntoIterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
    paths.into_iter().filter_map(|path| path.canonicalize().ok()).collect()
}
