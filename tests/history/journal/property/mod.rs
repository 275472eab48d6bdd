//! Random work by the agent and the user, with rewinds between, judged as the user would:
//!
//! - Nothing of mine is gone from the disk, unless I ticked it. In two rare cases git may hold it.
//! - What the agent destroyed of mine is back, or the rewind says that something is not.
//! - What I never touched is as it was at the checkpoint, and so is git.
//! - The rewind did what it previewed, and redo takes it back exactly.
//!
//! Half the cases have a watcher, and a quarter have one that loses events and runs out of watches.
//!
//! `BELAY_JOURNAL_CASES` sets the number of cases, and `BELAY_JOURNAL_SEED` the first one's seed.

mod history;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use belay::history::journal::{
    Choices, Content, Error, GapReason, Limits, Mark, Outcome, Plan, PlannedFile, Scope,
};

use self::history::{Author, History, Line, Op, ROOM, is_secret};
use super::child::{self, with_room};
use super::fixture::{Fixture, Node, Tree, at, tree};
use super::watch;

const TEST: &str = "property::nothing_of_mine_is_lost_and_all_of_the_agents_comes_back";
const SETTINGS: [(&str, u64); 2] = [("BELAY_JOURNAL_SEED", 0), ("BELAY_JOURNAL_CASES", 60)];

#[test]
fn nothing_of_mine_is_lost_and_all_of_the_agents_comes_back() {
    // The limit that stands for a full disk holds for a whole process.
    if child::fixture().is_none() {
        let parent = Fixture::new("");
        let passed = SETTINGS.map(|(name, _)| name).into_iter().chain(["TMPDIR"]);
        let settings = passed.filter_map(|name| Some((name, env::var_os(name)?)));
        return child::passes(child::command(&parent, TEST).envs(settings));
    }
    let [first, count] =
        SETTINGS.map(|(name, usual)| env::var(name).map_or(usual, |it| it.parse().unwrap()));
    for seed in first..first + count {
        let mut case = Case::new(seed);
        (0..case.history.rng.usize(4..16)).for_each(|_| case.event());
        case.rewind();
    }
}

/// A position in the log, and what there was to see at it.
struct Checkpoint {
    mark: Mark,
    tree: Tree,
    git: String,
    /// The user's lines that were on the disk.
    lines: BTreeSet<Line>,
    time: u64,
}

struct Case {
    it: Fixture,
    history: History,
    has_git: bool,
    /// Whether the watcher's queue overflows now and then.
    floods: bool,
    checkpoints: Vec<Checkpoint>,
    /// When something other than a recorded step of the agent's decided what a path holds.
    disturbed: Vec<(u64, PathBuf)>,
    /// The user's lines that they have not removed themselves, nor given up to a rewind.
    mine: BTreeSet<Line>,
    /// The lines that the user has moved onto a file which had them already.
    merged: BTreeSet<Line>,
    /// The paths that the agent's git commands have written.
    by_git: BTreeSet<PathBuf>,
    /// When the user last ran git, or a step of the agent's was not recorded in full.
    git_disturbed: u64,
    last_rewind: u64,
}

