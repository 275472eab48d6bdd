//! Putting an action before the gate, and before the user if the gate says so.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::gate::{self, Decision, Intent, Policy};
use super::hosts::{AllowedHosts, HostAuthorizer};
use super::{NotRun, Recorder, Ruling, Unanswered, User, refusal};
use crate::config::{Grants, Hook, Rule, Rules};
use crate::history::journal::{GapReason, Origin, Tracking, Uncovered};
use crate::process::sandbox::Sandbox;
use crate::process::{self, Jobs};
use crate::project::Project;
use crate::protocol::{
    Answer, Approval, Bytes, Event, Mode, PartChoice, Pick, Proposal, Review, ToolCall, ToolStatus,
};
use crate::tools::{Outcome, Services};
use crate::util::blocking;

/// The user's standing rules on what may run, and how.
#[derive(Debug, Clone, Default)]
pub struct Permissions {
    /// The rules in force. A rule that the user saves in a review is added here.
    pub rules: Arc<Mutex<Rules>>,
    /// Further allow rules, which no other agent or pipeline shares.
    pub own_rules: Vec<Rule>,
    /// The hosts that commands in the sandbox may reach.
    pub hosts: AllowedHosts,
    /// Where a saved rule or host is kept for later runs.
    pub grants: Option<Grants>,
    pub hooks: Vec<Hook>,
    /// The files that grant permissions. Changing one always needs a review.
    pub permission_files: Vec<PathBuf>,
    pub sandbox: Option<Sandbox>,
    /// Whether every command runs in the sandbox, and not just those that `trusted` lets through.
    pub sandbox_all: bool,
}

/// Decides whether an action may go ahead. The gate only judges; this type does the asking.
#[derive(Debug, Clone)]
pub struct Authorizer {
    permissions: Permissions,
    project: Arc<Project>,
    jobs: Jobs,
    recorder: Recorder,
    user: User,
    pub hosts: HostAuthorizer,
}

/// What the review of an action says, should one be needed.
pub struct ReviewText<'a> {
    /// The id of the call that waits for the answer.
    pub call: Option<&'a str>,
    pub title: &'a str,
    pub proposal: Proposal,
    pub caution: Option<String>,
}

/// How an action was let through, and what the user added in accepting it.
#[derive(Default)]
pub struct Consent {
    pub was_asked: bool,
    /// Whether the action may run only in the sandbox.
    pub confined: bool,
    /// What the user put in place of the proposal.
    pub amended: Option<Bytes>,
    pub comment: Option<String>,
    /// What the user picked from a landing, in place of what was ticked at first.
    pub picks: Option<Vec<Pick>>,
    /// What the user chose for each part of several changes, unless they accepted them whole.
    pub parts: Option<Vec<PartChoice>>,
}

impl Consent {
    /// What the user chose for each of a proposal's `count` parts.
    pub fn choices(&self, count: usize) -> Vec<PartChoice> {
        let choice = |index| match (&self.parts, &self.amended) {
            (Some(parts), _) => parts.get(index).cloned().unwrap_or(PartChoice::Reject),
            (None, Some(amended)) if index == 0 => PartChoice::Amend(amended.clone()),
            (None, _) => PartChoice::Accept,
        };
        (0..count).map(choice).collect()
    }
}

impl Authorizer {
    pub fn new(
        permissions: Permissions,
        services: &Services,
        recorder: Recorder,
        user: User,
    ) -> Self {
        let (project, jobs) = (services.project.clone(), services.jobs.clone());
        let hosts = HostAuthorizer::new(
            permissions.hosts.clone(),
            permissions.grants.clone(),
            user.clone(),
        );
        Self { permissions, project, jobs, recorder, user, hosts }
    }

    pub fn permissions(&self) -> &Permissions {
        &self.permissions
    }

    /// An authorizer that lets nothing through on the ground that the sandbox would contain it.
    pub fn without_sandbox(&self) -> Self {
        let permissions = Permissions { sandbox: None, ..self.permissions.clone() };
        Self { permissions, ..self.clone() }
    }

    /// The sandbox, if the settings and the approval mode call for it. It may not work.
    pub fn wanted_sandbox(&self) -> Option<&Sandbox> {
        let Permissions { sandbox, sandbox_all, .. } = &self.permissions;
        sandbox
            .as_ref()
            .filter(|_| *sandbox_all || self.user.approvals.approval() == Approval::Trusted)
    }

