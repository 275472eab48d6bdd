//! Confining a command: bubblewrap on Linux, `sandbox-exec` on macOS.
//!
//! [`Sandbox::probe`] checks that the sandbox works on this machine. [`Sandbox::wrap`] then turns a
//! command into one that runs in the sandbox.

mod bubblewrap;
mod git_trace;
mod layout;
mod seatbelt;
mod stranded;
mod symptoms;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use self::layout::Layout;
pub(crate) use self::symptoms::{Status, symptom};
use super::Launch;
use crate::config::SandboxSettings;
use crate::process;
use crate::project::{self, Project};
use crate::util::text;

const IS_MACOS: bool = cfg!(target_os = "macos");
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
/// A script that succeeds only if it can write to `$TMPDIR`, and can neither write `$1` nor read
/// `$2`.
const PROBE: &str =
    r#": >"$TMPDIR/probe" && ! (: >"$1") 2>/dev/null && ! (read -r _ <"$2") 2>/dev/null"#;

/// The sandbox for one project's commands. Clones share the result of the probe and one private
/// folder, which is deleted when the last clone is dropped.
#[derive(Debug, Clone)]
pub struct Sandbox(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    project: Arc<Project>,
    settings: SandboxSettings,
    environment: Vec<(OsString, OsString)>,
    probed: OnceCell<Result<Backend, String>>,
}

/// A sandbox program with its private folder. It is kept only if it passes the probe.
#[derive(Debug)]
struct Backend {
    program: PathBuf,
    /// Holds the temp folder and the build caches.
    private: TempDir,
}

impl Sandbox {
    /// Does no work yet. `environment` is what commands are started with.
    pub fn new(
        project: Arc<Project>,
        settings: SandboxSettings,
        environment: Vec<(OsString, OsString)>,
    ) -> Self {
        Self(Arc::new(Shared { project, settings, environment, probed: OnceCell::new() }))
    }

    /// Checks that the sandbox works. The check runs once, and later calls return the same result.
    /// The error names the cause and the fix.
    pub async fn probe(&self) -> Result<(), &str> {
        let run_probe = async || self.0.run_probe().await.map_err(|error| format!("{error:#}"));
        self.0.probed.get_or_init(run_probe).await.as_ref().map(drop).map_err(String::as_str)
    }

    /// The paths that should be writable but cannot be, as they do not exist.
    pub fn missing_paths(&self) -> Vec<PathBuf> {
        let Shared { project, settings, environment, .. } = &*self.0;
        let added = layout::added_paths(project, settings, environment);
        added.into_iter().filter(|path| !path.exists()).collect()
    }

    pub fn has_network(&self) -> bool {
        self.0.settings.network.unwrap_or(false)
    }

    pub fn limits(&self) -> String {
        self.0.settings.limits()
    }

    /// The first git command that failed to write to the repository since the last call, if any.
    pub fn take_failed_git_write(&self) -> Option<String> {
        let trace = self.0.probed.get()?.as_ref().ok()?.private.path().join(layout::GIT_TRACE);
        let events = project::read_file(&trace);
        _ = std::fs::remove_file(trace);
        git_trace::failed_write(&events.ok()??, self.0.project.root())
    }

    /// The files that commands have left in the sandbox's own `/tmp` and `/var/tmp`, where the user
    /// will not find them. Maps each path, as seen in the sandbox, to its modification time.
    pub fn stranded_files(&self) -> BTreeMap<PathBuf, SystemTime> {
        let Some(Ok(backend)) = self.0.probed.get() else { return BTreeMap::new() };
        stranded::below(&backend.private.path().join(layout::SHADOWS))
    }

    /// The program and arguments that run `argv` in the sandbox, in `folder`. The probe must have
    /// passed.
    ///
    /// This blocks while it searches the project for secrets to hide.
    pub fn wrap(&self, argv: &[OsString], folder: &Path) -> Result<Vec<OsString>> {
        self.wrap_protecting(argv, folder, &[])
    }

