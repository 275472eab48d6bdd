//! Random steps by the agent and edits by the user, against a model in which each has a line of its own:
//!
//! - Any of the steps can be taken back, in any order, and all the others stay. Redo undoes that.
//! - Blame names the step that wrote each line.
//! - A bisection finds the one that wrote a given line.
//!
//! `BELAY_TIMELINE_CASES` sets the number of cases, and `BELAY_TIMELINE_SEED` the first one's seed.

use std::{env, fs, thread};

use belay::history::journal::{Choices, Origin, Scope};
use belay::protocol::{ActionId, BisectSpec, Event, Op, RewindScope, RewindTarget};

use crate::support::{Driver, Scratch};

const FILES: usize = 3;
const SLOTS: usize = 8;

#[test]
fn steps_are_taken_back_blamed_and_bisected_as_a_simple_model_says() {
    let setting = |name, usual: u64| env::var(name).map_or(usual, |it| it.parse().unwrap());
    let first = setting("BELAY_TIMELINE_SEED", 0);
    for seed in first..first + setting("BELAY_TIMELINE_CASES", 25) {
        let mut case = Case::new(seed);
        for _ in 0..case.rng.usize(2..5) {
            (0..case.rng.usize(1..6)).for_each(|_| case.work());
            case.check_blame();
            let flips = Vec::from_iter((0..case.rng.usize(..5)).filter_map(|_| case.flip_any()));
            case.check_blame();
            let kept = case.rng.usize(..=2 * flips.len());
            flips
                .into_iter()
                .skip(kept)
                .rev()
                .for_each(|flip| case.rewind(flip, RewindTarget::Redo));
            case.check_blame();
        }
        case.check_bisection();
        while case.changes.iter().any(|it| it.step.is_some() && it.in_effect) {
            let standing = case.pick(|it| it.step.is_some() && it.in_effect).unwrap();
            case.flip(Flip::Change(standing));
        }
        case.check_blame();
    }
}

/// What one step or edit does to the line in its slot.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Replace,
    Insert,
    Delete,
}

#[derive(Debug)]
struct Change {
    file: usize,
    slot: usize,
    kind: Kind,
    /// `None` if the user made it.
    step: Option<ActionId>,
    in_effect: bool,
}

/// The latest rename of a file, by a step.
#[derive(Debug, Clone)]
struct Rename {
    step: ActionId,
    /// The name that the file does not have at present.
    other_name: String,
    in_effect: bool,
}

/// What a rewind takes back or brings back: the change with this index, or this file's rename.
#[derive(Debug, Clone, Copy)]
enum Flip {
    Change(usize),
    Rename(usize),
}

struct Case {
    seed: u64,
    rng: fastrand::Rng,
    driver: Driver,
    scratch: Scratch,
    names: [String; FILES],
    changes: Vec<Change>,
    renames: [Option<Rename>; FILES],
    /// The turn of the latest step, and its number there.
    latest: (i64, u32),
    /// The step after which the user last renamed a file.
    renamed_after: Option<(i64, u32)>,
    story: Vec<String>,
}

impl Drop for Case {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("seed {}:\n{}", self.seed, self.story.join("\n"));
        }
    }
}

impl Case {
    fn new(seed: u64) -> Self {
        let (scratch, mut rng) = (Scratch::new(), fastrand::Rng::with_seed(seed));
        let names = std::array::from_fn(|file| format!("folder{file}/first.txt"));
        (0..FILES).for_each(|file| scratch.write(&names[file], text(&lines(file, &[]))));
        let scratch = if rng.bool() { scratch.committed() } else { scratch };
        let driver = Driver::yolo(&scratch, vec![]);
        driver.history.journal.warm().unwrap();
        let mut case = Self {
            seed,
            rng,
            driver,
            scratch,
            names,
            changes: Vec::new(),
            renames: Default::default(),
            latest: (1000, 0),
            renamed_after: None,
            story: Vec::new(),
        };
        // The history starts at the first step.
        case.step(&["begun.txt"], |scratch| scratch.write("begun.txt", "begun\n"));
        case
    }

    /// Records `action` as a step, of a file tool or of a command.
    fn step(&mut self, names: &[&str], action: impl FnOnce(&Scratch)) -> ActionId {
        let (turn, number) = self.latest;
        self.latest = if self.rng.usize(..3) == 0 { (turn + 1, 1) } else { (turn, number + 1) };
        let paths = Scope::Paths(names.iter().map(|name| self.scratch.path(name)).collect());
        let scope = if self.rng.bool() { paths } else { Scope::Tree };
        self.story.push(format!("step {:?} on {scope:?}", self.latest));
        let lock = self.driver.history.journal.try_lock().unwrap().unwrap();
        let step = lock.begin(Origin::new("chat", self.latest.0, "Step"), scope).unwrap();
        action(&self.scratch);
        step.finish().unwrap();
        ActionId::Step(self.latest.0, self.latest.1)
    }

    /// Does `action` as the user. If it `is_seen`, a scan follows, as one does when a turn begins.
    fn edit(&mut self, is_seen: bool, action: impl FnOnce(&Scratch)) {
        self.story.push(format!("the user, seen: {is_seen}"));
        // A file's time may lag the clock by a tick.
        thread::sleep(std::time::Duration::from_millis(12));
        action(&self.scratch);
        if is_seen {
            self.driver.history.journal.warm().unwrap();
        }
    }

