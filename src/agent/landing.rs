//! `/land`: putting the work in worktrees before the user, checking it, and merging it in.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::child::{self, Child};
use super::env::Env;
use super::turn::ActiveConversation;
use super::{Selection, check};
use crate::history::conversation::Entry;
use crate::history::journal::{Lock, Origin};
use crate::history::rewind::History;
use crate::history::worktree::{Landed, Lander, Phase, Worktree};
use crate::pipeline::Unanswered;
use crate::protocol::{
    Activity, Answer, Check, Done, DoneReason, Event, Failure, FailureKind, Holder, LandSpec,
    Landing, Offer, Pick, Proposal,
};
use crate::util::{blocking, text};

/// What the user has decided about a landing.
pub enum Decision {
    Land(Vec<Pick>),
    Resolve,
    /// Nothing lands, and the work ends for this reason.
    Leave(DoneReason),
}

/// Lands what `spec` names.
pub async fn run(env: &Env, active: &mut ActiveConversation, spec: LandSpec) -> Result<Done> {
    let (history, own, id) = (env.history.clone(), env.worktree.clone(), env.conversation.clone());
    let names = spec.worktrees.clone();
    let worktrees = blocking(move || worktrees_meant(&history, &names, own, &id)).await?;
    let race_check = worktrees[0].record.race.as_ref().and_then(|race| race.check.clone());
    let is_own =
        matches!((&worktrees[..], &env.worktree), ([only], Some(own)) if only.id == own.id);
    let lander = find_work(env, worktrees, spec.also.clone()).await?;
    let picks = lander.picks_for(&spec)?;
    if lander.offers.iter().all(|offer| offer.files.is_empty()) {
        let report = Report::new(env, &lander, &picks, spec.is_from_shell);
        return report.finish("There is nothing new to land.".to_owned(), &Landed::default()).await;
    }
    let check = match (&env.options.check.command, race_check) {
        (check::CheckCommand::Unset, Some(line)) => Some(line),
        _ => check::of_project(env).await?,
    };
    ensure!(
        check.is_some() || !spec.checks_first,
        "this project has no tests that Belay knows of. Name the check with --verify"
    );
    let can_resolve = is_own && !spec.is_from_shell && !lander.held_back(&[]).is_empty();
    let landing =
        Landing { offers: lander.offers.clone(), picks, check, opinion: None, can_resolve };
    let picks = match decide(env, &lander, landing, &spec).await? {
        Decision::Land(picks) => picks,
        Decision::Resolve => return resolve(env, active).await,
        Decision::Leave(DoneReason::Finished) if spec.is_from_shell => bail!("nothing was landed"),
        Decision::Leave(reason) => return Ok(Done::because(reason)),
    };

    // In a conversation of the project itself, the landing is a turn, which its timeline shows.
    let label = format!("Land {}", names_of(&lander, &picks));
    let is_turn = is_here(env, &lander) && active.conversation.turn().is_some();
    if is_turn {
        active.open_turn(env, &label.as_str().into()).await?;
    }
    let origin = match is_turn {
        true => active.conversation.origin(label),
        // A landing that is not a turn has no prompt, so its label names the task for blame.
        false => {
            let (lander, picks) = (lander.clone(), picks.clone());
            let task = blocking(move || lander.task(&picks)).await?;
            Origin::of_landing(task.map_or(label.clone(), |task| format!("{label}: {task}")))
        }
    };
    let report = Report::new(env, &lander, &picks, spec.is_from_shell);
    let Some(mut landed) = apply(env, &lander, picks, origin).await? else {
        return Ok(Done::because(DoneReason::Interrupted));
    };
    landed.left.retain(|(name, _)| !spec.leaves_out(name));
    let summary = report.summary(&landed);
    if is_turn {
        active.conversation.append(Entry::Note { text: note_for_model(env, &landed) }).await?;
    }
    report.finish(summary, &landed).await
}

