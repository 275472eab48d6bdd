//! Turning a [`Goal`] into the changes that must be reversed or made again.
//!
//! Each change in the log is either in effect or not, and a rewind records which changes it
//! flipped. A goal names the set of changes that should be in effect. The changes that are in
//! effect and not in that set are *surplus*, and are reversed, newest first. The changes of the set
//! that are not in effect are *missing*, and are made again, oldest first.
//!
//! For example, take this log:
//!
//! ```text
//!                                  in effect afterwards
//! step 1   edit A                  A
//! step 2   edit B                  A B
//! step 3   rewind to after step 1  A
//! step 4   edit C                  A C
//! ```
//!
//! The goal "as after step 2" names the set `A B`. So C is surplus and is reversed, and then B is
//! missing and is made again. The same rule covers abandoned branches of a conversation, files that
//! the user left unticked, and rewinds of the files alone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params};

use super::Part;
use crate::history::journal::codec::{StoredPath, path_bytes};
use crate::history::journal::log::{self, Change, Flip, Logged, Original};
use crate::history::journal::state::{State, Transition};
use crate::history::journal::store::{Counter, Sql};
use crate::history::journal::{Doubt, Gap, GapReason, Mark, StepId};

/// The state to which a rewind should bring the files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Goal {
    /// Bring the files to their state at `mark`, as far as this conversation changed them.
    At { conversation: String, mark: Mark },
    /// Reverse the changes of one turn that are still in effect, and keep those of later turns.
    WithoutTurn { conversation: String, turn: i64 },
    /// Reverse only `part`, or make it again if it `is_wanted`. A file that has been renamed since is
    /// changed under its new name.
    Only { part: Part, is_wanted: bool },
    /// Reverse one step exactly: redo after a rewind, or take back a dropped hunk.
    Undo(StepId),
}

/// One logged change as a rewind must make it. If the change is to be reversed, `transition` is
/// already reversed.
#[derive(Debug, Clone)]
pub struct Hop {
    pub path: PathBuf,
    pub transition: Transition,
    /// The step that made the change.
    pub step: StepId,
    /// Whether `step` is itself a rewind.
    pub by_rewind: bool,
    pub is_reversal: bool,
    /// Hops are made in rising order of this key. The hops of one step have equal keys.
    pub order: (Phase, i64),
    pub doubt: Doubt,
    /// The files from which the content that this hop removes may have been copied or packed.
    pub sources: Vec<Original>,
    pub secret: bool,
    pub follows_git: bool,
    /// Whether `path` is the name to which the changed file has since been renamed.
    pub follows_rename: bool,
    /// The flips to record if the hop is made.
    pub flips: Vec<Flip>,
}

/// The two halves of a rewind: surplus changes are reversed before missing changes are made again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Back,
    Forward,
}

impl Hop {
    /// A hop for a change that is not in the log. Hops with the same `number` are made together.
    pub fn unlogged(path: PathBuf, transition: Transition, number: i64) -> Self {
        Self {
            path,
            transition,
            step: StepId(number),
            by_rewind: false,
            is_reversal: false,
            order: (Phase::Forward, number),
            doubt: Doubt::None,
            sources: Vec::new(),
            secret: false,
            follows_git: false,
            follows_rename: false,
            flips: Vec::new(),
        }
    }

    /// Joins `next`, the following hop of the same path, into this hop, so that the user's edits
    /// can conflict only with the net effect of the two. Returns `next` unjoined if the path
    /// changed between the hops, or if only one of them needs confirmation.
    pub fn join(&mut self, next: Self) -> Option<Self> {
        let needs_confirmation = [self.doubt, next.doubt].map(Doubt::needs_confirmation);
        if self.transition.to != next.transition.from
            || needs_confirmation[0] != needs_confirmation[1]
        {
            return Some(next);
        }
        self.transition.to = next.transition.to;
        self.doubt = self.doubt.max(next.doubt);
        self.secret |= next.secret;
        self.flips.extend(next.flips);
        None
    }
}

/// What a goal asks of one path.
#[derive(Debug, Clone, Default)]
pub struct Route {
    /// The hops, in the order in which they are made.
    pub hops: Vec<Hop>,
    /// The flips that depend on no hop, and so need no writing.
    pub flips: Vec<Flip>,
}

