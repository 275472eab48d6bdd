//! Giving a turn, or a task, to another agent: which session it gets, and what it is told.

use anyhow::{Result, bail, ensure};

use super::external::{AgentProcess, AgentRegistry, ExternalAgent, OWN, Start, Task};
use super::progress::Progress;
use super::relay::{Ending, Relay, report};
use super::{Agent, briefing};
use crate::git::DraftRequest;
use crate::history::conversation::Entry;
use crate::protocol::{Done, DoneReason, Failure, FailureKind, Message, Mode};
use crate::tools::Outcome;
use crate::util::{blocking, text};

/// How many bytes of the user's requests, and of the latest work, a new session is told.
const RETOLD: usize = 16 << 10;

/// How often a turn goes round to pass on what a refusal could not carry. A hook may veto for ever.
const MAX_RETELLINGS: u32 = 8;

/// Who can do the work.
#[derive(Debug, Clone)]
pub struct Crew {
    pub roster: AgentRegistry,
    /// The other agent that takes the next turn.
    pub with: Option<ExternalAgent>,
    /// Whether Belay's own agent has a model. If not, the one that it holds is never asked.
    pub has_model: bool,
}

impl Agent {
    pub(super) async fn converse_with(&mut self, member: ExternalAgent) -> Result<Done> {
        self.pipeline.services.redactor.learn_keys(&member.key);
        let mut retellings = 0;
        loop {
            if self.follow_outside_rewind().await? || self.link.is_cancelled() {
                return Ok(Done::because(DoneReason::Interrupted));
            }
            if let Some(reason) = self.spent_on(&member)? {
                self.link.notice(reason).await;
                return Ok(Done::because(DoneReason::Budget));
            }
            self.catch_up(&mut Progress::default()).await?;
            let Relay { ending, answer, has_news, .. } = self.hand_over(&member).await?;
            retellings += u32::from(has_news);
            let has_news = has_news && retellings <= MAX_RETELLINGS;
            match ending {
                Some(Ending::Failed(failure)) => bail!(failure),
                Some(Ending::Finished) if !has_news && !self.link.is_steered() => {}
                _ => continue,
            }
            if !self.offer_plan_in(&answer).await?
                && let Some(done) = self.conclude(answer).await?
            {
                return Ok(done);
            }
        }
    }

    /// One turn of the agent's, in its own session if that still matches the conversation.
    async fn hand_over(&mut self, member: &ExternalAgent) -> Result<Relay> {
        let mut known = self.known_to(member)?;
        loop {
            let read_only = self.link.mode() != Mode::Agent;
            let resume = known.as_ref().map(|(id, _)| id.clone());
            let fits = |open: &mut AgentProcess| {
                (open.is_alive() && open.member.name == member.name)
                    && (open.id == resume && open.read_only == read_only)
            };
            let kept = self.session.take_if(fits);
            self.dismiss().await;
            let mut session = kept.map_or_else(|| self.start(member, resume.clone()), Ok)?;
            session.prompt(self.task_from(known.take().map(|(_, read)| read)));
            // Should Belay be killed, this tells that the session has gone on.
            self.note_session(member, resume.clone(), Vec::new())?;
            let mut relay = self.relay(session, true).await?;
            let id = relay.session.as_ref().and_then(|session| session.id.clone());
            self.session = relay.session.take();
            if id.is_none() && resume.is_some() && matches!(relay.ending, Some(Ending::Failed(_))) {
                let notice =
                    format!("{} cannot resume its session, so it gets a summary.", member.name);
                self.link.notice(notice).await;
                continue;
            }
            let changed = relay.changes.iter().map(|it| self.history.project.display(&it.path));
            self.note_session(member, id, changed.take(100).collect())?;
            return Ok(relay);
        }
    }