/// The worktrees that `names` mean. Without any, those are the conversation's `own`, or else those of
/// its last race, the best first.
fn worktrees_meant(
    history: &History,
    names: &[String],
    own: Option<Worktree>,
    conversation: &str,
) -> Result<Vec<Worktree>> {
    if !names.is_empty() {
        let mut named = Vec::<Worktree>::new();
        for name in names {
            let worktree = history.worktrees.find(name, &history.project)?;
            ensure!(
                named.iter().all(|it| it.id != worktree.id),
                "the worktree {} is named twice",
                worktree.id
            );
            named.push(worktree);
        }
        return Ok(named);
    }
    let mut raced = history.worktrees.of(&history.project);
    let turn_of = |it: &Worktree| {
        let race = it
            .record
            .race
            .as_ref()
            .filter(|_| it.record.phase == Phase::Open && !it.is_missing())?;
        (race.conversation == conversation).then_some(race.turn)
    };
    let last = raced.iter().filter_map(turn_of).max();
    raced.retain(|it| last.is_some() && turn_of(it) == last);
    raced.sort_by_key(|it| it.record.race.as_ref().map(|race| race.attempt.rank()));
    let own = own.map(|own| history.worktrees.get(&own.id)).transpose()?;
    own.map(|own| vec![own]).or((!raced.is_empty()).then_some(raced)).context(
        "this conversation has no worktree. Name one by its id or as `latest`; `belay worktree list` shows them",
    )
}

pub async fn find_work(
    env: &Env,
    worktrees: Vec<Worktree>,
    also: Vec<PathBuf>,
) -> Result<Arc<Lander>> {
    let history = env.history.clone();
    let lander = blocking(move || Lander::new(&history, &worktrees, &also)).await?;
    for failure in &lander.failures {
        env.notice(format!("A worktree is left out: {failure}")).await;
    }
    Ok(lander.into())
}

/// Has the user pick from `landing`, unless they have agreed already, and runs the check if it is due.
/// It is always due for a mix that no attempt's check has seen.
pub async fn decide(
    env: &Env,
    lander: &Arc<Lander>,
    mut landing: Landing,
    spec: &LandSpec,
) -> Result<Decision> {
    let title = match &landing.offers[..] {
        [only] => format!("Land the worktree {}", only.worktree),
        _ => "Compare the attempts".to_owned(),
    };
    loop {
        let proposal = Proposal::Landing(landing.clone().into());
        let answer = if spec.is_agreed {
            Ok(Answer::ACCEPT)
        } else {
            env.user.approvals.review(&title, proposal).await
        };
        let checks_first = match answer {
            Ok(Answer::Accept { .. }) => spec.checks_first,
            Ok(Answer::Land { picks, checks_first }) => {
                landing.picks = picks;
                checks_first || spec.checks_first
            }
            Ok(Answer::Resolve) if landing.can_resolve => return Ok(Decision::Resolve),
            Ok(_) => return Ok(Decision::Leave(DoneReason::Finished)),
            Err(Unanswered::Cancelled) => return Ok(Decision::Leave(DoneReason::Interrupted)),
            Err(Unanswered::Unattended) => bail!(
                "nothing was landed, as there is no terminal to ask on. Pass --yes to go ahead"
            ),
        };
        let is_due = (checks_first || landing.is_mix()) && !landing.picks.is_empty();
        let Some(line) = landing.check.as_ref().filter(|_| is_due) else {
            return Ok(Decision::Land(landing.picks));
        };
        let Err(output) = check_merged(env, lander, &landing.picks, line).await? else {
            return Ok(Decision::Land(landing.picks));
        };
        if env.is_cancelled() {
            return Ok(Decision::Leave(DoneReason::Interrupted));
        }
        let failure = format!(
            "The check `{}` has not passed on the merged result.\n{output}",
            text::one_line(line, 80)
        );
        if spec.is_agreed || spec.is_from_shell {
            env.notice(format!("{failure}\nNothing was landed.")).await;
            return Ok(Decision::Leave(DoneReason::CheckFailed));
        }
        match env
            .user
            .approvals
            .review("Land it although the check fails?", Proposal::Other(failure))
            .await
        {
            Ok(Answer::Accept { .. }) => return Ok(Decision::Land(landing.picks)),
            Ok(_) => {}
            Err(_) => return Ok(Decision::Leave(DoneReason::Interrupted)),
        }
    }
}

