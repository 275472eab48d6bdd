//! Running one of the user's hooks.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::config::{Hook, HookEvent};
use crate::process::{Jobs, Launch, Meter};
use crate::protocol::Exit;
use crate::util::text;

const DEFAULT_TIMEOUT: u32 = 30;
const MAX_REASON: usize = 4 << 10;

/// What a hook that ran to its end has decided. A veto has its reason.
#[derive(Debug, PartialEq, Eq)]
pub enum HookAnswer {
    Pass,
    Veto(String),
}

/// Whether a hook is for this event, which may be about a tool.
pub fn applies(hook: &Hook, event: HookEvent, tool: Option<&str>) -> bool {
    hook.event == event && hook.tools.as_ref().zip(tool).is_none_or(|(tools, t)| tools.matches(t))
}

/// Runs a hook in `root` with `event` as its input. An error means that the hook failed, and so
/// decided nothing.
pub async fn run(
    hook: &Hook,
    event: &Value,
    root: &Path,
    jobs: &Jobs,
    meter: Meter,
    cancel: &CancellationToken,
) -> Result<HookAnswer> {
    // Unlike a pipe, a file holds up nobody if the hook does not read it.
    let mut input = tempfile::Builder::new().prefix("belay-hook-").tempfile()?;
    input.write_all(format!("{event}\n").as_bytes())?;
    let mut launch =
        Launch::shell(&format!("exec <\"$1\" >/dev/null; shift; {}", hook.command), root);
    launch.argv.extend(["hook".into(), input.path().into()]);
    let job =
        jobs.start(Launch { meter: Some(meter), ..launch }).context("it cannot be started")?;

    let seconds = hook.timeout.map_or(DEFAULT_TIMEOUT, Into::into);
    let in_time = tokio::time::timeout(Duration::from_secs(seconds.into()), job.exited());
    let exit = match cancel.run_until_cancelled(in_time).await {
        Some(Ok(exit)) => exit,
        unfinished => {
            job.stop().await;
            match unfinished {
                Some(_) => bail!("it was stopped at its time limit of {seconds} s"),
                None => return Ok(HookAnswer::Pass),
            }
        }
    };
    let said = job.capture().text;
    let said = text::tail(said.trim(), MAX_REASON);
    match exit {
        Exit::Code(0) => Ok(HookAnswer::Pass),
        Exit::Code(2) if hook.event.can_veto() => Ok(HookAnswer::Veto(
            if said.is_empty() { "it gave no reason" } else { said }.to_owned(),
        )),
        _ => bail!("{}", format!("{exit}. {}", text::one_line(said, 400)).trim_end()),
    }
}
