//! Trying out another agent's read-only command, whose output Belay cannot redact.
//!
//! The words of `rg token` do not say which files it will show. But the command changes nothing, so
//! Belay can run it first and look.

use std::path::Path;
use std::time::Duration;

use crate::pipeline::Interrupts;
use crate::process::{Jobs, Launch};
use crate::project::Project;

/// A trial that takes longer than this, or prints more, proves nothing.
const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 16 << 20;

/// Whether `line`, which can only read, may print a secret or a line of a sensitive file.
pub async fn may_print_secret(
    line: &str,
    project: &Project,
    jobs: &Jobs,
    interrupts: &Interrupts,
) -> bool {
    let Some(output) = raw_output(line, project.cwd(), jobs, interrupts).await else { return true };
    let is_from_sensitive_file = |line: &str| {
        line.split_once(':').is_some_and(|(file, _)| {
            let file = Path::new(file);
            project.names_sensitive(file) && project.cwd().join(file).is_file()
        })
    };
    jobs.redactor().has_secret(&output)
        || String::from_utf8_lossy(&output).lines().any(is_from_sensitive_file)
}

/// All that `line` prints. It goes through a file, because a job's own output is redacted.
async fn raw_output(
    line: &str,
    folder: &Path,
    jobs: &Jobs,
    interrupts: &Interrupts,
) -> Option<Vec<u8>> {
    let file = tempfile::Builder::new().prefix("belay-trial-").tempfile().ok()?;
    let script = format!("{{ {line}\n}} 2>&1 | head -c {MAX_BYTES} >\"$1\"");
    let mut launch = Launch::shell(&script, folder);
    launch.argv.extend(["trial".into(), file.path().into()]);
    let job = jobs.start(launch).ok()?;
    let in_time = tokio::time::timeout(MAX_TIME, job.exited());
    if !matches!(interrupts.unless_cancelled(in_time).await, Some(Ok(_))) {
        job.stop().await;
        return None;
    }
    crate::config::read_bytes(file.path(), MAX_BYTES as u64 - 1).ok()?
}
