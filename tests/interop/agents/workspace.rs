//! Slash commands, servers and subagents, with the real agents.

use belay::protocol::{DoneReason, Event, Op};
use serde_json::{Value, json};

use super::{Agent, events};
use crate::agent::external::driving::output_file;
use crate::support::{Driver, Run, Scratch, Turn, assert_has, assert_lacks, eventually};

/// Holds a lock, so that a test can tell whether it runs. It writes a file once `../go` exists.
const SERVER: &str = "flock ../held sh -c 'echo listen$(echo ing); until [ -e ../go ]; do sleep 0.1; done; touch built; sleep 600'";

fn behind(scratch: &Scratch, agent: &Agent) -> Driver {
    scratch.configure(&agent.config);
    Driver::yolo(scratch, vec![]).choose(agent.name)
}

/// Has the model of `agent` answer a prompt, in a request of 15,000 tokens.
fn chat(belay: &mut Driver, agent: &Agent, prompt: &str) {
    agent.play([Turn::text("Noted.").with_usage(15_000, 10)]);
    assert_eq!(belay.prompt(prompt).finish().answer, "Noted.", "{}", belay.remarks());
}

/// `listed` is a model that the agent offers, and `sent` is part of its name in a request.
fn switches_model_and_tells_its_context(
    scratch: &Scratch,
    agent: &Agent,
    listed: &str,
    sent: &str,
) -> Driver {
    let mut belay = behind(scratch, agent);
    assert!(belay.models().contains(&listed.to_owned()), "{:?}", belay.models());
    chat(&mut belay, agent, "Remember the quince");
    let meter = belay.meter();
    assert!((15_000..=15_010).contains(&meter.used) && meter.window.is_some(), "{meter:?}");
    assert_has(&belay.context_report(), "15k of ");

    belay.ask(Op::SetModel(listed.into())).unwrap();
    let before = belay.events.len();
    chat(&mut belay, agent, "/compact is only a word here");
    let received = agent.server.received();
    let request = received.iter().rfind(|it| it.body.to_string().contains("only a word")).unwrap();
    assert_has(&format!("{} {}", request.path, request.body["model"]), sent);
    assert_has(&request.body.to_string(), "Remember the quince");
    assert_lacks(&request.body.to_string(), "What the user asked");
    let drops = |it: &Event| matches!(it, Event::Context(it) if it.used == 0);
    assert!(!belay.events[before..].iter().any(drops));
    belay
}

