//! The log: what Belay did and what went wrong, for finding faults afterwards.
//!
//! Code writes to it with `tracing`'s macros. Only Belay's own events are kept, since libraries may log
//! whole requests. All Belays of a user append to one private file, a whole line at a time. When that
//! has reached [`MAX_SIZE`] it becomes `belay.log.1`, in place of the one before.
//!
//! Log what happened, and not the text of prompts, files or output. Each line is redacted all the same,
//! as an error's message can quote anything.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::UsageError;
use crate::config::{Folders, create_private_folder};
use crate::secrets::Redactor;
use crate::util::text;

const MAX_SIZE: u64 = 1 << 20;
const MAX_LINE: usize = 2000;

/// The redactors of the agents that were started last, each of which knows one project's secrets.
static REDACTORS: Mutex<Vec<Redactor>> = Mutex::new(Vec::new());
const MAX_REDACTORS: usize = 32;

pub fn path(folders: &Folders) -> PathBuf {
    folders.data.join("belay.log")
}

/// The level that `BELAY_LOG` asks for. The default is `info`.
pub fn level() -> Result<LevelFilter> {
    let Some(name) = std::env::var("BELAY_LOG").ok().filter(|name| !name.is_empty()) else {
        return Ok(LevelFilter::INFO);
    };
    let known = "off, error, warn, info, debug, trace";
    Ok(name
        .parse()
        .map_err(|_| UsageError(format!("BELAY_LOG is `{name}`, but must be one of {known}")))?)
}

/// Starts logging. The file is not touched until there is a line to write.
pub fn start(folders: &Folders) -> Result<()> {
    let path = path(folders);
    let lines = tracing_subscriber::fmt::layer().with_writer(move || LineWriter(path.clone()));
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level()?);
    Ok(tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(own).with(lines),
    )?)
}

/// Hides the secrets that `redactor` knows, now or later, in all further lines.
pub fn redact_with(redactor: &Redactor) {
    let mut redactors = REDACTORS.lock();
    redactors.truncate(MAX_REDACTORS - 1);
    redactors.insert(0, redactor.clone());
}

/// Appends each event, which `tracing` hands over in one write, as one line of the file at this path.
struct LineWriter(PathBuf);

impl Write for LineWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut redactors = REDACTORS.lock().clone();
        if redactors.is_empty() {
            // Even a redactor that knows no values hides secrets by their shape.
            redactors.push(Redactor::default());
        }
        let text = String::from_utf8_lossy(event).into_owned();
        let text = redactors.iter().fold(text, |text, redactor| redactor.redact(text));
        let text = text::strip_controls(text.trim_end()).replace('\n', " ");
        let line = format!("[{}] {}\n", std::process::id(), text::head(&text, MAX_LINE));
        // A log that cannot be written must not disturb the work, or the screen.
        _ = append(&self.0, &line);
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The file is opened for each line, so that no Belay goes on writing to one that another has rotated.
fn append(path: &Path, line: &str) -> Result<()> {
    match fs::metadata(path) {
        Ok(file) if file.len() >= MAX_SIZE => fs::rename(path, path.with_extension("log.1"))?,
        Ok(_) => {}
        Err(_) => create_private_folder(path.parent().unwrap_or(path))?,
    }
    let mut file = File::options().create(true).append(true).mode(0o600).open(path)?;
    Ok(file.write_all(line.as_bytes())?)
}
