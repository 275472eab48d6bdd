//! The tools that report the errors and warnings of a file or of the project, and the check for new
//! errors after an edit.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::project::{Project, ProjectPath, TextFile};
use crate::protocol::{Problem, ToolKind};
use crate::tools::change::Write;
use crate::tools::code::{self, Syntax};
use crate::tools::{Action, Context, Outcome, Services, Tool};
use crate::util::{blocking, text};

/// The longest that an edit waits for a language server.
const SERVER_TIMEOUT: Duration = Duration::from_secs(3);
/// The longest that an edit then waits for tree-sitter.
const PARSER_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_NEW_ERRORS: usize = 10;
const MAX_CHECKED: usize = 40;

/// Get the errors and warnings in one file.
#[derive(Deserialize, JsonSchema)]
pub struct GetDiagnostics {
    path: String,
}

impl Tool for GetDiagnostics {
    const NAME: &str = "get_diagnostics";
    const KIND: ToolKind = ToolKind::Read;

    fn title(&self) -> String {
        format!("Check {}", self.path)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let (path, context) = (context.existing(&self.path)?, context.clone());
        Ok(Action::later(async move {
            let checked = check(&context.services, &path).await;
            let caveat = checked.with_context(|| format!("cannot check {}", self.path))?;
            Ok(report(&context.services.problems.of(&path), caveat, &context))
        }))
    }
}

/// Get the errors and warnings in all uncommitted files, and any others known.
#[derive(Deserialize, JsonSchema)]
pub struct GetProblems {}

impl Tool for GetProblems {
    const NAME: &str = "get_problems";
    const KIND: ToolKind = ToolKind::Read;

    fn title(&self) -> String {
        "Check for problems".to_owned()
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let services = &context.services;
        let mut paths: BTreeSet<_> = services.problems().into_iter().map(|it| it.path).collect();
        paths.extend(services.problems.edited());
        if context.project.is_repository() {
            paths.extend(services.git.open_until(&context.cancel)?.uncommitted()?.into_keys());
        }
        let (mut files, mut unknown) = (Vec::new(), Vec::new());
        for path in paths {
            match context.project.resolve(&path).ok().filter(|file| file.is_file()) {
                Some(file) if Syntax::knows(&file) || services.servers.serve(&file) => {
                    files.push(file)
                }
                Some(file) => unknown.push(context.project.display(&file)),
                None => services.problems.set(&path, Vec::new()),
            }
        }
        let unchecked = files.len().saturating_sub(MAX_CHECKED);
        files.truncate(MAX_CHECKED);
        let context = context.clone();
        Ok(Action::later(async move {
            let checks = files.iter().map(|file| check(&context.services, file));
            let results = futures::future::join_all(checks).await;
            let mut notes = BTreeSet::from([format!(
                "Checked {}; get_diagnostics checks any other",
                text::count(results.iter().flatten().count(), "changed file")
            )]);
            notes.extend(results.into_iter().flatten().flatten());
            if !unknown.is_empty() {
                let names = text::one_line(&unknown.join(", "), 200);
                notes.insert(format!(
                    "Not checked, as no parser or trusted language server reads them: {names}"
                ));
            }
            let outcome = report(&context.services.problems(), notes, &context);
            Ok(match unchecked {
                0 => outcome,
                more => outcome.cut(format!("{more} more were not checked. Use get_diagnostics")),
            })
        }))
    }
}

/// Brings the known problems of a file up to date. If only its syntax could be checked, returns a
/// note that says why no language server checked it.
async fn check(services: &Services, path: &ProjectPath) -> Result<Option<String>> {
    let file = path.clone();
    let source = blocking(move || crate::project::read_text(&file)).await?;
    let (why, is_slow) = match services.servers.client(path) {
        Err(why) => (why, false),
        Ok(client) => match timeout(client.timeout, client.check(path, &source)).await {
            Ok(Ok(())) => return Ok(None),
            Ok(Err(why)) => (why, false),
            Err(_) => (anyhow!("{} has not finished checking", client.name), true),
        },
    };
    let errors = syntax_errors(path, source).await.with_context(|| format!("{why:#}"))?;
    services.problems.set_syntax(path, errors, is_slow);
    Ok(Some(format!("Syntax only, by tree-sitter: {why:#}")))
}