/// Compacts in a Belay that has just resumed the conversation, and goes on from the summary.
fn compacts(belay: Driver, scratch: &Scratch, agent: &Agent) -> Driver {
    let mut belay = belay.resume(scratch, agent.name);
    assert!(belay.meter().used >= 15_000);
    // The scripted model answers a request that has no tools with these words too.
    agent.play([Turn::text("An aside")]);
    assert_eq!(
        belay.compact(Some("the medlar")).reason,
        DoneReason::Finished,
        "{}",
        belay.remarks()
    );
    assert_has(&belay.remarks(), "has summarised its context");
    assert!(belay.tokens() < 15_000, "earlier requests were charged again");
    chat(&mut belay, agent, "Go on");
    assert_has(&agent.last_request(), "An aside");
    belay
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_code_takes_model_compact_and_context() {
    let (scratch, agent) = (Scratch::new(), Agent::claude());
    let mut belay = switches_model_and_tells_its_context(&scratch, &agent, "haiku", "claude-haiku");
    assert_has(&belay.context_report(), "| System prompt |");
    compacts(belay, &scratch, &agent);
    assert_has(&agent.all_requests(), "the medlar");
}

#[test]
#[ignore = "needs Codex"]
fn codex_takes_model_compact_and_context() {
    let scratch = Scratch::new();
    let agent = Agent::codex(&scratch);
    let mut belay = switches_model_and_tells_its_context(&scratch, &agent, "gpt-5.5", "gpt-5.5");
    assert_has(&belay.ask(Op::SetModel("pear".into())).unwrap_err().message, "no model `pear`");
    assert_has(&compacts(belay, &scratch, &agent).remarks(), "takes no focus");
}

#[test]
#[ignore = "needs opencode"]
fn opencode_takes_model_compact_and_context() {
    let scratch = Scratch::new();
    let agent = Agent::opencode(&scratch);
    let belay = switches_model_and_tells_its_context(&scratch, &agent, "s/other", "other");
    assert_has(&compacts(belay, &scratch, &agent).remarks(), "takes no focus");
}

#[test]
#[ignore = "needs Gemini CLI"]
fn gemini_takes_model_and_context_and_cannot_compact() {
    let scratch = Scratch::new();
    let (agent, model) = (Agent::gemini(&scratch), "gemini-2.5-pro");
    let mut belay = switches_model_and_tells_its_context(&scratch, &agent, model, model);
    belay.compact(None);
    assert_has(&belay.remarks(), "gemini has no way to be asked for a summary");
}

/// `start` is the call with which the agent's model starts [`SERVER`].
fn serves(scratch: &Scratch, agent: &Agent, start: Turn) {
    let mut belay = behind(scratch, agent);
    agent.play([start, Turn::text("It runs."), Turn::text("I see.")]);
    belay.prompt("Serve");
    // A command that the agent did not mean for the background starts again only if the user agrees.
    let reason = loop {
        match belay.next() {
            Event::Review(review) => {
                belay.send(Op::Answer(review.id, belay::protocol::Answer::ACCEPT))
            }
            Event::Done(done) => break done.reason,
            _ => {}
        }
    };
    assert_eq!(reason, DoneReason::Finished, "{}", belay.remarks());
    assert_eq!(belay.running().len(), 1, "{:?}", belay.results());
    chat(&mut belay, agent, "Is it up?");

    let output = output_file(&agent.last_request());
    eventually("its output", || scratch.read(&output).contains("listening"));
    agent.play([(agent.shell)(&format!("cat {output}")), Turn::text("It is.")]);
    belay.prompt("Look").finish();
    assert_has(&agent.last_request(), "listening");

    scratch.write("../go", "");
    belay.until(|event| {
        matches!(event, Event::FileChange(it) if it.path.ends_with("built")).then_some(())
    });
    belay.stop_process();
    Run::of(scratch.command("flock").args(["--nonblock", "../held", "true"])).exits(0);
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_codes_servers_go_to_the_processes() {
    for input in [
        json!({ "command": SERVER, "run_in_background": true }),
        json!({ "command": format!("nohup {SERVER} &") }),
        json!({ "command": SERVER, "timeout": 1000 }),
    ] {
        serves(&Scratch::new().committed(), &Agent::claude(), Turn::call("Bash", input));
    }
}

#[test]
#[ignore = "needs Codex"]
fn codexs_servers_go_to_the_processes() {
    for input in
        [json!({ "cmd": format!("{SERVER} &") }), json!({ "cmd": SERVER, "yield_time_ms": 1000 })]
    {
        // Codex's sandbox lets it take a lock only on a file that exists.
        let scratch = Scratch::new().committed().with("../held", "");
        serves(&scratch, &Agent::codex(&scratch), Turn::call("exec_command", input));
    }
}

#[test]
#[ignore = "needs Gemini CLI and opencode"]
fn the_servers_of_acp_agents_go_to_the_processes() {
    let scratch = Scratch::new().committed();
    let start =
        Turn::call("run_shell_command", json!({ "command": SERVER, "is_background": true }));
    serves(&scratch, &Agent::gemini(&scratch), start);
    let scratch = Scratch::new().committed();
    let agent = Agent::opencode(&scratch);
    serves(&scratch, &agent, (agent.shell)(&format!("{SERVER} &")));
}

/// Asserts that the second call, `touch made`, stands under the first.
fn assert_nested(belay: &Driver) {
    let calls = Vec::from_iter(belay.events.iter().filter_map(|event| match event {
        Event::ToolCall { call, title, parent, .. } => {
            Some((&call.id, title.as_str(), parent.as_ref()))
        }
        _ => None,
    }));
    assert_eq!((calls[1].1, calls[1].2), ("Run touch made", Some(calls[0].0)), "{calls:?}");
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_codes_subagent_is_nested_and_counted() {
    for kind in ["general-purpose", "detached"] {
        let (scratch, agent) = (Scratch::new(), Agent::claude());
        let definition = "---\nname: detached\ndescription: Looks\nbackground: true\n---\nLook.";
        scratch.write("../home/.claude/agents/detached.md", definition);
        let mut belay = behind(&scratch, &agent);
        let reply = move |request: &Value| {
            let said = request["messages"].to_string();
            match (said.contains("Delegate it"), said.contains("tool_result")) {
                (true, false) => {
                    let task =
                        json!({ "description": "Look", "prompt": "Look", "subagent_type": kind });
                    Turn::call("Agent", task).with_usage(30_000, 10)
                }
                (true, true) => Turn::text("Done.").with_usage(40_000, 10),
                (false, false) => {
                    Turn::call("Bash", json!({ "command": "touch made" })).with_usage(2000, 20)
                }
                (false, true) => Turn::text("A quince.").with_usage(3000, 30),
            }
        };
        agent.play([(); 6].map(|()| Turn::from_fn(reply)));
        assert_eq!(belay.prompt("Delegate it").finish().reason, DoneReason::Finished);
        assert_nested(&belay);
        assert!(belay.results().iter().all(|it| it.is_ok()), "{:?}", belay.results());
        assert_eq!(belay.meter().used, 40_000);
        if kind == "general-purpose" {
            assert!((5030..=5050).contains(belay.subagent_tokens().last().unwrap()));
            assert_eq!(belay.tokens(), 75_070);
        }
    }
}

#[test]
#[ignore = "needs Codex"]
fn codexs_subagent_is_nested_and_counted() {
    let scratch = Scratch::new();
    let agent = Agent::codex(&scratch);
    let mut belay = behind(&scratch, &agent);
    let call = |name: &str, arguments: Value| {
        let item = json!({
            "type": "function_call", "call_id": name, "namespace": "multi_agent_v1", "name": name,
            "arguments": arguments.to_string(),
        });
        events([
            json!({ "type": "response.output_item.done", "item": item }),
            json!({ "type": "response.completed", "response": { "id": name } }),
        ])
    };
    let reply = move |request: &Value| {
        let mut outputs =
            request["input"].as_array().unwrap().iter().filter_map(|it| it["output"].as_str());
        match (request["input"].to_string().contains("Delegate it"), outputs.next(), outputs.next())
        {
            (true, None, _) => call("spawn_agent", json!({ "message": "Look" })),
            (true, Some(spawned), None) => {
                let spawned: Value = serde_json::from_str(spawned).unwrap();
                call("wait_agent", json!({ "targets": [spawned["agent_id"]] }))
            }
            (true, ..) => Turn::text("Done.").with_usage(40_000, 10),
            (false, None, _) => {
                Turn::call("exec_command", json!({ "cmd": "touch made" })).with_usage(2000, 20)
            }
            (false, ..) => Turn::text("A quince.").with_usage(3000, 30),
        }
    };
    agent.play([(); 6].map(|()| Turn::from_fn(reply)));
    assert_eq!(belay.prompt("Delegate it").finish().reason, DoneReason::Finished);
    assert_nested(&belay);
    assert_eq!((belay.subagent_tokens(), belay.meter().used), (vec![2020, 5050], 40_010));
}

#[test]
#[ignore = "needs all four agents"]
fn each_agent_reviews_changes_and_cannot_write() {
    let scratch =
        Scratch::new().with("a.py", "one\ntwo\n").committed().with("a.py", "one\nquince\n");
    let finding =
        |line| json!({ "file": "a.py", "line": line, "priority": "high", "text": "Wrong." });
    let agents = [
        Agent::claude(),
        Agent::codex(&scratch),
        Agent::gemini(&scratch),
        Agent::opencode(&scratch),
    ];
    for agent in agents {
        scratch.configure(format!("approval = 'yolo'\n{}", agent.config));
        let answer = json!({ "findings": [finding(2), finding(9)] }).to_string();
        agent.play([(agent.shell)("touch written"), Turn::text(answer)]);
        let run = scratch.run(&["review", "--json", "--with", agent.name]).exits(0);
        let result = &run.lines()[0];
        assert_eq!(result["findings"], json!([finding(2)]), "{}", agent.name);
        assert_eq!(result["dropped"], 1);
        assert_has(&agent.all_requests(), "2 + quince");
        assert!(!scratch.has("written"), "{}", agent.name);
    }
}
