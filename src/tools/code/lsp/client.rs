//! The client of one running language server.
//!
//! A task, [`Client::run`], owns the process and its pipes. Callers queue messages for that task,
//! and wait either for an answer or for a change in the shared [`Status`]. Every wait ends when the
//! server fails. `documents.rs` keeps the server's copies of the files up to date.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::sync::{RwLock, mpsc, oneshot, watch};
use tokio::time::timeout;

use super::documents::Documents;
use super::framing;
use crate::process::StdioChild;
use crate::project::Project;
use crate::protocol::{Problem, Severity};
use crate::tools::code::Problems;
use crate::tools::code::changes::ChangeTracker;
use crate::util::text;

/// The error code for a request that a change made out of date. Such a request is sent again.
const CONTENT_MODIFIED: i64 = -32801;
/// How long a lookup waits for its file to be checked, as some servers never report diagnostics.
const DIAGNOSTICS_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to one process of a language server. Once it has failed, it stays failed.
#[derive(Debug)]
pub struct Client {
    pub name: String,
    /// How long one answer may take.
    pub timeout: Duration,
    pub(super) project: Arc<Project>,
    pub(super) problems: Arc<Problems>,
    pub(super) status: watch::Sender<Status>,
    pub(super) documents: Mutex<Documents>,
    /// Finds the changes on disk that the server has not been sent.
    pub(super) tracker: Mutex<ChangeTracker>,
    /// Held for writing while the server is shown a file's old text, and for reading by the queries
    /// that this would mislead.
    pub(super) comparing: RwLock<()>,
    outbox: mpsc::Sender<Value>,
    last_id: AtomicU64,
    /// Where to deliver the answer to each open request, by the request's id.
    waiting: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
}

/// What is known of the server's state.
#[derive(Debug, Default)]
pub(super) struct Status {
    /// The server's capabilities, or `None` until it has answered `initialize`.
    pub capabilities: Option<Value>,
    /// Why the server is out of use, worded to follow its name: "ended (exit code 1)".
    failure: Option<String>,
    /// The progress tokens of the work that the server has begun and not ended.
    working: HashSet<String>,
    /// Whether the server has loaded the project, or `None` for a server that does not report that.
    pub loaded: Option<bool>,
    /// The open files whose latest text has no diagnostics yet, each with the version of that text.
    pub unchecked: HashMap<PathBuf, i64>,
}

impl Status {
    pub fn is_idle(&self) -> bool {
        self.working.is_empty() && self.loaded != Some(false)
    }
}

/// What to ask a server about a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    Definition,
    References,
}

/// A file, and a line in it counted from 1.
pub type Location = (PathBuf, usize);

impl Client {
    /// Returns at once, and initialises the server in the background.
    pub(super) fn start(
        name: &str,
        child: StdioChild,
        timeout: Duration,
        project: Arc<Project>,
        problems: Arc<Problems>,
    ) -> Arc<Self> {
        let (outbox, queued) = mpsc::channel(256);
        let client = Arc::new(Self {
            name: name.to_owned(),
            timeout,
            project,
            problems,
            status: watch::Sender::default(),
            documents: Mutex::default(),
            tracker: Mutex::default(),
            comparing: RwLock::default(),
            outbox,
            last_id: AtomicU64::new(0),
            waiting: Mutex::default(),
        });
        tokio::spawn(client.clone().run(child, queued));
        client
    }

    pub(super) fn failure(&self) -> Option<String> {
        self.status.borrow().failure.clone()
    }

    /// Puts the server out of use, which makes [`Self::run`] stop it. The first reason is kept.
    fn fail(&self, reason: String) {
        self.status.send_modify(|status| _ = status.failure.get_or_insert(reason));
    }

    /// Initialises the server and carries its messages until it fails, and then stops its process.
    async fn run(self: Arc<Self>, child: StdioChild, mut queued: mpsc::Receiver<Value>) {
        let (job, mut input, mut output) =
            (child.job, child.input, tokio::io::BufReader::new(child.output));
        let writing = async {
            while let Some(message) = queued.recv().await {
                framing::write(&mut input, &message).await?;
            }
            anyhow::Ok(())
        };
        let reading = async {
            loop {
                match framing::read(&mut output).await {
                    Ok(message) => self.receive(message),
                    Err(error) => return error,
                }
            }
        };
        // A server's pipes break as it dies. The pause lets its exit be reported instead, because
        // its last output explains more than a broken pipe does.
        let broken = async {
            let reason = tokio::select! {
                error = reading => format!("does not speak the protocol: {error}"),
                Err(error) = writing => format!("cannot be written to: {error}"),
            };
            tokio::time::sleep(Duration::from_millis(500)).await;
            reason
        };
        tokio::select! {
            exit = job.exited() => {
                let said = text::one_line(&job.latest_output(300), 300);
                self.fail(format!("ended ({exit}) {said}").trim_end().to_owned());
            }
            reason = broken => self.fail(reason),
            Err(error) = self.initialize() => self.fail(format!("did not start: {error}")),
            _ = self.wait_until(|_| false) => {}
        }
        job.stop().await;
    }

