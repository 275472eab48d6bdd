//! Renames, copies and databases: what goes back whole, and what must not be deleted.

use std::fs;

use rusqlite::Connection;

use super::{command_turn, files, messy, redo, rewind, rewind_to, script_turn, turn, user};
use crate::history::journal::fixture::noise;
use crate::support::call::{edit, run, write};
use crate::support::{Scratch, assert_has};

/// The files in the project that hold `text`.
fn holding(scratch: &Scratch, text: &str) -> Vec<String> {
    let found = user(scratch, &format!("grep -rl --exclude-dir=.git '{text}' . | sort"));
    found.lines().map(|name| name.trim_start_matches("./").to_owned()).collect()
}

#[test]
fn a_copy_goes_once_its_original_is_back() {
    let scratch = messy();
    let before = files(&scratch);
    turn(&scratch, "go", vec![run("cp dev.sqlite dev.sqlite.bak"), run("rm dev.sqlite")]);
    rewind(&scratch).exits(0);
    assert_eq!(files(&scratch), before);
}

#[test]
fn the_last_copy_of_a_file_from_outside_stays() {
    for commands in [
        ["mv ../contract.pdf .", "mkdir docs; mv contract.pdf docs/"],
        ["mv ../contract.pdf .", "cp contract.pdf copy.pdf; rm contract.pdf"],
        ["mv ../contract.pdf .", "rm contract.pdf"],
        ["cp ../contract.pdf signed.pdf", "rm ../contract.pdf"],
        ["cp ../contract.pdf . && rm ../contract.pdf", "mv contract.pdf renamed.pdf"],
        ["cat ../contract.pdf > all.txt", "rm ../contract.pdf"],
    ] {
        for at_once in [true, false] {
            let scratch = Scratch::new().with("../contract.pdf", "the terms\n");
            commands.iter().for_each(|command| command_turn(&scratch, command));
            let codes = match at_once {
                true => vec![rewind_to(&scratch, commands[0]).code],
                false => vec![rewind(&scratch).code, rewind(&scratch).code],
            };
            assert_eq!(codes.last(), Some(&1), "{commands:?}");
            assert_eq!(holding(&scratch, "the terms").len(), 1, "{commands:?}");
        }
    }
}

#[test]
fn the_agents_own_temp_file_is_no_such_file() {
    let scratch = Scratch::new().with("a", "old\n");
    turn(&scratch, "go", vec![run("echo new > ../tmp/a"), run("sleep 0.05; mv ../tmp/a a")]);
    rewind(&scratch).exits(0);
    assert_eq!(scratch.read("a"), "old\n");
}

#[test]
fn the_packed_copy_of_a_file_that_is_lost_stays() {
    for commands in [["gzip -k big.log", "rm big.log"], ["tar czf old.tgz big.log", ": > big.log"]]
    {
        let scratch = Scratch::new().with("big.log", "A line.\n".repeat(300_000));
        scratch.configure("rewind.max_file_mb = 1");
        turn(&scratch, "go", commands.map(run).into());
        assert_has(&rewind(&scratch).exits(1).stderr, "may be the last copy");
        assert!(scratch.has("big.log.gz") || scratch.has("old.tgz"));
    }
}

#[test]
fn a_copy_stays_if_the_user_has_deleted_the_original_unless_they_ask() {
    let scratch = Scratch::new().with("draft.md", "my draft\n");
    script_turn(&scratch, "cp draft.md final.md");
    user(&scratch, "rm draft.md");
    rewind(&scratch).exits(1);
    assert_eq!(holding(&scratch, "my draft"), ["final.md"]);
    scratch.run(&["rewind", "--yes", "--also", "final.md"]).exits(0);
    assert!(!scratch.has("final.md"));
}

#[test]
fn the_users_text_in_the_agents_file_outlives_what_the_agent_then_does_to_it() {
    for command in [
        "mv notes.md renamed.md",
        "rm notes.md",
        "echo other > notes.md",
        "mkdir d; mv notes.md d/; echo more >> d/notes.md",
    ] {
        let scratch = Scratch::new();
        turn(&scratch, "first", vec![write("notes.md", "agent\n")]);
        scratch.write("notes.md", "agent\nmy text\n");
        command_turn(&scratch, command);
        let after = files(&scratch);
        let run = rewind_to(&scratch, "first").exits(1);
        assert_has(&run.stdout, "in part  notes.md  (a later edit overlaps)");
        assert_eq!(holding(&scratch, "my text"), ["notes.md"], "{command}");
        redo(&scratch).exits(0);
        assert_eq!(files(&scratch), after);
    }
}

#[test]
fn a_rename_over_an_overlap_leaves_the_file_under_one_name() {
    let scratch = messy();
    turn(&scratch, "first", vec![edit("app.py", "two", "agent")]);
    scratch.write("app.py", "one\nmine\nthree\nfour\n");
    command_turn(&scratch, "mv app.py main.py");
    rewind_to(&scratch, "first").exits(1);
    assert_eq!(holding(&scratch, "mine"), ["app.py"]);
}

