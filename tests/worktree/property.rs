//! Random work in a worktree and in the project, and then a landing. `BELAY_CASES` sets how many
//! cases there are, and `BELAY_SEED` the first.
//!
//! Every line that is ever written is unique, so a lost line cannot hide behind an equal one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::Tree;
use crate::support::{Run, Scratch};

const NAMES: [&str; 10] = ["a", "b", "c d", "é", "d/e", "d/f", "d/g/h", "d/g", "i/j", "i"];

#[derive(Debug, Clone, PartialEq)]
enum Entry {
    File { content: Vec<u8>, is_executable: bool },
    Link(PathBuf),
}

type Files = BTreeMap<PathBuf, Entry>;

fn files(root: &Path) -> Files {
    let mut walk = ignore::WalkBuilder::new(root);
    let paths = walk.standard_filters(false).filter_entry(|it| it.file_name() != ".git").build();
    let entry = |path: PathBuf| {
        let entry = match path.read_link() {
            Ok(target) => Entry::Link(target),
            Err(_) => Entry::File {
                content: fs::read(&path).ok()?,
                is_executable: path.metadata().ok()?.permissions().mode() & 0o100 != 0,
            },
        };
        Some((path.strip_prefix(root).ok()?.to_owned(), entry))
    };
    paths.flatten().filter_map(|it| entry(it.into_path())).collect()
}

fn lines(entry: Option<&Entry>) -> BTreeSet<&[u8]> {
    let Some(Entry::File { content, .. }) = entry else { return BTreeSet::new() };
    content.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Makes one random change below `root`. One that the files do not allow does nothing.
fn change(root: &Path, rng: &mut Rng) {
    let [path, other] = [(); 2].map(|()| root.join(rng.choice(NAMES).unwrap()));
    let ending = rng.choice(["\n", "\n", "\n", "\r\n", "\0\n"]).unwrap();
    let fresh = |rng: &mut Rng, ending| format!("{:x}{ending}", rng.u64(..)).into_bytes();
    let content = fs::read(&path).ok().filter(|_| !path.is_symlink());
    let is_below_link = path
        .ancestors()
        .skip(1)
        .chain(other.ancestors().skip(1))
        .any(|it| it.starts_with(root) && it.is_symlink());
    _ = match (rng.u8(..16), content) {
        _ if is_below_link => Ok(()),
        (0, _) => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
        (1, _) => fs::rename(&path, other),
        (2, Some(_)) => fs::set_permissions(
            &path,
            PermissionsExt::from_mode(if rng.bool() { 0o755 } else { 0o644 }),
        ),
        (3, None) => symlink(format!("nowhere{}", rng.u8(..2)), &path),
        (_, Some(content)) => {
            let mut lines =
                Vec::from_iter(content.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec));
            let at = rng.usize(..=lines.len());
            let gone = at..lines.len().min(at + rng.usize(..2));
            lines.splice(gone, Vec::from_iter((0..rng.u8(..3)).map(|_| fresh(rng, "\n"))));
            fs::write(&path, lines.concat())
        }
        (_, None) if path.is_symlink() => Ok(()),
        (_, None) => {
            let content = Vec::from_iter((0..rng.u8(1..30)).flat_map(|_| fresh(rng, ending)));
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, content))
        }
    };
}

/// Both names of each file that `side` has renamed since `start`.
fn renamed<'a>(start: &'a Files, side: &'a Files) -> impl Iterator<Item = &'a PathBuf> {
    let pairs = start.iter().flat_map(|old| side.iter().map(move |new| (old, new)));
    pairs
        .filter(|(old, new)| old.0 != new.0 && !lines(Some(old.1)).is_disjoint(&lines(Some(new.1))))
        .flat_map(|(old, new)| [old.0, new.0])
}