/// Merges `picks` into a temporary copy of the project, and runs the check `line` there. The inner
/// error is the end of its output.
pub async fn check_merged(
    env: &Env,
    lander: &Arc<Lander>,
    picks: &[Pick],
    line: &str,
) -> Result<Result<(), String>> {
    env.emit(Event::Activity(Activity::Checking)).await;
    let copy = child::new_worktree_of(env, &lander.project, None).await?;
    let mut child =
        Child::start(env, &copy.worktree, Selection::default(), "The merged result".to_owned())
            .await?;
    let checked = async {
        // The set-up comes second, as the picks may change what it has to install.
        let (lander, history, picks) =
            (lander.clone(), child.env().history.clone(), picks.to_vec());
        blocking(move || lander.land_in_copy(&history, &picks)).await?;
        child.make_ready_through_gate().await?;
        child.check(line, drop).await
    };
    let checked = checked.await;
    child.close().await;
    _ = tokio::task::spawn_blocking(move || drop(copy)).await;
    let outcome = checked?.unwrap_or_else(|not_run| *not_run);
    if outcome.is_ok() {
        env.emit(Event::Check(Check::Passed)).await;
        env.notice(format!(
            "The check `{}` passed on the merged result.",
            text::one_line(line, 80)
        ))
        .await;
        return Ok(Ok(()));
    }
    Ok(Err(text::tail(outcome.output.trim_end(), 1500).to_owned()))
}

/// Merges `picks` into the project, as one step. `None` if the user stopped waiting for its lock.
pub async fn apply(
    env: &Env,
    lander: &Arc<Lander>,
    picks: Vec<Pick>,
    origin: Origin,
) -> Result<Option<Landed>> {
    let is_here = is_here(env, lander);
    let origin = Origin { author: Some(names_of(lander, &picks)), ..origin };
    let lock = if is_here {
        env.pipeline.recorder.lock_for_rewind().await?
    } else {
        lock_of(env, &lander.project).await?
    };
    let (Some(lock), lander) = (lock, lander.clone()) else { return Ok(None) };
    let landed = blocking(move || lander.land(&lock, &picks, origin)).await?;
    for change in landed.files.iter().filter(|_| is_here) {
        env.emit(Event::FileChange(change.clone())).await;
    }
    Ok(Some(landed))
}

/// Whether the work lands in the agent's own checkout.
fn is_here(env: &Env, lander: &Lander) -> bool {
    lander.project.project.root() == env.project().root()
}

