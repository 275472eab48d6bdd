//! The store: its lock, its cap, and what happens when it is damaged.

use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use belay::history::journal::{Choices, Content, Error, Goal, Journal, Limits, Scope};
use belay::project::Project;
use rusqlite::Connection;

use super::child::{self, with_room};
use super::fixture::{CHAT, Fixture, at, noise};

fn database(it: &Fixture) -> Connection {
    Connection::open(it.journal.folder().join("journal.db")).unwrap()
}

fn reopen(it: &Fixture) -> Result<Journal, Error> {
    let project = Project::discover(&it.root, &[], &[]).unwrap();
    Journal::open(&it.base.join("stores"), &project, Limits::default())
}

#[test]
fn is_private_and_refuses_a_newer_format() {
    let it = Fixture::new("");
    assert_eq!(it.journal.folder().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    database(&it).pragma_update(None, "user_version", 99).unwrap();
    assert!(reopen(&it).unwrap_err().to_string().contains("newer Belay"));
}

#[test]
fn a_damaged_or_missing_copy_stops_the_rewind_before_any_write() {
    for damage in ["UPDATE blobs SET bytes = x'00'", "DELETE FROM blobs"] {
        let it = Fixture::new("echo a > a; echo z > z");
        let start = it.mark();
        it.command("echo 1 | tee a new z");
        let (plan, after) = (it.plan(start), it.tree());
        database(&it).execute(&format!("{damage} WHERE bytes = x'7a0a'"), []).unwrap();

        let names_z = |error| matches!(error, Error::MissingCopy(path) if path == it.path("z"));
        assert!(names_z(it.journal.plan(&at(start)).unwrap_err()));
        assert!(names_z(it.lock().apply(&plan, &Choices::default(), it.origin()).unwrap_err()));
        assert_eq!(it.tree(), after);
        assert_eq!(it.journal.baseline(CHAT, None).unwrap()[2].before, Content::Unknown);

        // Storing the same content again mends it.
        it.write("mend", "z\n");
        it.rewind(start);
        assert_eq!(it.user("cat *"), "a\nz\n");
    }
}

#[test]
fn a_database_of_garbage_is_refused_with_the_fix() {
    let mut it = Fixture::new("");
    it.write("a", "1");
    let folder = it.journal.folder().to_owned();
    it.journal = Fixture::new("").journal;
    let intact = fs::read(folder.join("journal.db")).unwrap();
    for kept in [0, 100, 4096] {
        let garbage = [&intact[..kept], &noise(1, intact.len() - kept)].concat();
        fs::write(folder.join("journal.db"), garbage).unwrap();
        let error = reopen(&it).and_then(|journal| journal.steps(None)).unwrap_err().to_string();
        assert!(error.contains("damaged") && error.contains(folder.to_str().unwrap()), "{error}");
    }
}

#[test]
fn after_the_store_is_deleted_rewind_says_so_and_recording_goes_on() {
    let it = Fixture::new("echo 1 > a");
    let start = it.mark();
    let step = it.command("echo 2 > a").step.unwrap();
    fs::remove_dir_all(it.journal.folder()).unwrap();
    for goal in [at(start), Goal::Undo(step)] {
        let plan = it.journal.plan(&goal).unwrap();
        assert_eq!((plan.files.len(), it.gaps(&plan.gaps)), (0, vec!["Lost".into()]));
    }

    let later = it.mark();
    assert!(later > step.mark());
    it.command("echo 3 > a");
    assert_eq!(it.plan(later).gaps, []);
    it.rewind(start);
    assert_eq!(it.read("a"), "2\n");
}

#[test]
fn a_command_that_deletes_the_store_is_not_taken_to_have_created_files() {
    let it = Fixture::new("echo 1 > a; echo 1 > b");
    let start = it.mark();
    assert_eq!(it.gaps(&it.command("rm -r ../stores; echo 2 > a").gaps), ["a: Lost"]);
    assert_eq!(it.force(&at(start)).restored, []);

    let later = it.mark();
    it.command("rm b");
    it.rewind(later);
    assert_eq!(it.user("cat a b"), "2\n1\n");
}

#[test]
fn two_instances_take_turns_and_record_only_their_own_writes() {
    let it = Fixture::new("echo 0 > log");
    let start = it.mark();
    let step = it.lock().begin(it.origin(), Scope::Tree).unwrap();
    let other = Fixture::at(&it.base, Limits::default());
    assert!(other.journal.try_lock().unwrap().is_none());
    it.user("echo 1 > first");
    other.journal.warm().unwrap();
    assert!(other.plan(start).files.is_empty());
    let recorded = thread::spawn(|| step.finish().unwrap()).join().unwrap();
    assert_eq!(it.changes(&recorded.changes), ["A first"]);

    thread::scope(|scope| {
        for (instance, name) in [(&it, "a"), (&other, "b")] {
            scope.spawn(move || {
                for round in 0..10 {
                    instance.journal.warm().unwrap();
                    let recorded = instance.command(&format!("echo {round} | tee -a log > {name}"));
                    let changed = recorded.changes.iter().map(|change| instance.name(&change.path));
                    assert_eq!(Vec::from_iter(changed), [name, "log"]);
                }
            });
        }
    });
    other.rewind(start);
    assert_eq!(it.user("ls; cat log"), "log\n0\n");
}

#[test]
fn a_first_snapshot_in_progress_holds_up_no_file_tool_and_can_be_stopped() {
    let it = Fixture::new("");
    let scanning = fs::File::create(it.journal.folder().join("scan.lock")).unwrap();
    scanning.lock().unwrap();
    thread::scope(|scope| {
        let warming = scope.spawn(|| it.journal.warm());
        let start = it.mark();
        it.write("a", "1");
        assert_eq!(it.changes(&it.rewind(start).restored), ["D a"]);
        it.journal.stop();
        assert!(matches!(warming.join().unwrap(), Err(Error::Stopped)));
    });
}

#[test]
fn the_next_run_does_not_read_unchanged_files_again() {
    let it = Fixture::new("echo 1 | tee touched unchanged");
    it.next_tick();
    it.journal.warm().unwrap();
    it.user("touch touched");
    // A run that can read no file still knows the one that it need not read.
    let next = Fixture::at(&it.base, Limits { max_file: 0, ..Limits::default() });
    assert_eq!(next.gaps(&next.command("rm touched unchanged").gaps), ["touched: TooLarge"]);
}

#[test]
fn a_huge_file_costs_nothing_and_equal_content_is_stored_once() {
    let mut it = Fixture::new("");
    let huge = fs::File::create(it.path("huge")).unwrap();
    for turn in 0..10 {
        it.turn = turn;
        let recorded = it.step(Scope::Tree, || {
            huge.set_len((3 << 30) + turn as u64).unwrap();
            fs::write(it.path(format!("copy{turn}")), noise(1, 200_000)).unwrap();
        });
        assert_eq!(it.gaps(&recorded.gaps), ["huge: TooLarge"]);
    }
    assert!((200_000..400_000).contains(&it.journal.size().unwrap()));
}

#[test]
fn old_turns_are_evicted_first_and_the_running_one_never() {
    const CAP: u64 = 1 << 20;
    let mut it = Fixture::limited("echo 1 > still", Limits { max_store: CAP, ..Limits::default() });
    let mut marks = Vec::new();
    for turn in 0..12 {
        it.turn = turn;
        marks.push(it.mark());
        it.step(Scope::Tree, || fs::write(it.path("f"), noise(turn as u64, 200_000)).unwrap());
        assert!(it.journal.size().unwrap() <= CAP);
    }
    assert_eq!(it.gaps(&it.plan(marks[0]).gaps), ["Evicted"]);
    let first_turn = Goal::WithoutTurn { conversation: CHAT.into(), turn: 0 };
    assert_eq!(it.gaps(&it.journal.plan(&first_turn).unwrap().gaps), ["Evicted"]);
    assert_eq!(it.plan(marks[10]).gaps, []);
    it.rewind(marks[10]);
    assert_eq!(fs::read(it.path("f")).unwrap(), noise(9, 200_000));

    it.turn = 99;
    let (start, before) = (it.mark(), it.tree());
    (100..110).for_each(|seed| _ = it.write("f", noise(seed, 200_000)));
    it.command("rm still");
    assert!(it.journal.size().unwrap() > CAP);
    assert_eq!(it.plan(start).gaps, []);
    it.rewind(start);
    assert_eq!(it.tree(), before);

    it.turn = 100;
    it.write("f", "small");
    assert!(it.journal.size().unwrap() <= CAP);
}

#[test]
fn one_command_cannot_copy_more_than_the_cap() {
    let it = Fixture::limited("echo 1 > a", Limits { max_store: 1 << 20, ..Limits::default() });
    let start = it.mark();
    let recorded = it.step(Scope::Tree, || {
        fs::write(it.path("a"), "2\n").unwrap();
        (0..20).for_each(|n| fs::write(it.path(format!("out{n}")), noise(n, 400_000)).unwrap());
    });
    assert_eq!((recorded.changes.len(), recorded.gaps.len()), (21, 18));
    assert!(it.journal.size().unwrap() < 1 << 20);
    assert_eq!(it.rewind(start).left.len(), 18);
    assert_eq!(it.read("a"), "1\n");
}

#[test]
fn on_a_full_disk_a_rename_stays_whole_and_nothing_is_deleted() {
    let Some(it) = child::fixture() else {
        let it = Fixture::new("echo 1 > small");
        fs::write(it.path("big"), noise(1, 3 << 20)).unwrap();
        let test = "store::on_a_full_disk_a_rename_stays_whole_and_nothing_is_deleted";
        return child::passes(&mut child::command(&it, test));
    };
    let (start, before) = (it.mark(), it.tree());
    it.command("mv big moved; mv small renamed; echo 2 > new");
    it.empty_log();
    let outcome = with_room(1 << 20, || it.rewind(start));
    assert_eq!(it.left(&outcome)[1..], ["moved: Withheld", "new: Withheld"]);
    assert_eq!(it.user("ls -A"), "moved\nnew\nsmall\n");
    assert_eq!((it.rewind(start).left, it.tree()), (vec![], before));
}

#[test]
fn on_a_full_disk_the_last_copy_of_a_file_is_not_replaced() {
    let Some(it) = child::fixture() else {
        let it = Fixture::new("echo 1 > file; ln -s file link; echo 1 > other");
        fs::write(it.path("big"), noise(1, 2 << 20)).unwrap();
        let test = "store::on_a_full_disk_the_last_copy_of_a_file_is_not_replaced";
        return child::passes(&mut child::command(&it, test));
    };
    let (start, before) = (it.mark(), it.tree());
    it.command("rm link; cp big link; cp big file; echo second > other");
    it.command("rm big");
    it.empty_log();
    let outcome = with_room(1 << 20, || it.rewind(start));
    assert_eq!(it.left(&outcome)[1..], ["file: Withheld", "link: Withheld"]);
    assert_eq!(fs::read(it.path("file")).unwrap(), noise(1, 2 << 20));
    assert_eq!(it.read("other"), "1\n");
    assert_eq!((it.rewind(start).left, it.tree()), (vec![], before));
}

#[test]
fn a_full_disk_loses_nothing() {
    let Some(it) = child::fixture() else {
        let it = Fixture::new("echo 1 > small");
        fs::write(it.path("big"), noise(1, 3 << 20)).unwrap();
        return child::passes(&mut child::command(&it, "store::a_full_disk_loses_nothing"));
    };
    let (start, before) = (it.mark(), it.tree());
    let error = with_room(0, || it.lock().begin(it.origin(), Scope::Tree)).unwrap_err();
    assert!(error.to_string().contains("room"), "{error}");

    let step = it.lock().begin(it.origin(), Scope::Tree).unwrap();
    it.user("echo 2 | tee big small");
    with_room(0, || step.finish()).unwrap_err();

    let (plan, after) = (it.plan(start), it.tree());
    let choices = Choices { confirm: [it.path("big"), it.path("small")].into(), skip: [].into() };
    let apply = |room| with_room(room, || it.lock().apply(&plan, &choices, it.origin()));
    apply(0).unwrap_err();
    assert_eq!(it.tree(), after);

    it.empty_log();
    let outcome = apply(1 << 20).unwrap();
    assert_eq!(it.changes(&outcome.restored), ["M small"]);
    assert!(it.left(&outcome)[0].starts_with("big: Failed"));
    assert_eq!(it.user("ls -A; cat big"), "big\nsmall\n2\n");
    it.force(&at(start));
    assert_eq!(it.tree(), before);
}