    fn work(&mut self) {
        let (file, slot, is_agents) =
            (self.rng.usize(..FILES), self.rng.usize(..SLOTS), self.rng.usize(..4) > 0);
        let name = self.names[file].clone();
        if self.changes.iter().any(|it| (it.file, it.slot) == (file, slot))
            || self.rng.usize(..8) == 0
        {
            // Two renames by the user with no step between them count as one, whatever a rewind did meanwhile.
            let is_agents =
                is_agents || self.renamed_after.replace(self.latest) == Some(self.latest);
            let new = format!("folder{}/name{}.txt", self.rng.usize(..FILES), self.story.len());
            let rename =
                |scratch: &Scratch| fs::rename(scratch.path(&name), scratch.path(&new)).unwrap();
            self.story.push(format!("rename {name} to {new}"));
            self.renames[file] = if is_agents {
                let step = self.step(&[&name, &new], rename);
                Some(Rename { step, other_name: name, in_effect: true })
            } else {
                self.edit(true, rename);
                None
            };
            self.names[file] = new;
            return;
        }
        let kind = self.rng.choice([Kind::Replace, Kind::Insert, Kind::Delete]).unwrap();
        self.story.push(format!("{kind:?} in slot {slot} of {name}"));
        self.changes.push(Change { file, slot, kind, step: None, in_effect: true });
        let content = text(&lines(file, &self.changes));
        let write = |scratch: &Scratch| scratch.write(&name, content);
        match (is_agents, self.rng.bool()) {
            (true, _) => self.changes.last_mut().unwrap().step = Some(self.step(&[&name], write)),
            (false, is_seen) => self.edit(is_seen, write),
        }
    }

    fn pick(&mut self, fits: impl Fn(&Change) -> bool) -> Option<usize> {
        self.rng
            .choice(Vec::from_iter((0..self.changes.len()).filter(|&it| fits(&self.changes[it]))))
    }

    fn flip_any(&mut self) -> Option<Flip> {
        let file = self.rng.usize(..FILES);
        let flip = match self.renames[file].is_some() && self.rng.bool() {
            true => Flip::Rename(file),
            false => Flip::Change(self.pick(|it| it.step.is_some())?),
        };
        self.flip(flip);
        Some(flip)
    }

    fn flip(&mut self, flip: Flip) {
        let (step, in_effect) = match flip {
            Flip::Change(index) => {
                (self.changes[index].step.unwrap(), self.changes[index].in_effect)
            }
            Flip::Rename(file) => {
                self.renames[file].as_ref().map(|it| (it.step, it.in_effect)).unwrap()
            }
        };
        self.rewind(
            flip,
            if in_effect { RewindTarget::Only(step) } else { RewindTarget::Again(step) },
        );
    }

    /// Rewinds to `target`, which must have the effect of `flip`.
    fn rewind(&mut self, flip: Flip, target: RewindTarget) {
        self.story.push(format!("{target:?}"));
        let history = &self.driver.history;
        let preview = history.preview(None, target, RewindScope::Both).unwrap();
        let lock = history.journal.try_lock().unwrap().unwrap();
        let report = history.perform(&lock, &preview, &Choices::default()).unwrap();
        assert!(report.is_complete(), "{report:?}");
        match flip {
            Flip::Change(index) => self.changes[index].in_effect ^= true,
            Flip::Rename(file) => {
                let rename = self.renames[file].as_mut().unwrap();
                std::mem::swap(&mut rename.other_name, &mut self.names[file]);
                rename.in_effect ^= true;
                assert!(!self.scratch.has(&rename.other_name));
            }
        }
        for (file, name) in self.names.iter().enumerate() {
            assert_eq!(self.scratch.read(name), text(&lines(file, &self.changes)));
        }
    }

    fn check_blame(&self) {
        for (file, name) in self.names.iter().enumerate() {
            let blame = self.driver.history.blame(name.as_ref()).unwrap();
            let found =
                blame.lines.into_iter().map(|(line, step)| (line, step.map(|it| it.action)));
            assert_eq!(Vec::from_iter(found), lines(file, &self.changes), "{name}");
        }
    }

    fn check_bisection(&mut self) {
        let Some(index) = self.pick(|it| it.in_effect) else { return };
        let Change { file, slot, kind, step, .. } = self.changes[index];
        let command = match kind {
            Kind::Delete => format!("grep -q 'old {file} {slot}' folder*/*"),
            _ => format!("! grep -q 'new {file} {slot}' folder*/*"),
        };
        self.story.push(format!("bisect {command}"));
        self.driver
            .send(Op::Bisect(BisectSpec { command: Some(command), ..BisectSpec::default() }));
        let bisection = self.driver.until(|event| match event {
            Event::Bisection(bisection) if bisection.conclusion.is_some() => {
                Some(bisection.clone())
            }
            Event::Error(failure) => panic!("{failure}"),
            _ => None,
        });
        self.driver.finish();
        let culprit = bisection.culprit().unwrap_or_else(|| panic!("{bisection:?}"));
        match step {
            Some(step) => assert_eq!(culprit.action, step),
            None => {
                assert!(matches!((culprit.action, &culprit.prompt), (ActionId::Edits(..), None)))
            }
        }
    }
}

/// The lines that `file` should have, each with the step that wrote it.
fn lines(file: usize, changes: &[Change]) -> Vec<(String, Option<ActionId>)> {
    let mut lines = Vec::new();
    for slot in 0..SLOTS {
        lines.extend(["a", "b"].map(|part| (format!("fixed {file} {slot}{part}"), None)));
        let change =
            changes.iter().find(|it| (it.file, it.slot, it.in_effect) == (file, slot, true));
        if change.is_none_or(|it| it.kind == Kind::Insert) {
            lines.push((format!("old {file} {slot}"), None));
        }
        let written = change.filter(|it| it.kind != Kind::Delete);
        lines.extend(written.map(|it| (format!("new {file} {slot}"), it.step)));
    }
    lines
}

fn text(lines: &[(String, Option<ActionId>)]) -> String {
    lines.iter().map(|(line, _)| format!("{line}\n")).collect()
}
