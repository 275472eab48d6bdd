//! What earlier versions stored. Each folder here was written by `make`, and is never changed.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Run, Scratch, Server, Turn, assert_has};

fn fixtures() -> Vec<PathBuf> {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

fn copy_of(fixture: &Path) -> Scratch {
    let scratch = Scratch::new();
    for (from, to) in [("home", scratch.belay_home()), ("project", scratch.project.clone())] {
        Run::of(scratch.command("cp").arg("-R").arg(fixture.join(from).join(".")).arg(to)).exits(0);
    }
    scratch
}

#[test]
fn conversations_resume_and_their_changes_rewind() {
    for fixture in fixtures() {
        let scratch = copy_of(&fixture);
        let listed = scratch.run(&["conversations", "list", "--all", "--json"]).exits(0).stdout;
        let listed: Value = serde_json::from_str(&listed).unwrap();
        let id = listed[0]["id"].as_str().unwrap();
        let shown = scratch.run(&["conversations", "show", id]).exits(0).stdout;
        ["Tidy the shop", "Tidied."].iter().for_each(|part| assert_has(&shown, part));
        assert_has(&scratch.run(&["usage", "--json"]).exits(0).stdout, "script.json");

        let server = Server::start(vec![Turn::text("Resumed.")]);
        scratch.run_on(&server, &["agent", "Go on", "--resume", id]).exits(0);
        let history = server.requests()[0]["messages"].to_string();
        ["Tidy the shop", "Keep it short.", "rm old.txt", "Tidied."]
            .iter()
            .for_each(|part| assert_has(&history, part));

        assert_has(&scratch.run(&["rewind", "--list"]).exits(0).stdout, "Abandon this");
        scratch.run(&["rewind", "--yes"]).exits(0);
        assert_eq!([scratch.read("prices.txt"), scratch.read("old.txt")], ["plum 1\n", "old\n"]);
        assert!(!scratch.has("docs"));
    }
}

#[test]
fn their_steps_are_blamed_bisected_and_taken_back_alone() {
    for fixture in fixtures() {
        let scratch = copy_of(&fixture);
        // The copy is a folder that was moved, so its conversation must be resumed there first.
        let listed = scratch.run(&["conversations", "list", "--all", "--json"]).exits(0).lines();
        let (server, id) = (Server::start(vec![Turn::text("Resumed.")]), &listed[0][0]["id"]);
        scratch.run_on(&server, &["agent", "Go on", "--resume", id.as_str().unwrap()]).exits(0);

        let blame = scratch.run(&["blame", "prices.txt", "--json"]).exits(0).lines().remove(0);
        assert_has(blame[0]["prompt"].as_str().unwrap(), "Tidy the shop");
        let found = scratch.run(&["bisect", "--json", "--", "test -f old.txt"]).exits(0).lines();
        assert_eq!(found[0]["files"], serde_json::json!(["old.txt"]));
        let step = found[0]["checkpoint"].as_str().unwrap();
        scratch.run(&["rewind", "--only", step, "--yes"]).exits(0);
        assert_eq!((scratch.read("old.txt").as_str(), scratch.has("docs")), ("old\n", true));
    }
}

#[test]
fn a_reply_that_a_kill_left_unfinished_in_version_1_is_kept() {
    let scratch = copy_of(fixtures().iter().find(|it| it.ends_with("v1")).unwrap());
    let db = rusqlite::Connection::open(scratch.belay_home().join("conversations.db")).unwrap();
    let update = "UPDATE conversations SET unfinished = 'Half a \"reply' RETURNING id";
    let id: String = db.query_row(update, [], |row| row.get(0)).unwrap();
    drop(db);
    let shown = scratch.run(&["conversations", "show", &id]).exits(0).stdout;
    ["Tidied.", "Half a \"reply"].iter().for_each(|part| assert_has(&shown, part));
}

#[test]
fn exports_import_and_keys_are_found() {
    for fixture in fixtures() {
        let (scratch, export) = (copy_of(&fixture), fixture.join("export.json"));
        let id =
            scratch.run(&["conversations", "import", export.to_str().unwrap()]).exits(0).stdout;
        assert_has(&scratch.run(&["conversations", "show", id.trim()]).exits(0).stdout, "Tidied.");
        assert_has(&scratch.run(&["whoami", "--provider", "work"]).exits(0).stdout, "keys.toml");
    }
}

#[test]
fn the_present_schemas_have_a_fixture() {
    let scratch = Scratch::new();
    scratch.run(&["rewind", "--list"]).exits(0);
    let present = schemas(&scratch);
    assert_eq!(present.len(), 2);
    let is_kept = fixtures().iter().any(|fixture| schemas(&copy_of(fixture)) == present);
    assert!(is_kept, "a schema has changed: give it a migration, and run tests/stored/make");
}

/// The version and the tables of each database.
fn schemas(scratch: &Scratch) -> Vec<String> {
    let found = Run::of(scratch.command("find").arg(scratch.belay_home()).args(["-name", "*.db"]));
    let schema = |path: &str| {
        let query =
            "SELECT user_version || group_concat(sql) FROM pragma_user_version, sqlite_schema";
        rusqlite::Connection::open(path).unwrap().query_row(query, [], |row| row.get(0)).unwrap()
    };
    let mut schemas: Vec<String> = found.stdout.lines().map(schema).collect();
    schemas.sort();
    schemas
}
