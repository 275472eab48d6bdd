//! Getting a key from a profile's `api_key_command`.
//!
//! A command may be slow, or ask the user to unlock something. So it runs once for the whole
//! process, whichever models use it, and again only when a server refuses its key.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};
use std::{env, io};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;

use crate::config::{KEY_COMMAND, Key};
use crate::process::{Jobs, Launch, StdioChild};
use crate::protocol::{Exit, Failure, FailureKind};
use crate::secrets::{self, Redactor};
use crate::util::text;

const TIMEOUT: Duration = Duration::from_secs(60);
/// How long a failure stands, so that the several requests of one action share it.
const RETRY_DELAY: Duration = Duration::from_secs(5);
const MAX_OUTPUT: usize = 64 << 10;

/// A run of a command, which goes on even if a request stops waiting for it.
type Run = Shared<BoxFuture<'static, Outcome>>;

#[derive(Clone)]
struct Outcome {
    key: Result<Key, String>,
    /// When the run ended, if it failed or printed the refused key again.
    failed_at: Option<Instant>,
}

/// The latest run of each command line.
static RUNS: Mutex<BTreeMap<String, Run>> = Mutex::new(BTreeMap::new());

/// Returns the key that `line` prints. The command runs unless it is running already, has printed a
/// key other than the `refused` one, or has just failed to.
pub async fn key(line: &str, profile: &str, refused: Option<&Key>) -> Result<Key, Failure> {
    let refused = refused.map(|key| key.expose().to_owned());
    let is_new = move |key: &Result<Key, String>| {
        key.as_ref().is_ok_and(|key| Some(key.expose()) != refused.as_deref())
    };
    let run = {
        let mut runs = RUNS.lock();
        let stands = |run: &&Run| {
            (*run).clone().now_or_never().is_none_or(|Outcome { key, failed_at }| {
                is_new(&key) || failed_at.is_some_and(|at| at.elapsed() < RETRY_DELAY)
            })
        };
        let run = runs.get(line).filter(stands).cloned().unwrap_or_else(|| {
            let task = tokio::spawn(run(line.to_owned()));
            let outcome = task.map(move |ended| {
                let key = ended.unwrap_or(Err("was stopped".into()));
                Outcome { failed_at: (!is_new(&key)).then(Instant::now), key }
            });
            outcome.boxed().shared()
        });
        runs.insert(line.to_owned(), run.clone());
        run
    };
    run.await.key.map_err(|why| {
        Failure::permanent(FailureKind::Auth, format!("The {KEY_COMMAND} of `{profile}` {why}."))
    })
}

/// Runs `line` once. An error is the end of a sentence about the command, and holds none of its
/// standard output.
async fn run(line: String) -> Result<Key, String> {
    let unable = |error: io::Error| format!("cannot be run: {error}");
    // In the project's folder, a command such as `python3 -c` would load the project's code.
    let folder = env::home_dir().filter(|home| home.is_dir()).unwrap_or("/".into());
    let (variables, redactor) = (Vec::from_iter(env::vars_os()), Redactor::default());
    redactor.learn_variables(&variables);
    let jobs = Jobs::new(variables).with_redactor(redactor);
    let started =
        jobs.start_stdio_child(Launch::shell(&line, &folder).argv, &folder, jobs.environment());
    let StdioChild { job, input, output } = started.map_err(unable)?;
    drop(input);

    let mut printed = Vec::new();
    let ended = tokio::time::timeout(TIMEOUT, async {
        let mut output = output.take(MAX_OUTPUT as u64);
        // A process that the command leaves behind, such as a login agent, keeps the pipe open.
        tokio::select! {
            read = output.read_to_end(&mut printed) => { read?; }
            _ = job.exited() => {}
        }
        let room = output.limit();
        _ = File::from(output.into_inner().into_nonblocking_fd()?)
            .take(room)
            .read_to_end(&mut printed);
        io::Result::Ok(job.exited().await)
    });
    let Ok(exit) = ended.await else {
        job.stop().await;
        return Err(format!("did not end within {TIMEOUT:?}. It cannot ask for input"));
    };
    let key = Key::new(&String::from_utf8_lossy(&printed), KEY_COMMAND);
    let is_one_word = key.expose().bytes().all(|byte| byte.is_ascii_graphic());
    let problem = match exit.map_err(unable)? {
        _ if printed.len() == MAX_OUTPUT => "printed too much for a key".to_owned(),
        Exit::Code(0) if key.expose().is_empty() => "printed no key".to_owned(),
        Exit::Code(0) if !is_one_word => "must print the key and nothing else".to_owned(),
        Exit::Code(0) => {
            secrets::hide_everywhere(&key);
            return Ok(key);
        }
        Exit::Code(code) => format!("failed with exit code {code}"),
        _ => "was killed".to_owned(),
    };
    let errors = secrets::hide_key(Some(&key), job.latest_output(MAX_OUTPUT));
    Err(match text::one_line(&text::strip_controls(&errors), 500).trim_end_matches('.') {
        "" => problem,
        errors => format!("{problem}: {errors}"),
    })
}