    async fn initialize(self: &Arc<Self>) -> Result<()> {
        let folder = |root: &PathBuf| json!({ "uri": uri(root), "name": root.to_string_lossy() });
        let mut parameters = json!({
            // A sandboxed server cannot see Belay's process, and would conclude that it had died.
            "processId": null,
            "clientInfo": { "name": "belay" },
            "rootUri": uri(self.project.root()),
            "workspaceFolders": self.project.roots().iter().map(folder).collect::<Vec<_>>(),
            "capabilities": {
                "textDocument": {
                    "synchronization": { "didSave": true },
                    "publishDiagnostics": { "versionSupport": true },
                },
                "window": { "workDoneProgress": true },
                "experimental": { "serverStatusNotification": true },
            },
        });
        if self.name == "typescript" {
            // By default this server downloads type packages, and answers from a single file while
            // it is loading the project.
            parameters["initializationOptions"] = json!({
                "disableAutomaticTypingAcquisition": true,
                "tsserver": { "useSyntaxServer": "never" },
            });
        }
        // The tracker's first scan is the baseline against which later changes are found.
        let client = self.clone();
        tokio::task::spawn_blocking(move || client.tracker.lock().changes(&client.project)).await?;
        let answer = self.request("initialize", parameters).await?;
        self.notify("initialized", json!({}));
        self.status.send_modify(|status| {
            status.capabilities = Some(answer["capabilities"].clone());
            // rust-analyzer answers nothing useful until it has loaded the project, but it reports
            // that it is loading only a moment after this answer.
            if answer["serverInfo"]["name"] == "rust-analyzer" {
                status.loaded.get_or_insert(false);
            }
        });
        Ok(())
    }

    /// Waits until `condition` holds. Returns an error if the server fails first.
    pub(super) async fn wait_until(&self, condition: impl Fn(&Status) -> bool) -> Result<()> {
        let mut status = self.status.subscribe();
        let is_over = |status: &Status| status.failure.is_some() || condition(status);
        match &status.wait_for(is_over).await?.failure {
            Some(failure) => bail!("{} {failure}", self.name),
            None => Ok(()),
        }
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        if self.outbox.try_send(message).is_err() {
            self.fail("stopped reading".to_owned());
        }
    }

    pub(super) fn notify(&self, method: &str, parameters: Value) {
        self.send(json!({ "method": method, "params": parameters }));
    }

