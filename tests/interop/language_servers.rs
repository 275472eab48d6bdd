//! Real language servers.

use belay::protocol::Approval;
use serde_json::json;

use crate::support::{Scratch, assert_has, assert_lacks};
use crate::tools::{Caller, trusted};

/// A project in which `cart` defines `total`, a decoy defines another, and line 2 of `main` calls
/// the first, after text whose length differs in bytes, characters and UTF-16 units.
fn exercise(scratch: Scratch, [cart, main]: [&str; 2], wrong_type: &str) {
    let servers = std::env::var("BELAY_INTEROP").unwrap() + "/language-servers/node_modules/.bin";
    let node =
        belay::process::find_program("node", &std::env::vars_os().collect::<Vec<_>>()).unwrap();
    let path = format!("{servers}:{}:/usr/bin:/bin", node.parent().unwrap().display());
    let mut environment = scratch.environment();
    environment.retain(|(name, _)| name != "PATH");
    environment.push(("PATH".into(), path.into()));
    let patient = "language_servers = { pyright.timeout = 80, typescript.timeout = 80 }";
    let mut agent = Caller::with(&scratch, trusted(patient), environment, Approval::Yolo);

    let place = json!({ "path": main, "line": 2, "symbol": "total" });
    let definition = agent.call("go_to_definition", place.clone());
    assert!(definition.starts_with(&format!("{cart}:1:")), "{definition}");
    assert_eq!(definition.lines().count(), 1, "{definition}");
    let uses = agent.call("find_references", place);
    assert_has(&uses, &format!("{main}:2:"));
    assert_lacks(&uses, "decoy");
    let old = agent.call("get_diagnostics", json!({ "path": main }));
    assert!(old.starts_with(&format!("{main}:3: error: ")) && old.lines().count() == 1, "{old}");

    let edit = json!({ "path": main, "old_text": "total(1)", "new_text": "total('one')" });
    let edited = agent.call("edit_file", edit);
    // On a busy machine the edit may not have waited long enough.
    if !edited.contains("still checking") {
        assert_has(&edited, &format!("New errors:\n{main}:2: error: "));
        assert_lacks(&edited, &format!("{main}:3"));
    }
    println!("{edited}");
    assert_has(&agent.call("get_problems", json!({})), wrong_type);
    assert_eq!(agent.0.services().problems().len(), 2);

    // The server learns of a change that no tool made.
    scratch.write(cart, format!("\n\n{}", scratch.read(cart)));
    let moved =
        agent.call("go_to_definition", json!({ "path": main, "line": 2, "symbol": "total" }));
    assert!(moved.starts_with(&format!("{cart}:3:")), "{moved}");
}

#[test]
#[ignore = "needs pyright"]
fn pyright_navigates_and_checks() {
    let main =
        "from größe import total\r\nprint('😀😀😀😀😀😀 漢字漢字', total(1))\r\nmissing()\r\n";
    let scratch = Scratch::new()
        .with("größe.py", "def total(n: int) -> int:\n    return n\n")
        .with("decoy.py", "def total() -> None: ...\n")
        .with("my main.py", format!("\u{feff}{main}"));
    exercise(scratch, ["größe.py", "my main.py"], "cannot be assigned to parameter");
}

#[test]
#[ignore = "needs typescript-language-server"]
fn typescript_language_server_navigates_and_checks() {
    let main = "import { total } from './größe';\r\n\
        export const a = ['😀😀😀😀😀😀 漢字漢字', total(1)];\r\nmissing();\r\n";
    let scratch = Scratch::new()
        .with("tsconfig.json", "{}")
        .with("größe.ts", "export function total(n: number) { return n; }\n")
        .with("decoy.ts", "export function total() {}\n")
        .with("my main.ts", format!("\u{feff}{main}"));
    exercise(scratch, ["größe.ts", "my main.ts"], "not assignable to parameter");
}