    fn start(
        &self,
        member: &ExternalAgent,
        resume: Option<String>,
    ) -> Result<AgentProcess, Failure> {
        let (project, trusted) = (&self.history.project, self.desk.providers.settings.trusted);
        let start = Start {
            folder: project.cwd().to_owned(),
            read_only: self.link.mode() != Mode::Agent,
            servers: trusted.then(|| project.root().join(".mcp.json")),
            resume,
        };
        AgentProcess::start(member.clone(), start, &self.pipeline.jobs)
    }

    /// Ends the process that was kept for the next turn.
    pub(super) async fn dismiss(&mut self) {
        if let Some(mut session) = self.session.take() {
            session.close().await;
        }
    }

    fn note_session(
        &mut self,
        member: &ExternalAgent,
        id: Option<String>,
        changed: Vec<String>,
    ) -> Result<()> {
        if id.is_some() || !changed.is_empty() {
            self.conversation.append(Entry::Delegated {
                agent: member.name.clone(),
                session: id,
                changed,
            })?;
        }
        Ok(())
    }

    /// The session that has seen just this branch, and how many of its entries.
    fn known_to(&self, member: &ExternalAgent) -> Result<Option<(String, usize)>> {
        let branch = self.conversation.view().branch;
        let is_work = |entry: &Entry| {
            matches!(entry, Entry::Delegated { .. } | Entry::Reply { .. } | Entry::Rewound { .. })
        };
        let Some(index) = branch.iter().rposition(|node| is_work(&node.entry)) else {
            return Ok(None);
        };
        let Entry::Delegated { agent, session: Some(id), .. } = &branch[index].entry else {
            return Ok(None);
        };
        let went_further =
            self.history.store.session_went_on(self.conversation.id(), id, branch[index].id)?;
        Ok((*agent == member.name && !went_further).then(|| (id.clone(), index + 1)))
    }

    /// What an agent that has `read` so many entries must be told. A new session has read none.
    fn task_from(&self, read: Option<usize>) -> Task {
        let view = self.conversation.view();
        let (mut parts, mut images) = (Vec::new(), Vec::new());
        let first = read.unwrap_or_else(|| {
            let turn = view.branch.iter().rposition(|node| node.entry.starts_turn());
            let reply = view
                .branch
                .iter()
                .rposition(|it| matches!(it.entry, Entry::Reply { .. } | Entry::Result { .. }));
            let first = turn.max(reply.map(|index| index + 1)).unwrap_or_default().max(view.start);
            parts.extend(self.project_notes());
            if first > 0 {
                let record = briefing::record(view, first, RETOLD).join("\n\n");
                let summary =
                    [view.summary.unwrap_or_default(), text::tail(&record, RETOLD)].join("\n");
                parts.push(briefing::briefing(&self.conversation, first, summary.trim(), RETOLD));
                parts.push("# What to do now".to_owned());
            }
            first
        });
        let mut mode = Some(self.link.mode()).filter(|&mode| mode != Mode::Agent);
        for node in &view.branch[first..] {
            match (&node.entry, node.entry.message().as_deref()) {
                (Entry::Mode { .. }, _) => mode = Some(self.link.mode()),
                (_, Some(Message::User { text, images: own })) => {
                    parts.push(text.clone());
                    images.extend_from_slice(own);
                }
                _ => {}
            }
        }
        parts.extend(mode.map(|mode| format!("<belay>{}</belay>", rule_of(mode))));
        Task { text: parts.join("\n\n"), images }
    }

    /// What Belay's own agent would know of the project, and another might not.
    fn project_notes(&self) -> Vec<String> {
        let project = &self.history.project;
        // An agent that is kept from the project's settings misses its instructions too.
        let folders = [project.root()].into_iter().chain(project.nested_folders(project.cwd()));
        let instructions = folders.filter_map(|folder| project.instructions_in(folder));
        let instructions = instructions.map(|(_, text)| text).reduce(|all, it| all + "\n\n" + &it);
        let note = |(what, text): (&str, Option<String>)| {
            let note = format!("<belay>The project's {what}:\n{}</belay>", text?);
            Some(self.pipeline.services.redactor.redact(note))
        };
        [("instructions", instructions), ("memory", project.memory())]
            .into_iter()
            .filter_map(note)
            .collect()
    }