impl Route {
    /// The route that undoes `step` for one path. `own` is the step's own change to the path, and
    /// `flipped` are the path's earlier changes that the step flipped.
    fn undoing(step: StepId, own: Option<&Logged>, flipped: &[&Logged]) -> Self {
        let mut route = Self::default();
        let is_as_left = |logged: &&&Logged| logged.in_effect() == logged.in_effect_at(step.mark());
        match own {
            None => {
                let as_left = flipped.iter().filter(is_as_left);
                as_left.for_each(|logged| route.flip(logged, !logged.in_effect()));
            }
            Some(own) if !own.in_effect() => {}
            Some(own) if flipped.iter().all(|logged| is_as_left(&logged)) => {
                route.reverse(own);
                flipped.iter().for_each(|logged| route.flip(logged, !logged.in_effect()));
            }
            // A later rewind has flipped some of the same changes, so the step's own change cannot
            // be reversed as a whole. The remaining changes are flipped back one by one.
            Some(own) => {
                let rest = flipped.iter().filter(is_as_left).filter(|it| !it.by_rewind);
                let (surplus, missing): (Vec<&Logged>, Vec<_>) =
                    rest.partition(|it| it.in_effect());
                surplus.iter().rev().for_each(|logged| route.reverse(logged));
                missing.iter().for_each(|logged| route.remake(logged));
                route.flip(own, false);
            }
        }
        route
    }

    fn reverse(&mut self, logged: &Logged) {
        let change = &logged.change;
        self.hops.push(Hop {
            transition: change.transition.reversed(),
            is_reversal: true,
            order: (Phase::Back, -logged.step.0),
            doubt: change.doubt,
            sources: change.originals().collect(),
            follows_git: change.follows_git,
            flips: vec![logged.flip(false)],
            ..Self::forward(logged)
        });
    }

    fn remake(&mut self, logged: &Logged) {
        self.hops.push(Self::forward(logged));
    }

    /// Makes changes again by reversing what the rewind that took them back wrote.
    fn reverse_rewind(&mut self, written: &Logged) {
        let (transition, flips) = (written.change.transition.reversed(), vec![written.flip(false)]);
        self.hops.push(Hop { transition, flips, is_reversal: true, ..Self::forward(written) });
    }

    fn forward(logged: &Logged) -> Hop {
        let Change { path, transition, secret, .. } = &logged.change;
        Hop {
            by_rewind: logged.by_rewind,
            secret: *secret,
            flips: vec![logged.flip(true)],
            ..Hop::unlogged(path.clone(), transition.clone(), logged.step.0)
        }
    }

    /// Adds a flip to the last hop, so that it is recorded only if that hop is made. On a route
    /// without hops, the flip is always recorded.
    fn flip(&mut self, logged: &Logged, in_effect: bool) {
        self.hops
            .last_mut()
            .map_or(&mut self.flips, |last| &mut last.flips)
            .push(logged.flip(in_effect));
    }
}

/// What a goal asks of every path, according to the log alone.
pub struct Routes {
    pub paths: BTreeMap<PathBuf, Route>,
    pub gaps: Vec<Gap>,
    /// Whether any of the steps that are taken back ran a command.
    pub has_commands: bool,
}

const ACTIONS_OF: &str = "s.conversation = ?1 AND s.open IS NULL AND NOT s.is_rewind";

impl Routes {
    /// Reverses what is in effect of one turn, or makes the rest of it again if it `is_wanted`.
    pub fn of_turn(db: &Connection, conversation: &str, turn: i64, is_wanted: bool) -> Sql<Self> {
        let (condition, params) = (format!("{ACTIONS_OF} AND s.turn = ?2"), (conversation, turn));
        let mut routes = match is_wanted {
            true => Self::with(db, &condition, params)?,
            false => Self::without(db, &condition, params)?,
        };
        if !db.prepare(&format!("SELECT 1 FROM steps s WHERE {condition}"))?.exists(params)? {
            routes.add_gaps_for_missing_steps(db, conversation, None)?;
        }
        Ok(routes)
    }

    /// Like [`Self::of_turn`], for one step.
    pub fn of_step(db: &Connection, step: StepId, is_wanted: bool) -> Sql<Self> {
        if is_wanted {
            Self::with(db, "s.id = ?", [step])
        } else {
            Self::without(db, "s.id = ?", [step])
        }
    }

