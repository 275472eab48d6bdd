//! `with` in the config, `belay providers` and `belay accounts`.

use belay::protocol::{Answer, Op};
use serde_json::Value;

use super::{Stub, claude, log};
use crate::support::{Pty, Run, Scratch, Server, Turn, assert_has, assert_lacks};

const NAME: &str = "claude-code";

#[test]
fn with_in_the_config_needs_no_model_for_chat_or_commit() {
    let scratch = Scratch::new().committed().with("a.txt", "quince\n");
    let table = claude().ends("feat: add a").install(&scratch, NAME);
    scratch.configure(format!("with = '{NAME}'\n{table}"));
    assert_eq!(scratch.run(&["chat", "What?", "-m", "big"]).exits(0).stdout, "feat: add a\n");
    assert_has(&log(&scratch, NAME), "--model=big");
    scratch.run(&["commit", "--all", "--yes"]).exits(0);
    assert_has(&log(&scratch, NAME), "+quince");
    assert_eq!(scratch.git(&["log", "-1", "--format=%s"]), "feat: add a\n");
}

#[test]
fn the_workspace_changes_agent_and_back() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("Pear.")]));
    scratch.configure(claude().runs("touch a.txt").ends("Plum.").install(&scratch, NAME));
    let mut pty = Pty::start(scratch.belay_on(&server, &[]), 100, 30);
    pty.wait_for("Describe a task").say("/with claude-code").wait_for("· claude-code");
    pty.say("Go").answer("$ touch a.txt", "a").wait_for("Plum.").wait_for("Describe a task");
    pty.say("/with belay").wait_for("· m").say("Again").wait_for("Pear.");
    assert!(scratch.has("a.txt"));
}

#[test]
fn providers_says_what_is_usable_and_why_not() {
    let scratch = Scratch::new();
    scratch.configure(claude().install(&scratch, NAME));
    let rows: Vec<Value> =
        serde_json::from_str(&scratch.run(&["providers", "--json"]).exits(0).stdout).unwrap();
    let usable: Vec<_> =
        rows.iter().filter(|row| row["usable"] == true).map(|row| &row["name"]).collect();
    assert_eq!(usable, [NAME]);
    assert_has(&scratch.run(&["providers"]).stdout, "npm install -g @openai/codex");
}

#[test]
fn an_account_has_its_own_folder_and_key() {
    let scratch = Scratch::new();
    let stub =
        claude().sh(r#"echo "$ANTHROPIC_API_KEY,$OPENAI_API_KEY,$CLAUDE_CONFIG_DIR" >../seen"#);
    scratch.configure(stub.ends("Done.").install(&scratch, NAME));
    let seen = |with: &str| {
        let keys = [("ANTHROPIC_API_KEY", "dummy-usual"), ("OPENAI_API_KEY", "dummy-other")];
        Run::of(scratch.belay(&["agent", "Go", "--with", with]).envs(keys)).exits(0);
        scratch.read("../seen")
    };
    let folder = |label| {
        format!(
            "{}/accounts/{NAME}/{label}\n",
            belay::config::Folders::within(&scratch.belay_home()).data.display()
        )
    };
    assert_has(
        &scratch.run(&["accounts", "add", NAME, "work"]).exits(0).stdout,
        "CLAUDE_CONFIG_DIR=",
    );
    scratch.run(&["accounts", "add", NAME, "paid", "--key", "dummy-paid"]).exits(0);
    scratch.run(&["accounts", "add", NAME, "../up"]).exits(2);
    assert_eq!(seen(NAME), "dummy-usual,,\n");
    assert_eq!(seen("claude-code:work"), format!(",,{}", folder("work")));
    scratch.run(&["accounts", "use", NAME, "paid"]).exits(0);
    assert_eq!(seen(NAME), format!("dummy-paid,,{}", folder("paid")));
    assert_lacks(&scratch.run(&["accounts", "list", "--json"]).exits(0).stdout, "dummy-paid");
    scratch.run(&["accounts", "remove", NAME, "paid"]).exits(0);
    assert_eq!(seen(NAME), "dummy-usual,,\n");
    assert_has(
        &scratch.run(&["accounts", "use", NAME, "paid"]).exits(1).stderr,
        "no account `paid`",
    );
}

#[test]
fn providers_tells_of_an_agent_that_is_logged_out_and_has_no_key() {
    let scratch = Scratch::new();
    scratch.configure(
        Stub::default().sh(r#"[ "$*" != 'auth status' ] || exit 1"#).install(&scratch, NAME),
    );
    assert_has(
        &scratch.run(&["providers"]).stdout,
        "logged out. Log in to it with `claude auth login`",
    );
    let with_key = Run::of(scratch.belay(&["providers"]).env("ANTHROPIC_API_KEY", "dummy-key"));
    assert_lacks(&with_key.stdout, "logged out");
}

#[test]
fn it_drafts_a_branch_name() {
    let scratch = Scratch::new().committed();
    scratch.configure(claude().ends("fix/quince").install(&scratch, NAME));
    scratch.run(&["branch", "--for", "mend the quince", "--with", NAME, "--yes"]).exits(0);
    assert_eq!(scratch.git(&["branch", "--show-current"]), "fix/quince\n");
}

#[test]
fn it_drafts_a_commit_in_the_workspace() {
    let scratch = Scratch::new().committed().with("a.txt", "quince\n");
    scratch.git(&["add", "a.txt"]);
    let draft = "feat: add a\n\n🤖 Generated with [A](https://example.com)\n\nCo-Authored-By: A <a@example.com>";
    let mut belay = claude().ends(draft).behind(&scratch, NAME);
    belay.send(Op::Commit(Default::default()));
    belay.answer(Answer::ACCEPT);
    belay.finish();
    assert_eq!(scratch.git(&["log", "-1", "--format=%B"]).trim(), "feat: add a");
}
