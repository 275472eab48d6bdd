//! Confining a command: bubblewrap on Linux, `sandbox-exec` on macOS.
//!
//! [`Sandbox::probe`] says whether it works here, and [`Sandbox::wrap`] turns a command into one
//! that runs inside.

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
pub use self::symptoms::{Status, symptom};
use super::Launch;
use crate::config::SandboxSettings;
use crate::process;
use crate::project::{self, Project};
use crate::util::text;

const IS_MACOS: bool = cfg!(target_os = "macos");
const PROBE_LIMIT: Duration = Duration::from_secs(20);
/// Passes only if it can write where it should, and can neither write `$1` nor read `$2`.
const PROBE: &str =
    r#": >"$TMPDIR/probe" && ! (: >"$1") 2>/dev/null && ! (read -r _ <"$2") 2>/dev/null"#;

/// Clones share one probe and one private folder, which goes with the last of them.
#[derive(Debug, Clone)]
pub struct Sandbox(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    project: Arc<Project>,
    settings: SandboxSettings,
    environment: Vec<(OsString, OsString)>,
    probed: OnceCell<Result<Proven, String>>,
}

#[derive(Debug)]
struct Proven {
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

    /// Whether it works, which is tried once. The error names the cause and the fix.
    pub async fn probe(&self) -> Result<(), &str> {
        let prove = async || self.0.prove().await.map_err(|error| format!("{error:#}"));
        self.0.probed.get_or_init(prove).await.as_ref().map(drop).map_err(String::as_str)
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

    /// A git command that has failed to write to the repository since this was last asked.
    pub fn take_failed_git_write(&self) -> Option<String> {
        let trace = self.0.probed.get()?.as_ref().ok()?.private.path().join(layout::GIT_TRACE);
        let events = project::read_file(&trace);
        _ = std::fs::remove_file(trace);
        git_trace::failed_write(&events.ok()??, self.0.project.root())
    }

    /// The files that commands have left in the sandbox's own `/tmp` and `/var/tmp`, where the user
    /// will not find them: each as a command names it, with the time of its last change.
    pub fn stranded_files(&self) -> BTreeMap<PathBuf, SystemTime> {
        let Some(Ok(proven)) = self.0.probed.get() else { return BTreeMap::new() };
        stranded::below(&proven.private.path().join(layout::SHADOWS))
    }

    /// The program and arguments that run `argv` inside, in `folder`. The probe must have passed.
    ///
    /// It blocks while it searches the project for secrets to hide.
    pub fn wrap(&self, argv: &[OsString], folder: &Path) -> Result<Vec<OsString>> {
        self.wrap_protecting(argv, folder, &[])
    }

    /// [`Self::wrap`] for a launch, which can only read the paths in `protected`.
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
        let proven = self.0.probed.get().and_then(|probed| probed.as_ref().ok());
        let proven = proven.context("the sandbox has not passed its probe")?;
        let mut layout = self.0.layout(proven)?;
        layout.protect(protected, &self.0.project);
        layout.search(&self.0.project)?;
        Ok(proven.wrap(&layout, argv, folder))
    }
}

impl Shared {
    fn layout(&self, proven: &Proven) -> Result<Layout> {
        Layout::new(&self.project, &self.settings, &self.environment, proven.private.path())
    }

    async fn prove(&self) -> Result<Proven> {
        let home = process::variable(&self.environment, "HOME");
        let home = home.and_then(|home| home.canonicalize().ok()).unwrap_or("/".into());
        ensure!(
            !self.project.roots().iter().any(|root| home.starts_with(root)),
            "the project holds your whole home folder. Start Belay in a folder of its own"
        );
        let private = tempfile::Builder::new().prefix("belay-sandbox-").tempdir()?;
        let proven = Proven { program: self.program()?, private };

        let mut layout = self.layout(&proven)?;
        OpenOptions::new().write(true).create_new(true).mode(0o000).open(layout.blank())?;
        let [locked, secret] = ["locked", "secret"].map(|name| layout.temp().join(name));
        for file in [&locked, &secret] {
            std::fs::write(file, "probe\n")?;
        }
        layout.read_only.insert(locked.clone());
        layout.hidden.insert(secret.clone());
        let script = ["/bin/sh", "-c", PROBE, "probe"].map(OsString::from);
        let argv = [&script[..], &[locked.into(), secret.into()]].concat();
        let argv = proven.wrap(&layout, &argv, self.project.cwd());
        let mut probe = tokio::process::Command::new(&argv[0]);
        probe.args(&argv[1..]).env_clear().stdin(Stdio::null()).kill_on_drop(true);
        let ran = tokio::time::timeout(PROBE_LIMIT, probe.output()).await;
        let output = ran.context("the sandbox's probe hangs")??;
        ensure!(
            output.status.success(),
            "{} failed its probe ({}). {}",
            proven.program.display(),
            text::one_line(
                &format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr)),
                200
            ),
            if IS_MACOS { seatbelt::FIX } else { bubblewrap::FIX },
        );
        Ok(proven)
    }

    fn program(&self) -> Result<PathBuf> {
        if IS_MACOS {
            return Ok(seatbelt::PROGRAM.into());
        }
        // One in the project could have been put there by the agent.
        let is_outside = |path: &PathBuf| !self.project.roots().iter().any(|r| path.starts_with(r));
        let found = process::search_path(&self.environment).map(|folder| folder.join("bwrap"));
        let mut found = found.filter_map(|path| path.canonicalize().ok()).filter(is_outside);
        found.find(|path| process::is_program(path)).context("bwrap is missing. Install bubblewrap")
    }
}

impl Proven {
    fn wrap(&self, layout: &Layout, argv: &[OsString], folder: &Path) -> Vec<OsString> {
        let options =
            if IS_MACOS { seatbelt::options(layout) } else { bubblewrap::options(layout, folder) };
        let program = vec![self.program.clone().into()];
        [program, options, vec!["/usr/bin/env".into()], layout.variables(), argv.to_vec()].concat()
    }
}
