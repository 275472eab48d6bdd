//! What rewind covers, and how it names the rest.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use belay::journal::{Coverage, Doubt, Journal, Limits, Scope};
use belay::project::Project;

use super::child;
use super::fixture::{Fixture, Node, at, chmod, noise, tree};

#[test]
fn a_file_tool_saves_even_an_ignored_file() {
    let it = Fixture::committed("echo local > .gitignore; echo 1 > local");
    let start = it.mark();
    assert_eq!(it.write("local", "2\n").gaps, []);
    assert_eq!(it.changes(&it.rewind(start).restored), ["M local"]);
    assert_eq!(it.read("local"), "1\n");
}

#[test]
fn ignored_files_that_a_command_changed_are_named_at_once_and_in_the_preview() {
    let it = Fixture::new(
        "printf '*.log\\nbuild/\\ncache/\\nquiet/\\n' > .gitignore; mkdir -p build/deep cache quiet
         echo 1 > a.log; echo 1 > build/deep/out; echo 1 > quiet/x; echo 1 > src",
    );
    let start = it.mark();
    let recorded = it.command(
        "echo 2 >> a.log; echo 2 >> build/deep/out; echo 2 > src
         for n in 1 2 3 4 5 6 7; do echo > cache/$n; done",
    );
    let named = ["a.log: Ignored", "build/deep/out: Ignored", "cache: Ignored"];
    assert_eq!(it.gaps(&recorded.gaps), named);
    assert_eq!(it.gaps(&it.plan(start).gaps), named);
    assert_eq!(it.changes(&it.rewind(start).restored), ["M src"]);
    assert_eq!(it.read("a.log"), "1\n2\n");
}

#[test]
fn a_change_of_ignore_rules_is_no_change_of_files() {
    let it = Fixture::new("echo hidden > .gitignore; echo mine > hidden; echo 1 > shown");
    let (start, before) = (it.mark(), it.tree());
    let recorded = it.command("printf 'shown\\nnew\\n' > .gitignore; echo 2 > shown; echo 3 > new");
    assert_eq!(it.changes(&recorded.changes), ["M .gitignore", "A new", "M shown"]);
    assert_eq!(it.command("true").step, None);
    it.rewind(start);
    assert_eq!(it.tree(), before);
}

#[test]
fn a_new_file_that_may_be_a_vanished_uncaptured_one_is_left() {
    for script in ["mv data.db kept", "cat data.db data.db > kept; rm data.db"] {
        let it = Fixture::new("echo '*.db' > .gitignore; echo precious > data.db; echo 1 > a");
        let start = it.mark();
        assert_eq!(it.gaps(&it.command(&format!("{script}; mv a b")).gaps), ["data.db: Ignored"]);
        let outcome = it.rewind(start);
        assert_eq!(it.changes(&outcome.restored), ["A a", "D b"]);
        assert_eq!(it.left(&outcome), ["kept: Unconfirmed(MaybeMoved)"]);
        assert!(it.read("kept").starts_with("precious\n"));
    }
}

#[test]
fn a_file_moved_in_from_outside_is_left() {
    let it = Fixture::new("echo only copy > ../download; echo spare > ../template");
    if it.base.join("download").metadata().unwrap().created().is_err() {
        return eprintln!("skipped: this file system keeps no birth times");
    }
    it.next_tick();
    let start = it.mark();
    it.command("mv ../download moved; cp -p ../template copied");
    let outcome = it.rewind(start);
    assert_eq!(it.changes(&outcome.restored), ["D copied"]);
    assert_eq!(it.left(&outcome), ["moved: Unconfirmed(MaybeMoved)"]);
}

#[test]
fn sensitive_files_are_named_and_never_copied() {
    let it = Fixture::new("mkdir -p .ssh d; echo s3cr3t-1 | tee .env .ssh/config d/tls.key");
    let start = it.mark();
    let recorded = it.command("echo s3cr3t-2 | tee -a .env > .env.local");
    assert_eq!(it.gaps(&recorded.gaps), [".env: Sensitive", ".env.local: Sensitive"]);
    it.tool(&["d", "e"], "mv d e");

    let outcome = it.force(&at(start));
    assert!(it.left(&outcome).contains(&"e/tls.key: Gap(Sensitive)".into()));
    assert_eq!(it.user("cat .env.local e/tls.key"), "s3cr3t-2\ns3cr3t-1\n");
    for node in tree(it.journal.folder()).values() {
        let leaks = |bytes: &[u8]| bytes.windows(6).any(|window| window == b"s3cr3t");
        assert!(!matches!(node, Node::File(bytes, _) if leaks(bytes)));
    }
}

#[test]
fn a_file_over_the_limit_is_named_and_never_destroyed() {
    let limits = Limits { max_file: 100, ..Limits::default() };
    let it = Fixture::limited("seq 99 > big; echo 1 > grows; echo 1 > small", limits);
    let start = it.mark();
    let recorded = it.command("echo >> big; seq 99 >> grows; seq 99 > new; echo 2 > small");
    assert_eq!(it.gaps(&recorded.gaps), ["big: TooLarge", "grows: TooLarge", "new: TooLarge"]);

    let outcome = it.force(&at(start));
    assert_eq!(it.changes(&outcome.restored), ["M small"]);
    assert_eq!(it.left(&outcome), ["grows: Gap(TooLarge)", "new: Gap(TooLarge)"]);
    assert!(!it.journal.steps(None).unwrap()[0].in_effect(), "the turn would block older ones");
}

