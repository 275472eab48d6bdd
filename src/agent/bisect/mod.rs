//! `/bisect` and `belay bisect`: running a command on earlier states of the project, in a temporary
//! worktree, to find the step at which it began to fail.

mod conclusion;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use self::conclusion::Finding;
use super::child::{self, Child};
use super::env::Env;
use super::{Selection, check};
use crate::history::bisect::{Next, Scratch, Search, Suspects};
use crate::history::journal::Mark;
use crate::history::rewind::Attributor;
use crate::history::worktree::NewWorktree;
use crate::protocol::{
    BisectSpec, Bisection, Conclusion, Done, DoneReason, Event, Exit, Prompt, Trial, TrialResult,
};
use crate::tools::ShellCommand;
use crate::util::{blocking, text};

/// The exit status by which a command says that it cannot judge a state, as for `git bisect run`.
const SKIP: i32 = 125;
/// A command counts as quick if none of its runs took longer than this.
const QUICK: Duration = Duration::from_secs(1);
/// How many bytes are kept of the end of a run's output.
const MAX_OUTPUT: usize = 4 << 10;

/// What a bisection searches, and with what.
#[derive(Debug, Clone)]
struct Case {
    line: String,
    start: Mark,
    /// The paths that stay as they are now.
    keep: Vec<PathBuf>,
    timeout: Duration,
    is_from_shell: bool,
}

/// What the user is told when the check `line` fails, and has passed before.
pub fn offer(env: &Env, line: &str) -> String {
    let quoted = shlex::try_quote(line).unwrap_or(line.into());
    let in_shell = format!("belay bisect -- {quoted}");
    let how = if env.user.approvals.is_attended() {
        format!("/bisect, or in a shell: {in_shell}")
    } else {
        in_shell
    };
    format!("The check has passed before. Find the step that broke it with: {how}")
}

/// The prompt for `Op::FixCulprit`.
pub async fn prompt_to_fix(env: &Env) -> Result<Prompt> {
    let culprit = env.events().culprit().await;
    Ok(culprit.context("No step has been found to fix. /bisect finds one.")?.prompt_to_fix())
}

pub async fn run(env: &Env, spec: BisectSpec) -> Result<Done> {
    let is_from_shell = spec.is_from_shell;
    let case = Case::new(env, spec).await?;
    // The lock waits for a command that is running, and its changes are then among the suspects.
    let Some(lock) = env.pipeline.recorder.lock_for_rewind().await? else {
        return Ok(Done::because(DoneReason::Interrupted));
    };
    let history = env.history.clone();
    blocking(move || Ok(history.journal.note_edits()?)).await?;
    drop(lock);
    let suspects = case.suspects(env).await?;
    let (history, start, known) = (env.history.clone(), case.start, suspects.clone());
    let evicted =
        blocking(move || Attributor::new(&history).describe_evicted(&known.past().steps, start))
            .await?;
    let since = if case.start == Mark::default() { "here" } else { "since then" };
    ensure!(
        suspects.last() > 0,
        "there is nothing to bisect: no change that Belay has recorded {since} is in effect. {}",
        evicted.unwrap_or_default()
    );
    if !suspects.uncopied.is_empty() {
        let names =
            text::some_of(suspects.uncopied.iter().map(|it| env.project().printable(it)), 5);
        env.notice(format!(
            "These stay as they are now, as an earlier version has no copy: {names}."
        ))
        .await;
    }

    let progress =
        Bisection { command: case.line.clone(), suspects: suspects.last(), ..Bisection::default() };
    env.emit(Event::Bisection(progress.clone().into())).await;
    let copy = child::new_scratch_worktree(env).await?;
    let concluded = in_worktree(env, &copy, case, suspects, progress, evicted).await;
    _ = tokio::task::spawn_blocking(move || drop(copy)).await;
    let Some(progress) = concluded? else { return Ok(Done::because(DoneReason::Interrupted)) };

    let (reason, notice) = match &progress.conclusion {
        Some(Conclusion::Found(culprit)) => {
            let ways = format!(
                "/rewind --only {} takes that back, and /bisect fix hands it to the agent.",
                culprit.action
            );
            (DoneReason::Finished, format!("{} {ways}", culprit.describe()))
        }
        Some(Conclusion::NotFound { message, .. }) => (DoneReason::Error, message.clone()),
        None => unreachable!("a search ends with a conclusion"),
    };
    // `belay bisect` words the result itself.
    if !is_from_shell {
        env.notice(notice).await;
    }
    env.emit(Event::Bisection(progress.into())).await;
    Ok(Done::because(reason))
}

