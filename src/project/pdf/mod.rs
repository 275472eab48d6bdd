//! Reading a PDF's text in a process of its own. A small PDF can inflate to gigabytes, or draw
//! without end, and the library that reads it has no limits.

mod text;

use std::io::{self, Read, Seek, Write};
use std::ops::RangeInclusive;
use std::process::{ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::util::own_program;
use crate::util::text::bytes;

/// The first argument of the process that reads a PDF. The first and the last page follow.
const COMMAND: &str = "--text-of-pdf";
const MAX_MEMORY: u64 = 512 << 20;
const MAX_SECONDS: u64 = 30;

/// Whether this program answers to [`COMMAND`]. One that only uses the library does not.
static CAN_SERVE: AtomicBool = AtomicBool::new(false);

pub fn is_pdf(bytes: &[u8]) -> bool {
    bytes.starts_with(b"%PDF-")
}

/// The text of `pages`, counted from 1, with a heading for each page. This blocks.
pub fn text_of(pdf: Vec<u8>, pages: RangeInclusive<usize>) -> Result<String> {
    if !CAN_SERVE.load(Ordering::Relaxed) {
        return text::of(pdf, pages);
    }
    let mut input = tempfile::tempfile()?;
    input.write_all(&pdf)?;
    input.rewind()?;
    let mut reader = own_program()?;
    reader.arg(COMMAND).args([pages.start(), pages.end()].map(usize::to_string));
    let output = reader.env_clear().stdin(input).stderr(Stdio::null()).output()?;
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    match output.status.code() {
        Some(0) => Ok(said),
        Some(1) => bail!(said),
        Some(_) => bail!("it is damaged"),
        None => bail!(
            "it is damaged, or reading it takes over {} or {MAX_SECONDS} seconds",
            bytes(MAX_MEMORY)
        ),
    }
}

/// If this process was started to read a PDF, does so. Otherwise [`text_of`] starts one from now on.
pub fn serve() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != COMMAND) {
        CAN_SERVE.store(true, Ordering::Relaxed);
        return None;
    }
    for (resource, most) in
        [(Resource::Data, MAX_MEMORY), (Resource::Cpu, MAX_SECONDS), (Resource::Core, 0)]
    {
        let most = Some(getrlimit(resource).current.map_or(most, |set| set.min(most)));
        _ = setrlimit(resource, Rlimit { current: most, maximum: most });
    }
    let mut page = || arguments.next()?.to_str()?.parse().ok();
    let pages = page().zip(page()).context("the pages are missing");
    let read = pages.and_then(|(first, last)| {
        let mut pdf = Vec::new();
        io::stdin().read_to_end(&mut pdf)?;
        text::of(pdf, first..=last)
    });
    let code = if read.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    _ = io::stdout().write_all(read.unwrap_or_else(|error| format!("{error:#}")).as_bytes());
    Some(code)
}