    /// Sends a request and waits for its result. A server that does not answer in time is stopped.
    pub(super) async fn request(&self, method: &str, parameters: Value) -> Result<Value> {
        for _ in 0..3 {
            let id = self.last_id.fetch_add(1, Ordering::Relaxed);
            let (sender, answer) = oneshot::channel();
            self.waiting.lock().retain(|_, waiter| !waiter.is_closed());
            self.waiting.lock().insert(id, sender);
            self.send(json!({ "id": id, "method": method, "params": parameters }));
            let watchdog = async {
                if timeout(self.timeout, self.wait_until(|_| false)).await.is_err() {
                    self.fail(format!("gave no answer in {} s", self.timeout.as_secs()));
                }
            };
            let mut answer = tokio::select! {
                answer = answer => answer?,
                () = watchdog => bail!("{} {}", self.name, self.failure().unwrap_or_default()),
            };
            match answer["error"]["message"].as_str() {
                None => return Ok(answer["result"].take()),
                Some(_) if answer["error"]["code"] == CONTENT_MODIFIED => {}
                Some(said) => bail!("{} answered: {}", self.name, text::one_line(said, 300)),
            }
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        Err(anyhow!("{} is still loading", self.name))
    }

    /// Handles one message from the server: an answer, a request or a notification.
    fn receive(&self, message: Value) {
        let parameters = &message["params"];
        match (message["method"].as_str(), message.get("id")) {
            (None, Some(id)) => {
                if let Some(waiter) = id.as_u64().and_then(|id| self.waiting.lock().remove(&id)) {
                    _ = waiter.send(message);
                }
            }
            (Some(method), Some(id)) => {
                let result = match method {
                    "workspace/configuration" => {
                        vec![Value::Null; parameters["items"].as_array().map_or(0, Vec::len)].into()
                    }
                    "workspace/applyEdit" => json!({ "applied": false }),
                    _ => Value::Null,
                };
                self.send(json!({ "id": id, "result": result }));
            }
            (Some("textDocument/publishDiagnostics"), _) => self.record_diagnostics(parameters),
            (Some("$/progress"), _) => self.status.send_modify(|status| {
                let token = parameters["token"].to_string();
                match parameters["value"]["kind"].as_str() {
                    Some("begin") if status.working.len() < 100 => _ = status.working.insert(token),
                    Some("end") => _ = status.working.remove(&token),
                    _ => {}
                }
            }),
            (Some("experimental/serverStatus"), _) => {
                self.status.send_modify(|status| status.loaded = parameters["quiescent"].as_bool());
            }
            _ => {}
        }
    }

    /// Stores the diagnostics of a file in the project, unless they are for an older text than the
    /// one that is awaited.
    fn record_diagnostics(&self, report: &Value) {
        let Some(path) = path(&report["uri"]).and_then(|path| self.project.resolve(path).ok())
        else {
            return;
        };
        let awaited = self.status.borrow().unchecked.get(&*path).copied();
        if report["version"].as_i64().zip(awaited).is_some_and(|(said, latest)| said < latest) {
            return;
        }
        let problem = |diagnostic: &Value| {
            let severity = match diagnostic["severity"].as_u64() {
                None | Some(1) => Severity::Error,
                Some(2) => Severity::Warning,
                _ => return None,
            };
            let line = line(&diagnostic["range"])?;
            let message = text::one_line(diagnostic["message"].as_str()?, 400);
            Some(Problem { path: path.to_path_buf(), line, severity, message })
        };
        let diagnostics = report["diagnostics"].as_array().into_iter().flatten();
        self.problems.set(&path, diagnostics.filter_map(problem).collect());
        self.status.send_modify(|status| _ = status.unchecked.remove(&*path));
    }

    /// Asks for the definition of, or the references to, the name at a position in `text`. Finding
    /// nothing is an error.
    ///
    /// `line_number` counts from 1, and `column` counts UTF-16 units from 0.
    pub async fn look_up(
        self: &Arc<Self>,
        lookup: Lookup,
        file: &Path,
        text: &str,
        (line_number, column): (usize, usize),
    ) -> Result<Vec<Location>> {
        let still_checking = |_| anyhow!("{} is still checking", self.name);
        let _reading =
            timeout(self.timeout, self.comparing.read()).await.map_err(still_checking)?;
        self.sync_from_disk(file).await?;
        self.show(file, text);
        // A server that is still loading would answer from only part of the project.
        let loaded =
            timeout(self.timeout, self.wait_until(|status| status.loaded != Some(false))).await;
        loaded.map_err(|_| anyhow!("{} is still loading", self.name))??;
        timeout(DIAGNOSTICS_TIMEOUT, self.wait_for_diagnostics(file)).await.unwrap_or(Ok(()))?;
        let mut parameters = json!({
            "textDocument": { "uri": uri(file) },
            "position": { "line": line_number - 1, "character": column },
        });
        let method = match lookup {
            Lookup::Definition => "textDocument/definition",
            Lookup::References => {
                parameters["context"] = json!({ "includeDeclaration": true });
                "textDocument/references"
            }
        };
        let found = match self.request(method, parameters).await? {
            Value::Array(found) => found,
            Value::Null => Vec::new(),
            one => vec![one],
        };
        let location = |found: &Value| Some((path(&found["uri"])?, line(&found["range"])?));
        let mut locations: Vec<_> = found.iter().filter_map(location).collect();
        locations.sort();
        locations.dedup();
        let known = Some(locations).filter(|locations| !locations.is_empty());
        known.with_context(|| format!("{} found nothing", self.name))
    }
}

pub(super) fn uri(path: &Path) -> String {
    Url::from_file_path(path).map(String::from).unwrap_or_default()
}

fn path(uri: &Value) -> Option<PathBuf> {
    Url::parse(uri.as_str()?).ok()?.to_file_path().ok()
}

fn line(range: &Value) -> Option<usize> {
    usize::try_from(range["start"]["line"].as_u64()?).ok()?.checked_add(1)
}