    /// Like [`Self::wrap`], for a [`Launch`]. The paths in `protected` are also made read-only.
    pub fn confine(&self, launch: Launch, protected: &[PathBuf]) -> Result<Launch> {
        Ok(Launch {
            argv: self.wrap_protecting(&launch.argv, &launch.folder, protected)?,
            ..launch
        })
    }

    fn wrap_protecting(
        &self,
        argv: &[OsString],
        folder: &Path,
        protected: &[PathBuf],
    ) -> Result<Vec<OsString>> {
        let backend = self.0.probed.get().and_then(|probed| probed.as_ref().ok());
        let backend = backend.context("the sandbox has not passed its probe")?;
        let mut layout = self.0.layout(backend)?;
        layout.protect(protected, &self.0.project);
        layout.protect_project_files(&self.0.project)?;
        Ok(backend.wrap(&layout, argv, folder))
    }
}

impl Shared {
    fn layout(&self, backend: &Backend) -> Result<Layout> {
        Layout::new(&self.project, &self.settings, &self.environment, backend.private.path())
    }

    async fn run_probe(&self) -> Result<Backend> {
        let home = process::variable(&self.environment, "HOME");
        let home = home.and_then(|home| home.canonicalize().ok()).unwrap_or("/".into());
        ensure!(
            !self.project.roots().iter().any(|root| home.starts_with(root)),
            "the project holds your whole home folder. Start Belay in a folder of its own"
        );
        let private = tempfile::Builder::new().prefix("belay-sandbox-").tempdir()?;
        let backend = Backend { program: self.program()?, private };

        let mut layout = self.layout(&backend)?;
        OpenOptions::new().write(true).create_new(true).mode(0o000).open(layout.blank_file())?;
        let [locked, secret] = ["locked", "secret"].map(|name| layout.temp().join(name));
        for file in [&locked, &secret] {
            std::fs::write(file, "probe\n")?;
        }
        layout.read_only.insert(locked.clone());
        layout.hidden.insert(secret.clone());
        let script = ["/bin/sh", "-c", PROBE, "probe"].map(OsString::from);
        let argv = [&script[..], &[locked.into(), secret.into()]].concat();
        let argv = backend.wrap(&layout, &argv, self.project.cwd());
        let mut probe = tokio::process::Command::new(&argv[0]);
        probe.args(&argv[1..]).env_clear().stdin(Stdio::null()).kill_on_drop(true);
        let ran = tokio::time::timeout(PROBE_TIMEOUT, probe.output()).await;
        let output = ran.context("the sandbox's probe hangs")??;
        ensure!(
            output.status.success(),
            "{} failed its probe ({}). {}",
            backend.program.display(),
            text::one_line(
                &format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr)),
                200
            ),
            if IS_MACOS { seatbelt::FIX } else { bubblewrap::FIX },
        );
        Ok(backend)
    }

    fn program(&self) -> Result<PathBuf> {
        if IS_MACOS {
            return Ok(seatbelt::PROGRAM.into());
        }
        // A `bwrap` inside the project is not trusted, because the agent could have put it there.
        let is_outside = |path: &PathBuf| !self.project.roots().iter().any(|r| path.starts_with(r));
        let found = process::search_path(&self.environment).map(|folder| folder.join("bwrap"));
        let mut found = found.filter_map(|path| path.canonicalize().ok()).filter(is_outside);
        found.find(|path| process::is_program(path)).context("bwrap is missing. Install bubblewrap")
    }
}

impl Backend {
    fn wrap(&self, layout: &Layout, argv: &[OsString], folder: &Path) -> Vec<OsString> {
        let options =
            if IS_MACOS { seatbelt::options(layout) } else { bubblewrap::options(layout, folder) };
        let program = vec![self.program.clone().into()];
        [program, options, vec!["/usr/bin/env".into()], layout.variables(), argv.to_vec()].concat()
    }
}