#[test]
fn a_fifo_is_neither_read_nor_replaced() {
    let it = Fixture::new("mkfifo old .gitignore; echo 1 > file");
    let start = it.mark();
    assert_eq!(it.gaps(&it.command("rm file; mkfifo file").gaps), ["file: Special"]);
    assert_eq!(it.tool(&["old"], "true").step, None);
    assert_eq!(it.left(&it.force(&at(start))), ["file: Gap(Special)"]);

    it.user("rm file");
    assert!(it.tree().values().all(|node| *node == Node::Special));
}

#[test]
fn any_name_is_restored_exactly() {
    let it = Fixture::committed("");
    let names = [&b"caf\xe9"[..], b"new\nline", b"-rf", b"quote'\"; DROP", &[b'x'; 255]];
    // Some file systems take nothing but UTF-8.
    let paths = names.map(|name| it.path(OsStr::from_bytes(name)));
    let paths: Vec<_> = paths.iter().filter(|path| fs::write(path, "1").is_ok()).collect();
    it.user("git add -A");
    let (start, before) = (it.mark(), it.tree());
    let recorded = it.step(Scope::Tree, || paths.iter().for_each(|it| fs::write(it, "2").unwrap()));
    assert_eq!(recorded.changes.len(), paths.len());
    it.rewind(start);
    assert_eq!(it.tree(), before);
}

#[test]
fn what_cannot_be_read_is_not_taken_for_absent() {
    let Some(it) = child::fixture() else {
        let it = Fixture::new("");
        let test = "coverage::what_cannot_be_read_is_not_taken_for_absent";
        return child::passes(&mut child::command(&it, test));
    };
    let it = child::unprivileged(it);
    it.user("mkdir shut stuck; echo 1 | tee file shut/a stuck/a ok; chmod 000 file shut");
    let start = it.mark();
    let recorded = it.command("chmod 700 file shut; echo 2 | tee ok stuck/a");
    assert_eq!(it.gaps(&recorded.gaps), ["file: Unreadable", "shut: Unreadable"]);

    chmod(&it.path("stuck"), 0o500);
    let outcome = it.force(&at(start));
    chmod(&it.path("stuck"), 0o700);
    assert_eq!(it.changes(&outcome.restored), ["M ok"]);
    assert!(it.left(&outcome)[2].starts_with("stuck/a: Failed(\"Permission denied"));
    assert_eq!(it.user("cat file shut/a stuck/a"), "1\n1\n2\n");
    assert_eq!(it.changes(&it.rewind(start).restored), ["M stuck/a"]);

    it.command("mkdir -p cache/v1; echo 1 > cache/v1/a; chmod 555 cache/v1 cache");
    assert_eq!(it.changes(&it.rewind(start).restored), ["D cache/v1/a"]);
    assert!(!it.path("cache").exists());
}

fn covers_file_tools_only(it: &Fixture, why: &str) {
    let Coverage::FileToolsOnly(said) = it.journal.warm().unwrap() else { panic!("covered") };
    assert!(said.contains(why), "{said}");
    let start = it.mark();
    assert_eq!(it.gaps(&it.command("echo 1 > by-command").gaps), ["NotObserved"]);
    it.write("by-tool", "1");
    assert_eq!(it.gaps(&it.plan(start).gaps), ["NotObserved"]);
    assert_eq!(it.changes(&it.rewind(start).restored), ["D by-tool"]);
}

#[test]
fn without_observing_only_file_tools_are_covered() {
    let limits = Limits { observe: false, ..Limits::default() };
    covers_file_tools_only(&Fixture::limited("", limits), "turned off");
}

#[test]
fn a_project_bigger_than_the_store_is_not_copied_until_it_fits() {
    let it = Fixture::limited("mkdir data", Limits { max_store: 1 << 20, ..Limits::default() });
    (0..3).for_each(|n| fs::write(it.path(format!("data/{n}")), noise(n, 400_000)).unwrap());
    covers_file_tools_only(&it, "cap of 1 MB");
    assert!(it.journal.size().unwrap() < 400_000);
    it.user("echo data > .gitignore");
    assert_eq!(it.journal.warm().unwrap(), Coverage::Whole);
}

#[test]
fn a_home_folder_is_not_scanned() {
    if let Some(it) = child::fixture() {
        return covers_file_tools_only(&it, "home or root folder");
    }
    let it = Fixture::new("");
    let mut command = child::command(&it, "coverage::a_home_folder_is_not_scanned");
    child::passes(command.env("HOME", &it.root));
}

#[test]
fn added_folders_are_covered_and_belays_own_are_not() {
    let mut it = Fixture::new("mkdir ../added own; echo 1 | tee ../added/a own/config");
    let project = Project::discover(&it.root, &["../added".into()], &["own".into()]).unwrap();
    it.journal = Journal::open(&it.path("stores"), &project, Limits::default()).unwrap();
    let start = it.mark();
    let recorded = it.command("echo 2 | tee ../added/a own/config");
    assert_eq!((recorded.changes.len(), recorded.gaps), (1, vec![]));
    assert_eq!(it.plan(start).files[0].doubt, Doubt::DuringCommand);
    it.rewind(start);
    assert_eq!(it.user("cat ../added/a own/config"), "1\n2\n");
}

#[test]
fn a_file_in_the_place_of_an_ignored_folder_is_captured_from_the_next_step_on() {
    let it = Fixture::new("echo build/ > .gitignore; mkdir build");
    assert_eq!(it.gaps(&it.command("chmod 700 build").gaps), ["build: Ignored"]);
    it.command("rmdir build; echo 1 > build");
    assert_eq!(it.changes(&it.command("echo 2 > build").changes), ["M build"]);
}
