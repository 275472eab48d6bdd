//! A full disk under both the project and Belay's data. `tests/interop/run` runs these in a mount
//! namespace of their own.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;

use super::{assert_nothing_is_lost, project, steps};
use crate::support::call::run;
use crate::support::{Scratch, Server, Turn, assert_has};
use crate::worktree;

/// A small file system on a temp folder.
struct Disk(tempfile::TempDir);

impl Disk {
    fn mount() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mount = Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"])
            .arg(folder.path())
            .status();
        assert!(mount.unwrap().success());
        Self(folder)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg(self.0.path()).status();
    }
}

/// Writes to `ballast` until only `room` bytes are free.
fn fill(ballast: &Path, room: u64) {
    let mut file = File::create(ballast).unwrap();
    let full = io::copy(&mut io::repeat(1).take(32 << 20), &mut file).unwrap_err();
    assert_eq!(full.kind(), io::ErrorKind::StorageFull);
    file.set_len(file.metadata().unwrap().len() - room).unwrap();
}

#[test]
#[ignore = "mounts a file system"]
fn wherever_the_disk_fills_that_is_said_and_nothing_is_lost() {
    let disk = Disk::mount();
    let ballast = disk.0.path().join("ballast");
    // Before the start, and then before each reply.
    for moment in [None].into_iter().chain((0..steps().len()).map(Some)) {
        for room in [0, 8, 20, 44, 70, 100, 150, 220, 320].map(|kilobytes| kilobytes << 10) {
            let (scratch, mut turns) = (project(Scratch::within(disk.0.path())), steps());
            match moment {
                None => fill(&ballast, room),
                Some(index) => {
                    let (ballast, turn) = (ballast.clone(), turns[index].clone());
                    turns[index] = Turn::from_fn(move |_| {
                        fill(&ballast, room);
                        turn.clone()
                    });
                }
            }
            let run = scratch.run_on(&Server::start(turns), &["agent", "Go", "--yes", "--json"]);
            println!("{moment:?}, {room} bytes free: exit {}", run.code);
            if run.code != 0 {
                assert_has(&run.events("error")[0].to_string(), "full");
            }
            std::fs::remove_file(&ballast).unwrap();
            assert_nothing_is_lost(&scratch, &run.lines());
        }
    }
}

#[test]
#[ignore = "mounts a file system"]
fn a_worktree_that_does_not_fit_is_not_half_made_and_a_landing_loses_nothing() {
    let disk = Disk::mount();
    let ballast = disk.0.path().join("ballast");
    for room in [0, 8, 40, 100, 200, 300, 400, 500, 600].map(|kilobytes| kilobytes << 10) {
        let scratch =
            worktree::messy_in(Scratch::within(disk.0.path())).with("large", "x".repeat(500 << 10));
        scratch.run(&["worktree", "list"]).exits(0);
        fill(&ballast, room);
        let refused =
            scratch.run_on(&Server::start(vec![]), &["agent", "Go", "--worktree"]).exits(1);
        assert!(
            ["full", "no room", "No space"].iter().any(|it| refused.stderr.contains(it)),
            "{refused:?}"
        );
        std::fs::remove_file(&ballast).unwrap();
        assert_eq!(worktree::listed(&scratch), [""; 0]);
        worktree::assert_no_trace(&scratch);

        let tree = worktree::Tree::after(&scratch, "echo more >>large; echo more >>edited");
        fill(&ballast, room);
        let landing = tree.land(&scratch, &["--yes"]);
        std::fs::remove_file(&ballast).unwrap();
        assert!(scratch.read("large").len() >= 500 << 10, "{landing:?}");
        tree.land(&scratch, &["--yes"]).exits(0);
        assert_eq!(
            ["large", "edited"].map(|it| scratch.read(it)),
            ["large", "edited"].map(|it| tree.read(it))
        );
    }
}

#[test]
#[ignore = "mounts a file system"]
fn the_command_that_fills_the_disk_is_recorded_and_rewinds_without_a_question() {
    let disk = Disk::mount();
    let scratch = project(Scratch::within(disk.0.path()));
    let server =
        Server::start(vec![run("rm edited; cat /dev/zero >../ballast"), Turn::text("Oh.")]);
    scratch.run_on(&server, &["agent", "Go", "--yes"]).exits(0);
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!(scratch.read("edited"), "edited\n");
}
