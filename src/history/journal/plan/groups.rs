//! Grouping the paths that are restored together or not at all: the two ends of a rename, and the
//! files of a database.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::moves::Move;
use super::simulation::Target;
use super::{Hop, PathPlan};
use crate::history::journal::disk::Disk;
use crate::history::journal::sqlite::Database;
use crate::history::journal::state::{Hash, State};
use crate::history::journal::{Doubt, LeftReason};

/// Disjoint sets of paths, as a union-find forest. Each path maps to its parent, and the root of a
/// tree represents the set.
#[derive(Default)]
pub struct Groups(HashMap<PathBuf, PathBuf>);

impl Groups {
    /// Gives each of `paths` its group's number. A group needs confirmation if it has a database
    /// that is in use, or that somebody else has written to since the steps.
    pub fn form(
        paths: &mut BTreeMap<PathBuf, PathPlan>,
        moves: &[Move],
        hops: &BTreeMap<&Path, Vec<&Hop>>,
        disk: &mut Disk<'_>,
    ) {
        let mut groups = Self::default();
        for step in moves {
            if let Move::Rename { leaving, arriving } = step {
                groups.unite(&leaving.path, &arriving.path);
            }
        }
        let mut held_back = Vec::new();
        for database in databases(paths, hops, disk) {
            plan_as_unit(&database, paths, hops, disk);
            let changes =
                |file| paths.get(file).is_some_and(|it| it.confirmed.version.state != it.now.state);
            if database.data_files().any(changes) {
                if is_written_since(&database, paths, hops, disk) {
                    held_back.push((database.main.clone(), LeftReason::Overlap));
                } else if database.is_in_use() {
                    held_back.push((database.main.clone(), LeftReason::Unconfirmed(Doubt::InUse)));
                }
            }
            database.sides.iter().for_each(|side| groups.unite(side, &database.main));
        }

        let mut numbers = HashMap::new();
        let mut number = |path: &Path| {
            let next = numbers.len();
            *numbers.entry(groups.representative(path).to_owned()).or_insert(next)
        };
        paths.iter_mut().for_each(|(path, plan)| plan.group = number(path));
        let held_back =
            HashMap::<_, _>::from_iter(held_back.iter().map(|(main, why)| (number(main), why)));
        let secret =
            HashSet::<usize>::from_iter(paths.values().filter(|it| it.secret).map(|it| it.group));
        for plan in paths.values_mut() {
            plan.secret = secret.contains(&plan.group);
            if let Some(&why) = held_back.get(&plan.group) {
                let changes = plan.confirmed.version.state != plan.now.state;
                plan.careful =
                    Target { stop: changes.then(|| why.clone()), ..plan.now.clone().into() };
            }
        }
    }

    fn representative<'a>(&'a self, path: &'a Path) -> &'a Path {
        std::iter::successors(Some(path), |&it| self.0.get(it).map(PathBuf::as_path))
            .last()
            .unwrap_or(path)
    }

    fn unite(&mut self, a: &Path, b: &Path) {
        let [a, b] = [a, b].map(|path| self.representative(path).to_owned());
        if a != b {
            self.0.insert(a, b);
        }
    }
}

/// The databases that have at least one file in the plan.
fn databases(
    paths: &BTreeMap<PathBuf, PathPlan>,
    hops: &BTreeMap<&Path, Vec<&Hop>>,
    disk: &mut Disk<'_>,
) -> BTreeSet<Database> {
    let files = paths
        .iter()
        .filter(|(path, it)| !it.now.state.is_folder() && hops.contains_key(path.as_path()));
    let candidates = BTreeSet::from_iter(files.map(|(path, _)| Database::of(path)));
    let is_one = |database: &Database| {
        // A step that changes a database always records the path of its write-ahead log, even if
        // that file does not exist.
        let log = &database.sides[0];
        let is_file =
            |it: &PathPlan| [&it.now, &it.confirmed.version].iter().any(|it| it.state.is_leaf());
        (paths.contains_key(log) || database.sides.iter().any(|side| disk.stamp(side).is_some()))
            && (paths.get(&database.main).is_some_and(is_file) || database.exists())
    };
    candidates.into_iter().filter(is_one).collect()
}

/// Whether anything other than the steps has written to `database` since the first of those steps.
fn is_written_since(
    database: &Database,
    paths: &BTreeMap<PathBuf, PathPlan>,
    hops: &BTreeMap<&Path, Vec<&Hop>>,
    disk: &mut Disk<'_>,
) -> bool {
    // Merely opening a database can leave an empty write-ahead log, so an empty file counts as
    // absent.
    let content = |state: &State| state.hash().filter(|&hash| hash != Hash::of(b""));
    let mut is_as_left = |file: &PathBuf| match (paths.get(file), hops.get(file.as_path())) {
        (Some(plan), Some(hops)) => {
            let found =
                [&plan.now.state].into_iter().chain(hops.iter().map(|hop| &hop.transition.to));
            found.zip(hops).all(|(found, hop)| content(found) == content(&hop.transition.from))
        }
        _ => *file == database.main || disk.stamp(file).is_none_or(|stamp| stamp.size == 0),
    };
    !database.data_files().all(&mut is_as_left)
}

/// Plans each file of `database` to end up exactly as its last hop says, without merging. If one of
/// the files cannot, none of them changes.
fn plan_as_unit(
    database: &Database,
    paths: &mut BTreeMap<PathBuf, PathPlan>,
    hops: &BTreeMap<&Path, Vec<&Hop>>,
    disk: &mut Disk<'_>,
) {
    let stops = |pick: fn(&PathPlan) -> &Target| {
        let plans = database.data_files().filter_map(|file| paths.get(file));
        Vec::from_iter(plans.filter_map(|plan| pick(plan).stop.clone()))
    };
    let obstacle = stops(|plan| &plan.confirmed).pop();
    // Overlaps are judged by `is_written_since`, for the database as a whole.
    let doubt = stops(|plan| &plan.careful).into_iter().find(|stop| *stop != LeftReason::Overlap);
    for file in database.files() {
        let last = hops.get(file.as_path()).and_then(|hops| hops.last());
        if last.is_none() && (*file == database.main || disk.stamp(file).is_none()) {
            continue;
        }
        let plan =
            paths.entry(file.clone()).or_insert_with(|| PathPlan::unchanged(disk.read(file)));
        let stay = |stop: &LeftReason| {
            let is_affected = last.is_some_and(|hop| !hop.transition.is_context());
            Target { stop: is_affected.then(|| stop.clone()), ..plan.now.clone().into() }
        };
        let state = last.map_or(State::Absent, |hop| hop.transition.to.clone());
        let version = if state == plan.now.state { plan.now.clone() } else { state.into() };
        let whole = Target { version, flips: plan.flips.clone(), stop: None };
        let confirmed = obstacle.as_ref().map_or(whole, stay);
        plan.careful = doubt.as_ref().map_or(confirmed.clone(), stay);
        plan.confirmed = confirmed;
    }
}