    /// The routes that reverse what is in effect of the conversation's actions after `mark`, at all
    /// paths or `only` at some.
    pub fn without_since(
        db: &Connection,
        conversation: &str,
        mark: Mark,
        only: Option<&BTreeSet<PathBuf>>,
    ) -> Sql<BTreeMap<PathBuf, Route>> {
        let (steps, mut routes) = (format!("{ACTIONS_OF} AND s.id > ?2"), BTreeMap::new());
        let Some(paths) = only else {
            reverse_all(&log::changes(db, &steps, (conversation, mark.0))?, &mut routes);
            return Ok(routes);
        };
        for path in paths {
            let values = (conversation, mark.0, path_bytes(path));
            reverse_all(&log::changes(db, &format!("{steps} AND path = ?3"), values)?, &mut routes);
        }
        Ok(routes)
    }

    fn without(db: &Connection, steps: &str, params: impl Params + Copy) -> Sql<Self> {
        let mut routes = Self::with_gaps_of(db, steps, params)?;
        reverse_all(&log::changes(db, steps, params)?, &mut routes.paths);
        Ok(routes)
    }

    fn with(db: &Connection, steps: &str, params: impl Params) -> Sql<Self> {
        let mut routes = Self { paths: BTreeMap::new(), gaps: Vec::new(), has_commands: false };
        for logged in log::changes(db, steps, params)?.iter().filter(|it| !it.in_effect()) {
            routes.paths.entry(logged.change.path.clone()).or_default().remake(logged);
        }
        Ok(routes)
    }

    /// Brings the conversation's changes to how they stood at `mark`.
    pub fn at(db: &Connection, conversation: &str, mark: Mark) -> Sql<Self> {
        let later = format!("{ACTIONS_OF} AND s.id > ?2");
        let mut routes = Self::with_gaps_of(db, &later, (conversation, mark.0))?;
        routes.add_gaps_for_missing_steps(db, conversation, Some(mark))?;

        let changes = log::changes(db, ACTIONS_OF, [conversation])?;
        let differences = by_path(&changes).into_iter();
        let differences =
            differences.map(|(path, changes)| Difference::of(db, path, changes, mark));
        let differences = differences.collect::<Sql<Vec<_>>>()?;
        let staying = HashSet::from_iter(differences.iter().flat_map(Difference::staying_rewinds));
        for difference in &differences {
            routes.add(difference.path, difference.route(&staying));
        }
        Ok(routes)
    }

    /// Reverses `step` exactly.
    pub fn undo(db: &Connection, step: StepId) -> Sql<Self> {
        let mut routes = Self::with_gaps_of(db, "s.id = ?", [step])?;
        if !db.prepare("SELECT 1 FROM steps WHERE id = ?")?.exists([step])? {
            let predates_store = step.0 < Counter::Created.get(db)?;
            let reason = if predates_store { GapReason::Lost } else { GapReason::Evicted };
            routes.gaps.push(Gap { path: None, reason });
            return Ok(routes);
        }
        let involved = "c.id IN (SELECT id FROM changes WHERE step = ?1
                                 UNION SELECT change FROM flips WHERE rewind = ?1)";
        for (path, changes) in by_path(&log::changes(db, involved, [step])?) {
            let (own, flipped): (Vec<&Logged>, Vec<_>) =
                changes.into_iter().partition(|logged| logged.step == step);
            routes.add(path, Route::undoing(step, own.first().copied(), &flipped));
        }
        Ok(routes)
    }

    fn with_gaps_of(db: &Connection, steps: &str, params: impl Params + Copy) -> Sql<Self> {
        let commands = format!("SELECT 1 FROM steps s WHERE {steps} AND is_command");
        let has_commands = db.prepare_cached(&commands)?.exists(params)?;
        let gaps = log::gaps(db, steps, params)?.into_iter().map(|(_, gap)| gap).collect();
        Ok(Self { gaps, has_commands, paths: BTreeMap::new() })
    }

    fn add(&mut self, path: &Path, route: Route) {
        if !route.flips.is_empty() || !route.hops.is_empty() {
            self.paths.insert(path.to_owned(), route);
        }
    }

    /// Adds a gap if reaching `mark` needs steps that were evicted, or that were in a store which
    /// has been deleted. `mark` is `None` for a turn of which the log has no step.
    fn add_gaps_for_missing_steps(
        &mut self,
        db: &Connection,
        conversation: &str,
        mark: Option<Mark>,
    ) -> Sql<()> {
        let sql = "SELECT mark FROM evicted WHERE conversation = ?";
        let evicted = db.query_row(sql, [conversation], |row| row.get(0).map(Mark)).optional()?;
        let created = Mark(Counter::Created.get(db)?);
        if mark < evicted {
            self.gaps.push(Gap { path: None, reason: GapReason::Evicted });
        }
        if mark.is_some_and(|mark| mark < created) {
            self.gaps.push(Gap { path: None, reason: GapReason::Lost });
        }
        Ok(())
    }
}

