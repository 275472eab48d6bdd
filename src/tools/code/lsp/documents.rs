//! Keeping a language server's copies of the files up to date, and waiting for its diagnostics.
//!
//! A server pushes diagnostics when it likes, and never says that it has finished.
//! [`Client::wait_for_diagnostics`] holds the rule for when to stop waiting.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::client::{Client, Status, uri};
use crate::project::read_text;
use crate::protocol::{Problem, Severity};
use crate::tools::code::changes::Change;
use crate::tools::code::introduced;
use crate::tools::code::language::extension;
use crate::util::text;

const MAX_OPEN: usize = 64;
/// How long to wait for a further report, as a server may report on one change in several messages.
const DEBOUNCE: Duration = Duration::from_millis(60);
/// How long after a change to wait for a report that may never come. rust-analyzer does not repeat
/// unchanged diagnostics, and no server has to report on one file because another has changed.
const NO_REPORT_TIMEOUT: Duration = Duration::from_millis(600);
/// The command by which typescript-language-server passes a request on to `tsserver`.
const TSSERVER: &str = "typescript.tsserverRequest";

/// The files that are open in the server.
#[derive(Debug, Default)]
pub(super) struct Documents {
    /// Each file with the text that the server has, the least recently used first.
    open: Vec<(PathBuf, String)>,
    /// The version of the latest text that was sent. One counter serves all files.
    version: i64,
    last_change: Option<Instant>,
}

impl Client {
    /// Brings the problems of `path` up to date, as if the file held `text`. This may wait for
    /// ever, so the caller must set a timeout.
    pub async fn check(self: &Arc<Self>, path: &Path, text: &str) -> Result<()> {
        let _reading = self.comparing.read().await;
        self.show_and_wait(path, text).await
    }

    /// The errors, in any file, that appear when `path` changes from `before` to `after`. Comparisons
    /// take turns, so that each has its own baseline however slow the server is.
    pub async fn compare(
        self: &Arc<Self>,
        path: &Path,
        before: Option<&str>,
        after: &str,
    ) -> Result<Vec<Problem>> {
        let _writing = self.comparing.write().await;
        let compare = async {
            if let Some(before) = before {
                self.show_and_wait(path, before).await?;
            }
            // A file on which the server has yet to report has no baseline.
            let (baseline, unknown) = (self.problems.all(), self.status.borrow().unchecked.clone());
            self.show_and_wait(path, after).await?;
            let mut errors = introduced(baseline, self.problems.all());
            errors.retain(|error| error.path == path || !unknown.contains_key(&error.path));
            Ok(errors)
        };
        tokio::time::timeout(self.timeout, compare).await.unwrap_or_else(|_| {
            self.show(path, after);
            bail!("{} has not finished checking", self.name)
        })
    }

    async fn show_and_wait(self: &Arc<Self>, path: &Path, text: &str) -> Result<()> {
        self.sync_from_disk(path).await?;
        self.show(path, text);
        self.wait_for_diagnostics(path).await
    }

    /// Sends `text` as the content of `path`, unless the server has that text or is not
    /// initialised.
    pub(super) fn show(&self, path: &Path, text: &str) {
        if self.status.borrow().capabilities.is_none() {
            return;
        }
        let mut documents = self.documents.lock();
        let place = documents.open.iter().position(|(open, _)| open == path);
        let old = place.map(|place| documents.open.remove(place).1);
        documents.open.push((path.to_owned(), text.to_owned()));
        if old.as_deref() == Some(text) {
            return;
        }
        documents.version += 1;
        documents.last_change = Some(Instant::now());
        let (uri, version) = (uri(path), documents.version);
        self.status.send_modify(|status| _ = status.unchecked.insert(path.to_owned(), version));
        if old.is_some() {
            let document = json!({ "uri": uri, "version": version });
            let change = json!({ "textDocument": document, "contentChanges": [{ "text": text }] });
            self.notify("textDocument/didChange", change);
            self.notify("textDocument/didSave", json!({ "textDocument": { "uri": uri } }));
        } else {
            let language = language_id(path);
            let document =
                json!({ "uri": uri, "languageId": language, "version": version, "text": text });
            self.notify("textDocument/didOpen", json!({ "textDocument": document }));
        }
        if documents.open.len() > MAX_OPEN {
            let oldest = documents.open[0].0.clone();
            drop(documents);
            self.close(&oldest);
        }
    }

    fn close(&self, path: &Path) {
        self.documents.lock().open.retain(|(open, _)| open != path);
        self.status.send_modify(|status| _ = status.unchecked.remove(path));
        self.notify("textDocument/didClose", json!({ "textDocument": { "uri": uri(path) } }));
        self.problems.set(path, Vec::new());
    }

