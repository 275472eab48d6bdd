//! What a command printed: the start and the end in memory, and for long output a capped log on
//! disk.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::util::text;

/// How many bytes are kept from the start of the output.
const HEAD: usize = 6 << 10;
/// How many bytes are kept from the end of the output.
const TAIL: usize = 14 << 10;
/// The most bytes that are written to a log.
const MAX_LOG: u64 = 10 << 20;
/// The words before the path of a complete log, by which [`whole_log`] finds the path.
const WHOLE_LOG: &str = "all of it is in ";

/// A command's output, which takes a bounded amount of memory however much is pushed.
#[derive(Debug, Default)]
pub struct Output {
    head: Vec<u8>,
    /// What came after `head`. It is trimmed to [`TAIL`] whenever it has grown well past that.
    tail: Vec<u8>,
    total: u64,
    wants_log: bool,
    log: Option<(File, PathBuf)>,
}

/// Output as printable text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Captured {
    pub text: String,
    /// A note on how much is missing from the middle of `text`, if anything is.
    pub truncated: Option<String>,
}

/// What becomes of the escape sequences that colour output. All others are always removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Styles {
    Strip,
    Keep,
}

impl Output {
    /// Creates an output that starts a log file once it is too long to keep in memory.
    pub fn logged() -> Self {
        Self { wants_log: true, ..Self::default() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (before, limit) = (self.total, (HEAD + TAIL) as u64);
        self.total += bytes.len() as u64;
        if self.wants_log && before <= limit && self.total > limit {
            self.log = self.start_log().ok();
        }
        if let Some((log, _)) = &mut self.log {
            let room = MAX_LOG.saturating_sub(before) as usize;
            // The log is a convenience: a full disk must not stop the command.
            _ = log.write_all(&bytes[..bytes.len().min(room)]);
        }
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        if self.tail.len() > 4 * TAIL {
            self.tail.drain(..self.tail.len() - TAIL);
        }
    }

    fn start_log(&self) -> std::io::Result<(File, PathBuf)> {
        let mut log = tempfile::Builder::new().prefix("belay-output-").suffix(".log").tempfile()?;
        log.write_all(&self.head)?;
        log.write_all(&self.tail)?;
        Ok(log.keep()?)
    }

    /// How many bytes have been pushed.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn log_path(&self) -> Option<&PathBuf> {
        self.log.as_ref().map(|(_, path)| path)
    }

    /// Whether the bytes in memory hold any escape sequence.
    pub fn has_escapes(&self) -> bool {
        self.head.contains(&0x1b) || self.tail.contains(&0x1b)
    }

    /// The last `max` bytes or so.
    pub fn latest(&self, max: usize, styles: Styles) -> String {
        let all = [&self.head[..], &self.tail].concat();
        printable(&all[all.len().saturating_sub(max)..], styles)
    }

    /// The whole output if it is short, and otherwise its start and end with a note in between.
    pub fn capture(&self, styles: Styles) -> Captured {
        let Some(missing) = self.total.checked_sub((HEAD + TAIL) as u64).filter(|&n| n > 0) else {
            return Captured { text: self.latest(HEAD + TAIL, styles), truncated: None };
        };
        let mut reason = format!("{} of output left out", text::bytes(missing));
        if let Some(path) = self.log_path() {
            let part = format!("the first {} are in ", text::bytes(MAX_LOG));
            let part = if self.total > MAX_LOG { &part } else { WHOLE_LOG };
            reason += &format!("; {part}{}", path.display());
        }
        let (head, tail) = (printable(&self.head, styles), self.latest(TAIL, styles));
        Captured { text: format!("{head}\n[… {reason} …]\n{tail}"), truncated: Some(reason) }
    }
}

/// The path of the log that a [`Captured::truncated`] note names, if that log is complete.
pub fn whole_log(truncated: &str) -> Option<&Path> {
    truncated.split_once(WHOLE_LOG).map(|(_, path)| Path::new(path))
}

/// Decodes `bytes` and strips control codes. Of a line that was redrawn with carriage returns, such
/// as a progress bar, only the last state is kept.
fn printable(bytes: &[u8], styles: Styles) -> String {
    let decoded = String::from_utf8_lossy(bytes);
    let last_state = |line: &str| {
        let mut states = line.rsplit('\r').map(|state| (state, text::strip_controls(state)));
        match (states.find(|(_, plain)| !plain.is_empty()), styles) {
            (Some((state, _)), Styles::Keep) => text::strip_all_but_styles(state),
            (Some((_, plain)), Styles::Strip) => plain,
            // A line without text may still end a colour.
            (None, Styles::Keep) => text::strip_all_but_styles(line),
            (None, Styles::Strip) => String::new(),
        }
    };
    decoded.split('\n').map(last_state).collect::<Vec<_>>().join("\n")
}
