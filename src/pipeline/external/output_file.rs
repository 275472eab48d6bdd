//! A file from which another agent can read the output of a background process.
//!
//! Such an agent has no tool for Belay's processes, but it can read a file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::process::{Job, Jobs};
use crate::protocol::ProcessId;
use crate::secrets::Redactor;
use crate::util::blocking;

/// The least time between two writes of the file.
const THROTTLE: Duration = Duration::from_millis(100);

/// Writes the redacted output of the process `id` to a file in `folder`, and keeps that up to date
/// for as long as the process is listed. Returns the file's path.
pub fn start(id: ProcessId, job: &Job, jobs: &Jobs, folder: &Path) -> io::Result<PathBuf> {
    let path = folder.join(format!("process-{}.log", id.0));
    let (jobs, mut changes, file) = (jobs.clone(), jobs.changes(), path.clone());
    let mut written = (job.started(), job.version());
    write(job, &path, jobs.redactor())?;
    tokio::spawn(async move {
        while let Some(job) = jobs.get(id) {
            let (version, file) = ((job.started(), job.version()), file.clone());
            let redactor = jobs.redactor().clone();
            if std::mem::replace(&mut written, version) != version
                && let Err(error) = blocking(move || Ok(write(&job, &file, &redactor)?)).await
            {
                tracing::warn!("the output of a process was not saved: {error:#}");
            }
            tokio::time::sleep(THROTTLE).await;
            _ = changes.changed().await;
        }
    });
    Ok(path)
}

/// Replaces the file by renaming, so that no reader sees half of it and no link is followed.
fn write(job: &Job, path: &Path, redactor: &Redactor) -> io::Result<()> {
    let state = job.ended().map_or("running".to_owned(), |exit| exit.to_string());
    // A secret that a change of colour had split is whole again in the captured text.
    let output = redactor.redact(job.capture().text);
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{}\n[{state}]", output.trim_end())?;
    file.persist(path)?;
    Ok(())
}
