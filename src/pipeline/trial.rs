//! Trying another agent's reading command, whose output Belay cannot redact.
//!
//! The words of `rg token` do not say which files it will show. It has no effects, so running it
//! is the way to know.

use std::path::Path;
use std::time::Duration;

use super::Pipeline;
use crate::process::Launch;

/// A trial that takes longer, or prints more, tells nothing.
const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 16 << 20;

impl Pipeline {
    /// Whether `line`, which can only read, may print a secret or a line of a closed file.
    pub(super) async fn may_print_secret(&self, line: &str) -> bool {
        let Some(output) = self.try_reading(line).await else { return true };
        let is_from_closed_file = |line: &str| {
            line.split_once(':').is_some_and(|(file, _)| {
                let file = Path::new(file);
                self.project.names_sensitive(file) && self.project.cwd().join(file).is_file()
            })
        };
        self.services.redactor.has_secret(&output)
            || String::from_utf8_lossy(&output).lines().any(is_from_closed_file)
    }

    /// All that `line` prints, unredacted.
    async fn try_reading(&self, line: &str) -> Option<Vec<u8>> {
        let file = tempfile::Builder::new().prefix("belay-trial-").tempfile().ok()?;
        let script = format!("{{ {line}\n}} 2>&1 | head -c {MAX_BYTES} >\"$1\"");
        let mut launch = Launch::shell(&script, self.project.cwd());
        launch.argv.extend(["trial".into(), file.path().into()]);
        let job = self.jobs.start(launch).ok()?;
        let in_time = tokio::time::timeout(MAX_TIME, job.exited());
        if !matches!(self.link.cancellation().run_until_cancelled(in_time).await, Some(Ok(_))) {
            job.stop().await;
            return None;
        }
        std::fs::read(file.path()).ok().filter(|output| output.len() < MAX_BYTES)
    }
}
