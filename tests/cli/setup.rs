//! The commands that set up and describe Belay: `config`, `doctor`, `schema`, `update` and others.

use std::process::Stdio;

use serde_json::Value;

use crate::support::call::write;
use crate::support::{Run, Scratch, Server, Turn, assert_has};

#[test]
fn config_set_keeps_comments_and_refuses_what_would_not_load() {
    let scratch = Scratch::new();
    scratch.configure("# Mine\napproval = \"always\" # for now\n");
    for (key, value) in [
        ("approval", "trusted"),
        ("model", "7"),
        ("providers.work.type", "ollama"),
        ("rules.deny", "[\"git push\"]"),
    ] {
        scratch.run(&["config", "set", key, value]).exits(0);
    }
    assert_has(
        &scratch.run(&["config", "set", "aproval", "yolo"]).exits(1).stderr,
        "did you mean `approval`",
    );
    assert_eq!(scratch.run(&["config", "get", "model", "--json"]).stdout, "\"7\"\n");
    scratch.run(&["config", "unset", "model"]).exits(0);
    scratch.run(&["config", "get", "model"]).exits(1);
    let file = std::fs::read_to_string(scratch.run(&["config", "path"]).stdout.trim()).unwrap();
    assert_eq!(
        file,
        "# Mine\napproval = \"trusted\" # for now\n\n[providers.work]\ntype = \"ollama\"\n\n[rules]\ndeny = [\"git push\"]\n"
    );
}

#[test]
fn config_set_refuses_an_amount_that_is_none_and_names_a_missing_theme() {
    let scratch = Scratch::new();
    scratch.run(&["config", "set", "usage.week.cost", "5"]).exits(0);
    for amount in ["-1", "-0.0", "nan"] {
        let refused = scratch.run(&["config", "set", "usage.week.cost", amount]).exits(1);
        assert_has(&refused.stderr, "an amount of dollars");
    }
    assert_eq!(scratch.run(&["config", "get", "usage.week.cost"]).stdout, "5\n");
    assert_has(&scratch.run(&["config", "set", "theme", "ligt"]).exits(0).stderr, "Try `light`");
    assert_eq!(scratch.run(&["config", "set", "keymap", "vim"]).exits(0).stderr, "");
}

#[test]
fn a_broken_config_can_be_mended_and_the_doctor_names_it() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![]));
    scratch.configure("colour = 1\n");
    assert_has(&scratch.run(&["doctor"]).exits(1).stdout, "config.toml:1");
    scratch.run(&["config", "unset", "colour"]).exits(0);
    assert_has(&scratch.run(&["doctor"]).exits(1).stdout, "no model is chosen");
    scratch.run_on(&server, &["doctor"]).exits(0);
}

#[test]
fn the_schema_of_the_config_has_only_what_a_file_can_set() {
    let schema: Value =
        serde_json::from_str(&Scratch::new().run(&["schema"]).exits(0).stdout).unwrap();
    assert!(schema["config"]["properties"]["hooks"].is_object());
    assert!(schema["config"]["properties"]["trusted"].is_null());
}

#[test]
fn the_schema_of_events_covers_every_line_of_a_run() {
    let (scratch, server) =
        (Scratch::new(), Server::start(vec![write("a", "x"), Turn::text("ok")]));
    let schema: Value =
        serde_json::from_str(&scratch.run(&["schema", "events"]).exits(0).stdout).unwrap();
    let run = scratch.run_on(&server, &["agent", "--yes", "--json", "go"]).exits(0);
    for kind in ["session", "tool_call", "file_change", "tool_result", "text", "usage", "done"] {
        assert!(!run.events(kind).is_empty(), "no {kind} in {}", run.stdout);
    }
    for line in run.lines() {
        let mut kinds = schema["oneOf"].as_array().unwrap().iter().map(|kind| &kind["properties"]);
        let fields = kinds.find(|fields| fields["type"]["const"] == line["type"]).unwrap();
        assert!(line.as_object().unwrap().keys().all(|name| !fields[name].is_null()), "{line}");
    }
}

#[test]
fn completions_and_the_manual_reach_nested_commands() {
    let scratch = Scratch::new();
    assert_has(&scratch.run(&["completion", "bash"]).exits(0).stdout, "--files-only");
    let manual = scratch.run(&["man"]).exits(0).stdout;
    [".SS belay mcp add", "\n.SH EXIT STATUS\n"].iter().for_each(|it| assert_has(&manual, it));
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let scratch = Scratch::new();
    let server = Server::start(vec![Turn::text("never").stall_after(0)]);
    for mut belay in
        [scratch.belay(&["man"]), scratch.belay_on(&server, &["agent", "--json", "go"])]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Run::of(belay.stdout(writer).stderr(Stdio::piped())).stderr, "");
    }
}

#[test]
fn wrong_usage_under_json_still_ends_with_done() {
    let run = Scratch::new().run(&["agent", "--json", "--bogus", "go"]).exits(2);
    assert_eq!(run.lines().last().unwrap()["exit_code"], 2);
}

#[test]
fn an_update_comes_from_where_the_binary_came() {
    let scratch =
        Scratch::within(env!("CARGO_TARGET_TMPDIR").as_ref()).with("../cargo/bin/other", "");
    let (root, version) = (scratch.root.join("cargo"), env!("CARGO_PKG_VERSION"));
    std::fs::hard_link(env!("CARGO_BIN_EXE_belay"), root.join("bin/belay")).unwrap();
    // Without a terminal it shows the command, and runs nothing.
    let update = || Run::of(scratch.command(root.join("bin/belay")).arg("update")).exits(1);
    assert_has(&update().stderr, "cargo did not install");
    for (source, arguments) in [
        (
            "git+https://example.com/belay?branch=next#1a2b",
            "--git https://example.com/belay --branch next belay-agent",
        ),
        ("path+file:///src/my%20belay", "--path '/src/my belay'"),
        (
            "sparse+https://example.com/index/",
            "--index sparse+https://example.com/index/ belay-agent",
        ),
        ("registry+https://github.com/rust-lang/crates.io-index", "belay-agent"),
    ] {
        scratch.write(
            "../cargo/.crates.toml",
            format!("[v1]\n'belay-agent {version} ({source})' = ['belay']"),
        );
        assert_has(
            &update().stdout,
            &format!("cargo install --locked {arguments} --root {}", root.display()),
        );
    }
}

#[test]
fn a_mistyped_command_is_not_sent_to_the_model() {
    let scratch = Scratch::new();
    assert_has(&scratch.run(&["rewnd"]).exits(2).stderr, "did you mean `rewind`");
    for prompt in [&["--", "rewnd"][..], &["refactor"], &["rewnd it"]] {
        assert_has(&scratch.run(prompt).exits(2).stderr, "needs a terminal");
    }
}
