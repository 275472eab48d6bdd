//! With a watcher, a step finds all that a full scan would.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use belay::history::journal::{Extent, Limits, Scope, Watching};

use super::fixture::{Fixture, Node};

/// A project that is watched however small it is, by at most `max_folders` watches.
pub fn limits(max_folders: usize) -> Limits {
    Limits { watching: Watching { min_entries: 0, max_folders }, ..Limits::default() }
}

/// A project in which the user has run `script`, and whose watcher is at work.
fn watched(script: &str) -> Fixture {
    let it = Fixture::limited(script, limits(usize::MAX));
    start_watching(&it);
    it
}

fn start_watching(it: &Fixture) {
    // A file that is as new as the scan would be looked at again anyway.
    it.next_tick();
    it.step(Scope::Tree, || ());
    assert_eq!(it.journal.unverified_command().is_some(), cfg!(target_os = "linux"));
}

/// Causes more events than the kernel's queue holds, and changes nothing.
pub fn flood(it: &Fixture) {
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap_or_default();
    // Equal events in a row count as one.
    let files =
        ["flood1", "flood2"].map(|name| (it.path(name), File::create(it.path(name)).unwrap()));
    for (_, file) in files.iter().cycle().take(limit.trim().parse().unwrap_or(0)) {
        file.set_len(0).unwrap();
    }
    files.iter().for_each(|(path, _)| fs::remove_file(path).unwrap());
}

/// The first byte of a file, mapped into memory.
struct Mapping(*mut u8);

impl Mapping {
    fn of(it: &Fixture, name: &str) -> Self {
        let file = File::options().read(true).write(true).open(it.path(name)).unwrap();
        let (null, access) = (std::ptr::null_mut(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the system picks the address, and the descriptor is open.
        let address = unsafe { libc::mmap(null, 1, access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        assert_ne!(address, libc::MAP_FAILED);
        Self(address.cast())
    }

    fn write(&self, byte: u8) {
        // SAFETY: the byte is mapped until `self` is dropped.
        unsafe { self.0.write_volatile(byte) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing else refers to the mapping.
        unsafe { libc::munmap(self.0.cast(), 1) };
    }
}

#[test]
fn a_write_through_another_hard_link_is_found() {
    let it = watched("mkdir d e; echo 1 > d/a; echo 1 > d/b; ln d/a ../outside");
    assert_eq!(it.changes(&it.command("echo 2 >> ../outside").changes), ["M d/a"]);
    assert_eq!(it.changes(&it.command("ln d/b e/c; echo 2 >> e/c").changes), ["M d/b", "A e/c"]);
    assert_eq!(it.changes(&it.command("echo 3 >> e/c").changes), ["M d/b", "M e/c"]);
}

#[test]
fn a_write_through_a_link_that_the_command_made_outside_is_found_by_the_full_scan() {
    let it = watched("mkdir d; echo 1 | tee d/a d/mine");
    let start = it.mark();
    it.command("ln d/a ../link; echo 2 >> ../link; rm ../link");
    it.next_tick();
    it.user("echo 2 >> d/mine");
    it.lock().catch_up(it.origin(), Vec::new(), Extent::Full).unwrap();
    assert_eq!(it.journal.unverified_command(), None);
    assert_eq!(it.changes(&it.rewind(start).restored), ["M d/a"]);
    assert_eq!([it.read("d/a"), it.read("d/mine")], ["1\n", "1\n2\n"]);
}

#[test]
fn a_write_through_a_link_that_is_gone_again_belongs_to_its_own_step() {
    let it = watched("mkdir d; echo 1 > d/a");
    for script in ["ln d/a b; echo 2 >> b; rm b", "cp -al d e; echo 3 >> e/a; rm -r e"] {
        assert_eq!(it.changes(&it.command(script).changes), ["M d/a"]);
        it.next_tick();
        it.command("true");
    }
}

#[test]
fn a_write_through_a_memory_map_is_found() {
    let it = Fixture::limited("mkdir d; echo 1 | tee d/held d/brief", limits(usize::MAX));
    let held = Mapping::of(&it, "d/held");
    start_watching(&it);
    let recorded = it.step(Scope::Tree, || Mapping::of(&it, "d/brief").write(b'2'));
    assert_eq!(it.changes(&recorded.changes), ["M d/brief"]);

    held.write(b'3');
    let start = it.mark();
    it.command("rm -r d");
    it.rewind(start);
    assert_eq!(it.read("d/held"), "3\n");
}

#[test]
fn nothing_is_missed_when_events_are_lost_or_watches_run_out() {
    let it = watched("mkdir d; echo 1 > d/a");
    let recorded = it.step(Scope::Tree, || {
        flood(&it);
        it.user("echo 2 > d/a");
    });
    assert_eq!(it.changes(&recorded.changes), ["M d/a"]);

    let it = Fixture::limited("mkdir d", limits(2));
    start_watching(&it);
    it.command("mkdir -p e/f; echo 1 > e/f/a");
    it.next_tick();
    it.command("true");
    assert_eq!(it.changes(&it.command("echo 2 > e/f/a").changes), ["M e/f/a"]);
}

#[test]
fn rules_that_change_outside_the_watched_folders_count_at_once() {
    let it =
        watched("git init -q; mkdir -p d/dist; echo dist > .git/info/exclude; echo 1 > d/dist/a");
    assert!(it.command("echo 2 > d/dist/a").changes.is_empty());
    it.user(": > .git/info/exclude");
    assert_eq!(it.changes(&it.command("echo 3 > d/dist/a").changes), ["M d/dist/a"]);
}

#[test]
fn each_step_records_just_what_differs_on_the_disk() {
    for seed in 0..40 {
        let (it, mut rng) =
            (watched("mkdir -p a/b c; echo 1 > a/b/c"), fastrand::Rng::with_seed(seed));
        for number in 0..12 {
            let mut path = || {
                let names = (0..rng.usize(1..4)).map(|_| rng.choice(["a", "b", "c"]).unwrap());
                it.path(PathBuf::from_iter(names))
            };
            let actions = [(); 3].map(|()| (path(), path()));
            let before = it.tree();
            let recorded = it.step(Scope::Tree, || {
                for (one, other) in actions {
                    _ = match rng.u8(..8) {
                        0 | 1 => fs::rename(one, other),
                        2 => fs::create_dir_all(one),
                        3 => fs::remove_file(&one).or_else(|_| fs::remove_dir_all(one)),
                        4 => fs::hard_link(one, other),
                        _ => fs::write(one, number.to_string()),
                    };
                }
            });
            let verified = it.lock().catch_up(it.origin(), Vec::new(), Extent::Full).unwrap();
            let found = recorded.changes.iter().chain(&verified.changes);
            let after = it.tree();
            let differs = |path: &&PathBuf| {
                let [old, new] = [&before, &after].map(|tree| tree.get(*path));
                old != new && [old, new].iter().any(|it| matches!(it, Some(Node::File(..))))
            };
            assert_eq!(
                BTreeSet::from_iter(found.map(|change| change.path.clone())),
                before
                    .keys()
                    .chain(after.keys())
                    .filter(differs)
                    .map(|path| it.path(path))
                    .collect(),
                "seed {seed}, step {number}"
            );
            // Ticks part one step's writes from the next one's scan, or every file would be looked at.
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    }
}
