//! What is stored can be read, and a damaged entry costs only itself.

use serde_json::{Value, json};

use super::{rewind, turn};
use crate::support::call::write;
use crate::support::{Scratch, Server, Turn, assert_has};

#[test]
fn a_call_whose_arguments_nest_deeply_is_read_back() {
    for levels in [120, 123, 125, 126, 200] {
        let scratch = Scratch::new();
        let nested = (0..levels).fold(Value::Null, |inner, _| json!([inner]));
        let deep = Turn::call("list_files", json!({ "path": nested }));
        turn(&scratch, "first", vec![write("a", "1"), deep]);
        assert_has(&turn(&scratch, "second", vec![]), "list_files");
        let search = scratch.run(&["conversations", "search", "first"]).exits(0);
        assert_eq!((search.stdout.lines().count(), search.stderr.as_str()), (1, ""));
        scratch.run(&["conversations", "export", "--output", "../export.json"]).exits(0);
        rewind(&scratch).exits(0);
        scratch.run(&["conversations", "import", "../export.json"]).exits(0);
    }
}

#[test]
fn a_damaged_entry_is_named_and_the_rest_works() {
    for damage in ["substr(entry, 1, 20)", "x'ff00'", "'{\"type\": \"unheard of\"}'", "7"] {
        for id in 1..=3 {
            let scratch = Scratch::new();
            turn(&scratch, "first", vec![write("a", "1")]);
            turn(&scratch, "second", vec![write("b", "1")]);
            let db =
                rusqlite::Connection::open(scratch.belay_home().join("conversations.db")).unwrap();
            db.execute(&format!("UPDATE entries SET entry = {damage} WHERE id = {id}"), [])
                .unwrap();

            let server = Server::start(vec![Turn::text("ok")]);
            for run in [
                scratch.run(&["rewind", "--list"]),
                scratch.run(&["conversations", "search", "second"]),
                scratch.run(&["conversations", "show", "--json"]),
                scratch.run_on(&server, &["agent", "third", "--resume", "latest"]),
            ] {
                assert_has(&run.exits(0).stderr, &format!("Entry {id} of the conversation"));
            }
            assert_has(&server.requests()[0].to_string(), "second");
            scratch.run(&["files", "list"]).exits(0);
            rewind(&scratch).exits(0);
            rewind(&scratch).exits(0);
            assert!(!scratch.has("a") && !scratch.has("b"));
        }
    }
}