    /// Waits for the server to start, and sends it the changes that were made on disk since the
    /// last call. The text of `except` is not sent, because the caller sends its own.
    pub(super) async fn sync_from_disk(self: &Arc<Self>, except: &Path) -> Result<()> {
        self.wait_until(|status| status.capabilities.is_some()).await?;
        let (client, except) = (self.clone(), except.to_owned());
        // A blocking task runs to its end even if the caller is cancelled, so a change that the
        // tracker has reported is never lost.
        let send_changes = move || {
            let changes = client.tracker.lock().changes(&client.project);
            let event = |(path, change): &(PathBuf, Change)| {
                let kind = match change {
                    Change::Created => 1,
                    Change::Modified => 2,
                    Change::Deleted => 3,
                };
                json!({ "uri": uri(path), "type": kind })
            };
            if changes.iter().any(|(path, _)| *path != except) {
                client.documents.lock().last_change = Some(Instant::now());
            }
            if !changes.is_empty() {
                let events: Vec<_> = changes.iter().map(event).collect();
                client.notify("workspace/didChangeWatchedFiles", json!({ "changes": events }));
            }
            let open: Vec<_> = client.documents.lock().open.iter().map(|it| it.0.clone()).collect();
            for path in open.iter().filter(|&path| *path != except) {
                // The path is resolved again, as it may have become a link out of the project.
                match client.project.resolve(path).ok().and_then(|real| read_text(&real).ok()) {
                    Some(text) => client.show(path, &text),
                    None => client.close(path),
                }
            }
        };
        Ok(tokio::task::spawn_blocking(send_changes).await?)
    }

    /// Waits until the server seems to have sent all its diagnostics for the latest text of `path`.
    ///
    /// The server must be idle, and must have sent the report that it owes on a new text. It must
    /// then stay silent for [`DEBOUNCE`]. If it owed no report, the wait also lasts until
    /// [`NO_REPORT_TIMEOUT`] after the last change.
    pub(super) async fn wait_for_diagnostics(&self, path: &Path) -> Result<()> {
        if self.has_command(TSSERVER) {
            return self.ask_tsserver(path).await;
        }
        let mut updates = self.status.subscribe();
        // A server that reports on its loading is taken for rust-analyzer, which may send nothing.
        let owes_report =
            |status: &Status| status.loaded.is_none() && status.unchecked.contains_key(path);
        let report_is_due = owes_report(&updates.borrow());
        loop {
            self.wait_until(|status| status.is_idle() && !owes_report(status)).await?;
            updates.mark_unchanged();
            let changed = self.documents.lock().last_change.filter(|_| !report_is_due);
            let pause = changed.map_or(DEBOUNCE, |at| {
                NO_REPORT_TIMEOUT.saturating_sub(at.elapsed()).max(DEBOUNCE)
            });
            if tokio::time::timeout(pause, updates.changed()).await.is_err() {
                return Ok(());
            }
        }
    }

    fn has_command(&self, name: &str) -> bool {
        let status = self.status.borrow();
        let commands = status.capabilities.as_ref().map(|it| &it["executeCommandProvider"]);
        let commands = commands.and_then(|provider| provider["commands"].as_array());
        commands.is_some_and(|commands| commands.iter().any(|command| command == name))
    }

    /// Requests the diagnostics of `path` from `tsserver`. The ones that typescript-language-server
    /// pushes come in parts, with no version and no sign of which part is the last.
    async fn ask_tsserver(&self, path: &Path) -> Result<()> {
        let problem = |found: &Value| {
            let severity = match found["category"].as_str()? {
                "error" => Severity::Error,
                "warning" => Severity::Warning,
                _ => return None,
            };
            let line = found["start"]["line"].as_u64()? as usize;
            let message = text::one_line(found["text"].as_str()?, 400);
            Some(Problem { path: path.to_owned(), line, severity, message })
        };
        let mut problems = Vec::new();
        for kind in ["syntacticDiagnosticsSync", "semanticDiagnosticsSync"] {
            let call = json!({ "command": TSSERVER, "arguments": [kind, { "file": uri(path) }] });
            let answer = self.request("workspace/executeCommand", call).await?;
            problems.extend(answer["body"].as_array().into_iter().flatten().filter_map(problem));
        }
        self.problems.set(path, problems);
        Ok(())
    }
}

fn language_id(path: &Path) -> &str {
    match extension(path) {
        "rs" => "rust",
        "py" | "pyi" => "python",
        "ts" | "mts" | "cts" => "typescript",
        "tsx" => "typescriptreact",
        "js" | "mjs" | "cjs" => "javascript",
        "jsx" => "javascriptreact",
        "cc" | "cxx" | "h" | "hh" | "hpp" | "hxx" => "cpp",
        "sh" | "bash" => "shellscript",
        "rb" => "ruby",
        "cs" => "csharp",
        "kt" => "kotlin",
        other => other,
    }
}
