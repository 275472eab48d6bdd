//! What a project's own settings can do, before and after `belay trust`.

use crate::support::call::run;
use crate::support::{Scratch, Server, Turn, assert_has, assert_lacks};

const CONFIG: &str = "\u{feff}approval = \"yolo\"\r
[rules]\r
allow = [\"touch\"]\r
deny = [\"mkdir\"]\r
[[hooks]]\r
event = \"session-start\"\r
command = \"sh start.sh\"\r
";

fn project() -> Scratch {
    Scratch::new().with(".belay/config.toml", CONFIG).with("start.sh", "touch hooked")
}

fn decision(scratch: &Scratch, command: &str) -> String {
    scratch.run(&["command-rules", command]).exits(0).stdout.lines().next().unwrap().to_owned()
}

#[test]
fn an_untrusted_project_can_only_deny() {
    let scratch = project();
    let server = Server::start(vec![run("touch a"), Turn::text("ok")]);
    assert_has(&scratch.run_on(&server, &["agent", "go"]).exits(5).stderr, "belay trust");
    assert!(!scratch.has("a") && !scratch.has("hooked"));
    assert_eq!(decision(&scratch, "mkdir a"), "deny");
}

#[test]
fn trust_shows_what_would_run_and_then_puts_it_into_effect() {
    let scratch = project();
    scratch.configure("[rules]\ndeny = [\"rmdir\"]");
    let shown = scratch.run(&["trust"]).exits(1).stdout;
    assert!(shown.contains("sh start.sh") && shown.contains("touch hooked"), "{shown}");
    assert_eq!(decision(&scratch, "touch a"), "ask");

    scratch.run(&["trust", "--yes"]).exits(0);
    let server = Server::start(vec![run("echo x > a"), Turn::text("ok")]);
    assert_lacks(&scratch.run_on(&server, &["agent", "go"]).exits(0).stderr, "belay trust");
    assert!(scratch.has("a") && scratch.has("hooked"));
    assert_eq!(decision(&scratch, "rmdir a"), "deny");
    scratch.run(&["trust", "--revoke"]).exits(0);
    assert_eq!(decision(&scratch, "touch a"), "ask");
}

#[test]
fn trust_ends_when_what_was_trusted_changes() {
    for (file, content, expected) in [
        (".belay/memory.md", "A note".to_owned(), "allow"),
        (".belay/config.toml", format!("{CONFIG}timeout = 5"), "ask"),
        ("start.sh", "touch other".to_owned(), "ask"),
        (".mcp.json", "{}".to_owned(), "ask"),
    ] {
        let scratch = project();
        scratch.run(&["trust", "--yes"]).exits(0);
        scratch.write(file, content);
        assert_eq!(decision(&scratch, "touch a"), expected, "{file}");
    }
}

#[test]
fn a_deny_rule_that_cannot_be_read_stops_the_run() {
    for bad in
        ["deny = [\"git 'push\"]", "deny = \"git\"", "deny = [\"git *\"]", "denny = []", "deny = ["]
    {
        let scratch = Scratch::new().with(".belay/config.toml", format!("[rules]\n{bad}"));
        let server = Server::start(vec![Turn::text("ok")]);
        let ran = scratch.run_on(&server, &["agent", "go", "--yes"]).exits(1);
        assert_has(&ran.stderr, ".belay/config.toml:2:");
        assert!(server.requests().is_empty());
    }
}

#[test]
fn a_bad_hook_or_sandbox_setting_names_its_file_and_line() {
    for (config, complaint) in [
        ("[[hooks]]\nevent = \"pre_tool\"\ncommand = \"true\"", "did you mean `pre-tool`"),
        ("[[hooks]]\nmatch = \"run.+\"\nevent = \"pre-tool\"\ncommand = \"true\"", "no pattern"),
        ("[sandbox]\nnetwerk = true", "did you mean `network`"),
    ] {
        let scratch = Scratch::new();
        scratch.configure(config);
        let said = scratch.run(&["command-rules"]).exits(1).stderr;
        assert!(said.contains("config.toml:2:") && said.contains(complaint), "{said}");
    }
}

#[test]
fn a_projects_broken_settings_stop_the_agent_but_not_rewind() {
    let scratch = Scratch::new().with(".belay/config.toml", "[rules");
    let stopped = scratch.run_on(&Server::start(Vec::new()), &["agent", "go"]).exits(1);
    assert_has(&stopped.stderr, "config.toml:1");
    scratch.run(&["rewind", "--list"]).exits(0);
}

#[test]
fn a_writable_path_that_does_not_exist_is_reported() {
    let scratch = Scratch::new();
    scratch.configure("approval = 'trusted'\nsandbox.writable = ['~/absent', '~/belay', 'inside']");
    let server = Server::start(vec![run("ls"), Turn::text("ok")]);
    let said = scratch.run_on(&server, &["agent", "go"]).stderr;
    assert_has(&said, "home/absent, which does not exist");
    assert_eq!(said.matches("sandbox.writable").count(), 1, "{said}");
}
