//! Putting the verdict of a bisection into words, for the user and for an agent that is to fix it.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::Case;
use crate::agent::diffs;
use crate::agent::env::Env;
use crate::history::bisect::{Suspects, Verdict};
use crate::history::journal::{Author, Delta, Origin};
use crate::history::rewind::{Attributor, Changed};
use crate::protocol::{Conclusion, Culprit, Obstacle};
use crate::util::text;

/// How many bytes of a step's diff are handed to an agent.
const MAX_DIFF: usize = 24 << 10;
/// How many bytes of output a message quotes.
const MAX_QUOTED: usize = 600;

/// All that a finished search knows.
pub struct Finding {
    pub verdict: Verdict,
    pub case: Case,
    pub suspects: Arc<Suspects>,
    /// The end of the command's output at each point that was tested.
    pub outputs: HashMap<usize, String>,
    /// A sentence on the steps that were evicted, if any were.
    pub evicted: Option<String>,
}

impl Finding {
    /// The verdict in words. This reads the stores, and so blocks.
    pub fn conclude(&self, env: &Env) -> Result<Conclusion> {
        let (command, evicted) = (self.command(), self.evicted.as_deref().unwrap_or_default());
        let (obstacle, message) = match self.verdict {
            Verdict::FirstFails(point) if self.may_be_evicted(env, point)? => {
                let place = self.place(point);
                (
                    Obstacle::Evicted,
                    format!(
                        "{command} first fails {place}, but that may be the work of steps that are gone. {evicted}"
                    ),
                )
            }
            Verdict::FirstFails(point) => {
                return Ok(Conclusion::Found(self.culprit(env, point)?.into()));
            }
            Verdict::AlreadyFails => {
                let (place, advice, output) = (self.place(0), self.advice(env), self.quote(0));
                let facts = [evicted, &advice].join(" ");
                (
                    Obstacle::AlreadyFails,
                    format!(
                        "{command} already fails at the first checkpoint, {place}, so no step is to blame. {}{output}",
                        facts.trim()
                    ),
                )
            }
            Verdict::StillPasses => (
                Obstacle::NeverFails,
                format!(
                    "{command} never fails: it passes on the files as they are now, so there is nothing to find."
                ),
            ),
            Verdict::Hangs(point) => {
                let (place, seconds) = (self.place(point), self.case.timeout.as_secs());
                (
                    Obstacle::Hangs,
                    format!(
                        "{command} hangs {place}: it timed out after {seconds} s, so no step is named. If it needs longer, pass --timeout. To find where it began to hang, make it fail by itself, as `timeout 10 COMMAND` does.{}",
                        self.quote(point)
                    ),
                )
            }
            Verdict::Flaky(point, [first, second]) => {
                let (place, first, second) = (self.place(point), first.verb(), second.verb());
                (
                    Obstacle::Flaky,
                    format!(
                        "{command} is flaky, so no step is named. It answers differently on the same files: {place}, it {first} once and then {second}."
                    ),
                )
            }
            Verdict::Among(first, last) => {
                let names = (first..=last).map(|point| {
                    let (at, title) = self.suspects.describe(point);
                    format!("{} (“{}”)", at.action(), text::one_line(title, 40))
                });
                (
                    Obstacle::Skipped,
                    format!(
                        "{command} cannot judge the steps that would tell. If it broke, that was in one of {}.{}",
                        text::some_of(names, 8),
                        self.quote(if first == last { first - 1 } else { first })
                    ),
                )
            }
        };
        Ok(Conclusion::NotFound { obstacle, message })
    }

    fn command(&self) -> String {
        format!("`{}`", text::one_line(&self.case.line, 80))
    }

    /// Words that say where `point` is: "after 12.3 (“Edit a.rs”)".
    fn place(&self, point: usize) -> String {
        let (at, title) = self.suspects.describe(point);
        let side = if point == 0 { "before" } else { "after" };
        format!("{side} {} (“{}”)", at.action(), text::one_line(title, 60))
    }

    fn quote(&self, point: usize) -> String {
        match self.outputs.get(&point).map(|output| text::tail(output, MAX_QUOTED).trim()) {
            None | Some("") => String::new(),
            Some(output) => format!("\nIt printed:\n{output}"),
        }
    }

