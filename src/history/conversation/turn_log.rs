//! What an agent has shown of its latest turn that the store does not hold.
//!
//! The store gets a reply once it is whole, and a call's result once it has one. So that a kill loses
//! nothing that the user has seen, each conversation also has a small file of JSON lines, to which the
//! agent appends before it sends an event. The file is written anew when a turn begins and ends.
//!
//! The agent holds a lock on the file for the length of a turn. A reader can therefore tell a turn that
//! is running from one that was killed, which is how `belay wait` works.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{EntryId, Store};
use crate::config::create_private_folder;
use crate::protocol::{
    Done, DoneReason, Event, Exit, Failure, FailureKind, ListedProcess, OpenCall, Reply, Request,
    Status,
};
use crate::secrets::Redactor;
use crate::util::text::strip_controls;

/// The size in bytes past which a command that prints has the file written anew.
const MAX_SIZE: u64 = 1 << 20;

/// One line of the file. It is stored, so change it compatibly.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record<T> {
    /// Replaces the situation before it.
    Situation(Box<Situation>),
    /// A reply begins, which will be stored after this entry.
    ReplyAfter(Option<EntryId>),
    Text(T),
    Reasoning(T),
}

/// What was under way at one moment. Its texts are redacted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Situation {
    pub is_in_turn: bool,
    /// The calls that had no result, oldest first.
    pub calls: Vec<LoggedCall>,
    /// The commands of the background processes that were running.
    pub processes: Vec<String>,
    /// The commands of the listed background processes that had failed, each with its exit code.
    pub failed: Vec<(String, i32)>,
    /// The prompts that were queued, and had neither entered the conversation nor been given back.
    pub queued: Vec<String>,
    /// The prompts that were given back, and that no composer had taken.
    pub returned: Vec<String>,
    /// How the latest turn ended. `None` during a turn.
    pub ending: Option<Ending>,
}

/// A call that had no result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoggedCall {
    pub id: String,
    pub title: String,
    pub stage: CallStage,
    /// The latest lines that its command had printed.
    pub output: String,
}

/// How far a call had got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallStage {
    /// The call may or may not have had its turn.
    Announced,
    /// The call waited for the user, and nothing of it had run.
    Waiting,
    /// The call's command had started.
    Running,
}

/// How a turn ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub done: Done,
    pub error: Option<Failure>,
    /// Which budget or cap ended the turn, if one did.
    pub notice: Option<String>,
}

impl Situation {
    /// How the latest turn ended, for the log of an agent that has let go of it. A turn that is still
    /// open there was killed.
    pub fn final_ending(&self) -> Option<Ending> {
        if !self.is_in_turn {
            return self.ending.clone();
        }
        let message = "Belay was killed before the turn had ended. The conversation can be resumed";
        let error = Some(Failure::permanent(FailureKind::Other, message));
        Some(Ending { done: Done::because(DoneReason::Error), error, notice: None })
    }
}

/// All that a turn log holds.
#[derive(Debug, Default)]
pub struct LoggedTurn {
    pub situation: Situation,
    /// What was shown of the latest reply, and the entry that it follows.
    pub reply: Option<(Option<EntryId>, Reply)>,
}

/// Writes one conversation's turn log. Clones share it, and the default one writes nothing.
///
/// A log that cannot be written does not stop the work. A full disk stops that by way of the store.
#[derive(Debug, Clone, Default)]
pub struct TurnLog(Arc<Mutex<Option<Writer>>>);

#[derive(Debug)]
struct Writer {
    path: PathBuf,
    /// `None` until there is something to write.
    file: Option<File>,
    situation: Situation,
    /// The error of the work under way, if it has one.
    error: Option<Failure>,
    last_notice: Option<String>,
    redactor: Redactor,
}

impl Store {
    pub(super) fn turn_log_path(&self, conversation: &str) -> PathBuf {
        self.folder().join("turns").join(conversation)
    }

    /// Reads a conversation's turn log, which is empty if there is none. `None` while a turn runs.
    pub fn logged_turn(&self, conversation: &str) -> Result<Option<LoggedTurn>> {
        let (path, mut logged) = (self.turn_log_path(conversation), LoggedTurn::default());
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Some(logged)),
            opened => opened.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // A file that was replaced just now is unlocked, but its turn may go on in the new one.
        if file.try_lock_shared().is_err() || file.metadata()?.nlink() == 0 {
            return Ok(None);
        }
        for line in BufReader::new(file).split(b'\n') {
            // A line is cut short if the disk was full.
            let Ok(record) = serde_json::from_slice::<Record<String>>(&line?) else { continue };
            match (record, &mut logged.reply) {
                (Record::Situation(situation), _) => logged.situation = *situation,
                (Record::ReplyAfter(entry), reply) => *reply = Some((entry, Reply::default())),
                (Record::Text(piece), Some((_, reply))) => reply.text += &piece,
                (Record::Reasoning(piece), Some((_, reply))) => reply.reasoning += &piece,
                (_, None) => {}
            }
        }
        Ok(Some(logged))
    }
}

impl TurnLog {
    /// Starts to log `conversation`. Its old log stays until there is something to write.
    pub fn open(
        &self,
        store: &Store,
        conversation: &str,
        ending: Option<Ending>,
        redactor: Redactor,
    ) {
        let (path, situation) =
            (store.turn_log_path(conversation), Situation { ending, ..Situation::default() });
        *self.0.lock() =
            Some(Writer { path, file: None, situation, error: None, last_notice: None, redactor });
    }