    /// Runs the task that the model gave to `agent`, in a session of its own.
    pub(super) async fn delegate(
        &mut self,
        agent: String,
        task: String,
        budget: usize,
    ) -> Result<Outcome> {
        let roster = self.desk.crew.lock().roster.clone();
        let member = blocking(move || {
            let usable = roster.ranking(false);
            let choice = if usable.is_empty() {
                String::new()
            } else {
                format!(", or use one of: {}", usable.join(", "))
            };
            ensure!(usable.contains(&agent), "`{agent}` is not at hand. Leave `agent` out{choice}");
            roster.member(&agent)
        });
        let member = member.await?;
        self.check_priced(&member)?;
        ensure!(!self.is_spent()?, "the budget is spent");
        self.pipeline.services.redactor.learn_keys(&member.key);
        let mut session = self.start(&member, None)?;
        let text = [self.project_notes(), vec![task]].concat().join("\n\n");
        session.prompt(Task { text, images: Vec::new() });
        let relay = self.relay(session, false).await?;
        let outcome = match relay.ending {
            Some(Ending::Finished) => report(relay.answer, "done".to_owned(), budget),
            Some(Ending::Failed(failure)) => Outcome::error(&failure.into()),
            _ => Outcome::failed("It was stopped before it was done.", "stopped"),
        };
        let names = relay.changes.iter().take(50).map(|it| self.history.project.display(&it.path));
        let names = names.collect::<Vec<_>>().join(", ");
        let changed = if names.is_empty() { "no file" } else { &names };
        let output = format!("{}\n[It changed {changed}]", outcome.output);
        Ok(Outcome { output, relayed: relay.changes, ..outcome })
    }

    /// Has the agent in use write one text, apart from the conversation.
    pub(super) async fn draft_with(
        &mut self,
        member: ExternalAgent,
        brief: &DraftRequest,
        most: usize,
    ) -> Result<String> {
        let start = Start {
            folder: self.history.project.cwd().to_owned(),
            read_only: true,
            ..Start::default()
        };
        let (mut session, mut used) =
            (AgentProcess::start(member, start, &self.pipeline.jobs)?, Vec::new());
        let draft = session.draft(brief, most, &mut used).await;
        for usage in used {
            self.charge_for(&session.member, usage).await?;
        }
        Ok(draft?)
    }

    /// Gives the next turns to the agent of this name.
    pub(super) async fn choose_agent(&mut self, name: String) -> Result<()> {
        let roster = self.desk.crew.lock().roster.clone();
        let with =
            match name == OWN {
                true => self.require_model().map(|()| None)?,
                false => Some(blocking(move || roster.member(&name)).await.map_err(|error| {
                    Failure::permanent(FailureKind::Config, format!("{error:#}"))
                })?),
            };
        self.desk.crew.lock().with = with;
        self.desk.note_own_choice();
        self.desk.announce_model().await;
        Ok(())
    }

    pub(super) fn require_model(&self) -> Result<()> {
        let message = format!(
            "The agent `{OWN}` has no model. Add one with `belay provider add`, or go on with another agent."
        );
        ensure!(self.desk.crew.lock().has_model, Failure::permanent(FailureKind::Config, message));
        Ok(())
    }
}

fn rule_of(mode: Mode) -> String {
    let refusals = "Changes are refused. If you have no tool for reading but a shell, keep to plain \
                    calls of cat, sed -n, ls, find and rg.";
    match mode {
        Mode::Ask => format!("Only read and answer. {refusals}"),
        Mode::Plan => format!("Only read, and answer with a plan as a numbered list. {refusals}"),
        Mode::Agent => "You may make changes now.".to_owned(),
    }
}
