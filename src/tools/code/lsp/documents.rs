//! Keeping a server's view of the files true, and knowing when it has checked one.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::client::{Client, Status, uri};
use crate::project::read_text;
use crate::tools::code::changes::Change;
use crate::tools::code::language::extension;
use crate::tools::code::{Problem, Severity};
use crate::util::text;

const MAX_OPEN: usize = 64;
/// A server may report on one change in several messages.
const QUIET: Duration = Duration::from_millis(60);
/// Where no report is sure to come, this much silence after a change is the answer. rust-analyzer
/// never repeats itself, and no server must report on a file because another has changed.
const SILENCE: Duration = Duration::from_millis(600);
const TSSERVER: &str = "typescript.tsserverRequest";

/// The open files, with the text that the server has, least recently shown first.
#[derive(Debug, Default)]
pub(super) struct Documents {
    open: Vec<(PathBuf, String)>,
    version: i64,
    last_change: Option<Instant>,
}

impl Client {
    /// Brings the problems of `path` up to date, as if it held `text`. It may wait for ever.
    pub async fn check(self: &Arc<Self>, path: &Path, text: &str) -> Result<()> {
        self.catch_up(path).await?;
        self.show(path, text);
        self.settle(path).await
    }

    /// Tells the server that `path` holds `text`, if it is ready and does not know that.
    pub fn show(&self, path: &Path, text: &str) {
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

    /// Waits for the server to start, and tells it what commands and people have changed.
    /// The text of `except` is the caller's to give.
    pub(super) async fn catch_up(self: &Arc<Self>, except: &Path) -> Result<()> {
        self.until(|status| status.capabilities.is_some()).await?;
        let (client, except) = (self.clone(), except.to_owned());
        // Once begun this runs to its end, so that no change is noticed and then dropped.
        let tell = move || {
            let changes = client.survey.lock().changes(&client.project);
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
                // It may have become a link that leads out of the project.
                match client.project.resolve(path).ok().and_then(|real| read_text(&real).ok()) {
                    Some(text) => client.show(path, &text),
                    None => client.close(path),
                }
            }
        };
        Ok(tokio::task::spawn_blocking(tell).await?)
    }

    /// Waits until the server has said all that it will of the latest text of `path`.
    pub(super) async fn settle(&self, path: &Path) -> Result<()> {
        if self.has_command(TSSERVER) {
            return self.ask_tsserver(path).await;
        }
        let mut news = self.status.subscribe();
        let is_sure =
            |status: &Status| status.loaded.is_none() && status.unchecked.contains_key(path);
        let report_is_due = is_sure(&news.borrow());
        loop {
            self.until(|status| status.is_idle() && !is_sure(status)).await?;
            news.mark_unchanged();
            let changed = self.documents.lock().last_change.filter(|_| !report_is_due);
            let pause = changed.map_or(QUIET, |at| SILENCE.saturating_sub(at.elapsed()).max(QUIET));
            if tokio::time::timeout(pause, news.changed()).await.is_err() {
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

    /// typescript-language-server reports in unversioned parts, with no sign of which is the last.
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