    /// The gate's decision, under the mode and the rules in force now.
    pub async fn decide(&self, intent: &Intent<'_>) -> Decision {
        let (permissions, approvals) = (&self.permissions, &self.user.approvals);
        let (mode, approval) = (approvals.mode(), approvals.approval());
        let has_sandbox = matches!(intent, Intent::Command { .. })
            && self.wanted_sandbox().is_some()
            && self.probe_sandbox().await;
        let journal = self.recorder.journal();
        let uncovered = match intent {
            Intent::Command { .. } => journal.uncovered(),
            Intent::Write { paths, only_moves: false, .. } => {
                let too_large =
                    paths.iter().filter(|it| !self.project.is_scratch(it) && !journal.can_copy(it));
                let (reason, tracking) = (GapReason::TooLarge, Tracking::Untracked);
                too_large
                    .map(|&path| Uncovered { path: path.to_owned(), reason, tracking })
                    .collect()
            }
            _ => Vec::new(),
        };
        let home = process::variable(self.jobs.environment(), "HOME");
        let own_files = match approval {
            Approval::Trusted => self.own_files(intent.deletions(&self.project, home)).await,
            _ => Vec::new(),
        };
        let shared = permissions.rules.lock();
        let mut rules = Cow::Borrowed(&*shared);
        if !permissions.own_rules.is_empty() {
            rules.to_mut().allow.extend_from_slice(&permissions.own_rules);
        }
        let policy = Policy {
            own_files: &own_files,
            uncovered: &uncovered,
            project: &self.project,
            mode,
            approval,
            rules: &rules,
            permission_files: &permissions.permission_files,
            home,
            has_sandbox,
            sandbox_all: permissions.sandbox_all,
        };
        gate::decide(intent, &policy)
    }

    /// Whether a deny or ask rule matches `call`.
    pub fn restricts(&self, call: &ToolCall) -> bool {
        let (rules, intent) = (self.permissions.rules.lock(), Intent::Call(call));
        [&rules.deny, &rules.ask]
            .iter()
            .any(|it| gate::restriction(&intent, it, &self.project).is_some())
    }

    /// Those of `paths` that are wholly this conversation's work. The search stops at the first path
    /// that is not, since one such path is enough to make the gate ask.
    async fn own_files(&self, paths: Vec<PathBuf>) -> Vec<PathBuf> {
        let origin = self.recorder.current_origin().filter(|_| !paths.is_empty());
        let Some(Origin { conversation, .. }) = origin else { return Vec::new() };
        let journal = self.recorder.journal().clone();
        let is_own = move |path: &PathBuf| journal.is_work_of(&conversation, path).unwrap_or(false);
        blocking(move || Ok(paths.into_iter().take_while(is_own).collect()))
            .await
            .unwrap_or_default()
    }

    /// Lets an action through, asking the user first if the gate says so.
    ///
    /// If the user changes the mode while the review is open, and the gate then decides otherwise, the
    /// review is withdrawn and the new decision holds.
    pub async fn authorize(
        &self,
        intent: &Intent<'_>,
        text: ReviewText<'_>,
    ) -> Result<Consent, NotRun> {
        let approvals = &self.user.approvals;
        loop {
            let mut control = approvals.control_changes();
            let decision = self.decide(intent).await;
            let confined = decision.confines();
            let unasked = Consent { confined, ..Consent::default() };
            let (kind, reason) = match decision.clone() {
                Decision::Run | Decision::Confine => return Ok(unasked),
                Decision::Ask { kind, .. } if approvals.accepts_all(&kind) => return Ok(unasked),
                Decision::Refuse(reason) => {
                    // Ask and plan mode are meant to change nothing, so a refusal there is no denial.
                    if approvals.mode() == Mode::Agent {
                        approvals.record(Ruling::Denied);
                    }
                    return Err(refusal(&reason));
                }
                Decision::Ask { kind, .. } => (Some(kind), None),
                Decision::AlwaysAsk(reason) | Decision::AskByRule { reason, .. } => {
                    (None, Some(reason))
                }
            };
            let rules = if kind.is_some() { self.savable_rules(intent).await } else { Vec::new() };
            let escapes = matches!(intent, Intent::Command { .. })
                && approvals.approval() == Approval::Trusted
                && !(confined || self.permissions.sandbox_all);
            let outside = escapes.then(|| "It will run outside the sandbox".to_owned());
            let review = |id| {
                Event::Review(Review {
                    id,
                    call: text.call.map(String::from),
                    asker: None,
                    title: text.title.to_owned(),
                    proposal: text.proposal.clone(),
                    cautions: reason.iter().chain(&outside).chain(&text.caution).cloned().collect(),
                    kind: kind.clone(),
                    rules: rules.iter().map(gate::describe_rule).collect(),
                })
            };
            let decision_changes = async {
                let is_accepted = || kind.as_ref().is_some_and(|kind| approvals.accepts_all(kind));
                while control.changed().await.is_ok()
                    && !is_accepted()
                    && self.decide(intent).await == decision
                {}
            };
            let (mut picks, mut parts) = (None, None);
            let (amended, comment) = match approvals.ask_until(review, decision_changes).await {
                Ok(None) => continue,
                Ok(Some(Answer::Accept { amended, all, comment })) => {
                    kind.iter().filter(|_| all).for_each(|kind| approvals.accept_for_turn(kind));
                    (amended, comment)
                }
                Ok(Some(Answer::AcceptParts { parts: chosen, all, comment })) => {
                    kind.iter().filter(|_| all).for_each(|kind| approvals.accept_for_turn(kind));
                    parts = Some(chosen);
                    (None, comment)
                }
                Ok(Some(Answer::AcceptAndSave)) => {
                    self.save(rules).await;
                    (None, None)
                }
                Ok(Some(Answer::Land { picks: chosen, .. })) => {
                    picks = Some(chosen);
                    (None, None)
                }
                Ok(Some(Answer::Reject { reason })) => {
                    return Err(self.rejection(reason, intent.paths()));
                }
                Ok(Some(Answer::Text(_) | Answer::Resolve)) => {
                    return Err(self.rejection(None, intent.paths()));
                }
                Err(Unanswered::Cancelled) => return Err(Outcome::interrupted().into()),
                Err(Unanswered::Unattended) => return Err(self.nobody_to_ask(reason)),
            };
            approvals.record(Ruling::Accepted(intent.paths()));
            // The mode may have changed in the same moment as the user accepted.
            return match self.decide(intent).await {
                Decision::Refuse(reason) => Err(refusal(&reason)),
                _ => Ok(Consent { was_asked: true, confined, amended, comment, picks, parts }),
            };
        }
    }

