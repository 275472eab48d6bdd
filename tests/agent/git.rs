//! `/commit`, `/branch` and `/pr`, through ops.

use belay::protocol::{
    Answer, CommitScope, CommitSpec, DoneReason, Event, Op, Rewind, RewindTarget,
};

use crate::support::call::{edit, read, run, write};
use crate::support::{Driver, Scratch, Turn, assert_has, assert_lacks, numbered_lines};

/// Sends `/commit`, and picks the option that starts with `start`. Returns all the options.
fn choose(belay: &mut Driver, start: &str) -> Vec<String> {
    belay.send(Op::Commit(CommitSpec::default()));
    let question =
        belay.until(|it| if let Event::Question(it) = it { Some(it.clone()) } else { None });
    let option = question.options.iter().find(|option| option.starts_with(start)).unwrap();
    belay.send(Op::Answer(question.id, Answer::Text(option.clone())));
    question.options
}

#[test]
fn commit_offers_the_agents_changes_or_all_and_stages_nothing_until_it_is_accepted() {
    let scratch = Scratch::new().with("a", numbered_lines(20)).committed();
    scratch.write("a", numbered_lines(20).replace("line 3", "mine"));
    scratch.write("notes", "mine\n");
    scratch.write(".env", "A=1\n");
    scratch.write("token.py", format!("key = 'ghp_{}'\n", "Zq7Lm2Xw9Rt4Vb6Nc8Kd3Hs5Jf1Gp0Ya7Ue2"));
    let mut turns = vec![edit("a", "line 2\n", "two\n"), write("b", "new\n"), Turn::text("ok")];
    turns.extend(vec![Turn::text("Spell it out"); 3]);
    let mut belay = Driver::yolo(&scratch, turns);
    belay.prompt("go").finish();

    let options = choose(&mut belay, "Nothing");
    assert_eq!(options, ["The agent's changes: a, b", "All changes: a, b, notes", "Nothing"]);
    belay.finish();
    choose(&mut belay, "All");
    belay.answer(Answer::REJECT);
    belay.finish();
    assert_eq!(scratch.git(&["diff", "--cached"]), "");

    choose(&mut belay, "The agent's");
    belay.answer(Answer::ACCEPT);
    belay.finish();
    assert_eq!(scratch.git(&["show", "HEAD:a"]), numbered_lines(20).replace("line 2\n", "two\n"));
    assert_eq!(scratch.git(&["ls-files"]), "a\nb\n");

    scratch.git(&["add", "notes"]);
    let options = choose(&mut belay, "That");
    assert_eq!(options[..2], ["Only what is staged: notes", "That, and all other changes: a"]);
    belay.answer(Answer::ACCEPT);
    belay.finish();
    assert_eq!(scratch.git(&["status", "--porcelain"]), "?? .env\n?? token.py\n");
    assert_has(&belay.remarks(), "Not staged: token.py (it adds a secret), .env (sensitive).");
}

#[test]
fn a_message_is_drafted_from_the_conversation_the_instructions_and_the_log() {
    let scratch = Scratch::new().with("AGENTS.md", "End each commit with a ticket.\n").committed();
    scratch.git(&["commit", "-qm", "[cart] Round down", "--allow-empty"]);
    let draft = Turn::text("Here is the message:\n\n[cart] Add a");
    let mut belay = Driver::yolo(&scratch, vec![write("a", "x\n"), Turn::text("Added it."), draft]);
    belay.prompt("Customers need an a").finish();
    belay
        .send(Op::Commit(CommitSpec { scope: CommitScope::All, hint: Some("name SHOP-7".into()) }));
    belay.answer(Answer::ACCEPT);
    belay.finish();
    assert_eq!(scratch.git(&["log", "-1", "--format=%B"]).trim(), "[cart] Add a");
    let request = belay.last_request();
    for part in
        ["Customers need", "Added it.", "with a ticket", "[cart] Round down", "SHOP-7", "+x"]
    {
        assert_has(&request, part);
    }
    assert_has(&request, "write a Conventional Commit");
}

#[test]
fn a_reason_gets_another_draft_and_committing_a_file_dismisses_its_findings() {
    let scratch = Scratch::new().committed().with("a", "x\n").with("b", "y\n");
    scratch.git(&["add", "a"]);
    let findings =
        r#"[{"file": "a", "line": 1, "text": "No."}, {"file": "b", "line": 1, "text": "No."}]"#;
    let mut belay =
        Driver::new(&scratch, [findings, "Add the file a", "Add a"].map(Turn::text).into());
    belay.send(Op::Review(Default::default()));
    belay.finish();
    belay.send(Op::Commit(CommitSpec { scope: CommitScope::Staged, hint: None }));
    belay.answer(Answer::Reject { reason: Some("Shorter".into()) });
    belay.answer(Answer::ACCEPT);
    belay.finish();
    assert_eq!(scratch.git(&["log", "-1", "--format=%s"]), "Add a\n");
    assert_has(&belay.last_request(), r"Add the file a\n\n# What they said of it\n\nShorter");
    let left = belay.connect().state.status.findings.items;
    assert_eq!(Vec::from_iter(left.iter().map(|it| it.path.clone())), [scratch.path("b")]);
}

