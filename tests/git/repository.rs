//! What libgit2 reads, against what git says.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use belay::git::{HeadTarget, Repository};

use super::{reader, sh, shell};
use crate::support::{Run, Scratch, assert_has};

/// A repository with one commit on `main`, in each format that the installed git can make.
fn in_each_format() -> impl Iterator<Item = Scratch> {
    let sha256_reftable = "--object-format=sha256 --ref-format=reftable";
    let formats = ["", "--object-format=sha256", "--ref-format=reftable", sha256_reftable];
    formats.into_iter().filter_map(|format| {
        let scratch = Scratch::new().with("a", "1\n");
        let init = Run::of(&mut shell(&scratch, &format!("git init -qb main {format}")));
        if init.stderr.contains("unknown option") {
            return None;
        }
        sh(&scratch, "git add a; git commit -qm first");
        Some(scratch)
    })
}

fn repository(scratch: &Scratch) -> Repository {
    Repository::at(&scratch.project).unwrap()
}

#[test]
fn head_is_read_again_whenever_it_moves() {
    for scratch in in_each_format() {
        let reader = reader(&scratch);
        assert_eq!(reader.branch().unwrap(), "main");
        sh(&scratch, "git switch -qc fix/cart");
        assert_eq!(reader.branch().unwrap(), "fix/cart");

        let commit = sh(&scratch, "git switch -q --detach; git rev-parse HEAD");
        assert_eq!(reader.branch().unwrap(), sh(&scratch, "git rev-parse --short=7 HEAD"));
        assert_eq!(repository(&scratch).head().unwrap(), HeadTarget::Detached(commit));

        sh(&scratch, "git switch -q --orphan unborn");
        assert_eq!(reader.branch().unwrap(), "unborn");
    }
}

#[test]
fn the_position_changes_only_with_a_commit_or_the_index() {
    let scratch = Scratch::new().committed();
    let (reader, start) = (reader(&scratch), reader(&scratch).position());
    scratch.write("a", "1");
    assert_eq!(reader.position(), start);
    scratch.git(&["add", "a"]);
    let staged = reader.position();
    assert_ne!(staged, start);
    scratch.git(&["commit", "-qm", "Add a"]);
    assert_ne!(reader.position(), staged);
}

#[test]
fn refs_are_listed_as_git_lists_them() {
    for scratch in in_each_format() {
        sh(
            &scratch,
            "git tag -am one v1; git branch a/b; git branch moved; git pack-refs --all
             git commit -qm second --allow-empty; git branch -f moved
             git symbolic-ref refs/heads/alias refs/heads/main
             git symbolic-ref refs/heads/dangling refs/heads/none
             git update-ref refs/remotes/origin/main HEAD; git update-ref refs/headstrong HEAD",
        );
        let refs = repository(&scratch).refs().unwrap().list(&["refs/heads", "refs/tags"]).unwrap();
        let mut lines =
            Vec::from_iter(refs.iter().map(|(name, id)| format!("{} {id}", name.display())));
        lines.sort();
        let listing = "git for-each-ref --format='%(refname) %(objectname)' refs/heads refs/tags";
        assert_eq!(lines.join("\n"), sh(&scratch, listing));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_branch_name_need_not_be_utf8() {
    for scratch in in_each_format() {
        sh(&scratch, r#"git switch -qc "$(printf 'caf\351')""#);
        let name = Path::new(OsStr::from_bytes(b"refs/heads/caf\xe9"));
        assert_eq!(repository(&scratch).branch().unwrap(), name);
        let refs = repository(&scratch).refs().unwrap().list(&["refs/heads"]).unwrap();
        assert!(refs.iter().any(|(listed, _)| listed == name));
        assert_eq!(reader(&scratch).branch().unwrap(), "caf\u{fffd}");
    }
}

#[test]
fn a_linked_worktree_has_its_own_git_dir_and_head() {
    for mut scratch in in_each_format() {
        sh(&scratch, "git worktree add -qb side ../linked");
        let main = repository(&scratch);
        scratch.project = scratch.root.join("linked");
        let linked = repository(&scratch);
        assert_eq!(reader(&scratch).git_dir().unwrap(), main.git_dir.join("worktrees/linked"));
        assert_eq!(linked.common_dir, main.git_dir);
        assert_eq!(reader(&scratch).branch().unwrap(), "side");

        sh(&scratch, "git update-ref refs/bisect/bad HEAD");
        let bisecting = |it: &Repository| it.refs().unwrap().list(&["refs/bisect"]).unwrap().len();
        assert_eq!([&main, &linked].map(bisecting), [0, 1]);
    }
}

#[test]
fn a_branch_is_checked_out_elsewhere_until_its_worktree_is_pruned() {
    for scratch in in_each_format() {
        sh(&scratch, "git worktree add -qb side ../linked");
        let main = repository(&scratch);
        let linked = Repository::at(&scratch.root.join("linked")).unwrap();
        let elsewhere = |repository: &Repository| {
            ["refs/heads/main", "refs/heads/side"]
                .map(|name| repository.is_checked_out_elsewhere(name.as_ref()))
        };
        assert_eq!([elsewhere(&main), elsewhere(&linked)], [[false, true], [true, false]]);
        std::fs::remove_dir_all(&linked.work_tree).unwrap();
        assert_eq!(elsewhere(&main), [false, true]);
        sh(&scratch, "git worktree prune");
        assert_eq!(elsewhere(&main), [false, false]);
    }
}

#[test]
fn a_submodule_is_a_repository_of_its_own() {
    let (scratch, library) = (Scratch::new().committed(), Scratch::new().committed());
    let url = library.project.to_str().unwrap();
    scratch.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", url, "lib"]);
    let submodule = Repository::at(&scratch.path("lib")).unwrap();
    assert_eq!(submodule.git_dir, scratch.path(".git/modules/lib"));
    assert_eq!(submodule.common_dir, submodule.git_dir);
    assert_eq!(submodule.branch().unwrap(), Path::new("refs/heads/main"));
}

#[test]
fn a_dot_git_that_is_a_fifo_or_garbage_is_no_repository() {
    for make in ["true", "mkfifo .git", "echo garbage > .git", ": > .git", "ln -s .git .git"] {
        let scratch = Scratch::new().committed();
        sh(&scratch, &format!("mkdir inner; cd inner; {make}"));
        assert_eq!(Repository::at(&scratch.path("inner")), None, "{make}");
    }
}

#[test]
fn a_damaged_repository_is_not_taken_for_the_one_above() {
    let fifo = "git init -q; rm .git/HEAD; mkfifo .git/HEAD";
    for make in ["mkdir .git", "echo 'gitdir: gone' > .git", fifo] {
        let scratch = Scratch::new().committed();
        sh(&scratch, &format!("mkdir inner; cd inner; {make}"));
        let inner = Repository::at(&scratch.path("inner")).unwrap();
        assert_eq!(inner.git_dir, scratch.path("inner/.git"));
        assert!(inner.head().is_err() && inner.refs().is_err(), "{make}");
    }
}

#[test]
fn another_users_repository_has_a_branch_but_git_still_wants_it_marked_safe() {
    // Only root can give files away.
    if !rustix::process::geteuid().is_root() {
        return;
    }
    let scratch = Scratch::new().committed();
    sh(&scratch, "chown -R 65534 .");
    let status = || reader(&scratch).open().and_then(|git| git.status());
    assert_eq!(reader(&scratch).branch().unwrap(), "main");
    assert_has(&status().unwrap_err().to_string(), "safe.directory");
    sh(&scratch, "git config --global safe.directory \"$PWD\"");
    assert_eq!(status().unwrap().branch, "## main");
}
