//! Putting an action before the gate, and before the user if the gate says so.

use std::path::Path;

use super::gate::{self, Decision, Intent, Policy};
use super::link::{Unanswered, Verdict};
use super::{Pipeline, Stopped, THEIR_REASON, refusal};
use crate::config::Rule;
use crate::history::journal::{GapReason, Tracking, Uncovered};
use crate::process;
use crate::protocol::{Answer, Approval, Bytes, Event, Mode, Proposal, Review};
use crate::tools::Outcome;

/// How an action was let through, and what the user added in accepting.
#[derive(Default)]
pub(super) struct Consent {
    pub asked: bool,
    /// Whether that holds only for the sandbox.
    pub confined: bool,
    pub amended: Option<Bytes>,
    pub comment: Option<String>,
}

impl Pipeline {
    pub(super) async fn decide(&self, intent: &Intent<'_>) -> Decision {
        let permissions = &self.permissions;
        let (mode, approval) = (self.link.mode(), self.link.approval());
        let has_sandbox = matches!(intent, Intent::Command(_))
            && (approval == Approval::Trusted || permissions.confines_all)
            && self.probe_sandbox().await;
        let uncovered = match intent {
            Intent::Command(_) => self.journal.uncovered(),
            // A move, which has two paths, needs no copy.
            Intent::Write { paths, .. } if paths.len() == 1 && !self.journal.can_copy(paths[0]) => {
                let (path, reason) = (paths[0].to_owned(), GapReason::TooLarge);
                vec![Uncovered { path, reason, tracking: Tracking::Untracked }]
            }
            _ => Vec::new(),
        };
        let policy = Policy {
            uncovered: &uncovered,
            project: &self.project,
            mode,
            approval,
            rules: &permissions.rules.lock(),
            permission_files: &permissions.permission_files,
            home: process::variable(self.jobs.environment(), "HOME"),
            has_sandbox,
            confines_all: permissions.confines_all,
        };
        gate::decide(intent, &policy)
    }

    /// Whether the sandbox works. The user is told the first time.
    async fn probe_sandbox(&self) -> bool {
        let Some(sandbox) = &self.permissions.sandbox else { return false };
        let probed = sandbox.probe().await;
        if self.link.is_first_time("sandbox") {
            self.link.emit(Event::Sandbox(probed.is_ok())).await;
            if let Err(why) = probed {
                self.link.notice(format!("There is no sandbox, so commands ask: {why}.")).await;
            }
            for path in sandbox.missing_paths() {
                let path = path.display();
                self.link
                    .notice(format!("`sandbox.writable` names {path}, which does not exist."))
                    .await;
            }
        }
        probed.is_ok()
    }

    pub(super) async fn gate(
        &self,
        intent: &Intent<'_>,
        call: &str,
        title: &str,
        proposal: Proposal,
        caution: Option<String>,
    ) -> Result<Consent, Stopped> {
        loop {
            let mut control = self.link.control_changes();
            let decision = self.decide(intent).await;
            let confined = decision.confines();
            let unasked = Consent { confined, ..Consent::default() };
            let (kind, reason) = match decision.clone() {
                Decision::Run | Decision::Confine => return Ok(unasked),
                Decision::Ask { kind, .. } if self.link.accepts_all(&kind) => return Ok(unasked),
                Decision::Refuse(reason) => {
                    // In the other modes, nothing was meant to be done.
                    if self.link.mode() == Mode::Agent {
                        self.link.record(Verdict::Denied);
                    }
                    return Err(refusal(&reason));
                }
                Decision::Ask { kind, .. } => (Some(kind), None),
                Decision::AlwaysAsk(reason) => (None, Some(reason)),
            };
            let rules = if kind.is_some() { self.savable_rules(intent).await } else { Vec::new() };
            let escapes = matches!(intent, Intent::Command(_))
                && self.link.approval() == Approval::Trusted
                && !(confined || self.permissions.confines_all);
            let outside = escapes.then(|| "It will run outside the sandbox".to_owned());
            let review = |id| {
                Event::Review(Review {
                    id,
                    call: Some(call.to_owned()),
                    title: title.to_owned(),
                    proposal: proposal.clone(),
                    cautions: reason.iter().chain(&outside).chain(&caution).cloned().collect(),
                    kind: kind.clone(),
                    rules: rules.iter().map(gate::describe_rule).collect(),
                })
            };
            let overtaken = async {
                while control.changed().await.is_ok() && self.decide(intent).await == decision {}
            };
            let (amended, comment) = match self.link.ask_until(review, overtaken).await {
                Ok(None) => continue,
                Ok(Some(Answer::Accept { amended, all, comment })) => {
                    kind.iter().filter(|_| all).for_each(|kind| self.link.accept_all(kind));
                    (amended, comment)
                }
                Ok(Some(Answer::AcceptAndSave)) => {
                    self.save(rules).await;
                    (None, None)
                }
                Ok(Some(Answer::Reject { reason })) => {
                    return Err(self.rejection(reason, intent.paths()));
                }
                Ok(Some(Answer::Text(_))) => return Err(self.rejection(None, intent.paths())),
                Err(Unanswered::Cancelled) => return Err(Outcome::interrupted().into()),
                Err(Unanswered::Unattended) => return Err(self.nobody_to_ask(reason)),
            };
            self.link.record(Verdict::Accepted(intent.paths()));
            // The mode may have changed in the same moment.
            return match self.decide(intent).await {
                Decision::Refuse(reason) => Err(refusal(&reason)),
                _ => Ok(Consent { asked: true, confined, amended, comment }),
            };
        }
    }

    /// The rules that would have spared the user this review.
    async fn savable_rules(&self, intent: &Intent<'_>) -> Vec<Rule> {
        match intent {
            Intent::Command(line)
                if !self.permissions.confines_all || self.probe_sandbox().await =>
            {
                gate::suggest(line, &self.permissions.rules.lock().allow, &self.project)
            }
            _ => Vec::new(),
        }
    }

    async fn save(&self, rules: Vec<Rule>) {
        let saved = self.permissions.grants.as_ref().map(|grants| grants.save_rules(&rules));
        self.permissions.rules.lock().allow.extend(rules);
        if let Some(Err(error)) = saved {
            self.link.notice(format!("The rule holds only until you quit: {error:#}")).await;
        }
    }

    pub(super) fn rejection(&self, reason: Option<String>, paths: &[&Path]) -> Stopped {
        self.link.record(if reason.is_some() { Verdict::SentBack(paths) } else { Verdict::Denied });
        let advice = match reason {
            Some(reason) => format!("{THEIR_REASON} {reason}"),
            None => "Do not try it again; find another way, or ask what they want.".to_owned(),
        };
        Outcome::failed(
            format!("The user rejected this, and nothing was done. {advice}"),
            "rejected",
        )
        .into()
    }

    fn nobody_to_ask(&self, reason: Option<String>) -> Stopped {
        self.link.record(Verdict::NobodyToAsk);
        let output = format!(
            "Rejected: this needs the user's approval, and nobody is here to give it.{} Do not try \
             again. Say what you would have done.",
            reason.map(|reason| format!(" {reason}.")).unwrap_or_default()
        );
        Outcome { unattended: true, ..Outcome::failed(output, "rejected: nobody to ask") }.into()
    }
}