/// Searches in `copy`. `None` if the user stops that.
async fn in_worktree(
    env: &Env,
    copy: &NewWorktree,
    case: Case,
    suspects: Arc<Suspects>,
    progress: Bisection,
    evicted: Option<String>,
) -> Result<Option<Bisection>> {
    let name = "The bisection".to_owned();
    let child = Child::start(env, &copy.worktree, Selection::default(), name).await?;
    let scratch =
        Arc::new(Mutex::new(Scratch::new(env.history.clone(), child.env().history.clone())));
    let mut bisector = Bisector { env, child, scratch, case, suspects, progress };
    let found = bisector.search(evicted).await;
    let Bisector { child, progress, .. } = bisector;
    child.close().await;
    let Some(finding) =
        found.or_else(|error| if env.is_cancelled() { Ok(None) } else { Err(error) })?
    else {
        return Ok(None);
    };
    let env = env.clone();
    let conclusion = blocking(move || finding.conclude(&env)).await?;
    Ok(Some(Bisection { conclusion: Some(conclusion), ..progress }))
}

impl Case {
    async fn new(env: &Env, spec: BisectSpec) -> Result<Self> {
        let BisectSpec { command, from, keep, timeout, is_from_shell } = spec;
        let example = if is_from_shell { "belay bisect -- COMMAND" } else { "/bisect COMMAND" };
        let line = match command {
            Some(line) => line,
            None => check::of_project(env).await?.with_context(|| {
                format!("this project has no tests that Belay knows of. Name a command: {example}")
            })?,
        };
        let line = ShellCommand::new(line, None)?.line;
        let (history, id) = (env.history.clone(), env.conversation.clone());
        let last_pass = check::last_pass(env, &line).await?;
        let start = blocking(move || match (from, last_pass) {
            (Some(typed), _) => history.mark_of(Some(&id), history.checkpoint(Some(&id), &typed)?),
            (None, Some(mark)) => Ok(mark),
            (None, None) => Ok(history.start_of_conversation(&id)?.unwrap_or_default()),
        });
        let keep = keep.iter().map(|given| {
            let path = env.project().locate_entry(given)?;
            ensure!(
                path.symlink_metadata().is_ok(),
                "--keep {}: there is no such file",
                given.display()
            );
            Ok(path)
        });
        Ok(Self {
            line,
            start: start.await?,
            keep: keep.collect::<Result<_>>()?,
            timeout: Duration::from_secs(timeout.unwrap_or(check::TIMEOUT)),
            is_from_shell,
        })
    }

    async fn suspects(&self, env: &Env) -> Result<Arc<Suspects>> {
        let (history, Self { start, keep, .. }) = (env.history.clone(), self.clone());
        blocking(move || Ok(Arc::new(history.suspects(start, &keep)?))).await
    }

    /// Whether a word of the command is the name of the file `path`.
    fn names(&self, path: &Path) -> bool {
        let is_in_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
        self.line.split(|c| !is_in_name(c)).any(|word| path.file_name() == Some(word.as_ref()))
    }
}

/// A search that is under way.
struct Bisector<'a> {
    env: &'a Env,
    /// The agent in the worktree, which takes no turn, and only runs the command.
    child: Child,
    scratch: Arc<Mutex<Scratch>>,
    case: Case,
    suspects: Arc<Suspects>,
    progress: Bisection,
}