    /// Records that the user rejected a change to `paths`, and words that for the model.
    pub fn rejection(&self, reason: Option<String>, paths: &[&Path]) -> NotRun {
        let (ruling, status, advice) = match reason {
            Some(reason) => {
                (Ruling::SentBack(paths), ToolStatus::SentBack, format!("Their reason: {reason}"))
            }
            None => {
                let advice = "Do not try it again; find another way, or ask what they want.";
                (Ruling::Denied, ToolStatus::Rejected, advice.to_owned())
            }
        };
        self.user.approvals.record(ruling);
        let output = format!("The user rejected this, and nothing was done. {advice}");
        Outcome::new(status, output, "rejected").into()
    }

    /// Whether even a command that the user has accepted must run in the sandbox.
    pub async fn must_confine(&self) -> bool {
        match &self.permissions.sandbox {
            Some(sandbox) if self.permissions.sandbox_all => sandbox.probe().await.is_ok(),
            _ => false,
        }
    }

    /// Whether the sandbox works. The user is told the first time.
    pub(super) async fn probe_sandbox(&self) -> bool {
        let (Some(sandbox), events) = (&self.permissions.sandbox, &self.user.events) else {
            return false;
        };
        let probed = sandbox.probe().await;
        if events.is_first_mention("sandbox") {
            events.emit(Event::Sandbox(probed.is_ok())).await;
            if let Err(why) = probed {
                events.notice(format!("There is no sandbox, so commands ask: {why}.")).await;
            }
            for path in sandbox.missing_paths() {
                let path = path.display();
                events
                    .notice(format!("`sandbox.writable` names {path}, which does not exist."))
                    .await;
            }
        }
        probed.is_ok()
    }

    /// The rules that would have spared the user this review.
    async fn savable_rules(&self, intent: &Intent<'_>) -> Vec<Rule> {
        match intent {
            Intent::Command { line, folder }
                if !self.permissions.sandbox_all || self.probe_sandbox().await =>
            {
                gate::suggest(line, folder, &self.permissions.rules.lock().allow, &self.project)
            }
            _ => Vec::new(),
        }
    }

    async fn save(&self, rules: Vec<Rule>) {
        let saved = self.permissions.grants.as_ref().map(|grants| grants.save_rules(&rules));
        self.permissions.rules.lock().allow.extend(rules);
        if let Some(Err(error)) = saved {
            let notice = format!("The rule holds only until you quit: {error:#}");
            self.user.events.notice(notice).await;
        }
    }

    fn nobody_to_ask(&self, reason: Option<String>) -> NotRun {
        self.user.approvals.record(Ruling::NobodyToAsk);
        let output = format!(
            "Rejected: this needs the user's approval, and nobody is here to give it.{} Do not try \
             again. Say what you would have done.",
            reason.map(|reason| format!(" {reason}.")).unwrap_or_default()
        );
        Outcome::new(ToolStatus::Unattended, output, "rejected: nobody to ask").into()
    }
}
