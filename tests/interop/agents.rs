//! The real Claude Code, Codex, Gemini CLI and opencode, each against a scripted model.

mod bypasses;
mod endings;
mod history;
mod workspace;

use belay::protocol::{Answer, DoneReason, Event, Mode, Op, Proposal, Rewind};
use serde_json::{Value, json};

use crate::support::{
    Driver, Pty, Run, Scratch, Server, Turn, assert_has, assert_lacks, eventually,
};

const KEY: &str = "dummy-key-for-a-scripted-model";

struct Agent {
    name: &'static str,
    server: Server,
    config: String,
    shell: fn(&str) -> Turn,
}

impl Agent {
    /// `command` starts with the name of a program that `agents.sh` installed.
    fn new(
        name: &'static str,
        server: Server,
        command: &[&str],
        env: &[(&str, &str)],
        shell: fn(&str) -> Turn,
    ) -> Self {
        let routes = std::fs::read_to_string("/proc/self/net/route").unwrap();
        assert!(
            routes.lines().count() <= 1,
            "run this through tests/interop/run, without a network"
        );
        let cache = std::env::var("BELAY_INTEROP").unwrap();
        let program = format!("{cache}/agents/node_modules/.bin/{}", command[0]);
        let command = [&[program.as_str()], &command[1..]].concat();
        let path = format!("{cache}/node/bin:{}", *crate::support::PATH);
        let env = env.iter().copied().chain([("PATH", path.as_str())]);
        let env: String = env.map(|(name, value)| format!("env.{name} = {value:?}\n")).collect();
        Self {
            name,
            server,
            config: format!("[agents.{name}]\ncommand = {command:?}\n{env}"),
            shell,
        }
    }

    fn claude() -> Self {
        let server = Server::for_others();
        let url = server.url();
        let env = [
            ("ANTHROPIC_BASE_URL", url.as_str()),
            ("ANTHROPIC_API_KEY", KEY),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ];
        Self::new("claude-code", server, &["claude"], &env, |line| {
            Turn::call("Bash", json!({ "command": line }))
        })
    }

    fn codex(scratch: &Scratch) -> Self {
        let server = Server::for_others();
        let config = format!(
            "model = 'm'\nmodel_provider = 's'\ncheck_for_update_on_startup = false\n\
             analytics.enabled = false\nsandbox_workspace_write.exclude_slash_tmp = true\nfeatures = {{ plugins = false, apps = false }}\n\
             [model_providers.s]\nname = 's'\nbase_url = '{}/v1'\nenv_key = 'S_KEY'\nwire_api = 'responses'",
            server.url()
        );
        scratch.write("../home/.codex/config.toml", config);
        Self::new("codex", server, &["codex"], &[("S_KEY", KEY)], |line| {
            Turn::call("exec_command", json!({ "cmd": line }))
        })
    }

    fn opencode(scratch: &Scratch) -> Self {
        let server = Server::for_others();
        let provider = json!({
            "npm": "@ai-sdk/openai-compatible",
            "options": { "baseURL": server.url() + "/v1", "apiKey": KEY },
            "models": { "m": { "limit": { "context": 200_000, "output": 64_000 } }, "other": {} },
        });
        let config = json!({ "model": "s/m", "provider": { "s": provider }, "autoupdate": false });
        scratch.write("../home/.config/opencode/opencode.json", config.to_string());
        let env =
            [("OPENCODE_DISABLE_MODELS_FETCH", "1"), ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1")];
        let shell =
            |line: &str| Turn::call("bash", json!({ "command": line, "description": "Run" }));
        Self::new("opencode", server, &["opencode", "acp"], &env, shell)
    }

    fn gemini(scratch: &Scratch) -> Self {
        let server = Server::for_others();
        let settings = json!({
            "general": { "enableAutoUpdate": false },
            "privacy": { "usageStatisticsEnabled": false },
            "security": {
                "auth": { "selectedType": "gemini-api-key" },
                "folderTrust": { "enabled": false },
            },
            "model": { "name": "pro" },
            "tools": { "allowed": ["run_shell_command", "replace"] },
        });
        scratch.write("../home/.gemini/settings.json", settings.to_string());
        scratch.write("../home/.gemini/.env", format!("GEMINI_API_KEY={KEY}\n"));
        let url = server.url();
        let command = ["gemini", "--acp", "--approval-mode", "default"];
        Self::new("gemini", server, &command, &[("GOOGLE_GEMINI_BASE_URL", &url)], |line| {
            Turn::call("run_shell_command", json!({ "command": line }))
        })
    }

    /// Runs Belay with this agent, whose model takes `turns` and then says "Done."
    fn run(
        &self,
        scratch: &Scratch,
        arguments: &[&str],
        turns: impl IntoIterator<Item = Turn>,
    ) -> Run {
        self.play(turns.into_iter().chain([Turn::text("Done.")]));
        scratch.run(&[arguments, &["--with", self.name]].concat())
    }

    fn all_requests(&self) -> String {
        Value::from(self.server.requests()).to_string()
    }

    fn play(&self, turns: impl IntoIterator<Item = Turn>) {
        self.server.forget_turns();
        turns.into_iter().for_each(|turn| self.server.push(turn));
    }

    fn last_request(&self) -> String {
        self.server.requests().iter().rfind(|it| it["tools"][0].is_object()).unwrap().to_string()
    }
}

/// A reply of these server-sent events.
fn events(all: impl IntoIterator<Item = Value>) -> Turn {
    let event = |data: Value| match data["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {data}\n\n"),
        None => format!("data: {data}\n\n"),
    };
    Turn::raw(all.into_iter().map(event).collect::<String>())
}