/// Waits for the lock of another checkout. `None` if the user stops waiting.
async fn lock_of(env: &Env, checkout: &History) -> Result<Option<Lock>> {
    let mut is_announced = false;
    while !env.is_cancelled() {
        let history = checkout.clone();
        if let Some(lock) = blocking(move || Ok(history.journal.try_lock()?)).await? {
            return Ok(Some(lock));
        }
        if !std::mem::replace(&mut is_announced, true) {
            let history = checkout.clone();
            let holder = blocking(move || history.lock_holder()).await?;
            env.emit(Event::Activity(Activity::Locked(holder.unwrap_or(Holder::Other)))).await;
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Ok(None)
}

/// Starts a turn in which the agent resolves the overlaps between its worktree and the project.
pub async fn resolve(env: &Env, active: &mut ActiveConversation) -> Result<Done> {
    let own = env.worktree.clone().context("this conversation has no worktree")?;
    let lander = find_work(env, vec![own], Vec::new()).await?;
    let names = lander.resolvable();
    if names.is_empty() {
        ensure!(
            lander.held_back(&[]).is_empty(),
            "no overlap is in text that the agent could merge. To have the worktree's version win, tick the file in /land, or pass --also to `belay worktree land`"
        );
        bail!("nothing overlaps the project, so there is nothing to resolve");
    }
    let names = text::some_of(
        names.iter().map(|it| env.project().display(&env.project().root().join(it))),
        100,
    );
    let prompt = format!(
        "The project has changed the same lines as you. Both versions are now between conflict markers in {names}. \
         Resolve each conflict so that the intent of both is kept, and remove the markers."
    );
    active.open_turn(env, &prompt.as_str().into()).await?;
    let Some(lock) = env.pipeline.recorder.lock_for_rewind().await? else {
        return Ok(Done::because(DoneReason::Interrupted));
    };
    let (history, origin) = (env.history.clone(), active.conversation.origin("Mark the overlaps"));
    for change in blocking(move || lander.mark_overlaps(&history, &lock, origin)).await? {
        env.emit(Event::FileChange(change)).await;
    }
    active.run_turn(env, prompt).await
}

/// The worktrees that `picks` are from, as the user knows them.
pub fn names_of(lander: &Lander, picks: &[Pick]) -> String {
    let names = lander.used(picks).into_iter().map(|offer| match &offer.attempt {
        Some(attempt) => format!("attempt {}", attempt.name()),
        None => format!("worktree {}", offer.worktree),
    });
    Vec::from_iter(names).join(" and ")
}

/// What the model of the project's conversation is told of a landing.
pub fn note_for_model(env: &Env, landed: &Landed) -> String {
    let names = landed.files.iter().map(|file| env.project().display(&file.path));
    match landed.files.is_empty() {
        true => "Nothing was landed in the project.".to_owned(),
        false => format!(
            "That work has landed in {}. Read a file again before you rely on it.",
            text::some_of(names, 50)
        ),
    }
}

/// Tells the user how a landing has gone, in the words that fit where they are.
pub struct Report<'a> {
    env: &'a Env,
    lander: &'a Lander,
    /// The offers from which something is picked.
    used: Vec<&'a Offer>,
    is_from_shell: bool,
}

impl<'a> Report<'a> {
    pub fn new(env: &'a Env, lander: &'a Lander, picks: &[Pick], is_from_shell: bool) -> Self {
        Self { env, lander, used: lander.used(picks), is_from_shell }
    }

    /// What has landed, and how to take it back.
    pub fn summary(&self, landed: &Landed) -> String {
        let (files, is_here) =
            (text::count(landed.files.len(), "file"), is_here(self.env, self.lander));
        let root = self.lander.project.project.root().display();
        match (landed.files.is_empty(), is_here) {
            (true, _) => "No file was changed.".to_owned(),
            (_, true) if self.is_from_shell => {
                format!("Landed {files}. Take that back with: belay rewind")
            }
            (_, true) => format!("Landed {files}. A rewind takes that back."),
            (_, false) => {
                format!("Landed {files} in {root}. To take that back, run `belay rewind` there.")
            }
        }
    }

    /// Says what was left. The work fails if anything was, and otherwise has `summary` as its answer.
    pub async fn finish(&self, summary: String, landed: &Landed) -> Result<Done> {
        let env = self.env;
        for offer in self.used.iter().filter(|offer| !offer.ignored.is_empty()) {
            let names = text::some_of(offer.ignored.iter().map(|name| text::file_name(name)), 5);
            env.notice(format!("Git ignores these, so they stay in the worktree: {names}. `belay worktree land {} --also PATH` lands one.", offer.worktree)).await;
        }
        if !self.is_from_shell {
            env.notice(&summary).await;
        }
        for shortfall in landed.shortfalls() {
            env.notice(shortfall).await;
        }
        let mut reason = DoneReason::Finished;
        if let Some((first, _)) = landed.left.first() {
            let offer =
                self.used.iter().find(|offer| offer.files.iter().any(|file| file.name == *first));
            let id = offer.or(self.used.first()).map_or("ID", |offer| &offer.worktree);
            let left = text::count(landed.left.len(), "file");
            let advice = match (self.is_from_shell, &env.worktree) {
                (false, Some(_)) => "`/land resolve` has the agent resolve overlaps.".to_owned(),
                _ => format!(
                    "`belay worktree resolve {id}` has the agent resolve overlaps, and `belay worktree land {id} --also PATH` lets the worktree's lines win."
                ),
            };
            let failure =
                Failure::permanent(FailureKind::Other, format!("{left} did not land. {advice}"));
            env.emit(Event::Error(failure)).await;
            reason = DoneReason::Error;
        }
        Ok(Done { answer: summary, ..Done::because(reason) })
    }
}
