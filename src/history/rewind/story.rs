//! The inside of a conversation's turns: their steps, the user's edits between those, and the files
//! as they were at each.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::History;
use super::destination::no_such;
use super::timeline::{Turn, turns};
use crate::history::journal::{
    Author, Content, Delta, Mark, NumberedStep, Past, Revision, RevisionSummary, Steps,
};
use crate::protocol::{ActionId, CheckpointId};

/// What the user's edits are called.
const EDITS_TITLE: &str = "Your own edits";

/// A step, or the user's edits after one.
#[derive(Debug, Clone)]
pub struct StepRow {
    pub id: ActionId,
    pub title: String,
    /// The name that the user has given to the moment after it.
    pub name: Option<String>,
    pub files: Vec<Delta>,
    /// The paths of `files`, as they are shown.
    pub file_names: Vec<String>,
    /// Whether any of it is still in the files.
    pub in_effect: bool,
    /// Whether the check passed, if it ran after this and before the next.
    pub check: Option<bool>,
    /// The moments just before and just after it.
    pub span: [Mark; 2],
}

/// The steps of one conversation's turns.
#[derive(Debug)]
pub struct Story {
    past: Arc<Past>,
    turns: HashMap<i64, TurnStory>,
}

#[derive(Debug)]
struct TurnStory {
    rows: Vec<StepRow>,
    /// The moments just before the turn's first step and just after its last.
    span: [Mark; 2],
    check: Option<bool>,
    is_evicted: bool,
}

impl History {
    /// The story of each of `conversations`. This scans the project for the user's latest edits.
    pub fn stories(&self, conversations: &[&str]) -> Result<Vec<Story>> {
        self.journal.note_edits()?;
        let all = conversations.iter().map(|id| Ok(turns(self.store.tree(id)?).0));
        let all = all.collect::<Result<Vec<_>>>()?;
        let start = all.iter().filter_map(|turns| turns.first()).map(|turn| turn.mark).min();
        let past = Arc::new(self.journal.past(start.unwrap_or(Mark::END))?);
        let revisions = revisions_of(&past)?;
        let story = |(id, turns): (&&str, Vec<Turn>)| self.story(id, &turns, &past, &revisions);
        conversations.iter().zip(all).map(story).collect()
    }

    fn story(
        &self,
        conversation: &str,
        turns: &[Turn],
        past: &Arc<Past>,
        revisions: &BTreeMap<Revision, RevisionSummary>,
    ) -> Result<Story> {
        let names = self.store.checkpoint_names(conversation)?;
        let row = |revision: Revision| {
            let (id, summary) = (past.steps.name(revision), revisions.get(&revision));
            let [first, last] = summary.map_or([revision.step.mark(); 2], |it| [it.first, it.last]);
            let files = summary.map(|it| it.files.clone()).unwrap_or_default();
            StepRow {
                id,
                title: title_of(past.steps.step_of(revision), revision.by).to_owned(),
                name: names.get(&CheckpointId::After(id)).cloned(),
                file_names: files.iter().map(|delta| self.project.display(&delta.path)).collect(),
                files,
                in_effect: summary.is_none_or(|it| it.in_effect),
                check: None,
                span: [Mark(first.0 - 1), last],
            }
        };
        let mut rows = HashMap::<i64, Vec<StepRow>>::new();
        for step in past.steps.all().iter().filter(|it| it.origin.conversation == conversation) {
            let revision = Revision { step: step.id, by: Author::Agent };
            rows.entry(step.origin.turn).or_default().push(row(revision));
        }
        let mut stories = HashMap::from_iter(turns.iter().map(|turn| {
            (turn.id, TurnStory::new(turn, rows.remove(&turn.id).unwrap_or_default(), &past.steps))
        }));

        let present = self.branch(conversation)?.pop().map(|turn| turn.id);
        for (&revision, summary) in revisions.iter().filter(|(it, _)| it.by == Author::User) {
            let turn = turn_around(turns, &stories, present, summary.last);
            if let Some(TurnStory { rows, .. }) = turn.and_then(|turn| stories.get_mut(&turn)) {
                rows.insert(rows.partition_point(|it| it.span[1] < summary.last), row(revision));
            }
        }
        for run in self.journal.checks(conversation)? {
            if let Some(story) = stories.get_mut(&run.turn) {
                story.check = Some(run.passed);
                let last = story.rows.iter_mut().rfind(|row| row.span[1] <= run.mark);
                last.into_iter().for_each(|row| row.check = Some(run.passed));
            }
        }
        Ok(Story { past: past.clone(), turns: stories })
    }
}

pub(in crate::history) fn title_of(step: &NumberedStep, by: Author) -> &str {
    if by == Author::User { EDITS_TITLE } else { &step.origin.label }
}

