//! One running server: requests and their answers, and what it says unasked.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use super::documents::Documents;
use super::framing;
use crate::process::StdioChild;
use crate::project::Project;
use crate::tools::code::changes::ChangeTracker;
use crate::tools::code::{Problem, Problems, Severity};
use crate::util::text;

/// What a server answers when its state changed under a request.
const CONTENT_MODIFIED: i64 = -32801;
/// How long a lookup waits for a file to be checked. Some servers never report.
const SETTLE_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Client {
    pub name: String,
    /// How long one answer may take.
    pub timeout: Duration,
    pub(super) project: Arc<Project>,
    pub(super) problems: Arc<Problems>,
    pub(super) status: watch::Sender<Status>,
    pub(super) documents: Mutex<Documents>,
    pub(super) survey: Mutex<ChangeTracker>,
    outbox: mpsc::Sender<Value>,
    last_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
}

#[derive(Debug, Default)]
pub(super) struct Status {
    /// Set once it is initialized.
    pub capabilities: Option<Value>,
    /// Why it is no longer in use: "ended (exit code 1)".
    failure: Option<String>,
    /// The tokens of the work that it reports progress on.
    working: HashSet<String>,
    /// Whether it has loaded the project, if it is a server that says so.
    pub loaded: Option<bool>,
    /// The open files whose latest text it has not yet reported on.
    pub unchecked: HashMap<PathBuf, i64>,
}

impl Status {
    pub fn is_idle(&self) -> bool {
        self.working.is_empty() && self.loaded != Some(false)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    Definition,
    References,
}

/// A file, and a line in it from 1.
pub type Location = (PathBuf, usize);

impl Client {
    pub(super) fn start(
        name: &str,
        peer: StdioChild,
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
            survey: Mutex::default(),
            outbox,
            last_id: AtomicU64::new(0),
            waiting: Mutex::default(),
        });
        tokio::spawn(client.clone().attend(peer, queued));
        client
    }

    pub(super) fn failure(&self) -> Option<String> {
        self.status.borrow().failure.clone()
    }

    fn fail(&self, reason: String) {
        self.status.send_modify(|status| _ = status.failure.get_or_insert(reason));
    }

    async fn attend(self: Arc<Self>, peer: StdioChild, mut queued: mpsc::Receiver<Value>) {
        let (job, mut input, mut output) =
            (peer.job, peer.input, tokio::io::BufReader::new(peer.output));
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
        // A server's pipes break as it dies, and its last words say more than that does.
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
            _ = self.until(|_| false) => {}
        }
        job.stop().await;
    }

    async fn initialize(self: &Arc<Self>) -> Result<()> {
        let folder = |root: &PathBuf| json!({ "uri": uri(root), "name": root.to_string_lossy() });
        let mut parameters = json!({
            // In a sandbox the server could not see our process, and would take it for dead.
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
            // Left alone it downloads type packages, and answers from one file while it loads.
            parameters["initializationOptions"] = json!({
                "disableAutomaticTypingAcquisition": true,
                "tsserver": { "useSyntaxServer": "never" },
            });
        }
        // Later changes are told against this first look.
        let client = self.clone();
        tokio::task::spawn_blocking(move || client.survey.lock().changes(&client.project)).await?;
        let answer = self.request("initialize", parameters).await?;
        self.notify("initialized", json!({}));
        self.status.send_modify(|status| {
            status.capabilities = Some(answer["capabilities"].clone());
            // It says so only a moment later, and answers nothing useful until it has loaded.
            if answer["serverInfo"]["name"] == "rust-analyzer" {
                status.loaded.get_or_insert(false);
            }
        });
        Ok(())
    }

    /// Waits until `holds`, or until the server has failed.
    pub(super) async fn until(&self, holds: impl Fn(&Status) -> bool) -> Result<()> {
        let mut status = self.status.subscribe();
        match &status.wait_for(|status| status.failure.is_some() || holds(status)).await?.failure {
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

    /// A server that gives no answer in time is ended.
    pub(super) async fn request(&self, method: &str, parameters: Value) -> Result<Value> {
        for _ in 0..3 {
            let id = self.last_id.fetch_add(1, Ordering::Relaxed);
            let (sender, answer) = oneshot::channel();
            self.waiting.lock().retain(|_, waiter| !waiter.is_closed());
            self.waiting.lock().insert(id, sender);
            self.send(json!({ "id": id, "method": method, "params": parameters }));
            let watchdog = async {
                if timeout(self.timeout, self.until(|_| false)).await.is_err() {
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
            (Some("textDocument/publishDiagnostics"), _) => self.take_diagnostics(parameters),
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

    fn take_diagnostics(&self, report: &Value) {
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

    /// `column` counts UTF-16 units from 0, and `line` counts from 1.
    pub async fn look_up(
        self: &Arc<Self>,
        lookup: Lookup,
        file: &Path,
        text: &str,
        (line_number, column): (usize, usize),
    ) -> Result<Vec<Location>> {
        self.catch_up(file).await?;
        self.show(file, text);
        // A server that is still loading answers from the part that it has.
        let loaded = timeout(self.timeout, self.until(|status| status.loaded != Some(false))).await;
        loaded.map_err(|_| anyhow!("{} is still loading", self.name))??;
        timeout(SETTLE_WAIT, self.settle(file)).await.unwrap_or(Ok(()))?;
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