impl Bisector<'_> {
    /// Runs the command until there is a verdict. `None` if the user stops that.
    async fn search(&mut self, evicted: Option<String>) -> Result<Option<Finding>> {
        self.child.make_ready_for_user().await?;
        let (mut search, mut outputs) = (Search::new(self.suspects.last()), HashMap::new());
        let mut slowest = Duration::ZERO;
        loop {
            let point = match search.next(slowest <= QUICK) {
                Next::Test(point) => point,
                Next::Done(verdict) => {
                    let (case, suspects) = (self.case.clone(), self.suspects.clone());
                    return Ok(Some(Finding { verdict, case, suspects, outputs, evicted }));
                }
            };
            let began = Instant::now();
            let Some((result, output)) = self.test(point, search.has_tested(point)).await? else {
                return Ok(None);
            };
            slowest = slowest.max(began.elapsed());
            search.record(point, result);
            outputs.insert(point, output);
            if (point, result) == (0, TrialResult::Failed) && self.keep_users_new_files().await? {
                search = Search::new(self.suspects.last());
            }
            self.progress.suspects = search.suspects();
            self.progress.trials.last_mut().into_iter().for_each(|it| it.result = Some(result));
            self.report().await;
        }
    }

    /// Runs the command at `point`, and returns how that ended, with the end of its output. `None` if
    /// the user stops it.
    async fn test(
        &mut self,
        point: usize,
        is_repeat: bool,
    ) -> Result<Option<(TrialResult, String)>> {
        let (at, title) = self.suspects.describe(point);
        self.progress.trials.push(Trial { at, title: title.to_owned(), is_repeat, result: None });
        self.report().await;
        self.with_scratch(move |scratch, suspects| {
            scratch.undo_run(suspects)?;
            scratch.go_to(suspects, point)?;
            scratch.begin_run()
        })
        .await?;
        if !self.child.env().project().cwd().is_dir() {
            let why = "belay: the current folder was not there yet. Bisect from one above it.";
            return Ok(Some((TrialResult::Skipped, why.to_owned())));
        }
        let (exit, output) = self.child.run_for_user(&self.case.line, self.case.timeout).await?;
        let result = match exit {
            _ if self.env.is_cancelled() => return Ok(None),
            Some(Exit::Code(0)) => TrialResult::Passed,
            Some(Exit::Code(SKIP)) => TrialResult::Skipped,
            Some(_) => TrialResult::Failed,
            None => TrialResult::TimedOut,
        };
        self.env.services.redactor.refresh_async().await;
        let output = self.env.services.redactor.redact(output);
        Ok(Some((result, text::tail(output.trim_end(), MAX_OUTPUT).to_owned())))
    }

    /// The command may fail at the start only for want of a test that the user has written since. This
    /// keeps such files at every point: first those that the command names, and then the others.
    /// Returns whether there were any.
    async fn keep_users_new_files(&mut self) -> Result<bool> {
        let mut files = self.suspects.users_new_files();
        if files.iter().any(|path| self.case.names(path)) {
            files.retain(|path| self.case.names(path));
        }
        let case = Case { keep: [&self.case.keep[..], &files].concat(), ..self.case.clone() };
        let suspects = if files.is_empty() { None } else { Some(case.suspects(self.env).await?) };
        let Some(suspects) = suspects.filter(|it| it.last() > 0) else { return Ok(false) };
        self.with_scratch(|scratch, suspects| scratch.leave(suspects)).await?;
        (self.case, self.suspects) = (case, suspects);
        let names = files.iter().map(|path| self.env.project().printable(path));
        let names = text::some_of(names, 5);
        self.env.notice(format!("Trying again with your new files at every step: {names}.")).await;
        Ok(true)
    }

    async fn with_scratch(
        &self,
        work: impl FnOnce(&mut Scratch, &Suspects) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (scratch, suspects) = (self.scratch.clone(), self.suspects.clone());
        blocking(move || work(&mut scratch.lock(), &suspects)).await
    }

    async fn report(&self) {
        self.env.emit(Event::Bisection(self.progress.clone().into())).await;
    }
}
