//! Running an external agent's process: starting it, exchanging lines of JSON with it, and stopping
//! it.

use std::time::Duration;

use futures::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::{
    AgentProtocol, ExternalAgent, Launch, Order, Outbox, PermissionRequest, Start, Task, Update,
};
use crate::git::DraftRequest;
use crate::process::{Job, Jobs, Meter, StdioChild};
use crate::protocol::{Failure, FailureKind, ModelOption, Usage};
use crate::util::text;

/// The most bytes of a draft's material that are sent to the agent.
const MAX_MATERIAL: usize = 100 << 10;
/// The most bytes in one message from the agent.
const MAX_LINE: usize = 64 << 20;
/// How many seconds the agent may be silent during a turn, unless its settings say otherwise.
const IDLE_TIMEOUT: u32 = 600;
/// The most seconds that the agent may be silent before it has opened a session.
const STARTUP_TIMEOUT: u32 = 60;
/// How many seconds Belay waits for a message that it can do without.
const OPTIONAL_TIMEOUT: u32 = 5;
/// How long the agent gets to end its turn, and then to exit, before it is killed.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// The process of an external agent, which holds one session. Dropping this stops the process.
pub struct AgentProcess {
    pub agent: ExternalAgent,
    pub read_only: bool,
    /// The agent's id of its session, once the session is open.
    pub id: Option<String>,
    protocol: Box<dyn AgentProtocol>,
    out: Outbox,
    job: Job,
    /// The agent's standard input. `None` once the process has been closed.
    input: Option<Sender>,
    output: FramedRead<Receiver, AnyDelimiterCodec>,
    /// Whether a turn is under way.
    is_working: bool,
    /// Keeps the temporary files that the agent was started with from being deleted.
    _launch: Launch,
}

