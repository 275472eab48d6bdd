//! The limits in `docs/limits.md` refuse by name, in far less memory than the input.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::{Value, json};

use crate::support::call::{edit, read, run};
use crate::support::{Pty, Run, Scratch, Server, Turn, assert_has, assert_lacks};

const MEMORY: u64 = 128 << 20;

fn capped(mut command: Command) -> Command {
    let cap =
        || Ok(setrlimit(Resource::Data, Rlimit { current: Some(MEMORY), maximum: Some(MEMORY) })?);
    // SAFETY: one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(cap) };
    command
}

/// A scratch project with a file of 4 GB that takes no room.
fn with_huge(name: &str) -> Scratch {
    let scratch = Scratch::new().with(name, "text\n".repeat(4000));
    File::options().write(true).open(scratch.path(name)).unwrap().set_len(4 << 30).unwrap();
    scratch
}

fn agent(scratch: &Scratch, turns: Vec<Turn>, flags: &[&str]) -> Run {
    let server = Server::start(turns);
    Run::of(capped(scratch.belay_on(&server, &["agent", "Go", "--yes", "--json"])).args(flags))
}

#[test]
fn a_huge_file_is_not_read_edited_copied_attached_or_imported() {
    let scratch = with_huge("huge.txt");
    let turns = vec![
        read("huge.txt"),
        edit("huge.txt", "a", "b"),
        run("touch -m huge.txt; echo >>huge.txt"),
        Turn::text("Done."),
    ];
    let run = agent(&scratch, turns, &[]).exits(0);
    run.events("tool_result")[..2]
        .iter()
        .for_each(|result| assert_has(&result.to_string(), "20 MB"));
    assert_has(&run.stdout, "huge.txt (too large to copy)");
    assert_has(&agent(&scratch, vec![], &["--attach", "huge.txt"]).exits(1).stdout, "20 MB");
    let import = Run::of(&mut capped(scratch.belay(&["conversations", "import", "huge.txt"])));
    assert_has(&import.exits(1).stderr, "over 256 MB");
}

#[test]
fn a_huge_file_of_the_projects_own_is_named_or_passed_over() {
    for name in [
        "AGENTS.md",
        ".belay/memory.md",
        ".belay/skills/a/SKILL.md",
        ".mcp.json",
        ".belay/config.toml",
        ".belay/commands/a.md",
        ".belay/agents/a.md",
        ".claude/settings.json",
        ".cursor/rules/a.mdc",
        ".env",
        ".gitattributes",
        ".gitignore",
        ".ignore",
        "package.json",
        "README.md",
    ] {
        let turns = vec![
            run("npm test"),
            Turn::call("grep_search", json!({ "pattern": "a" })),
            Turn::text("Done."),
        ];
        let run = agent(&with_huge(name), turns, &[]);
        assert!(run.code == 0 || run.stdout.contains(name), "{name}: {run:?}");
    }
}

#[test]
fn a_huge_file_of_the_users_own_is_named() {
    for name in ["config.toml", "keys.toml", "mcp.json", "projects.toml", "AGENTS.md", "system.md"]
    {
        let scratch = Scratch::new();
        scratch.configure("");
        File::create(scratch.belay_home().join(name)).unwrap().set_len(4 << 30).unwrap();
        let run = agent(&scratch, vec![run("true"), Turn::text("Done.")], &[]);
        assert!(run.code == 0 || run.stdout.contains(name), "{name}: {run:?}");
    }
}

#[test]
fn an_ignore_file_with_too_many_rules_is_named_and_its_folder_counts_as_ignored() {
    for (name, count) in [(".gitignore", 200_000), (".gitignore", 20_000), ("sub/.ignore", 20_000)]
    {
        let rules = String::from_iter((0..count).map(|number| format!("a*{number}?/**/b\n")));
        let scratch = Scratch::new().with("sub/fruit.txt", "quince\n").committed();
        scratch.write(name, rules);
        scratch.write("sub/secrets.yaml", "token: hunter2-of-a-test\n");
        let turns = vec![
            Turn::call("grep_search", json!({ "pattern": "quince|token", "path": "sub" })),
            read("sub/secrets.yaml"),
            run("echo plum > sub/fruit.txt"),
            Turn::text("Done."),
        ];
        let run = agent(&scratch, turns, &[]).exits(0);
        assert_has(&run.events("tool_result")[0].to_string(), "quince");
        assert_has(&Value::from(run.events("notice")).to_string(), name);
        assert_lacks(&run.stdout, "hunter2");
        Run::of(&mut capped(scratch.belay(&["rewind", "--yes"]))).exits(0);
        assert_eq!(scratch.read("sub/fruit.txt"), "quince\n");
    }
}