/// Checks the files `after` a landing. `ours` and `theirs` are the project's and the worktree's from
/// before it, and `start` is what both began with. Returns whether anything was left.
fn assert_nothing_is_lost(
    start: &Files,
    ours: &Files,
    theirs: &Files,
    after: &Files,
    landing: &Run,
) -> bool {
    let moved =
        BTreeSet::from_iter([ours, theirs].into_iter().flat_map(|side| renamed(start, side)));
    let [old, all_ours, all_theirs, all_after] = [start, ours, theirs, after]
        .map(|files| BTreeSet::from_iter(files.values().flat_map(|it| lines(Some(it)))));
    let mut is_any_left = false;
    for name in BTreeSet::from_iter(
        start.keys().chain(ours.keys()).chain(theirs.keys()).chain(after.keys()),
    ) {
        let [start, ours, theirs, after] = [start, ours, theirs, after].map(|it| it.get(name));
        let is_named = |it: &Path| landing.stderr.contains(&format!("Left {} as", it.display()));
        let is_left = name.ancestors().any(is_named) && after == ours;
        is_any_left |= is_left;
        if moved.contains(name) {
            // A merge follows a rename, so a line may end up in another file.
            let needed = |line: &&[u8]| {
                !old.contains(line) || (all_ours.contains(line) && all_theirs.contains(line))
            };
            let kept =
                lines(ours).into_iter().chain(lines(theirs).into_iter().filter(|_| !is_left));
            assert!(kept.filter(needed).all(|line| all_after.contains(line)), "{name:?}");
        } else if theirs == start || theirs == ours || is_left {
            assert_eq!(after, ours, "{name:?}");
        } else if ours == start {
            assert_eq!(after, theirs, "{name:?} did not land, and is not named");
        } else {
            let [start, ours, theirs] = [start, ours, theirs].map(lines);
            let kept = |line: &&&[u8]| {
                !start.contains(**line) || (ours.contains(**line) && theirs.contains(**line))
            };
            assert_eq!(
                lines(after),
                ours.union(&theirs).filter(kept).copied().collect(),
                "{name:?}"
            );
        }
    }
    is_any_left
}

/// Returns whether the first landing was complete.
fn case(seed: u64) -> bool {
    let (scratch, rng) = (Scratch::new(), &mut Rng::with_seed(seed));
    let changes =
        |root: &Path, most: u8, rng: &mut Rng| (0..rng.u8(1..most)).for_each(|_| change(root, rng));
    changes(&scratch.project, 24, rng);
    let is_in_git = rng.u8(..3) > 0;
    let scratch = if is_in_git { scratch.committed() } else { scratch };
    changes(&scratch.project, 4, rng);

    let (start, tree) = (files(&scratch.project), Tree::after(&scratch, "true"));
    assert_eq!(files(&tree.path), start);
    changes(&tree.path, 8, rng);
    if is_in_git && rng.bool() {
        scratch.git(&[
            "-C",
            tree.path.to_str().unwrap(),
            "commit",
            "-qam",
            "Work",
            "--allow-empty",
        ]);
    }
    changes(&tree.path, 3, rng);
    changes(&scratch.project, 8, rng);
    let (ours, theirs) = (files(&scratch.project), files(&tree.path));
    let is_removed = rng.u8(..4) == 0 && theirs != start;
    if is_removed {
        scratch.run(&["worktree", "remove", &tree.id, "--yes"]).exits(0);
    }

    let landing = tree.land(&scratch, &["--yes"]);
    println!("seed {seed}: {landing:?}");
    let after = files(&scratch.project);
    let is_any_left = assert_nothing_is_lost(&start, &ours, &theirs, &after, &landing);
    assert!(landing.code == 1 || (landing.code == 0 && !is_any_left));
    assert!(is_removed || files(&tree.path) == theirs);
    tree.land(&scratch, &["--yes"]);
    assert_eq!(files(&scratch.project), after, "a second landing has changed something");

    if after != ours {
        scratch.run(&["rewind", "--yes"]).exits(0);
        assert_eq!(files(&scratch.project), ours, "the rewind is not the identity");
        tree.land(&scratch, &["--yes"]).exits(landing.code);
        assert_eq!(files(&scratch.project), after, "the work has not landed again");
    }
    landing.code == 0
}

#[test]
fn nothing_of_either_side_is_lost_and_a_rewind_is_the_identity() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (first, count) = (number("BELAY_SEED").unwrap_or(0), number("BELAY_CASES").unwrap_or(40));
    let complete = (first..first + count).filter(|&seed| case(seed)).count() as u64;
    println!("{complete} of {count} landings were complete");
    assert!(count < 20 || (1..count).contains(&complete), "the cases are all of one kind");
}