    /// What the user can do about a command that fails at the start.
    fn advice(&self, env: &Env) -> String {
        let (project, name) =
            (env.project(), if self.case.is_from_shell { "belay bisect" } else { "/bisect" });
        if let Some((point, path)) = self.suspects.last_creation(|path| self.case.names(path)) {
            let (at, file) = (self.suspects.describe(point).0, project.printable(path));
            return format!(
                "{file} was not there yet. Start once it is, with `{name} --from {at}`, or use it at every step, with --keep."
            );
        }
        if self.case.line.contains(&*project.root().to_string_lossy()) {
            return "The command names the project's own folder, which has the same files at every step. Use relative paths.".to_owned();
        }
        format!(
            "`{name} --from CHECKPOINT` starts later. If the command needs a folder that git ignores, name that in .worktreeinclude."
        )
    }

    /// Whether the changes at `point` only look like the user's, because their steps were evicted.
    fn may_be_evicted(&self, env: &Env, point: usize) -> Result<bool> {
        let (revision, mut evictions) =
            (self.suspects.leading_to(point).0, env.history.journal.evictions()?);
        evictions.remove(Origin::EDITS);
        Ok(revision.by == Author::User
            && evictions.values().any(|&last| last > revision.step.mark()))
    }

    fn culprit(&self, env: &Env, point: usize) -> Result<Culprit> {
        let ((revision, deltas), (at, title)) =
            (self.suspects.leading_to(point), self.suspects.describe(point));
        let step = Attributor::new(&env.history)
            .attribute(self.suspects.past().steps.step_of(revision))?;
        // A step that changed only folders is known by those.
        let mut files = Vec::from_iter(deltas.iter().filter(|delta| delta.is_of_file()));
        if files.is_empty() {
            files.extend(deltas);
        }
        let (output, prompt) = (
            self.outputs[&point].clone(),
            Some(step.prompt).filter(|_| revision.by == Author::Agent),
        );
        let cause = match &prompt {
            Some(prompt) => format!(
                "the step “{title}”, which was taken for the request “{}”",
                text::one_line(prompt, 300)
            ),
            None => "some edits of my own".to_owned(),
        };
        let task = format!(
            "This command fails:\n{}\nA bisection shows that it passed until {cause}. The diff of that:\n{}\nWhat the command printed right after it:\n{}\nThe files may have changed since. Fix the cause, and keep what the change was meant to do.",
            text::fenced(&self.case.line),
            text::fenced(&diff_of(env, &files)?),
            text::fenced(&output),
        );
        Ok(Culprit {
            action: at.action(),
            title: title.to_owned(),
            prompt,
            conversation: step.conversation,
            files: files.iter().map(|delta| env.project().display(&delta.path)).collect(),
            output,
            task,
        })
    }
}

/// The unified diff of `files`, without secrets, and without the lines of a file that is closed to agents.
fn diff_of(env: &Env, files: &[&Delta]) -> Result<String> {
    let mut all = String::new();
    for (index, delta) in files.iter().enumerate() {
        if all.len() > MAX_DIFF {
            return Ok(format!(
                "{}\n[Cut short, with {} left out]",
                text::head(&all, MAX_DIFF),
                text::count(files.len() - index, "file")
            ));
        }
        let Changed { path, kind, before, after, caveat, .. } = env.history.changed(delta)?;
        let [before, after] = [before, after].map(Option::unwrap_or_default);
        let diff = diffs::redacted(&before, &after, &env.services.redactor);
        let lines =
            diff.filter(|_| env.project().resolve(&path).is_ok()).map(|diff| diff.unified());
        let lines = lines.filter(|lines| !lines.is_empty());
        let absence =
            || format!("[No lines to show: {}]\n", caveat.as_deref().unwrap_or("binary or closed"));
        all += &format!(
            "{} {}\n{}",
            kind.letter(),
            env.project().display(&path),
            lines.unwrap_or_else(absence)
        );
    }
    Ok(text::head(&all, MAX_DIFF).to_owned())
}