impl Drop for Case {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.history.story.join("\n"));
        }
    }
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut history = History::new(seed);
        let (limits, floods) = match seed / 2 % 4 {
            0 => (Limits::default(), false),
            1 => (watch::limits(history.rng.usize(..12)), true),
            _ => (watch::limits(usize::MAX), false),
        };
        let it = Fixture::limited("mkdir ../outside", limits);
        history.set_up(&it);
        let has_git = seed.is_multiple_of(2);
        if has_git {
            it.user(
                "git init -qb master --template=; git add -A; git commit -qm first --allow-empty",
            );
        }
        let (checkpoints, disturbed, mine, merged, by_git) = Default::default();
        let mut case = Self {
            it,
            history,
            has_git,
            floods,
            checkpoints,
            disturbed,
            mine,
            merged,
            by_git,
            git_disturbed: 0,
            last_rewind: 0,
        };
        case.mine = case.lines();
        case.checkpoint();
        case
    }

    /// The user's lines that are on the disk, in the project or beside it.
    fn lines(&self) -> BTreeSet<Line> {
        let nodes = [self.it.tree(), tree(&self.it.base.join("outside"))]
            .into_iter()
            .flat_map(Tree::into_values);
        nodes.flat_map(|node| Line::all_in(&node)).collect()
    }

    fn git(&self) -> String {
        let script = "git ls-files --stage; cat .git/HEAD; git for-each-ref refs/heads refs/stash";
        if self.has_git { self.it.user(script) } else { String::new() }
    }

    fn checkpoint(&mut self) {
        let (mark, time) = (self.it.mark(), self.history.tick());
        self.checkpoints.push(Checkpoint {
            mark,
            tree: self.it.tree(),
            git: self.git(),
            lines: self.lines(),
            time,
        });
        self.history.story.push(format!("checkpoint {}", self.checkpoints.len() - 1));
    }

    fn event(&mut self) {
        self.maybe_flood();
        match self.history.rng.u8(..16) {
            0..5 => {
                let op = self.history.op(&self.it, Author::User, self.has_git);
                self.as_user(&op);
            }
            5..11 => self.command(),
            11..13 => {
                let op = self.history.file_op(&self.it, Author::Agent);
                if matches!(op, Op::Copy(..)) {
                    // The scan at the start of a turn is how the original is known.
                    self.it.journal.warm().unwrap();
                }
                let targets = op.targets().into_iter().map(|path| self.it.path(path)).collect();
                let step = self.it.lock().begin(self.it.origin(), Scope::Paths(targets)).unwrap();
                self.history.run(&self.it, &op, "tool");
                step.finish().unwrap();
                self.checkpoint();
            }
            13 | 14 => self.rewind(),
            _ => {
                self.history.story.push("restart".into());
                self.it.restart();
            }
        }
    }

    fn maybe_flood(&mut self) {
        if self.floods && self.history.rng.u8(..10) == 0 {
            self.history.story.push("flood".into());
            watch::flood(&self.it);
        }
    }

    fn as_user(&mut self, op: &Op) {
        let (before, lines) = (self.it.tree(), self.lines());
        self.history.run(&self.it, op, "user");
        let (after, time) = (self.it.tree(), self.history.tick());
        // To remove a line from one file is to give it up, even if the agent has made a copy.
        for path in differing(&before, &after) {
            let [old, new] =
                [&before, &after].map(|tree| tree.get(&path).map(Line::all_in).unwrap_or_default());
            let is_moved = matches!(op, Op::Rename(from, _) if path.starts_with(from));
            self.mine.retain(|line| is_moved || !old.contains(line) || new.contains(line));
            self.disturbed.push((time, path));
        }
        if let Op::Rename(from, to) = op
            && from != to
        {
            let [moved, there] =
                [from, to].map(|path| before.get(path).map(Line::all_in).unwrap_or_default());
            self.merged.extend(moved.into_iter().filter(|line| there.contains(line)));
        }
        self.mine.extend(self.lines().difference(&lines));
        if matches!(op, Op::Git(_)) {
            self.git_disturbed = time;
        }
    }

    /// A command, during which the user may save a file, and after which the disk may be full.
    fn command(&mut self) {
        let (before, count) = (self.it.tree(), self.history.rng.usize(1..4));
        let mut step = self.it.lock().begin(self.it.origin(), Scope::Tree).unwrap();
        let (mut tracker, mut has_git) = (self.it.track(), false);
        self.maybe_flood();
        for _ in 0..count {
            let op = self.history.op(&self.it, Author::Agent, self.has_git);
            op.script().into_iter().for_each(|script| tracker.read(&script));
            let before_git = matches!(op, Op::Git(_)).then(|| self.it.tree());
            self.history.run(&self.it, &op, "command");
            if let Some(before) = before_git {
                has_git = true;
                self.by_git.extend(differing(&before, &self.it.tree()));
            }
        }
        tracker.set_evidence(&mut step);
        let luck = self.history.rng.u8(..20);
        if luck < 4 {
            thread::sleep(Duration::from_millis(30));
            let (save, now) = (self.history.save(&self.it), self.it.tree());
            // No snapshot lies between the two writes to one file, so it is the user's as they saved it.
            for path in save.targets().into_iter().filter(|&path| before.get(path) != now.get(path))
            {
                let [old, new] = [&before, &now]
                    .map(|tree| tree.get(path).map(Line::all_in).unwrap_or_default());
                self.mine.retain(|line| !old.contains(line) || new.contains(line));
            }
            self.as_user(&save);
        }
        let recorded = if luck == 19 { with_room(0, || step.finish()) } else { step.finish() };
        if recorded.is_err() {
            assert_eq!(luck, 19, "{recorded:?}");
            self.history.story.push("the disk was full".into());
            let time = self.history.tick();
            self.disturbed
                .extend(differing(&before, &self.it.tree()).into_iter().map(|it| (time, it)));
            self.git_disturbed = if has_git { time } else { self.git_disturbed };
            drop(self.it.lock());
        }
        self.checkpoint();
    }

    fn rewind(&mut self) {
        let index = self.history.rng.usize(..self.checkpoints.len());
        let (before, git, lines) = (self.it.tree(), self.git(), self.lines());
        let plan = match self.it.journal.plan(&at(self.checkpoints[index].mark)) {
            Err(Error::OtherBranch(_)) => {
                return assert!(self.git_disturbed > 0 || self.last_rewind > 0);
            }
            plan => plan.unwrap(),
        };
        let (choices, is_full) = (self.choose(&plan), self.history.rng.u8(..6) == 0);
        let previews =
            Vec::from_iter(plan.files.iter().map(|file| self.it.journal.contents(file).unwrap().1));
        let apply = || self.it.lock().apply(&plan, &choices, self.it.origin());
        let applied = if is_full {
            self.it.empty_log();
            with_room(ROOM, apply)
        } else {
            apply()
        };
        self.history.story.push(format!(
            "rewind to {index}, full: {is_full} {choices:?} {applied:?} {:?}",
            plan.gaps
        ));
        let Ok(outcome) = applied else {
            return assert!(is_full && self.it.tree() == before && self.git() == git);
        };
        let (after, time) = (self.it.tree(), self.history.tick());
        let is_complete =
            outcome.left.is_empty() && plan.gaps.iter().all(|gap| !gap.reason.is_loss());

        self.check_preview(&plan, &previews, &choices, &outcome, &before, &after);
        if choices.confirm.is_empty() {
            self.check_lines(index, &lines, is_complete && choices.skip.is_empty());
        }
        // A choice holds for both ends of what looks like a rename.
        let chosen = plan.files.iter().filter(|file| {
            [&choices.skip, &choices.confirm].iter().any(|it| is_chosen(&plan, it, file))
        });
        let decided = chosen.map(|file| &file.path).chain(outcome.left.iter().map(|it| &it.path));
        let decided = Vec::from_iter(decided.map(|path| (time, PathBuf::from(self.it.name(path)))));
        for (_, path) in outcome.left.iter().map(|left| (time, self.it.name(&left.path))) {
            assert!(
                is_full
                    || !self.disturbed.is_empty()
                    || !choices.skip.is_empty()
                    || self.git_disturbed > 0
                    || self.history.has_used_outside,
                "{path} was left"
            );
        }
        if decided.iter().any(|(_, path)| path == Path::new(".git")) {
            self.git_disturbed = time;
        }
        // A stash entry stays for the sake of a file that does.
        let [now, then] = [self.git(), self.checkpoints[index].git.clone()];
        let without_stash =
            |git: &str| git.lines().filter(|it| !it.ends_with("refs/stash")).collect::<String>();
        if !decided.is_empty() && now != then && without_stash(&now) == without_stash(&then) {
            self.git_disturbed = time;
        }
        self.disturbed.extend(decided);
        self.check_untouched(index, &plan, &after);

        if outcome.step.is_some() {
            let git_after = self.git();
            let redone = self.it.redo(&outcome);
            assert_eq!(
                (&redone.left, differing(&self.it.tree(), &before), self.git()),
                (&vec![], [].into(), git),
                "redo"
            );
            if self.history.rng.u8(..4) > 0 && redone.step.is_some() {
                let left = self.it.redo(&redone).left;
                assert_eq!(
                    (left, differing(&self.it.tree(), &after), self.git()),
                    (vec![], [].into(), git_after)
                );
            } else {
                self.history.story.push("redo".into());
            }
        }
        self.mine = &self.mine - &(&lines - &self.lines());
        self.last_rewind = time;
        self.checkpoint();
    }

    fn choose(&mut self, plan: &Plan) -> Choices {
        let (rng, mut choices) = (&mut self.history.rng, Choices::default());
        let confirming = rng.u8(..4) == 0;
        for file in &plan.files {
            if rng.u8(..20) == 0 {
                choices.skip.insert(file.path.clone());
            } else if confirming && file.needs_confirmation() {
                choices.confirm.insert(file.path.clone());
            }
        }
        choices
    }

    /// `before` are the lines that were on the disk just before the rewind.
    fn check_lines(&self, index: usize, before: &BTreeSet<Line>, is_complete: bool) {
        let (Checkpoint { lines, tree, time, .. }, now) = (&self.checkpoints[index], self.lines());
        // A line that the agent had removed by the checkpoint may go again. Where a rewind has
        // brought it back since, that holds even if it was still beside the project.
        let in_project = tree.values().flat_map(Line::all_in).collect();
        let then = if self.last_rewind > *time { &in_project } else { lines };
        for line in self.mine.iter().filter(|&line| then.contains(line) || line.0 > *time) {
            let is_gone = before.contains(line) && !now.contains(line);
            assert!(
                !is_gone || self.is_left_to_git(*line, &in_project),
                "{line:?} is gone from the disk"
            );
            let is_in_reach =
                self.last_rewind < *time && !self.history.outside_lines.contains(line);
            assert!(
                now.contains(line) || is_gone || !is_complete || !is_in_reach,
                "{line:?} did not come back"
            );
        }
    }

    /// Whether git has `line`, and a rewind may rely on that. It may for a line from outside that was
    /// stashed or committed away by the checkpoint, and for one whose file the user moved onto its
    /// own copy, which no scan can tell from a deletion.
    fn is_left_to_git(&self, line: Line, in_project: &BTreeSet<Line>) -> bool {
        let is_away = self.history.outside_lines.contains(&line) && !in_project.contains(&line);
        let objects = "git cat-file --batch --batch-all-objects";
        let count = format!("{objects} | LC_ALL=C grep -ac '^user {}\\b' || true", line.0);
        self.has_git && (is_away || self.merged.contains(&line)) && self.it.user(&count) != "0\n"
    }

    /// The rewind did what it previewed or named what it left, and did nothing else to any file.
    fn check_preview(
        &self,
        plan: &Plan,
        previews: &[Content],
        choices: &Choices,
        outcome: &Outcome,
        before: &Tree,
        after: &Tree,
    ) {
        for (file, preview) in
            plan.files.iter().zip(previews).filter(|(file, _)| file.git.is_empty())
        {
            let name = PathBuf::from(self.it.name(&file.path));
            let [old, new] = [before, after].map(|tree| content(tree.get(&name)));
            assert!(
                !is_secret(&name) || !matches!(preview, Content::File { .. }),
                "{name:?} was shown"
            );
            let is_held = file.needs_confirmation() && !is_chosen(plan, &choices.confirm, file);
            if is_chosen(plan, &choices.skip, file) || (is_held && !file.goes_partly) {
                let holds_others = (&old, &new) == (&Content::Absent, &Content::Folder);
                assert!(old == new || holds_others, "{name:?} was to stay");
            } else if !file.goes_partly && outcome.left.iter().all(|left| left.path != file.path) {
                assert!(
                    new == *preview || matches!(preview, Content::Secret | Content::Unknown),
                    "{name:?} is not as previewed"
                );
            }
        }
        let is_leaf = |tree: &Tree, path| !matches!(tree.get(path), None | Some(Node::Folder(_)));
        let changed = differing(before, after);
        let changed = changed.iter().filter(|&it| is_leaf(before, it) || is_leaf(after, it));
        let restored = Vec::from_iter(outcome.restored.iter().map(|change| change.path.clone()));
        assert_eq!(Vec::from_iter(changed.map(|path| self.it.path(path))), restored);
        assert!(restored.iter().all(|path| plan.files.iter().any(|file| file.path == *path)));
    }

    /// Whether git wrote `path`, and it is as in the commit beyond which the rewind could not take git.
    /// The preview has no mark of that if a later change to the path is reversed.
    fn stays_with_git(&self, path: &Path, plan: &Plan) -> bool {
        let status = || self.it.user(&format!("git status --porcelain -- '{}'", path.display()));
        self.by_git.contains(path)
            && plan.gaps.iter().any(|gap| gap.reason == GapReason::GitMoved)
            && status().is_empty()
    }

    /// What only the agent has touched is as it was at the checkpoint.
    fn check_untouched(&mut self, index: usize, plan: &Plan, after: &Tree) {
        let Checkpoint { tree: then, git, time, .. } = &self.checkpoints[index];
        // Across another rewind, the way leads through what the user did earlier too.
        let since = if self.last_rewind > *time { 0 } else { *time };
        let is_git_disturbed = self.git_disturbed > since;
        let disturbed =
            self.disturbed.iter().filter(|(when, _)| *when > since).map(|(_, path)| path.clone());
        let for_git = plan.files.iter().filter(|file| is_git_disturbed && file.doubt.is_exempt());
        let disturbed = self.history.with_renames(
            disturbed.chain(for_git.map(|it| self.it.name(&it.path).into())).collect(),
        );
        for path in differing(then, after) {
            let is_related = |other: &PathBuf| other.starts_with(&path) || path.starts_with(other);
            assert!(
                disturbed.iter().any(is_related) || self.stays_with_git(&path, plan),
                "{path:?} is not as it was"
            );
        }
        assert!(
            is_git_disturbed || self.git() == *git,
            "git is not as it was:\n{}\n{git}",
            self.git()
        );
        let time = self.history.tick();
        self.disturbed.extend(differing(then, after).into_iter().map(|path| (time, path)));
    }
}

/// Whether `file` or another of its group is among the `chosen`.
fn is_chosen(plan: &Plan, chosen: &BTreeSet<PathBuf>, file: &PlannedFile) -> bool {
    plan.files.iter().any(|other| other.group == file.group && chosen.contains(&other.path))
}

fn differing(a: &Tree, b: &Tree) -> BTreeSet<PathBuf> {
    a.keys().chain(b.keys()).filter(|&path| a.get(path) != b.get(path)).cloned().collect()
}

fn content(node: Option<&Node>) -> Content {
    match node {
        None => Content::Absent,
        Some(Node::Folder(_)) => Content::Folder,
        Some(Node::Link(target)) => Content::Link(target.clone()),
        Some(Node::File(bytes, mode)) => Content::File { bytes: bytes[..].into(), mode: *mode },
        Some(Node::Special) => Content::Unknown,
    }
}
