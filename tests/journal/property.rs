//! Random work by the agent and the user, with rewinds between, held against a simple model.
//!
//! `BELAY_JOURNAL_CASES` sets the number of cases, and `BELAY_JOURNAL_SEED` the first one's seed.

use std::collections::BTreeSet;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs, io, thread};

use belay::journal::{Choices, Content, Gap, GapReason, Mark, Outcome, Plan, Scope};
use fastrand::Rng;

use super::fixture::{Fixture, Node, Tree};

const NAMES: [&str; 4] = ["a", "b", "c", "x"];
/// All of these ignore nothing but what is named `x`, or is below it.
const IGNORE_RULES: [&str; 5] = ["", "x", "x/", "/x", "x\n!a/x"];

#[test]
fn nothing_is_lost_the_users_changes_survive_and_redo_is_the_identity() {
    let setting = |name, default| env::var(name).map_or(default, |it| it.parse::<u64>().unwrap());
    let first = setting("BELAY_JOURNAL_SEED", 0);
    for seed in first..first + setting("BELAY_JOURNAL_CASES", 60) {
        let mut case = Case::new(seed);
        (0..case.rng.usize(4..16)).for_each(|_| case.event());
        case.rewind();
    }
}

#[derive(Debug)]
enum Op {
    Write(PathBuf, Vec<u8>),
    Delete(PathBuf),
    Rename(PathBuf, PathBuf),
    Chmod(PathBuf, u32),
    Link(PathBuf, PathBuf),
    Folder(PathBuf),
}

impl Op {
    fn targets(&self) -> Vec<&Path> {
        match self {
            Self::Rename(from, to) => vec![from, to],
            Self::Write(path, _)
            | Self::Delete(path)
            | Self::Chmod(path, _)
            | Self::Link(path, _)
            | Self::Folder(path) => vec![path],
        }
    }

    /// Whatever is in the way goes, which is how files and folders come to swap.
    fn run(&self, root: &Path, tick: u64) -> io::Result<()> {
        let clear = |path: &Path| {
            let path = root.join(path);
            _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            fs::create_dir_all(path.parent().unwrap()).map(|()| path)
        };
        match self {
            Self::Write(path, bytes) => {
                let in_place = root.join(path).symlink_metadata().is_ok_and(|it| it.is_file());
                let path = if in_place { root.join(path) } else { clear(path)? };
                fs::write(&path, bytes)?;
                // An ignored file is watched by its times, which may be coarser than this test.
                let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000 + 2 * tick);
                fs::File::open(path)?.set_modified(time)
            }
            Self::Delete(path) => {
                fs::remove_file(root.join(path)).or_else(|_| fs::remove_dir_all(root.join(path)))
            }
            Self::Rename(from, to) => fs::rename(root.join(from), root.join(to)),
            Self::Chmod(path, _) if root.join(path).is_symlink() => Ok(()),
            Self::Chmod(path, mode) => {
                fs::set_permissions(root.join(path), fs::Permissions::from_mode(*mode))
            }
            Self::Link(path, target) => symlink(target, clear(path)?),
            Self::Folder(path) => fs::create_dir(clear(path)?),
        }
    }
}

/// A position in the log, and what the model remembers of it.
struct Checkpoint {
    mark: Mark,
    tree: Tree,
    time: u64,
}

struct Case {
    it: Fixture,
    rng: Rng,
    /// Rises with each line written and each event, so that all lines differ.
    time: u64,
    checkpoints: Vec<Checkpoint>,
    /// When something other than a recorded step of the agent's decided what a path holds.
    disturbed: Vec<(u64, PathBuf)>,
    /// When a step or a rewind changed a path.
    recorded: Vec<(u64, PathBuf)>,
    user_lines: Vec<(u64, PathBuf, Vec<u8>)>,
    last_rewind: u64,
    has_gaps: bool,
    story: Vec<String>,
}