impl AgentProcess {
    /// Starts the process. The session is opened by the first [`Self::prompt`].
    pub fn start(agent: ExternalAgent, start: Start, jobs: &Jobs) -> Result<Self, Failure> {
        let read_only = start.read_only;
        let mut launch = Launch::new(start.folder.clone(), agent.environment(jobs.environment()));
        (agent.preset.prepare)(&mut launch).map_err(|error| {
            let message = format!("Cannot start {}: {error:#}.", agent.name);
            Failure::permanent(FailureKind::Config, message)
        })?;
        let protocol = (agent.preset.open)(&agent, start, &launch);
        let argv = agent.command(&[protocol.arguments(), launch.arguments.clone()].concat());
        let environment: Vec<_> = launch.environment.clone().into_iter().collect();
        let StdioChild { job, input, output } =
            jobs.start_stdio_child(argv, &launch.folder, &environment).map_err(|error| {
                let (name, program) = (&agent.name, agent.program.display());
                let message =
                    format!("Cannot start {name} ({program}): {error}. Install it again.");
                Failure::permanent(FailureKind::Config, message)
            })?;
        tracing::info!(agent = agent.name, program = ?agent.program, read_only, "external agent started");
        let lines = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE);
        let (input, output, out) = (Some(input), FramedRead::new(output, lines), Outbox::default());
        Ok(Self {
            agent,
            read_only,
            id: None,
            protocol,
            out,
            job,
            input,
            output,
            is_working: false,
            _launch: launch,
        })
    }

    /// Counts what the agent and its commands write from now on.
    pub fn meter(&self) -> Meter {
        Meter::of(&self.job)
    }

    pub fn is_alive(&self) -> bool {
        self.input.is_some() && self.job.ended().is_none()
    }

    /// Queues `task` as a new turn. Nothing is sent until [`Self::next`] is awaited.
    pub fn prompt(&mut self, mut task: Task) {
        // An agent would take a prompt that starts with `/`, `!` or `$` for one of its own
        // commands, which may run a shell or attach files.
        let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}';
        if task.text.trim_start_matches(is_blank).starts_with(['/', '!', '$']) {
            task.text.insert_str(0, "The task:\n");
        }
        self.begin(Order::Task(task));
    }

    /// Queues the order to summarise the session, which runs like a turn.
    pub fn compact(&mut self, focus: Option<String>) {
        self.begin(Order::Compact(focus));
    }

    fn begin(&mut self, order: Order) {
        self.is_working = true;
        self.protocol.begin(order, &mut self.out);
    }

    /// Has the next turns use `model`. Returns false if this process cannot.
    pub fn set_model(&mut self, model: Option<&str>) -> bool {
        let current = &mut self.agent.settings.model;
        let can =
            current.as_deref() == model || model.is_some_and(|it| self.protocol.set_model(it));
        if can {
            *current = model.map(String::from);
        }
        can
    }

    /// Whether the process may be kept between turns.
    pub fn can_idle(&self) -> bool {
        self.protocol.can_idle()
    }

    /// Queues a no to `request`, which Belay has carried out itself, as `report` says.
    pub fn answer_done(&mut self, request: &PermissionRequest, report: &str) {
        self.protocol.answer_done(request, report, &mut self.out);
    }

    /// Queues the answer to `request`. `refusal` is the reason for refusing it, or `None` to allow
    /// it.
    pub fn answer(&mut self, request: &PermissionRequest, refusal: Option<&str>) {
        self.protocol.answer(request, refusal, &mut self.out);
    }

    /// Whether the words of a refusal reach the agent's model.
    pub fn passes_reasons(&self) -> bool {
        self.protocol.passes_reasons()
    }

    /// Sends what is queued, and waits for the agent's next update. This is cancel safe.
    ///
    /// A long silence ends the turn with a timeout, unless `is_running_call` is set: a tool may
    /// take any time.
    pub async fn next(&mut self, is_running_call: bool) -> Update {
        let update = loop {
            if let Some(update) = self.out.updates.pop_front() {
                break update;
            }
            let mut seconds = self.agent.settings.timeout.map_or(IDLE_TIMEOUT, Into::into);
            if self.id.is_none() {
                seconds = seconds.min(STARTUP_TIMEOUT);
            }
            let is_optional = self.protocol.awaits_optional();
            if is_optional {
                seconds = OPTIONAL_TIMEOUT;
            }
            match timeout(Duration::from_secs(seconds.into()), self.exchange()).await {
                Ok(Ok(())) => {}
                Ok(Err(failure)) => break Update::Ended(Err(failure)),
                Err(_) if is_optional => self.protocol.stop_waiting(&mut self.out),
                Err(_) if is_running_call => {}
                Err(_) => {
                    let why = format!("it said nothing for {seconds} s");
                    break Update::Ended(Err(Failure::permanent(FailureKind::Timeout, why)));
                }
            }
        };
        match update {
            Update::Opened(id) => Update::Opened(self.id.insert(id).clone()),
            // Retrying cannot fix a failed login, so the turn ends at once.
            Update::Retrying(failure) if failure.kind == FailureKind::Auth => {
                Update::Ended(Err(self.explain(failure)))
            }
            Update::Retrying(failure) => Update::Retrying(self.explain(failure)),
            Update::Ended(ending) => {
                self.is_working = false;
                Update::Ended(ending.map_err(|failure| self.explain(failure)))
            }
            other => other,
        }
    }

    /// Writes some of what is unsent, or reads one line.
    async fn exchange(&mut self) -> Result<(), Failure> {
        let Self { input, output, out, job, .. } = self;
        let write = async {
            match input {
                Some(input) if !out.unsent.is_empty() => input.write(&out.unsent).await,
                _ => std::future::pending().await,
            }
        };
        // A child of the agent may hold the pipe open, so the agent's exit also ends the read.
        let gone = async {
            job.exited().await;
            tokio::time::sleep(GRACE_PERIOD).await;
        };
        let line = tokio::select! {
            written = write => {
                out.unsent.drain(..written.unwrap_or(out.unsent.len()));
                return Ok(());
            }
            line = output.next() => line,
            () = gone => None,
        };
        let why = match line {
            Some(Ok(line)) => {
                match serde_json::from_slice(&line) {
                    Ok(message @ serde_json::Value::Object(_)) => self.protocol.read(&message, out),
                    _ if line.trim_ascii().is_empty() => {}
                    _ => out.tell(Update::Unknown(String::from_utf8_lossy(&line).into_owned())),
                }
                return Ok(());
            }
            Some(Err(error)) => format!("its output cannot be read: {error}"),
            None => match timeout(GRACE_PERIOD, job.over()).await {
                Ok(exit) => format!("it ended early ({exit}). {}", job.latest_output(600)),
                Err(_) => "it closed its output".to_owned(),
            },
        };
        Err(Failure::permanent(
            FailureKind::Config,
            format!("{}. {}", trim_full_stop(&why), self.agent.how_to_update()),
        ))
    }

    /// Adds the agent's name and advice on a fix to `failure`, and hides the account's key.
    fn explain(&self, failure: Failure) -> Failure {
        let ExternalAgent { name, key, .. } = &self.agent;
        let fix = match failure.kind {
            FailureKind::Auth => format!(" {}.", self.agent.how_to_log_in()),
            FailureKind::RateLimit => " Wait, or use another account or agent.".to_owned(),
            FailureKind::Timeout => {
                let table = name.split(':').next().unwrap_or_default();
                format!(" Check that it works by itself, or raise `agents.{table}.timeout`.")
            }
            _ => String::new(),
        };
        let why = crate::secrets::hide_key(key.as_ref(), failure.message);
        Failure::permanent(
            failure.kind,
            format!("{name}: {}.{fix}", trim_full_stop(&text::ellipsize(&why, 2000))),
        )
    }

    /// Stops the turn and the process. The agent first gets a moment to save its session.
    pub async fn close(&mut self) {
        if self.is_working && self.id.is_some() {
            self.protocol.interrupt(&mut self.out);
            let ended = async {
                while self.is_working {
                    if let Update::Ask(request) = self.next(true).await {
                        self.answer(&request, Some("The user stopped the turn."));
                    }
                }
            };
            _ = timeout(GRACE_PERIOD, ended).await;
        }
        if self.input.take().is_some() && self.id.is_some() {
            _ = timeout(GRACE_PERIOD, self.job.exited()).await;
        }
        self.job.stop().await;
    }

    /// Asks the agent for its models, and then closes the process. `wanted` is a name that the agent
    /// should add to them if it takes it.
    pub async fn list_models(mut self, wanted: Option<&str>) -> Result<Vec<ModelOption>, Failure> {
        self.begin(Order::ListModels { wanted: wanted.map(String::from) });
        let mut models = Vec::new();
        let ending = loop {
            match self.next(false).await {
                Update::Models(listed) => models = listed,
                Update::Ask(request) => self.answer(&request, Some("There is no task.")),
                Update::Ended(ending) => break ending,
                _ => {}
            }
        };
        self.close().await;
        ending.map(|()| models)
    }

    /// Has the agent write one text of under `max_bytes`, and then closes the process. Every
    /// request for permission is refused.
    ///
    /// The usage that the agent reports is added to `used`, even if the draft fails.
    pub async fn draft(
        &mut self,
        draft_request: &DraftRequest,
        max_bytes: usize,
        used: &mut Vec<Usage>,
    ) -> Result<String, Failure> {
        let text = format!(
            "{}\n\n{}",
            draft_request.instructions,
            text::head(draft_request.material(), MAX_MATERIAL)
        );
        self.prompt(Task { text, images: Vec::new() });
        let endless = Failure::permanent(FailureKind::NoProgress, "its draft had no end");
        let (mut draft, mut ending) = (String::new(), Err(self.explain(endless)));
        while draft.len() < max_bytes {
            match self.next(false).await {
                Update::Text(piece) => draft += &piece,
                Update::Call { .. } => draft.clear(),
                Update::Usage { usage, .. } => used.push(usage),
                Update::Ask(request) => {
                    self.answer(&request, Some("Use no tools. Just write the text."))
                }
                Update::Ended(ended) => {
                    ending = ended;
                    break;
                }
                _ => {}
            }
        }
        self.close().await;
        if ending.is_ok() && draft.trim().is_empty() {
            return Err(
                self.explain(Failure::permanent(FailureKind::EmptyReply, "it wrote nothing"))
            );
        }
        ending.map(|()| draft)
    }
}

/// Stops the process, so that an abandoned agent does not go on working unseen.
impl Drop for AgentProcess {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let job = self.job.clone();
            runtime.spawn(async move { job.stop().await });
        }
    }
}

fn trim_full_stop(words: &str) -> &str {
    words.trim_end_matches(['.', ' ', '\n'])
}