#[test]
fn the_users_edit_goes_back_with_a_renamed_file() {
    for command in ["mv app.py main.py", "sed s/one/agent/ app.py > main.py; rm app.py"] {
        let scratch = messy();
        command_turn(&scratch, command);
        user(&scratch, "echo mine >> main.py");
        rewind(&scratch).exits(0);
        assert_eq!(scratch.read("app.py"), "one\ntwo\nthree\nfour\nmine\n");
        assert!(!scratch.has("main.py"));
    }
}

#[test]
fn a_rename_is_left_whole_if_its_old_name_is_taken_or_one_end_is_kept() {
    let scratch = messy();
    command_turn(&scratch, "mv app.py main.py; echo 1 > new");
    scratch.write("app.py", "another\n");
    rewind(&scratch).exits(1);
    assert_eq!([scratch.has("main.py"), scratch.has("new")], [true, false]);

    user(&scratch, "rm app.py");
    scratch.run(&["rewind", "--yes", "--keep", "app.py"]).exits(0);
    assert_eq!([scratch.has("main.py"), scratch.has("app.py")], [true, false]);
}

/// A project with a database in WAL mode, and a copy of that after a migration in `../migrated`.
fn with_database() -> Scratch {
    let scratch = Scratch::new();
    let create = "PRAGMA journal_mode = WAL; CREATE TABLE t (a); INSERT INTO t VALUES ('old');";
    Connection::open(scratch.path("dev.db")).unwrap().execute_batch(create).unwrap();
    fs::copy(scratch.path("dev.db"), scratch.path("../migrated")).unwrap();
    Connection::open(scratch.path("../migrated"))
        .unwrap()
        .execute("CREATE TABLE more (b)", [])
        .unwrap();
    scratch
}

/// The rows, then the tables, then the result of an integrity check.
fn dump(scratch: &Scratch) -> String {
    let query = "SELECT (SELECT group_concat(a) FROM t) || ' ' || (SELECT group_concat(name) FROM sqlite_schema)
                 || ' ' || (SELECT * FROM pragma_integrity_check)";
    Connection::open(scratch.path("dev.db"))
        .unwrap()
        .query_row(query, [], |row| row.get(0))
        .unwrap()
}

#[test]
fn a_database_that_nobody_has_touched_since_goes_back() {
    let scratch = with_database();
    script_turn(&scratch, "cat ../migrated > dev.db");
    assert_eq!(dump(&scratch), "old t,more ok");
    rewind(&scratch).exits(0);
    assert_eq!(dump(&scratch), "old t ok");
}

#[test]
fn a_row_that_is_only_in_the_log_is_an_overlap() {
    for is_still_open in [true, false] {
        let scratch = with_database();
        script_turn(&scratch, "cat ../migrated > dev.db");
        let app = Connection::open(scratch.path("dev.db")).unwrap();
        app.execute("INSERT INTO t VALUES ('mine')", []).unwrap();
        if !is_still_open {
            // As an app that is killed leaves it.
            user(&scratch, "cp dev.db ../main; cp dev.db-wal ../wal");
            drop(app);
            user(&scratch, "cp ../main dev.db; cp ../wal dev.db-wal");
        }
        assert_has(
            &rewind(&scratch).exits(1).stderr,
            "Left dev.db as it is: a later edit overlaps",
        );
        if !is_still_open {
            scratch.run(&["rewind", "--yes", "--also", "dev.db"]).exits(0);
            assert!(!scratch.has("dev.db-wal"));
            redo(&scratch).exits(0);
        }
        assert_eq!(dump(&scratch), "old,mine t,more ok");
    }
}

#[test]
fn a_database_that_an_app_has_open_is_left() {
    let scratch = with_database();
    script_turn(&scratch, "cat ../migrated > dev.db");
    let app = Connection::open(scratch.path("dev.db")).unwrap();
    app.query_row("SELECT count(*) FROM t", [], |_| Ok(())).unwrap();
    rewind(&scratch).exits(1);
    drop(app);
    rewind(&scratch).exits(0);
    assert_eq!(dump(&scratch), "old t ok");
}

#[test]
fn a_log_that_was_folded_into_its_database_since_is_an_overlap() {
    let scratch = with_database();
    let app = Connection::open(scratch.path("../migrated")).unwrap();
    user(&scratch, "cp ../migrated dev.db");
    app.execute("INSERT INTO t VALUES ('agent')", []).unwrap();
    script_turn(&scratch, "cp ../migrated-wal dev.db-wal");
    assert_eq!(dump(&scratch), "old,agent t,more ok");
    assert!(!scratch.has("dev.db-wal"));
    rewind(&scratch).exits(1);
    assert_eq!(dump(&scratch), "old,agent t,more ok");
}

#[test]
fn a_rewind_past_the_stores_cap_can_be_redone_and_made_again() {
    let scratch = Scratch::new().with("a.bin", noise(1, 700_000));
    scratch.configure("rewind.max_store_mb = 1");
    let before = files(&scratch);
    command_turn(&scratch, "head -c 700000 /dev/urandom > a.bin");
    let after = files(&scratch);
    for _ in 0..2 {
        rewind(&scratch).exits(0);
        assert!(files(&scratch) == before);
        redo(&scratch).exits(0);
        assert!(files(&scratch) == after);
    }
}