#[test]
fn a_failing_hook_gives_the_message_back_and_a_clean_tree_asks_nobody() {
    let scratch = Scratch::new().committed();
    let mut belay = Driver::new(&scratch, vec![Turn::text("Add a")]);
    belay.send(Op::Commit(CommitSpec::default()));
    belay.finish();
    assert_has(&belay.remarks(), "There is nothing to commit.");

    scratch.write("a", "x\n");
    scratch.git(&["add", "a"]);
    scratch.write(".git/hooks/pre-commit", "#!/bin/sh\necho the linter says no; exit 1\n");
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(scratch.path(".git/hooks/pre-commit"), executable).unwrap();
    scratch.write("b", "y\n");
    belay.send(Op::Commit(CommitSpec { scope: CommitScope::All, hint: None }));
    belay.answer(Answer::ACCEPT);
    assert_eq!(belay.finish().reason, DoneReason::Error);
    assert_eq!(scratch.git(&["status", "--porcelain"]), "A  a\n?? b\n");
    assert_has(&belay.remarks(), "The message was:\nAdd a");
}

#[test]
fn a_branch_is_named_after_the_conversation_or_as_the_user_says() {
    let scratch = Scratch::new().committed();
    let mut belay = Driver::new(&scratch, vec![Turn::text("I would."), Turn::text("feat/coupons")]);
    belay.prompt("Plan the coupons").finish();
    belay.send(Op::Branch { name: None, purpose: None });
    belay.answer(Answer::ACCEPT);
    belay.finish();
    assert_eq!(scratch.git(&["branch", "--show-current"]), "feat/coupons\n");
    assert_has(&belay.last_request(), "Plan the coupons");

    for (name, answer) in
        [("mine", Answer::ACCEPT), ("not", Answer::REJECT), ("a..b", Answer::ACCEPT)]
    {
        belay.send(Op::Branch { name: Some(name.into()), purpose: None });
        belay.answer(answer);
        belay.finish();
        assert_eq!(scratch.git(&["branch", "--show-current"]), "mine\n");
    }
    assert_has(&belay.remarks(), "`a..b` is not a valid name");
    assert_lacks(&scratch.git(&["branch"]), "not");
}

#[test]
fn a_folder_in_place_of_a_file_is_staged_without_what_is_ignored_or_withheld() {
    for is_slash in [true, false] {
        let scratch = Scratch::new().with("conf", "c\n").with("dir/x", "x\n");
        let scratch = scratch.with(".gitignore", "*.log\n").committed();
        std::fs::remove_file(scratch.path("conf")).unwrap();
        std::fs::remove_dir_all(scratch.path("dir")).unwrap();
        let scratch = scratch.with("conf/a.txt", "a\n").with("conf/private.log", "p\n");
        scratch.write(
            "conf/k.py",
            format!("key = 'ghp_{}'\n", "Zq7Lm2Xw9Rt4Vb6Nc8Kd3Hs5Jf1Gp0Ya7Ue2"),
        );
        scratch.write("dir", "a file\n");
        let turns = vec![Turn::text("Swap them")];
        if is_slash {
            let mut belay = Driver::new(&scratch, turns);
            belay.send(Op::Commit(CommitSpec { scope: CommitScope::All, hint: None }));
            belay.answer(Answer::ACCEPT);
            belay.finish();
        } else {
            scratch.run_on(&crate::support::Server::start(turns), &["commit", "-ay"]).exits(0);
        }
        let committed = scratch.git(&["ls-tree", "-r", "--name-only", "HEAD"]);
        assert_eq!(committed, ".gitignore\nconf/a.txt\ndir\n");
    }
}

#[test]
fn the_agents_changes_leave_out_a_whole_file_that_the_user_has_changed_too() {
    let scratch = Scratch::new().with("run.sh", "a\n").with("own.sh", "a\n").with("image", "\0a");
    let scratch = scratch.with("logo", "\0a").with("text", "a\n").committed();
    let scratch = scratch.with("run.sh", "a\nmine\n").with("image", "\0mine");
    let command = "chmod +x run.sh own.sh; echo b >>image; echo b >>logo";
    let mut turns = vec![run(command), read("text"), write("text", "b\n")];
    turns.extend(["ok", "Do it"].map(Turn::text));
    let mut belay = Driver::yolo(&scratch, turns);
    belay.prompt("go").finish();
    scratch.write("text", "mine\n");
    choose(&mut belay, "The agent's");
    belay.answer(Answer::ACCEPT);
    belay.finish();
    assert_eq!(scratch.git(&["status", "--porcelain"]), " M image\n M run.sh\n M text\n");
    assert_has(&belay.remarks(), "run.sh (it overlaps changes of your own)");
}

#[test]
fn a_finding_goes_when_its_line_is_committed_or_rewound() {
    let scratch = Scratch::new().with("a", numbered_lines(30)).committed();
    scratch.write("a", numbered_lines(30).replace("line 2\n", "two\n"));
    scratch.git(&["add", "a"]);
    scratch.write("a", scratch.read("a").replace("line 15", "mine"));
    let findings =
        [2, 15, 28].map(|line| format!(r#"{{"file": "a", "line": {line}, "text": "No."}}"#));
    let findings = Turn::text(format!("[{}]", findings.join(",")));
    let turns = vec![edit("a", "line 28", "theirs"), Turn::text("ok"), findings, Turn::text("Two")];
    let mut belay = Driver::yolo(&scratch, turns);
    belay.prompt("go").finish();
    belay.send(Op::Review(Default::default()));
    belay.finish();
    let left = |belay: &mut Driver| {
        belay.finish();
        Vec::from_iter(belay.connect().state.status.findings.items.iter().map(|it| it.line))
    };
    belay.send(Op::Commit(CommitSpec { scope: CommitScope::Staged, hint: None }));
    belay.answer(Answer::ACCEPT);
    assert_eq!(left(&mut belay), [15, 28]);
    belay.send(Op::Rewind(Rewind { target: RewindTarget::LastPrompt, ..Rewind::default() }));
    assert_eq!(left(&mut belay), [15]);
}