/// What the log says about the steps from a rewind's oldest step on, apart from their changes.
#[derive(Default)]
pub struct StepFacts {
    /// The branch on which each step ended.
    pub branches: HashMap<StepId, PathBuf>,
    /// The commits that each step made.
    pub commits: HashMap<StepId, Vec<String>>,
    /// The paths whose old content a step destroyed without a copy, and the secrets that a rewind
    /// could not restore.
    pub losses: BTreeSet<PathBuf>,
}

impl StepFacts {
    pub fn since(db: &Connection, first: StepId) -> Sql<Self> {
        let mut found = Self::default();
        let sql = "SELECT id, branch FROM steps WHERE id >= ? AND branch IS NOT NULL";
        for row in db.prepare(sql)?.query_map([first], |row| <(_, StoredPath)>::try_from(row))? {
            row.map(|(step, branch)| found.branches.insert(step, branch.0))?;
        }
        let sql = "SELECT step, id FROM commits WHERE step >= ?";
        for row in db.prepare(sql)?.query_map([first], |row| <(_, String)>::try_from(row))? {
            row.map(|(step, commit)| found.commits.entry(step).or_default().push(commit))?;
        }
        let lossy = "s.id >= ? AND (substr(before, 1, 1) = CAST('?' AS BLOB)
                                    OR c.id IN (SELECT change FROM leftovers WHERE NOT kept))";
        let is_loss = |logged: &Logged| match logged.change.transition.from {
            State::Uncaptured(reason) => reason.may_be_needed(),
            ref before => logged.change.secret && before.is_leaf(),
        };
        let changes = log::changes(db, lossy, [first])?.into_iter().filter(is_loss);
        let gaps = log::gaps(db, "s.id >= ?", [first])?.into_iter().map(|(_, gap)| gap);
        let gaps = gaps.filter(|gap| gap.reason == GapReason::Ignored).filter_map(|gap| gap.path);
        found.losses = changes.map(|logged| logged.change.path).chain(gaps).collect();
        Ok(found)
    }
}

fn by_path(changes: &[Logged]) -> HashMap<&Path, Vec<&Logged>> {
    let mut by_path = HashMap::<_, Vec<_>>::new();
    for logged in changes {
        by_path.entry(logged.change.path.as_path()).or_default().push(logged);
    }
    by_path
}

/// How the changes to one path differ from those that were in effect at a mark.
struct Difference<'a> {
    path: &'a Path,
    changes: Vec<&'a Logged>,
    surplus: Vec<&'a Logged>,
    missing: Vec<&'a Logged>,
    /// What [`writes_of_sole_rewind`] returns for the path.
    written: Option<Vec<Logged>>,
}

impl<'a> Difference<'a> {
    fn of(db: &Connection, path: &'a Path, changes: Vec<&'a Logged>, mark: Mark) -> Sql<Self> {
        let differing = changes.iter().filter(|it| it.in_effect() != it.in_effect_at(mark));
        let (surplus, missing): (Vec<&Logged>, Vec<_>) = differing.partition(|it| it.in_effect());
        // The parts of git's state depend on each other, so all of them are replayed from the
        // original steps, and none from a rewind's step.
        let is_usable =
            |written: &Vec<Logged>| !written.iter().any(|it| it.change.transition.is_git());
        let written = writes_of_sole_rewind(db, path, &changes, &missing)?.filter(is_usable);
        Ok(Self { path, changes, surplus, missing, written })
    }

