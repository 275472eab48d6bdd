//! `belay commit`, `belay branch`, `belay pr` and `belay skills sync`, on real repositories.

use std::os::unix::fs::PermissionsExt;

use belay::protocol::Answer;

use crate::support::{
    Driver, PATH, Pty, Run, Scratch, Server, Turn, assert_has, assert_lacks, with_key,
};

fn script(scratch: &Scratch, path: &str, body: &str) {
    scratch.write(path, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(scratch.path(path), PermissionsExt::from_mode(0o755)).unwrap();
}

fn drafts(text: &str) -> Server {
    Server::start((0..3).map(|_| Turn::text(text)).collect())
}

#[test]
fn commit_all_stages_nothing_until_approved_and_never_a_secret() {
    let scratch = Scratch::new().with("a", "1\n").with("gone", "x").committed();
    scratch.write("a", "CHANGED\n");
    scratch.write("new [1].txt", "x");
    scratch.write(".env", "SECRET");
    std::fs::remove_file(scratch.path("gone")).unwrap();
    script(&scratch, ".git/hooks/pre-commit", "touch .git/hook-ran");
    let server = drafts("```\nfix: count $(on)\n\n# Why\n```");
    assert_has(&scratch.run_on(&server, &["commit"]).exits(1).stderr, "nothing is staged");
    assert_has(&scratch.run_on(&server, &["commit", "--all"]).exits(1).stderr, "--yes");
    assert_eq!(scratch.git(&["diff", "--cached"]), "");

    scratch.run_on(&server, &["commit", "--all", "--yes"]).exits(0);
    assert_eq!(scratch.git(&["log", "-1", "--format=%B"]), "fix: count $(on)\n\n# Why\n\n");
    assert_eq!(
        (scratch.git(&["status", "--porcelain"]).as_str(), scratch.has(".git/hook-ran")),
        ("?? .env\n", true)
    );
    assert_has(&server.requests()[1].to_string(), "+CHANGED");
    assert_lacks(&server.requests()[1].to_string(), "SECRET");
    scratch.git(&["add", ".env"]);
    assert_has(&scratch.run_on(&server, &["commit", "--yes"]).exits(1).stderr, ".env is staged");
}

#[test]
fn a_draft_can_be_edited_and_pushing_asks_again() {
    let scratch = Scratch::new().committed().with("a", "x");
    scratch.git(&["init", "-q", "--bare", "../remote"]);
    scratch.git(&["remote", "add", "origin", "../remote"]);
    let server = drafts("feat: theirs");
    let mut belay = scratch.belay_on(&server, &["commit", "--all", "--push"]);
    belay.env("EDITOR", "echo 'feat: mine' >");
    let mut pty = Pty::start(belay, 100, 40);
    pty.wait_for("[e]dit")
        .send("e\r")
        .wait_for("feat: mine\n\nCommit with")
        .send("a\r")
        .wait_for("Push main to origin?")
        .send("n\r");
    assert_eq!(pty.exit_code(), Some(1));
    assert_eq!(
        (scratch.git(&["log", "-1", "--format=%s"]), scratch.git(&["ls-remote", "origin"])),
        ("feat: mine\n".into(), "".into())
    );
}

#[test]
fn branch_and_pull_request() {
    let scratch = Scratch::new().committed();
    scratch.git(&["init", "-q", "--bare", "../remote"]);
    scratch.git(&["remote", "add", "origin", "../remote"]);
    assert_has(
        &scratch.run_on(&drafts("--force"), &["branch", "--yes", "--for", "x"]).exits(1).stderr,
        "not a valid name",
    );
    scratch
        .run_on(
            &drafts("How about:\n`feat/orders`\nIt fits."),
            &["branch", "--yes", "--for", "orders"],
        )
        .exits(0);
    scratch.write("a", "ADDED");
    scratch.write("prod.key", "SECRET");
    scratch.git(&["add", "."]);
    scratch.git(&["commit", "-qm", "feat: add orders"]);

    script(&scratch, "../bin/gh", "printf '%s\\n' \"$@\" > ../gh.log; cat >> ../gh.log");
    let server = drafts("--Add orders\n\nThe body.");
    let path = format!("{}:/usr/bin:/bin", scratch.root.join("bin").display());
    Run::of(scratch.belay_on(&server, &["pr", "--draft", "--yes"]).env("PATH", path)).exits(0);
    assert_eq!(
        scratch.read("../gh.log"),
        "pr\ncreate\n--base=main\n--title=--Add orders\n--body-file=-\n--draft\nThe body."
    );
    assert_has(&scratch.git(&["ls-remote", "origin"]), "feat/orders");
    assert_has(&server.requests()[0].to_string(), "+ADDED");
    assert_lacks(&server.requests()[0].to_string(), "SECRET");
}

#[test]
fn the_workspace_commits_after_a_review() {
    let scratch = Scratch::new().committed().with("a", "x");
    scratch.git(&["add", "a"]);
    let server = drafts("feat: add a");
    let mut pty = Pty::start(scratch.belay_on(&server, &[]), 100, 30);
    pty.wait_for("Describe a task")
        .say("/commit")
        .answer("feat: add a", "a")
        .wait_for("create mode");
    assert_eq!(scratch.git(&["log", "-1", "--format=%s"]), "feat: add a\n");
}

#[test]
fn plain_mode_goes_from_a_diff_through_a_review_to_a_pull_request() {
    let scratch = Scratch::new().committed().with("a", "ADDED\n");
    scratch.git(&["init", "-q", "--bare", "../remote"]);
    scratch.git(&["remote", "add", "origin", "../remote"]);
    script(&scratch, "../bin/gh", "echo \"$@\" > ../gh.log; cat >> ../gh.log; echo the-address");
    let finding = r#"{"findings": [{"file": "a", "line": 1, "text": "It shouts."}]}"#;
    let replies = [finding, "Noted.", "feat/a", "Add a", "Add a $(x)\n\nThe body."];
    let server = Server::start(replies.map(Turn::text).into());
    let mut belay = scratch.belay_on(&server, &["--plain"]);
    belay.env("PATH", format!("{}:{}", scratch.root.join("bin").display(), *PATH));
    let mut pty = Pty::start(belay, 100, 120);
    pty.wait_for("Mode: agent").send("/review\r").wait_for("`a:1` (medium) It shouts.");
    pty.wait_for("numbers.\nReady.").send("look at 1\r").wait_for("Noted.\nReady.");
    assert_has(&server.requests()[1].to_string(), "It shouts.");

    pty.send("/branch\r").wait_for("feat/a\n[a]ccept").send("a\r").wait_for("'feat/a'\nReady.");
    pty.send("/commit\r").wait_for("2. Nothing\n>").send("1\r");
    pty.wait_for("Add a\n[a]ccept").send("a\r").wait_for("100644 a\nReady.");
    pty.send("/diff main\r").wait_for("+ADDED");
    pty.send("/pr --draft\r").wait_for("The body.\n[a]ccept").send("a\r").wait_for("the-address");
    assert_eq!(
        scratch.read("../gh.log"),
        "pr create --base=main --title=Add a $(x) --body-file=- --draft\nThe body."
    );
    assert_has(&scratch.git(&["ls-remote", "origin"]), "feat/a");
}

#[test]
fn a_renamed_secret_is_not_sent_and_a_tracked_file_in_an_ignored_folder_is_committed() {
    let scratch = Scratch::new().with(".env", "SECRET=1\n").with("build/kept", "1\n").committed();
    scratch.write(".gitignore", "build/\n");
    scratch.write("build/kept", "2\n");
    scratch.git(&["mv", ".env", "old.txt"]);
    let server = drafts("chore: tidy");
    scratch.run_on(&server, &["commit", "--all", "--yes"]).exits(0);
    assert_lacks(&server.requests()[0].to_string(), "SECRET");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_conflict_is_not_committed() {
    let scratch = Scratch::new().with("a", "base\n").committed();
    scratch.write("a", "mine\n");
    scratch.git(&["stash", "-q"]);
    scratch.write("a", "theirs\n");
    scratch.git(&["commit", "-qam", "theirs"]);
    scratch.write("pop", "git stash pop; true");
    let pop = Server::start(vec![crate::support::call::run("sh pop"), Turn::text("ok")]);
    scratch.run_on(&pop, &["agent", "go", "--yes"]).exits(0);
    let refused = scratch.run_on(&drafts("fix: a"), &["commit", "--all", "--yes"]).exits(1);
    assert_has(&refused.stderr, "a has a conflict");
}

#[test]
fn a_draft_loses_its_preamble_and_counts_against_the_caps() {
    let scratch = Scratch::new().committed().with("a", "x");
    let server = drafts("Sure! Here it is:\n\n```\nfix(a)!: add it\n\nWhy.\n```\nAnything else?");
    scratch.run_on(&server, &["commit", "--all", "--yes"]).exits(0);
    assert_eq!(scratch.git(&["log", "-1", "--format=%B"]).trim(), "fix(a)!: add it\n\nWhy.");

    scratch.configure("usage.week.tokens = 1");
    scratch.run_on(&server, &["branch", "--yes", "--for", "x"]).exits(1);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_secret_that_was_moved_without_git_is_not_sent() {
    let scratch = Scratch::new().with(".env", "SECRET=1\n").committed();
    std::fs::rename(scratch.path(".env"), scratch.path("env.bak")).unwrap();
    let server = drafts("chore: move the settings");
    scratch.run_on(&server, &["commit", "--all", "--yes"]).exits(0);
    assert_lacks(&server.requests()[0].to_string(), "SECRET");
    assert_eq!(scratch.git(&["ls-files"]), "env.bak\n");
}

#[test]
fn syncing_skills_gives_git_no_provider_key() {
    let (scratch, catalogue) = (Scratch::new(), Scratch::new().committed());
    let log = scratch.root.join("environment");
    script(&scratch, "../hooks/post-checkout", &format!("env > {}", log.display()));
    let hooks = scratch.root.join("hooks");
    scratch.git(&["config", "--global", "core.hooksPath", hooks.to_str().unwrap()]);
    let url = format!("file://{}", catalogue.project.display());
    for arguments in [&["skills", "sync", &url][..], &["skills", "sync"]] {
        let variables = [("OPENAI_API_KEY", "sk-dummy-0123456789"), ("OWN", "kept")];
        Run::of(scratch.belay(arguments).envs(variables)).exits(0);
        assert_has(&scratch.read("../environment"), "OWN=kept");
        assert_lacks(&scratch.read("../environment"), "sk-dummy");
        std::fs::remove_file(&log).unwrap();
    }
}

#[test]
fn a_pull_request_goes_into_the_default_branch_of_the_push_remote() {
    let scratch = Scratch::new().committed();
    for remote in ["origin", "fork"] {
        scratch.git(&["init", "-q", "--bare", &format!("../{remote}")]);
        scratch.git(&["remote", "add", remote, &format!("../{remote}")]);
    }
    scratch.git(&["config", "remote.pushDefault", "fork"]);
    scratch.git(&["push", "-q", "fork", "main:release/next"]);
    scratch.git(&["remote", "set-head", "fork", "release/next"]);
    scratch.git(&["switch", "-qc", "fix"]);
    scratch.git(&["commit", "-qm", "fix: it", "--allow-empty"]);
    script(&scratch, "../bin/gh", "echo \"$@\" > ../gh.log");
    let path = format!("{}:/usr/bin:/bin", scratch.root.join("bin").display());
    Run::of(scratch.belay_on(&drafts("Fix it"), &["pr", "--yes"]).env("PATH", path)).exits(0);
    assert_has(&scratch.read("../gh.log"), "--base=release/next");
    assert_has(&scratch.git(&["ls-remote", "fork"]), "refs/heads/fix");
}

#[test]
fn no_draft_is_asked_for_with_the_end_of_a_private_key() {
    let scratch = Scratch::new().with("k.py", with_key("after=1")).committed();
    scratch.git(&["init", "-q", "--bare", "../remote"]);
    scratch.git(&["remote", "add", "origin", "../remote"]);
    script(&scratch, "../bin/gh", "true");
    scratch.write("k.py", with_key("after=2"));
    let (server, path) =
        (drafts("two"), format!("{}:{}", scratch.root.join("bin").display(), *PATH));
    for command in [&["branch", "-y"][..], &["commit", "-ay"], &["pr", "-y"]] {
        Run::of(scratch.belay_on(&server, command).env("PATH", &path)).exits(0);
        let request = server.requests().last().unwrap().to_string();
        assert_has(&request, "+after=2");
        assert_lacks(&request, "Zq7Lm");
    }
}

#[test]
fn a_token_and_a_sensitive_file_that_the_agent_has_moved_are_left_out_and_named() {
    let scratch = Scratch::new().with(".gitignore", ".env\n").committed();
    scratch.write(".env", "DB_PASSWORD=hunter2hunter2\n");
    let turns = vec![crate::support::call::run("mv .env settings.txt"), Turn::text("ok")];
    let mut agent = Driver::new(&scratch, turns);
    agent.prompt("go").answer(Answer::ACCEPT);
    agent.finish();
    drop(agent);
    let turns = vec![crate::support::call::read("settings.txt"), Turn::text("ok")];
    let mut later = Driver::new(&scratch, turns);
    later.prompt("look").finish();
    assert_has(&later.last_request(), "DB_PASSWORD=[redacted]");
    drop(later);
    scratch.write("k.py", format!("key = 'sk-live-{}'\n", "Zq7Lm2Xw9Rt4Vb6Nc8Kd3Hs5"));
    scratch.write("файл", "x\n");

    let server = Server::start(["[]", "Add it", "Add more"].map(Turn::text).into());
    assert_has(&scratch.run_on(&server, &["review"]).exits(0).stderr, "settings.txt (sensitive)");
    let said = scratch.run_on(&server, &["commit", "--all", "--yes"]).exits(0).stderr;
    for part in ["k.py adds a secret", "settings.txt adds a secret", " файл | 1 +"] {
        assert_has(&said, part);
    }
    assert_eq!(scratch.git(&["status", "--porcelain"]), "?? k.py\n?? settings.txt\n");
    scratch.git(&["add", "settings.txt"]);
    scratch.run_on(&server, &["commit", "--yes"]).exits(0);
    server.requests().iter().for_each(|request| assert_lacks(&request.to_string(), "hunter2"));
}

#[test]
fn a_failing_hook_leaves_the_index_as_it_was_unless_it_has_changed_it() {
    let scratch = Scratch::new().committed().with("a", "staged\n").with("b", "x\n");
    scratch.git(&["add", "a"]);
    scratch.write("a", "on disk\n");
    script(&scratch, ".git/hooks/pre-commit", "exit 1");
    scratch.run_on(&drafts("Add"), &["commit", "-ay"]).exits(1);
    assert_eq!(scratch.git(&["status", "--porcelain"]), "AM a\n?? b\n");

    script(&scratch, ".git/hooks/pre-commit", "echo y >b; git add b; exit 1");
    assert_has(&scratch.run_on(&drafts("Add"), &["commit", "-ay"]).exits(1).stderr, "still staged");
    assert_eq!(scratch.git(&["show", ":b"]), "y\n");
}

#[test]
fn a_draft_of_several_lines_becomes_a_name() {
    let scratch = Scratch::new().committed();
    for (draft, name) in [
        ("Add the orders\n\nThey were missing.", "add-the-orders\n"),
        ("I suggest `feat/cart` here.\nIt fits well.", "feat/cart\n"),
    ] {
        scratch.run_on(&drafts(draft), &["branch", "--yes", "--for", "x"]).exits(0);
        assert_eq!(scratch.git(&["branch", "--show-current"]), name);
    }
}

#[test]
fn a_pull_request_is_refused_if_the_branch_has_moved_since_its_draft() {
    for moving in [&["commit", "-qm", "later", "--allow-empty"][..], &["switch", "-qc", "other"]] {
        let scratch = Scratch::new().committed();
        scratch.git(&["init", "-q", "--bare", "../remote"]);
        scratch.git(&["remote", "add", "origin", "../remote"]);
        scratch.git(&["switch", "-qc", "fix"]);
        scratch.git(&["commit", "-qm", "fix: it", "--allow-empty"]);
        script(&scratch, "../bin/gh", "true");
        let server = drafts("Fix it");
        let mut belay = scratch.belay_on(&server, &["pr"]);
        belay.env("PATH", format!("{}:{}", scratch.root.join("bin").display(), *PATH));
        let mut pty = Pty::start(belay, 120, 40);
        pty.wait_for("[e]dit");
        scratch.git(moving);
        pty.send("a\r").wait_for("nothing was pushed");
        assert_eq!(scratch.git(&["ls-remote", "origin"]), "");
    }
}