impl Drop for Case {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.story.join("\n"));
        }
    }
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut case = Self {
            it: Fixture::new(""),
            rng: Rng::with_seed(seed),
            time: 0,
            checkpoints: vec![],
            disturbed: vec![],
            recorded: vec![],
            user_lines: vec![],
            last_rewind: 0,
            has_gaps: false,
            story: vec![format!("seed {seed}")],
        };
        (0..8).for_each(|_| case.random_op("setup"));
        if seed.is_multiple_of(2) {
            case.it.user("git init -q --template=; git add -A");
        }
        case.checkpoint();
        case
    }

    fn tick(&mut self) -> u64 {
        self.time += 1;
        self.time
    }

    fn checkpoint(&mut self) {
        let time = self.tick();
        self.checkpoints.push(Checkpoint { mark: self.it.mark(), tree: self.it.tree(), time });
    }

    /// Often one that exists. Its folders are no links or files.
    fn path(&mut self, tree: &Tree) -> PathBuf {
        let existing = Vec::from_iter(tree.keys().filter(|path| !path.ends_with(".gitignore")));
        if let Some(path) = self.rng.choice(existing).filter(|_| self.rng.bool()) {
            return path.clone();
        }
        let mut path = PathBuf::new();
        loop {
            path.push(self.rng.choice(NAMES).unwrap());
            if self.rng.bool() || !matches!(tree.get(&path), None | Some(Node::Folder(_))) {
                return path;
            }
        }
    }

    fn op(&mut self, author: &str) -> Op {
        let tree = self.it.tree();
        let path = self.path(&tree);
        match self.rng.u8(..16) {
            0 | 1 => Op::Delete(path),
            2 | 3 => Op::Rename(path, self.path(&tree)),
            4 => Op::Chmod(path, self.rng.choice([0o700, 0o755, 0o775]).unwrap()),
            5 => Op::Link(path, self.rng.choice(["a", "b", "nowhere"]).unwrap().into()),
            6 => Op::Folder(path),
            7 => {
                let rules = self.rng.choice(IGNORE_RULES).unwrap();
                Op::Write(path.with_file_name(".gitignore"), rules.into())
            }
            _ => {
                let files = tree.iter().filter(|(_, node)| matches!(node, Node::File(..)));
                let files = Vec::from_iter(files.filter(|it| !it.0.ends_with(".gitignore")));
                let file = self.rng.choice(files).filter(|_| self.rng.u8(..3) > 0);
                let path = file.map_or(path, |(path, _)| path.clone());
                let bytes = self.edit(&path, tree.get(&path), author);
                Op::Write(path, bytes)
            }
        }
    }

    /// Inserts, replaces or deletes a line of a file, or fills a new one.
    fn edit(&mut self, path: &Path, old: Option<&Node>, author: &str) -> Vec<u8> {
        let mut lines = match old {
            Some(Node::File(bytes, _)) => Vec::from_iter(lines_of(bytes).map(Vec::from)),
            _ => Vec::new(),
        };
        let start = self.rng.usize(..=lines.len());
        let end = (start + self.rng.usize(..2)).min(lines.len());
        let new = (0..if lines.is_empty() { 5 } else { self.rng.usize(..3) }).map(|_| {
            let ends = [&b"\n"[..], b"\r\n", b"\xe9\n"];
            let end = if self.rng.u8(..60) == 0 { b"\0\n" } else { self.rng.choice(ends).unwrap() };
            let line = [format!("{author} {}", self.tick()).as_bytes(), end].concat();
            if author == "user" {
                self.user_lines.push((self.time, path.to_owned(), line.clone()));
            }
            line
        });
        lines.splice(start..end, Vec::from_iter(new));
        lines.concat()
    }

    fn run(&mut self, op: &Op, author: &str) {
        let tick = self.tick();
        let result = op.run(&self.it.root, tick);
        self.story.push(match op {
            Op::Write(path, bytes) => format!("{author}: write {path:?} {}", bytes.escape_ascii()),
            _ => format!("{author}: {op:?} {result:?}"),
        });
    }

    fn random_op(&mut self, author: &str) {
        let op = self.op(author);
        self.run(&op, author);
    }

    fn event(&mut self) {
        let before = self.it.tree();
        match self.rng.u8(..12) {
            0..4 => {
                self.random_op("user");
                let changed = differing(&before, &self.it.tree());
                self.disturbed.extend(changed.into_iter().map(|path| (self.time, path)));
            }
            4..8 => {
                let step = self.it.lock().begin(self.it.origin(), Scope::Tree).unwrap();
                (0..self.rng.usize(1..4)).for_each(|_| self.random_op("command"));
                let recorded = step.finish().unwrap();
                self.after_step(&before, &recorded.gaps);
            }
            8 | 9 => {
                let op = self.op("tool");
                let targets = op.targets().into_iter().map(|path| self.it.path(path)).collect();
                let step = self.it.lock().begin(self.it.origin(), Scope::Paths(targets)).unwrap();
                self.run(&op, "tool");
                assert_eq!(step.finish().unwrap().gaps, []);
                self.after_step(&before, &[]);
            }
            10 => self.rewind(),
            _ => {
                self.story.push("restart".into());
                self.it.restart();
            }
        }
    }

    fn after_step(&mut self, before: &Tree, gaps: &[Gap]) {
        let changed = differing(before, &self.it.tree());
        self.recorded.extend(changed.into_iter().map(|path| (self.time, path)));
        for Gap { path, reason } in gaps {
            let path = PathBuf::from(self.it.name(path.as_ref().unwrap()));
            assert!(
                *reason == GapReason::Ignored && path.iter().any(|name| name == "x"),
                "{gaps:?}"
            );
            self.disturbed.push((self.time, path));
            self.has_gaps = true;
        }
        self.checkpoint();
        self.story.push(format!("checkpoint {} {gaps:?}", self.checkpoints.len() - 1));
    }

    fn rewind(&mut self) {
        let index = self.rng.usize(..self.checkpoints.len());
        let (before, plan) = (self.it.tree(), self.it.plan(self.checkpoints[index].mark));
        let mut choices = Choices::default();
        let confirming = self.rng.u8(..4) == 0;
        for file in &plan.files {
            if self.rng.u8(..20) == 0 {
                choices.skip.insert(file.path.clone());
            } else if confirming && file.needs_confirmation() {
                choices.confirm.insert(file.path.clone());
            }
        }
        let contents = |file| self.it.journal.contents(file).unwrap().1;
        let previews = Vec::from_iter(plan.files.iter().map(contents));
        let outcome = self.it.apply(&plan, &choices);
        let after = self.it.tree();
        self.story.push(format!("rewind to {index} {choices:?} {outcome:?}"));

        self.check_preview(&plan, &previews, &choices, &outcome, &before, &after);
        let time = self.tick();
        let chosen = choices.skip.iter().chain(&choices.confirm);
        let chosen = Vec::from_iter(chosen.map(|path| (time, PathBuf::from(self.it.name(path)))));
        self.disturbed.extend(chosen);
        self.check_model(index, &choices, &outcome, &before, &after);

        // Whatever it did can be taken back exactly, so no content was lost.
        if outcome.step.is_some() {
            let redone = self.it.redo(&outcome);
            assert_eq!((&redone.left, self.it.tree()), (&vec![], before.clone()), "redo");
            if self.rng.u8(..4) > 0 {
                assert_eq!((self.it.redo(&redone).left, self.it.tree()), (vec![], after.clone()));
            } else {
                self.story.push("redo".into());
            }
        }
        let left = outcome.left.iter().map(|left| (time, self.it.name(&left.path).into()));
        self.disturbed.extend(Vec::from_iter(left));
        self.recorded.extend(differing(&before, &after).into_iter().map(|path| (time, path)));
        self.last_rewind = time;
        self.checkpoint();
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
        for (file, preview) in plan.files.iter().zip(previews) {
            let name = PathBuf::from(self.it.name(&file.path));
            let is_left = outcome.left.iter().any(|left| left.path == file.path);
            if is_left || choices.skip.contains(&file.path) {
                assert_eq!(content(before.get(&name)), content(after.get(&name)), "{name:?}");
            } else {
                assert_eq!(content(after.get(&name)), *preview, "{name:?}");
            }
        }
        let is_leaf = |tree: &Tree, path| !matches!(tree.get(path), None | Some(Node::Folder(_)));
        let changed = differing(before, after);
        let changed = changed.iter().filter(|&it| is_leaf(before, it) || is_leaf(after, it));
        let restored = Vec::from_iter(outcome.restored.iter().map(|change| change.path.clone()));
        assert_eq!(Vec::from_iter(changed.map(|path| self.it.path(path))), restored);
        assert!(restored.iter().all(|path| plan.files.iter().any(|file| file.path == *path)));
    }

    fn check_model(
        &self,
        index: usize,
        choices: &Choices,
        outcome: &Outcome,
        before: &Tree,
        after: &Tree,
    ) {
        let Checkpoint { tree: then, time, .. } = &self.checkpoints[index];
        // Across another rewind, the way leads through what the user did earlier too.
        let since = if self.last_rewind > *time { 0 } else { *time };
        let is_disturbed = |path: &Path| {
            let related = |other: &Path| other.starts_with(path) || path.starts_with(other);
            self.disturbed.iter().any(|(when, other)| *when > since && related(other))
        };
        let left =
            Vec::from_iter(outcome.left.iter().map(|it| PathBuf::from(self.it.name(&it.path))));
        let is_near_left =
            |path: &Path| left.iter().any(|left| left.starts_with(path) || path.starts_with(left));
        for path in &left {
            assert!(self.has_gaps || is_disturbed(path), "{path:?} was left for no reason");
        }
        for path in differing(then, after) {
            assert!(is_disturbed(&path) || is_near_left(&path), "{path:?} is not as it was");
        }
        for path in differing(before, after) {
            let is_recorded = self.recorded.iter().any(|(when, it)| *when > since && *it == path);
            let is_new_folder =
                matches!((before.get(&path), after.get(&path)), (None, Some(Node::Folder(_))));
            assert!(is_recorded || is_new_folder, "{path:?} was the user's alone");
        }
        let holds = |tree: &Tree, path, line: &[u8]| matches!(tree.get(path), Some(Node::File(bytes, _)) if lines_of(bytes).any(|it| it == line));
        for (_, path, line) in self.user_lines.iter().filter(|(when, ..)| when > time) {
            let was_given_up = choices.confirm.contains(&self.it.path(path));
            let is_lost = holds(before, path, line) && !holds(after, path, line);
            assert!(was_given_up || !is_lost, "{path:?} lost {}", line.escape_ascii());
        }
    }
}

fn lines_of(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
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