    /// Forgets the old log but for its `ending`, as all else in it has been dealt with.
    pub fn clear(&self) {
        self.write(Writer::rewrite);
    }

    /// The turn lasts until the next `Event::Done`.
    pub fn begin_turn(&self) {
        self.write(|writer| {
            (writer.situation.is_in_turn, writer.situation.ending) = (true, None);
            writer.rewrite()
        });
    }

    /// The text that is shown from now on is of a reply that follows the entry `head`.
    pub fn begin_reply(&self, head: Option<EntryId>) {
        self.write(|writer| writer.append(&Record::ReplyAfter(head)));
    }

    /// Logs what a redacted `event` has changed. `status` includes it.
    pub fn note(&self, event: &Event, status: &Status) {
        self.write(|writer| writer.note(event, status));
    }

    fn write(&self, write: impl FnOnce(&mut Writer) -> io::Result<()>) {
        if let Some(Err(error)) = self.0.lock().as_mut().map(write) {
            tracing::debug!("the turn log was not written: {error}");
        }
    }
}

impl Writer {
    fn note(&mut self, event: &Event, status: &Status) -> io::Result<()> {
        match event {
            Event::Text(piece) => return self.append(&Record::Text(piece)),
            Event::Reasoning(piece) => return self.append(&Record::Reasoning(piece)),
            Event::Notice(notice) => self.last_notice = Some(notice.clone()),
            Event::Error(failure) => self.error = Some(failure.clone()),
            _ => {}
        }
        let (redact, mut next) =
            (|text: &String| self.redactor.redact(text.clone()), self.situation.clone());
        let output_of = |call: &OpenCall| match event {
            Event::ToolOutput { id, tail } if *id == call.id => strip_controls(tail),
            _ => self
                .situation
                .calls
                .iter()
                .find(|it| it.id == call.id)
                .map(|it| it.output.clone())
                .unwrap_or_default(),
        };
        next.calls =
            status.calls.iter().map(|call| LoggedCall::of(call, output_of(call), status)).collect();
        match event {
            Event::Process(_) | Event::ProcessRemoved(_) => {
                next.processes = status.running_processes().map(|it| redact(&it.command)).collect();
                let failure = |it: &ListedProcess| match it.process.exit? {
                    Exit::Code(code @ 1..) => Some((redact(&it.process.command), code)),
                    _ => None,
                };
                next.failed = status.processes.iter().filter_map(failure).collect();
            }
            Event::Queued(queued) => next.queued.extend(queued.last().map(redact)),
            Event::Prompt(text) => next.queued.retain(|queued| queued != text),
            Event::PromptReturned(_) | Event::ReturnedTaken => {
                next.returned = status.returned.iter().map(|it| redact(&it.text)).collect();
                next.queued.retain(|queued| !next.returned.iter().any(|it| it.contains(queued)));
            }
            Event::Done(done) => {
                let error = self.error.take();
                let notice = self.last_notice.take().filter(|_| done.reason == DoneReason::Budget);
                if std::mem::take(&mut next.is_in_turn) {
                    next.ending = Some(Ending { done: done.clone(), error, notice });
                }
            }
            _ => {}
        }
        let last = std::mem::replace(&mut self.situation, next);
        if self.situation == last || !(status.has_begun || last.is_in_turn) {
            return Ok(());
        }
        if !status.has_begun && !self.situation.is_in_turn {
            // The first prompt was refused, so there is no conversation to keep a log for.
            self.file = None;
            return fs::remove_file(&self.path);
        }
        // While a command prints, the reply that called it is stored, so its text is no longer needed.
        let is_large = || {
            self.file
                .as_ref()
                .and_then(|it| it.metadata().ok())
                .is_some_and(|it| it.len() > MAX_SIZE)
        };
        let is_due =
            !self.situation.is_in_turn || (matches!(event, Event::ToolOutput { .. }) && is_large());
        if is_due {
            self.rewrite()
        } else {
            self.append(&Record::Situation(self.situation.clone().into()))
        }
    }

    fn append(&mut self, record: &Record<&str>) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        file.write_all(&line)
    }

    /// Replaces the file with one that holds only the situation, and is locked during a turn.
    fn rewrite(&mut self) -> io::Result<()> {
        let (_old, new) = (self.file.take(), self.path.with_extension("new"));
        self.path.parent().map(create_private_folder).transpose()?;
        let file = self.file.insert(File::create(&new)?);
        if self.situation.is_in_turn {
            file.lock()?;
        }
        self.append(&Record::Situation(self.situation.clone().into()))?;
        fs::rename(new, &self.path)
    }
}

impl LoggedCall {
    fn of(call: &OpenCall, output: String, status: &Status) -> Self {
        let awaited = status.request.as_ref().and_then(|request| match request {
            Request::Review(review) => review.call.as_ref(),
            Request::Question(question) => Some(&question.call),
        });
        let stage = match call.started {
            Some(_) => CallStage::Running,
            None if awaited == Some(&call.id) => CallStage::Waiting,
            None => CallStage::Announced,
        };
        Self { id: call.id.clone(), title: call.title.clone(), stage, output }
    }
}
