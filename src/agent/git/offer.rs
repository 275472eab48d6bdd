//! What `/commit` offers to commit when some changes are not staged.

use anyhow::Result;

use crate::agent::env::Env;
use crate::history::comparison::{Compared, Comparer};
use crate::history::rewind::{Changed, Span};
use crate::project::diff::Diff;
use crate::protocol::{Answer, CommitScope, Comparison, Event, IndexChange, Question};
use crate::util::{blocking, text};

/// How many files an option names.
const MAX_NAMED: usize = 4;
const DECLINE: &str = "Nothing";

/// The changes that could be staged for a commit.
#[derive(Default)]
struct Offer {
    /// The names of the files that are staged already.
    staged: Vec<String>,
    /// The agent's changes in this conversation, without the user's own in the same files.
    agents: Addition,
    all: Addition,
}

/// Some changes that are not staged.
#[derive(Default)]
struct Addition {
    names: Vec<String>,
    changes: Vec<IndexChange>,
    /// Why each of the other changed files is not among them.
    left_out: Vec<String>,
}

/// What to stage for the commit, which the user is asked unless `scope` says it. `None` if they want
/// no commit.
pub async fn choose(env: &Env, scope: CommitScope) -> Result<Option<Vec<IndexChange>>> {
    if scope == CommitScope::Staged {
        return Ok(Some(Vec::new()));
    }
    let Offer { staged, agents, all } = {
        let env = env.clone();
        blocking(move || Offer::gather(&env)).await?
    };
    let chosen = match scope == CommitScope::All || all.changes.is_empty() {
        true => Some(all),
        false => ask(env, staged, agents, all).await,
    };
    let Some(Addition { changes, left_out, .. }) = chosen else { return Ok(None) };
    if !left_out.is_empty() {
        env.notice(format!("Not staged: {}.", text::some_of(left_out, 10))).await;
    }
    Ok(Some(changes))
}

async fn ask(env: &Env, staged: Vec<String>, agents: Addition, all: Addition) -> Option<Addition> {
    let option = |label: &str, names: &[String]| {
        format!("{label}: {}", text::some_of(names.iter().cloned(), MAX_NAMED))
    };
    let (text, labels) = match staged.is_empty() {
        true => {
            ("Nothing is staged. What is to be committed?", ["The agent's changes", "All changes"])
        }
        false => (
            "Some changes are not staged. What is to be committed?",
            ["That, and the agent's changes", "That, and all other changes"],
        ),
    };
    let mut choices = Vec::new();
    if !staged.is_empty() {
        choices.push((option("Only what is staged", &staged), Addition::default()));
    }
    if !agents.changes.is_empty() && agents.changes != all.changes {
        choices.push((option(labels[0], &agents.names), agents));
    }
    choices.push((option(labels[1], &all.names), all));

    let options = choices.iter().map(|(option, _)| option.clone()).chain([DECLINE.to_owned()]);
    let (text, options) = (text.to_owned(), options.collect());
    let question = |id| Event::Question(Question { id, call: String::new(), text, options });
    let Ok(Answer::Text(answer)) = env.user.approvals.ask(question).await else { return None };
    // The user was shown the options without any secret that a file's name may hold.
    let is_chosen = |option: &String| env.services.redactor.redact(option.clone()) == answer;
    choices.into_iter().find(|(option, _)| is_chosen(option)).map(|(_, addition)| addition)
}

impl Offer {
    /// This blocks.
    fn gather(env: &Env) -> Result<Self> {
        let git = &env.services.git;
        let comparer = Comparer::new(git.open()?, &env.services.redactor)?;
        if !comparer.has_unstaged() {
            return Ok(Self::default());
        }
        let Compared { files, hidden } = match comparer.compare(&Comparison::Uncommitted) {
            Ok(compared) => compared,
            Err(error) if !comparer.has_staged() => return Err(error),
            Err(error) => {
                let left_out = vec![format!("the other changes ({error})")];
                return Ok(Self {
                    all: Addition { left_out, ..Addition::default() },
                    ..Self::default()
                });
            }
        };
        let mut all = Addition::of(&comparer, &files, Some(&Comparison::Uncommitted));
        all.left_out.extend(
            hidden.iter().map(|it| format!("{} (sensitive)", comparer.project().printable(it))),
        );

        let mut own =
            env.history.uncommitted_changes(&env.conversation, Span::Conversation, git)?;
        own.retain(|it| !hidden.contains(&it.path) && !env.project().is_sensitive(&it.path));
        let staged = comparer.staged().map(|path| comparer.project().printable(path)).collect();
        Ok(Self { staged, agents: Addition::of(&comparer, &own, None), all })
    }
}

impl Addition {
    /// Stages all of `files` that can be staged without a risk. Among the agent's changes, one that
    /// may be the user's is a risk too.
    fn of(comparer: &Comparer, files: &[Changed], comparison: Option<&Comparison>) -> Self {
        let mut addition = Self::default();
        for file in files {
            let diff = Diff::new(file.before.as_deref(), file.after.as_deref()).unwrap_or_default();
            let staging = comparer.staging(file, &diff, comparison);
            let Some(toggle) = staging.and_then(|it| it.stage(&diff, None)) else { continue };
            let name = comparer.project().printable(&file.path);
            let doubt = file.doubt.clone().filter(|_| comparison.is_none());
            match toggle.risk.map(|risk| format!("it {risk}")).or(doubt) {
                Some(why) => addition.left_out.push(format!("{name} ({why})")),
                None => {
                    addition.names.push(name);
                    addition.changes.extend(toggle.changes);
                }
            }
        }
        addition
    }
}