async fn syntax_errors(path: &ProjectPath, source: String) -> Result<Vec<Problem>> {
    let path = path.clone();
    blocking(move || Ok(Syntax::parse(&path, &source)?.errors())).await
}

fn report(
    problems: &[Problem],
    notes: impl IntoIterator<Item = String>,
    context: &Context,
) -> Outcome {
    let mut problems: Vec<_> = problems.iter().collect();
    problems.sort_by_key(|problem| problem.severity);
    let rows: Vec<_> = problems.iter().map(|problem| row(problem, &context.project)).collect();
    let summary = text::count(rows.len(), "problem");
    let mut outcome = match rows.len() {
        0 => Outcome::ok("No problems.", summary),
        _ => Outcome::listing(&rows, context.budget / 2, summary, "Fix these, and ask again"),
    };
    outcome.output.extend(notes.into_iter().map(|note| format!("\n[{note}]")));
    outcome
}

fn row(Problem { path, line, severity, message }: &Problem, project: &Project) -> String {
    format!("{}:{line}: {}: {message}", project.display(path), severity.name())
}

/// Checks a file that has just been written, and returns a note for the model on the errors that
/// the write introduced, or on why the check was incomplete.
///
/// A language server is asked first. If it is missing, slow or failing, tree-sitter checks the syntax.
/// What a slow server finds is kept for [`late_errors`].
pub(crate) async fn after_write(services: &Services, write: &Write) -> Option<String> {
    let decode = |bytes: &[u8]| Some(TextFile::decode(bytes)?.text().into_owned());
    let (path, problems) = (&write.path, &services.problems);
    let (before, after) = (write.before.as_deref().and_then(decode), decode(&write.after)?);
    problems.note_edit(path);

    let (mut note, mut is_slow) = (None, false);
    if let Ok(client) = services.servers.client(path) {
        let (name, (sender, receiver)) = (client.name.clone(), oneshot::channel());
        let (path, before, after, problems) =
            (path.clone(), before.clone(), after.clone(), problems.clone());
        tokio::spawn(async move {
            if let Err(Ok(late)) =
                sender.send(client.compare(&path, before.as_deref(), &after).await)
            {
                problems.add_late(late);
            }
        });
        let in_time = timeout(SERVER_TIMEOUT, receiver).await.ok().and_then(Result::ok);
        is_slow = in_time.is_none();
        note = Some(match in_time {
            Some(Ok(errors)) => return describe("New errors", &errors, services),
            Some(Err(failure)) => format!("[Checked for syntax only: {failure:#}]"),
            None => format!("[{name} is still checking. Any new errors come with a later result]"),
        });
    }

    let by_parser = async {
        let new = syntax_errors(path, after).await.ok()?;
        problems.set_syntax(path, new.clone(), is_slow);
        let before = before.filter(|_| !new.is_empty()).unwrap_or_default();
        let errors = code::introduced(syntax_errors(path, before).await.ok()?, new);
        describe("New syntax errors, by tree-sitter", &errors, services)
    };
    let found = timeout(PARSER_TIMEOUT, by_parser).await.ok().flatten();
    found.into_iter().chain(note).reduce(|found, note| format!("{found}\n{note}"))
}

/// A note for the model on the errors that a slow server has found in earlier edits.
pub(crate) fn late_errors(services: &Services) -> Option<String> {
    describe("New errors from your earlier edits", &services.problems.take_late(), services)
}

fn describe(heading: &str, errors: &[Problem], services: &Services) -> Option<String> {
    let mut rows: Vec<_> =
        errors.iter().take(MAX_NEW_ERRORS).map(|error| row(error, &services.project)).collect();
    if errors.len() > rows.len() {
        rows.push(format!("[And {} more: see get_problems]", errors.len() - rows.len()));
    }
    (!rows.is_empty()).then(|| format!("{heading}:\n{}", rows.join("\n")))
}
