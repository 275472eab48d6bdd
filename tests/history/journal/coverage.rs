//! What rewind covers, and how it names the rest.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use belay::history::journal::{Content, Coverage, Gap, Journal, Limits, Scope};
use belay::project::Project;

use super::child;
use super::fixture::{CHAT, Fixture, Node, at, chmod, noise, tree};

#[test]
fn a_file_tool_saves_even_an_ignored_file() {
    let it = Fixture::committed("echo local > .gitignore; echo 1 > local");
    let start = it.mark();
    assert_eq!(it.write("local", "2\n").gaps, []);
    assert_eq!(it.changes(&it.rewind(start).restored), ["M local"]);
    assert_eq!(it.read("local"), "1\n");
}

#[test]
fn rebuilt_folders_are_named_and_other_ignored_files_come_back() {
    let it = Fixture::new(
        "printf '*.log\\nbuild/\\ncache/\\n' > .gitignore; mkdir -p build/deep cache env dist quiet/node_modules
         echo 1 | tee a.log build/deep/out env/pyvenv.cfg dist/mine quiet/node_modules/a src",
    );
    let start = it.mark();
    let recorded = it.command("echo 2 | tee -a a.log build/deep/out cache/a env/a dist/mine src");
    let named = ["build: Rebuilt", "env: Rebuilt"];
    assert_eq!(it.gaps(&recorded.gaps), named);
    assert_eq!(it.gaps(&it.plan(start).gaps), named);
    assert_eq!(
        it.changes(&it.rewind(start).restored),
        ["M a.log", "D cache/a", "M dist/mine", "M src"]
    );
}

#[test]
fn a_change_deep_in_a_large_rebuilt_folder_is_named_if_the_command_names_it() {
    let it = Fixture::new("mkdir node_modules; cd node_modules; mkdir $(seq 200); echo 1 > 7/a.js");
    assert_eq!(
        it.gaps(&it.command("echo 2 > node_modules/7/a.js").gaps),
        ["node_modules: Rebuilt"]
    );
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
    for script in ["head -1 data.db > kept; rm data.db", "mv data.db kept; truncate -s 9 kept"] {
        let limits = Limits { max_file: 100, ..Limits::default() };
        let it = Fixture::limited("(echo precious; seq 99) > data.db; echo 1 > a", limits);
        let start = it.mark();
        assert_eq!(it.gaps(&it.command(&format!("{script}; mv a b")).gaps), ["data.db: TooLarge"]);
        let outcome = it.rewind(start);
        assert_eq!(it.changes(&outcome.restored), ["A a", "D b"]);
        assert_eq!(it.left(&outcome), ["data.db: Gap(TooLarge)", "kept: Unconfirmed(MaybeMoved)"]);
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
fn secrets_come_back_and_are_neither_shown_nor_in_the_database() {
    let it = Fixture::new("mkdir -p .ssh d; echo s3cr3t-1 | tee .env .ssh/config d/tls.key");
    let (start, before) = (it.mark(), it.tree());
    it.command("cp .env copy.txt; echo s3cr3t-2 | tee -a .env > .env.local; rm -r .ssh");
    it.tool(&["d", "e"], "mv d e");

    let is_hidden = |content: &Content| matches!(content, Content::Secret | Content::Absent);
    let previews = it.plan(start).files.into_iter().map(|file| it.journal.contents(&file).unwrap());
    let reviews =
        it.journal.baseline(CHAT, None).unwrap().into_iter().map(|it| (it.before, it.after));
    let shown = Vec::from_iter(previews.chain(reviews).flat_map(<[_; 2]>::from));
    assert!(shown.len() == 24 && shown.iter().all(is_hidden), "{shown:?}");
    assert_eq!((it.rewind(start).left, it.tree()), (vec![], before));
    for (path, node) in tree(it.journal.folder()) {
        let leaks = |bytes: &[u8]| bytes.windows(6).any(|window| window == b"s3cr3t");
        assert!(
            path.starts_with("secrets") || !matches!(node, Node::File(bytes, _) if leaks(&bytes))
        );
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
    assert_eq!(it.left(&outcome), ["big", "grows", "new"].map(|it| format!("{it}: Gap(TooLarge)")));
    let changes = &it.journal.steps(None).unwrap()[0].changes;
    assert!(
        changes.iter().all(|it| it.was_left || !it.in_effect),
        "the turn would block older ones"
    );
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
    if !child::is_ordinary_user("coverage::what_cannot_be_read_is_not_taken_for_absent") {
        return;
    }
    let it = Fixture::new("");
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

#[test]
fn what_a_command_closes_to_its_owner_comes_back() {
    if !child::is_ordinary_user("coverage::what_a_command_closes_to_its_owner_comes_back") {
        return;
    }
    for scripts in [
        &["chmod 644 *"][..],
        &["rm d/a; echo 2 > d/deep/b; chmod 000 d/deep d file"],
        &["chmod 644 *", "echo 2 > file"],
        &["chmod 200 file", "echo 2 > file"],
        &["mkdir new; echo 1 > new/a; chmod 000 new/a new"],
    ] {
        let it = Fixture::new("mkdir -p d/deep; echo 1 | tee d/a d/deep/b file; chmod 755 file");
        let (start, before) = (it.mark(), it.tree());
        scripts.iter().for_each(|script| assert_eq!(it.command(script).gaps, []));
        let modes = it.user("ls -l");
        it.plan(start);
        assert_eq!(it.user("ls -l"), modes);
        assert_eq!((it.rewind(start).left, it.tree()), (vec![], before), "{scripts:?}");
    }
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
fn of_a_project_bigger_than_the_store_its_own_files_are_covered_first() {
    let limits = Limits { max_store: 1 << 20, ..Limits::default() };
    let it = Fixture::limited("mkdir data; echo data > .gitignore", limits);
    for (seed, name, size) in [(1, "data/a", 300_000), (2, "data/b", 310_000), (3, "own", 500_000)]
    {
        fs::write(it.path(name), noise(seed, size)).unwrap();
    }
    for _ in 0..2 {
        assert_eq!(it.journal.warm().unwrap(), Coverage::Whole);
        assert_eq!(
            it.gaps(&Vec::from_iter(it.journal.uncovered().iter().map(Gap::from))),
            ["data/b: StoreFull"]
        );
    }
    assert!(it.journal.size().unwrap() < 1 << 20);
    it.user("rm data/a");
    it.journal.warm().unwrap();
    assert_eq!(it.journal.uncovered(), []);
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
    it.rewind(start);
    assert_eq!(it.user("cat ../added/a own/config"), "1\n2\n");
}

#[test]
fn a_file_in_the_place_of_an_ignored_folder_is_captured_from_the_next_step_on() {
    let it = Fixture::new("echo build/ > .gitignore; mkdir build");
    assert_eq!(it.gaps(&it.command("chmod 700 build").gaps), ["build: Rebuilt"]);
    it.command("rmdir build; echo 1 > build");
    assert_eq!(it.changes(&it.command("echo 2 > build").changes), ["M build"]);
}