    /// The rewinds that flipped changes to this file, and that are not to be reversed for it.
    fn staying_rewinds(&self) -> impl Iterator<Item = StepId> {
        let reversed = self.written.as_ref().and_then(|_| self.missing[0].last_rewind());
        let changes = self.changes.iter().filter(|it| !it.change.transition.is_git());
        let rewinds = changes.flat_map(|it| &it.flips).map(|&(rewind, _)| rewind);
        rewinds.filter(move |&rewind| Some(rewind) != reversed)
    }

    /// The route to the mark. `staying` are the [`Self::staying_rewinds`] of all paths.
    ///
    /// A rewind's write is reversed only if all its writes are. The rewind may have carried the
    /// user's edits from one file to another along a rename, and half a reversal would lose them.
    fn route(&self, staying: &HashSet<StepId>) -> Route {
        let mut route = Route::default();
        self.surplus.iter().rev().for_each(|logged| route.reverse(logged));
        let rewind = self.missing.first().and_then(|it| it.last_rewind());
        match self.written.as_ref().filter(|_| rewind.is_some_and(|it| !staying.contains(&it))) {
            Some(written) => {
                written.iter().for_each(|logged| route.reverse_rewind(logged));
                self.missing.iter().for_each(|logged| route.flip(logged, true));
            }
            None => {
                let doubt = if self.was_put_back() { Doubt::LastCopy } else { Doubt::None };
                let remake = |logged: &&Logged| Hop { doubt, ..Route::forward(logged) };
                route.hops.extend(self.missing.iter().map(remake));
            }
        }
        route
    }

    /// Whether the user, and no rewind, put back a file that the missing changes had removed or
    /// replaced. The user may have moved it there, so making the changes again needs confirmation.
    fn was_put_back(&self) -> bool {
        let (Some(first), Some(last)) = (self.missing.first(), self.missing.last()) else {
            return false;
        };
        let follows = |it: &&&Logged| it.step > last.step && last.in_effect_at(it.step.mark());
        let found = match (self.changes.iter().find(follows), &self.written) {
            (Some(next), _) => next.change.transition.from.hash(),
            (None, Some(written)) if written.is_empty() => first.change.transition.from.hash(),
            (None, _) => None,
        };
        found.is_some()
            && found != last.change.transition.to.hash()
            && self.missing.iter().any(|it| it.change.transition.from.hash() == found)
    }
}

/// If a single rewind took back exactly the `missing` ones among a path's `changes`, returns what
/// that rewind wrote to the path, which may be nothing.
///
/// Reversing that write is more exact than making the changes again, because it also brings back
/// any edit of the user's that the rewind overwrote.
fn writes_of_sole_rewind(
    db: &Connection,
    path: &Path,
    changes: &[&Logged],
    missing: &[&Logged],
) -> Sql<Option<Vec<Logged>>> {
    let Some(rewind) = missing.first().and_then(|it| it.last_rewind()) else { return Ok(None) };
    let flipped = changes.iter().filter(|it| it.flips.iter().any(|&(by, _)| by == rewind));
    // A rewind of one part may have written the change under another name, and so may its undos. So
    // the rewind and all that it undoes must be whole and finished, back to one that is no undo.
    let plain = "WITH RECURSIVE undone (id) AS (
                     SELECT ? UNION SELECT undoes FROM steps JOIN undone USING (id))
                 SELECT count(*) FROM steps JOIN undone USING (id)
                 HAVING min(is_rewind AND NOT is_partial AND open IS NULL) AND max(undoes IS NULL)";
    if flipped.count() != missing.len()
        || missing.iter().any(|logged| logged.last_rewind() != Some(rewind))
        || !db.prepare_cached(plain)?.exists([rewind])?
    {
        return Ok(None);
    }
    let written = log::changes(db, "c.step = ? AND c.path = ?", (rewind, path_bytes(path)))?;
    Ok(written.iter().all(Logged::in_effect).then_some(written))
}

/// Adds to `routes` the reversal of those of `changes` that are in effect.
fn reverse_all(changes: &[Logged], routes: &mut BTreeMap<PathBuf, Route>) {
    for logged in changes.iter().rev().filter(|it| it.in_effect()) {
        routes.entry(logged.change.path.clone()).or_default().reverse(logged);
    }
}