/// Every revision. One of the user's counts as in effect while the files have something of it.
fn revisions_of(past: &Past) -> Result<BTreeMap<Revision, RevisionSummary>> {
    let mut revisions = past.revisions();
    revisions.retain(|_, summary| !summary.files.is_empty());
    let edits = revisions.iter().filter(|(revision, _)| revision.by == Author::User);
    let edited = edits.flat_map(|(_, summary)| &summary.files).map(|delta| &delta.path);
    let mut standing = HashSet::new();
    for path in HashSet::<_>::from_iter(edited) {
        standing.extend(past.lineage(path)?.into_iter().map(|revised| revised.revision));
    }
    for (revision, summary) in revisions.iter_mut().filter(|(it, _)| it.by == Author::User) {
        summary.in_effect = standing.contains(revision);
    }
    Ok(revisions)
}

/// The turn under which edits at `mark` are listed. That is the latest that had begun by then, on the
/// branch of the turn that changed something next, or else on the branch of `present`.
fn turn_around(
    turns: &[Turn],
    stories: &HashMap<i64, TurnStory>,
    present: Option<i64>,
    mark: Mark,
) -> Option<i64> {
    let by_id = |id| turns.binary_search_by_key(&id, |it| it.id).ok().map(|index| &turns[index]);
    let next = turns.iter().find(|turn| stories[&turn.id].span[1] > mark);
    let mut branch =
        std::iter::successors(next.or_else(|| by_id(present?)), |turn| by_id(turn.turn_before?));
    branch.find(|turn| stories[&turn.id].span[0] < mark).map(|turn| turn.id)
}

impl TurnStory {
    fn new(turn: &Turn, rows: Vec<StepRow>, steps: &Steps) -> Self {
        // A prompt's time is in whole seconds. A turn without steps is taken to begin as late as it can.
        let next = steps.after(turn.mark).map_or(Mark::END, |next| next.id.mark_before());
        let began = Mark((turn.began + 1) * 1_000_000).min(next).max(turn.mark);
        let span = rows.first().zip(rows.last()).map(|(first, last)| [first.span[0], last.span[1]]);
        let is_evicted = turn.has_changes && rows.is_empty();
        Self { rows, span: span.unwrap_or([began; 2]), check: None, is_evicted }
    }
}

impl Story {
    /// The steps of a turn, and the user's edits among and after them.
    pub fn rows(&self, turn: i64) -> &[StepRow] {
        self.turns.get(&turn).map_or(&[], |turn| &turn.rows)
    }

    /// Whether the check passed when it last ran in a turn.
    pub fn check(&self, turn: i64) -> Option<bool> {
        self.turns.get(&turn)?.check
    }

    /// Whether a turn changed files, and the journal no longer has its steps.
    pub fn is_evicted(&self, turn: i64) -> bool {
        self.turns.get(&turn).is_some_and(|turn| turn.is_evicted)
    }

    /// Whether a turn has steps, and none of them is in effect.
    pub fn is_taken_back(&self, turn: i64) -> bool {
        let mut steps = self.steps_of(turn).filter(|row| !row.files.is_empty()).peekable();
        steps.peek().is_some() && steps.all(|row| !row.in_effect)
    }

    fn steps_of(&self, turn: i64) -> impl Iterator<Item = &StepRow> {
        self.rows(turn).iter().filter(|row| matches!(row.id, ActionId::Step(..)))
    }

    /// The row of a step or of some edits, with the turn that it is listed under.
    pub fn find(&self, id: ActionId) -> Option<(i64, &StepRow)> {
        let in_turn = |(&turn, story): (_, &'_ TurnStory)| {
            story.rows.iter().position(|row| row.id == id).map(|index| (turn, index))
        };
        let (turn, index) = self.turns.iter().find_map(in_turn)?;
        Some((turn, &self.rows(turn)[index]))
    }

    /// The position of a checkpoint in time.
    pub fn mark(&self, id: CheckpointId) -> Result<Mark> {
        let span = match id.action() {
            ActionId::Turn(turn) => self.turns.get(&turn).map(|turn| turn.span),
            action => self.find(action).map(|(_, row)| row.span),
        };
        let [before, after] = span.with_context(|| no_such(id.action()))?;
        Ok(if matches!(id, CheckpointId::Before(_)) { before } else { after })
    }

    /// What an action changed. For a turn, that is each file from before the first of its steps that
    /// changed it to after the last.
    pub fn changes(&self, id: ActionId) -> Vec<Delta> {
        let ActionId::Turn(turn) = id else {
            return self.find(id).map(|(_, row)| row.files.clone()).unwrap_or_default();
        };
        let mut net = BTreeMap::<&Path, Delta>::new();
        for delta in self.steps_of(turn).flat_map(|row| &row.files) {
            net.entry(&delta.path).or_insert_with(|| delta.clone()).to = delta.to.clone();
        }
        net.into_values().filter(|delta| delta.is_of_file()).collect()
    }

    /// The files that differ between two moments, from the earlier to the later.
    pub fn between(&self, one: Mark, other: Mark) -> Vec<Delta> {
        self.past.between(one.min(other), one.max(other))
    }

    /// What `path` held at `mark`. `None` if it has not changed since the conversation began.
    pub fn content_at(&self, path: &Path, mark: Mark) -> Result<Option<Content>> {
        Ok(self.past.content_at(path, mark)?)
    }
}
