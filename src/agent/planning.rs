//! The plan, and its review in plan mode.

use anyhow::Result;

use super::Agent;
use crate::history::conversation::Entry;
use crate::pipeline::link::{Unanswered, Verdict};
use crate::protocol::{Answer, Approval, Event, Mode, PlanItem, PlanStatus, Proposal, Review};
use crate::tools::Outcome;
use crate::util::text::list_item;

impl Agent {
    /// Switches to plan mode for a complex task, unless a plan is already being followed.
    pub(super) async fn plan_if_complex(&self, task: &str) {
        let is_following = self.conversation.plan().iter().any(|i| i.status != PlanStatus::Done);
        if self.link.mode() == Mode::Agent && !is_following && is_complex(task) {
            self.link.set_control(Mode::Plan, self.link.approval()).await;
            let notice =
                "This task has many parts, so it starts with a plan. --no-plan turns that off.";
            self.link.notice(notice).await;
        }
    }

    /// Takes the model's plan. In plan mode that is a proposal, and the outcome is the user's verdict.
    pub(super) async fn set_plan(
        &mut self,
        items: Vec<PlanItem>,
        noted: Outcome,
    ) -> Result<Outcome> {
        if self.link.mode() == Mode::Plan && !items.is_empty() {
            return self.propose(items.into_iter().map(|item| item.text).collect()).await;
        }
        self.store_plan(items).await?;
        Ok(noted)
    }

    /// In plan mode, an answer with a numbered list is a proposal too. Says whether work goes on.
    pub(super) async fn offer_plan_in(&mut self, answer: &str) -> Result<bool> {
        let steps: Vec<_> = answer.lines().filter_map(list_item).map(String::from).collect();
        let is_over = self.link.is_cancelled() || self.control.state.plan_declined;
        if self.link.mode() != Mode::Plan || steps.is_empty() || is_over {
            return Ok(false);
        }
        let verdict = self.propose(steps).await?;
        self.link.note(verdict.output);
        Ok(verdict.ok || verdict.summary == REVISE)
    }

    async fn propose(&mut self, mut steps: Vec<String>) -> Result<Outcome> {
        let proposal = Proposal::Plan(steps.clone());
        let review = |id| Event::Review(Review::plain(id, "Follow this plan?", proposal));
        let answer = match self.link.ask(review).await {
            Err(Unanswered::Unattended) if self.link.approval() == Approval::Yolo => {
                Ok(Answer::ACCEPT)
            }
            answer => answer,
        };
        let is_blank = |text: &[u8]| text.trim_ascii().is_empty();
        let comment = match answer {
            Ok(Answer::Accept { amended, comment, .. })
                if !amended.as_deref().is_some_and(is_blank) =>
            {
                if let Some(amended) = amended {
                    let text = String::from_utf8_lossy(&amended);
                    let lines = text.lines().map(|line| list_item(line).unwrap_or(line.trim()));
                    steps = lines.filter(|line| !line.is_empty()).map(String::from).collect();
                }
                comment.map(|comment| format!("\nThe user comments: {comment}")).unwrap_or_default()
            }
            Ok(Answer::Reject { reason: Some(reason) }) => {
                return Ok(Outcome::failed(
                    format!("The user wants another plan: {reason}"),
                    REVISE,
                ));
            }
            Ok(_) => {
                self.control.state.plan_declined = true;
                let output = "The user rejected the plan. Stop, and wait for what they say.";
                return Ok(Outcome::failed(output, "rejected"));
            }
            Err(Unanswered::Cancelled) => return Ok(Outcome::interrupted()),
            Err(Unanswered::Unattended) => {
                self.link.record(Verdict::NobodyToAsk);
                self.control.state.plan_declined = true;
                let output = "Nobody is here to accept the plan. Give it as your answer, and stop.";
                return Ok(Outcome::failed(output, "rejected: nobody to ask"));
            }
        };
        let list: String = (1..).zip(&steps).map(|(n, step)| format!("\n{n}. {step}")).collect();
        let pending = |text| PlanItem { text, status: PlanStatus::Pending };
        self.store_plan(steps.into_iter().map(pending).collect()).await?;
        self.link.set_control(Mode::Agent, self.link.approval()).await;
        Ok(Outcome::ok(
            format!("The user accepted this plan. Carry it out:{list}{comment}"),
            "accepted",
        ))
    }

    pub(super) async fn store_plan(&mut self, items: Vec<PlanItem>) -> Result<()> {
        self.conversation.append(Entry::Plan { items: items.clone() })?;
        self.link.emit(Event::Plan(items)).await;
        Ok(())
    }
}

const REVISE: &str = "to be revised";

/// Whether a task asks for many things, or for several of which one is sweeping. A needless plan
/// costs the user a review, so it errs towards no. Pasted code and logs ask for nothing.
fn is_complex(task: &str) -> bool {
    const SWEEPING: &str = "refactor migrate redesign rewrite restructure port overhaul";
    const OTHERS: &str = "add build change convert create delete design document extract fix \
        implement introduce make move remove rename replace split support update wire write";
    const FILLERS: &str = "also and finally first next please then";
    let among = |word: &str, list: &str| list.split(' ').any(|listed| listed == word);

    let prose = task.split("```").step_by(2).collect::<String>().to_lowercase();
    let clauses = prose.split(['\n', '.', ',', ';', ':']).flat_map(|part| part.split(" and "));
    let openers = clauses.filter_map(|clause| {
        let mut words = clause.split_whitespace();
        words.find(|word| word.starts_with(char::is_alphabetic) && !among(word, FILLERS))
    });
    let verbs: Vec<_> = openers.filter(|w| among(w, SWEEPING) || among(w, OTHERS)).collect();
    let (demands, words) = match verbs.iter().any(|verb| among(verb, SWEEPING)) {
        true => (4, 25),
        false => (6, 45),
    };
    verbs.len() >= demands && prose.split_whitespace().count() >= words
}