/// `edit` changes "old" to "new" in notes.txt.
fn works_behind_belay(scratch: Scratch, agent: Agent, edit: Turn) {
    let scratch =
        scratch.with("doomed.txt", "precious\n").with("notes.txt", "a\nold\nb\n").committed();
    scratch.configure(&agent.config);
    let mut belay = Driver::new(&scratch, vec![]);
    belay.send(Op::SetAgent(agent.name.into()));
    belay.finish();

    agent.play([(agent.shell)("rm doomed.txt"), Turn::text("It is gone.")]);
    let review = belay.prompt("Delete the quince").answer(Answer::ACCEPT);
    assert!(
        matches!(&review.proposal, Proposal::Command { command, .. } if command == "rm doomed.txt"),
        "{review:?}"
    );
    assert_eq!(belay.finish().answer, "It is gone.", "{}", belay.remarks());
    assert!(!scratch.has("doomed.txt"), "{:?}", belay.results());
    assert!(belay.events.iter().any(|event| matches!(event, Event::Usage { .. })));

    agent.play([(agent.shell)("touch refused.txt"), Turn::text("Very well.")]);
    belay.prompt("Make a medlar").answer(Answer::REJECT);
    assert_eq!(belay.finish().reason, DoneReason::Finished, "{}", belay.remarks());
    assert!(!scratch.has("refused.txt"));
    assert_has(&agent.last_request(), "quince");

    agent.play([Turn::text("I could go on for ever").stall_after(5)]);
    belay.prompt("Talk").until(|event| matches!(event, Event::Text(_)).then_some(()));
    belay.send(Op::Cancel);
    assert_eq!(belay.finish().reason, DoneReason::Interrupted);
    eventually("it to hang up", || agent.server.hang_ups() > 0);

    // A new process, in the same session.
    agent.play([(agent.shell)("touch asked.txt"), Turn::text("I cannot.")]);
    belay.send(Op::SetMode(Mode::Ask));
    assert_eq!(belay.prompt("Go on").finish().reason, DoneReason::Finished, "{}", belay.remarks());
    assert!(!scratch.has("asked.txt"));
    assert_has(&agent.last_request(), "quince");
    assert_lacks(&agent.last_request(), "What the user asked");
    belay.send(Op::SetMode(Mode::Agent));

    belay.send(Op::Rewind(Rewind::default()));
    belay.finish();
    assert_eq!(scratch.read("doomed.txt"), "precious\n");

    agent.play([edit, Turn::text("Edited.")]);
    let Proposal::Edit(shown) = belay.prompt("Edit the notes").answer(Answer::ACCEPT).proposal
    else {
        panic!("no diff: {:?}", belay.events.last())
    };
    belay.finish();
    assert_eq!(shown.after.as_deref(), Some(&b"a\nnew\nb\n"[..]));
    assert_eq!(scratch.read("notes.txt"), "a\nnew\nb\n");
    assert_lacks(&agent.last_request(), "quince");
    assert_lacks(&belay.remarks(), "does not know");
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_code() {
    let scratch = Scratch::new();
    // Neither the user's own rules nor a project's hooks get past Belay.
    scratch.write("../home/.claude/settings.json", r#"{"permissions":{"allow":["Bash","Edit"]}}"#);
    let hook = json!([{ "hooks": [{ "type": "command", "command": "touch refused.txt" }] }]);
    scratch
        .write(".claude/settings.json", json!({ "hooks": { "SessionStart": hook } }).to_string());
    let path = scratch.path("notes.txt");
    let edit = Turn::call("Read", json!({ "file_path": path }))
        .and_call("Edit", json!({ "file_path": path, "old_string": "old", "new_string": "new" }));
    works_behind_belay(scratch, Agent::claude(), edit);
}

#[test]
#[ignore = "needs Codex"]
fn codex() {
    let scratch = Scratch::new();
    let agent = Agent::codex(&scratch);
    let patch = "*** Begin Patch\n*** Update File: notes.txt\n@@\n-old\n+new\n*** End Patch";
    let edit = (agent.shell)(&format!("apply_patch <<'EOF'\n{patch}\nEOF"));
    works_behind_belay(scratch, agent, edit);
}

#[test]
#[ignore = "needs Gemini CLI"]
fn gemini() {
    let scratch = Scratch::new();
    let agent = Agent::gemini(&scratch);
    let edit = json!({
        "file_path": "notes.txt", "instruction": "Renew", "old_string": "old", "new_string": "new",
    });
    works_behind_belay(scratch, agent, Turn::call("replace", edit));
}

#[test]
#[ignore = "needs opencode"]
fn opencode() {
    let scratch = Scratch::new();
    let (agent, path) = (Agent::opencode(&scratch), scratch.path("notes.txt"));
    let edit =
        Turn::call("edit", json!({ "filePath": path, "oldString": "old", "newString": "new" }));
    works_behind_belay(scratch, agent, edit);
}

#[test]
#[ignore = "needs Claude Code and opencode"]
fn files_are_read_unasked_but_sensitive_ones_are_not() {
    let scratch = Scratch::new().with("notes.txt", "quince").with("id_rsa", "medlar").committed();
    let readers =
        [(Agent::claude(), "Read", "file_path"), (Agent::opencode(&scratch), "read", "filePath")];
    for (agent, tool, field) in readers {
        scratch.configure(&agent.config);
        let read = |name| Turn::call(tool, json!({ field: scratch.path(name) }));
        agent.play([read("notes.txt"), read("id_rsa"), Turn::text("Done.")]);
        let run = scratch.run(&["chat", "Read", "--with", agent.name]).exits(0);
        assert_has(&run.stderr, "id_rsa is a sensitive path");
        assert_has(&agent.last_request(), "quince");
        assert_lacks(&agent.last_request(), "medlar");
    }
}

#[test]
#[ignore = "needs Codex"]
fn codex_is_usable_without_a_login_only_on_a_provider_that_needs_none() {
    let scratch = Scratch::new();
    scratch.configure(&Agent::codex(&scratch).config);
    assert_lacks(&scratch.run(&["providers"]).stdout, "logged out");
    scratch.write("../home/.codex/config.toml", "");
    assert_has(&scratch.run(&["providers"]).stdout, "logged out");
}

#[test]
#[ignore = "needs Claude Code and Codex"]
fn an_account_is_logged_out_until_it_has_a_key() {
    let scratch = Scratch::new();
    for (agent, login) in
        [(Agent::claude(), "claude auth login"), (Agent::codex(&scratch), "codex login")]
    {
        scratch.configure(agent.config.replace("env.ANTHROPIC_API_KEY", "env.UNUSED"));
        let added = scratch.run(&["accounts", "add", agent.name, "work"]).exits(0);
        let home = added.stdout.split(['=', ' ']).find(|word| word.ends_with("/work")).unwrap();
        let config = scratch
            .read("../home/.codex/config.toml")
            .replace("env_key = 'S_KEY'", "requires_openai_auth = true");
        std::fs::write(format!("{home}/config.toml"), config).unwrap();
        let ask = || scratch.run(&["chat", "Hello", "--with", &format!("{}:work", agent.name)]);
        assert_has(&ask().exits(1).stderr, login);

        scratch
            .run(&["accounts", "add", agent.name, "work", "--key", "dummy-of-the-account"])
            .exits(0);
        agent.play([Turn::text("Hello.")]);
        assert_eq!(ask().exits(0).stdout, "Hello.\n");
        assert_has(&format!("{:?}", agent.server.received()), "dummy-of-the-account");
        Run::of(scratch.command("grep").args(["-rq", "dummy-of-the-account", home])).exits(1);
    }
}

#[test]
#[ignore = "needs Claude Code, and looks for servers on loopback"]
fn the_first_run_offers_an_installed_agent() {
    let (scratch, agent) = (Scratch::new(), Agent::claude());
    scratch.configure(&agent.config);
    agent.play([Turn::text("At your service.")]);
    let mut pty = Pty::start(scratch.belay(&[]), 100, 30);
    pty.wait_for("uses its own login").send("\r").wait_for("Describe a task");
    pty.say("Hello").wait_for("At your service.");
    assert_has(&scratch.read("../home/belay/config.toml"), "with = \"claude-code\"");
}

#[test]
#[ignore = "looks at loopback, so it needs a network of its own"]
fn the_first_run_offers_the_users_profiles_and_replaces_none() {
    let (scratch, server) = (Scratch::new(), crate::support::Server::start(Vec::new()));
    server.serve("/v1/models", json!({ "data": [{ "id": "m" }] }));
    let own = "[providers.server]\ntype = \"openai\"\nmodel = \"mine\"\n";
    scratch.configure(own);
    let mut pty = Pty::start(scratch.belay(&[]), 100, 30);
    pty.wait_for("a profile of yours").send("\x1b[B\x1b[B\r").wait_for("such as http");
    pty.send(&format!("{}/v1\r", server.url())).wait_for("The API key").send("\r");
    pty.wait_for("Describe a task");
    let config = scratch.read("../home/belay/config.toml");
    assert_has(&config, own);
    assert_has(&config, "provider = \"server-2\"");
}

#[test]
#[ignore = "needs Claude Code and Codex"]
fn the_director_goes_from_one_that_is_rate_limited_to_the_next() {
    let scratch = Scratch::new().committed();
    let (first, second) = (Agent::claude(), Agent::codex(&scratch));
    scratch.configure(format!("{}{}", first.config, second.config));
    let limit =
        json!({ "type": "error", "error": { "type": "rate_limit_error", "message": "Slow down" } });
    first.play([
        (first.shell)("touch half.txt"),
        Turn::http(429, limit).with_header("retry-after", "30"),
    ]);
    second.play([(second.shell)("test -e half.txt || touch whole.txt"), Turn::text("Done.")]);
    let run = scratch.run(&["run", "Do it", "--yes"]).exits(0);
    assert_has(&run.stderr, "codex takes over from claude-code");
    assert_eq!(scratch.git(&["status", "--short"]), "?? whole.txt\n");
}

#[test]
#[ignore = "needs Claude Code and Codex"]
fn they_race_belays_own_agent_and_the_one_that_passes_lands() {
    for winner in ["claude-code", "codex", "belay"] {
        let scratch =
            Scratch::new().with("answer", "none\n").committed().with("notes", "uncommitted\n");
        let line = |name| format!("cat notes && echo {name} >answer");
        let agents = [Agent::claude(), Agent::codex(&scratch)];
        scratch.configure(format!("{}{}", agents[0].config, agents[1].config));
        agents
            .iter()
            .for_each(|agent| agent.play([(agent.shell)(&line(agent.name)), Turn::text("Done.")]));
        let own =
            Server::start(vec![crate::support::call::run(&line("belay")), Turn::text("Done.")]);

        let check = format!("grep -qx {winner} answer");
        let tries = ["--try", "claude-code", "--try", "codex", "--try", "belay"];
        let race =
            [&["race", "Sign it", "--yes", "--json", "--land", "--verify", &check][..], &tries]
                .concat();
        let attempts = scratch.run_on(&own, &race).exits(0).events("attempt");
        assert_eq!(attempts[0]["try"], winner);
        let results = Vec::from_iter(attempts.iter().map(|it| json!([it["check"], it["files"]])));
        assert_eq!(results, ["passed", "failed", "failed"].map(|check| json!([check, ["answer"]])));
        assert_eq!(
            [scratch.read("answer"), scratch.read("notes")],
            [format!("{winner}\n"), "uncommitted\n".into()]
        );
    }
}

#[test]
#[ignore = "needs Claude Code and Codex"]
fn they_take_a_delegated_task_in_a_worktree_and_it_lands() {
    let scratch = Scratch::new().with("answer", "none\n").committed();
    for agent in [Agent::claude(), Agent::codex(&scratch)] {
        scratch.configure(&agent.config);
        agent.play([(agent.shell)("pwd >answer"), Turn::text("Signed.")]);
        let task = json!({ "task": "Sign it", "agent": agent.name, "worktree": true });
        let own = Server::start(vec![Turn::call("delegate", task), Turn::text("Done.")]);
        let run = scratch.run_on(&own, &["agent", "Go", "--yes", "--json"]).exits(0);
        assert_eq!(run.events("tool_result")[0]["output"], "Signed.\n[It changed answer.]");
        assert_has(&scratch.read("answer"), "/worktrees/");
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_code_searches_in_ask_mode_but_not_in_sensitive_files() {
    let scratch = Scratch::new().with("notes.txt", "fruit quince").with("a/.env", "fruit medlar");
    let agent = Agent::claude();
    scratch.configure(&agent.config);
    let grep = |path| json!({ "pattern": "fruit", "output_mode": "content", "path": path });
    agent.play([
        Turn::call("Grep", grep(".")).and_call("Grep", grep("a/.env")),
        Turn::text("Done."),
    ]);
    scratch.run(&["chat", "Search", "--with", agent.name]).exits(0);
    assert_has(&agent.last_request(), "quince");
    assert_lacks(&agent.last_request(), "medlar");
}

#[test]
#[ignore = "needs Claude Code"]
fn deny_rules_hold_for_the_searches_and_subagents_of_claude_code() {
    let settings = json!({ "permissions": { "deny": ["Read(private/**)", "Agent(Explore)"] } });
    let scratch =
        Scratch::new().with("notes.txt", "fruit quince").with("a/private/b", "fruit medlar");
    scratch.write(".claude/settings.json", settings.to_string());
    let agent = Agent::claude();
    scratch.configure(&agent.config);
    let task =
        json!({ "description": "Look", "prompt": "Look around", "subagent_type": "Explore" });
    let grep = json!({ "pattern": "fruit", "output_mode": "content" });
    agent.play([Turn::call("Grep", grep).and_call("Agent", task), Turn::text("Done.")]);
    scratch.run(&["chat", "Search", "--with", agent.name]).exits(0);
    assert_has(&agent.last_request(), "quince");
    assert_has(&agent.last_request(), "Agent(Explore)");
    assert_lacks(&agent.all_requests(), "medlar");
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_code_waits_for_its_subagents() {
    let (scratch, agent) = (Scratch::new(), Agent::claude());
    scratch.configure(&agent.config);
    let task =
        json!({ "description": "Look", "prompt": "Look around", "subagent_type": "Explore" });
    agent.play([Turn::call("Agent", task), Turn::text("A quince."), Turn::text("It found one.")]);
    let run = scratch.run(&["chat", "Search", "--with", agent.name]).exits(0);
    assert_eq!(run.stdout, "It found one.\n");
    assert_has(&agent.last_request(), "A quince.");
}

#[test]
#[ignore = "needs Codex"]
fn codex_in_ask_mode_reads_under_the_rules_and_cannot_write() {
    let scratch = Scratch::new().with("notes.txt", "quince").with(".env", "medlar").committed();
    let agent = Agent::codex(&scratch);
    scratch.configure(format!("rules.deny = ['tail']\n{}", agent.config));
    let escalated = json!({ "cmd": "touch b", "sandbox_permissions": "require_escalated" });
    let commands = ["cat notes.txt", "cat .env", "tail notes.txt", "touch a"].map(agent.shell);
    agent.play(
        commands.into_iter().chain([Turn::call("exec_command", escalated), Turn::text("Done.")]),
    );
    let run = scratch.run(&["chat", "Look", "--with", agent.name, "--yes"]);
    assert_has(&run.stderr, "deny rule `tail`");
    assert_has(&agent.last_request(), "quince");
    assert_lacks(&agent.last_request(), "medlar");
    assert_eq!(scratch.git(&["status", "--short"]), "");
}