#[test]
fn a_pdf_that_inflates_without_end_is_refused_and_the_turn_goes_on() {
    // Under this filter, 0x81 twice stands for 128 times itself. The rest keeps each layer's end mark.
    let stream = [&[0x81; 4096][..], &[2, 0, 0x80, 0x80, 0x80]].concat();
    let start = format!(
        "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n\
         2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj\n\
         3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]/Contents 4 0 R>> endobj\n\
         4 0 obj <</Length {}/Filter[{}]>>\nstream\n",
        stream.len(),
        "/RunLengthDecode".repeat(3)
    );
    let end = b"\nendstream endobj\ntrailer <</Root 1 0 R>>\n%%EOF\n";
    let scratch = Scratch::new().with("bomb.pdf", [start.as_bytes(), &stream, end].concat());
    let run = agent(&scratch, vec![read("bomb.pdf"), Turn::text("Done.")], &[]).exits(0);
    assert_has(&run.events("tool_result")[0].to_string(), "takes over 512 MB");
}

#[test]
fn an_endless_pipe_is_refused() {
    let scratch = Scratch::new();
    let run = Run::of(capped(scratch.belay(&["agent"])).stdin(File::open("/dev/zero").unwrap()));
    assert_has(&run.exits(2).stderr, "more than 4 MB is piped in");
}

#[test]
fn a_huge_paste_is_refused_and_typing_goes_on() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![]));
    let mut pty = Pty::start(capped(scratch.belay_on(&server, &[])), 100, 30);
    pty.wait_for("Describe a task").send("\x1b[200~");
    let megabyte = "x".repeat(1 << 20);
    (0..=MEMORY >> 20).for_each(|_| _ = pty.send(&megabyte));
    pty.send("\x1b[201~").wait_for("That paste is over 4 MB").send("quince").wait_for("› quince");
}

#[test]
fn an_endless_line_is_refused_from_a_server_and_cut_from_a_command() {
    let line = Turn::raw([b"data: ".as_slice(), &vec![b'x'; MEMORY as usize]].concat())
        .split_every(1 << 20);
    assert_has(&agent(&Scratch::new(), vec![line], &[]).exits(1).stdout, "an event over 16 MB");
    let flood = vec![run("head -c 300000000 /dev/zero | tr '\\0' x"), Turn::text("Done.")];
    assert_has(&agent(&Scratch::new(), flood, &[]).exits(0).stdout, "of output left out");
}

#[test]
fn deep_nesting_is_an_error_and_no_overflow() {
    let deep =
        |open: &str, close: &str, depth| format!("{}{}", open.repeat(depth), close.repeat(depth));
    let brackets = deep("[", "]", 100_000);
    let turns = vec![
        Turn::call("read_file", json!(format!(r#"{{"path": {brackets}}}"#))),
        Turn::text("Done."),
    ];
    let scratch = Scratch::new().with("deep.json", &brackets);
    let run = agent(&scratch, turns, &[]).exits(0);
    assert_eq!(run.events("tool_result")[0]["ok"], false);

    let belay = |arguments: &[&str]| Run::of(&mut capped(scratch.belay(arguments)));
    assert_has(
        &belay(&["command-rules", &deep("$(", ")", 30_000)]).exits(0).stdout,
        "cannot be parsed",
    );
    assert_has(&belay(&["conversations", "import", "deep.json"]).exits(1).stderr, "deep.json");
    scratch.configure(format!("theme = {brackets}"));
    assert_has(&belay(&["agent", "Go"]).exits(1).stderr, "config.toml");
}

#[test]
fn deeply_nested_markdown_is_shown() {
    let levels: String = (0..20_000)
        .map(|level| if fastrand::Rng::with_seed(level).bool() { ">" } else { "- " })
        .collect();
    let (scratch, server) =
        (Scratch::new(), Server::start(vec![Turn::text(format!("{levels}\n\nQuince."))]));
    let mut pty = Pty::start(capped(scratch.belay_on(&server, &["Go"])), 100, 30);
    pty.wait_for("Quince.");
}
