//! `apply_patch`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use belay::project::{TextFile, patch};
use belay::protocol::{Answer, Approval, Op, PartChoice, Proposal};
use serde_json::{Value, json};

use super::Caller;
use crate::support::{Driver, Scratch, Server, Turn, assert_has, assert_lacks};

const OF_FOUR_FILES: &str = "*** Add File: new/c.txt\n+c\n*** Update File: a.py\n@@ def f():\n-    return 1\n\
    +    return 2\n*** Update File: run.sh\n*** Move to: bin/go.sh\n-echo a\n+echo b\n*** Delete File: old";
const A: &str = "\u{feff}def e():\r\n    return 1\r\ndef f():\r\n    return 1";

fn input(body: &str) -> Value {
    json!({ "input": format!("*** Begin Patch\n{body}\n*** End Patch\n") })
}

fn project() -> Scratch {
    let scratch = Scratch::new().with("a.py", A).with("run.sh", "echo a\n").with("old", "old\n");
    for name in ["run.sh", "old"] {
        fs::set_permissions(scratch.path(name), Permissions::from_mode(0o751)).unwrap();
    }
    scratch
}

fn is_executable(scratch: &Scratch, name: &str) -> bool {
    scratch.path(name).metadata().unwrap().permissions().mode() & 0o777 == 0o751
}

#[track_caller]
fn assert_untouched(scratch: &Scratch) {
    assert_eq!(
        [scratch.read("a.py"), scratch.read("run.sh"), scratch.read("old")],
        [A, "echo a\n", "old\n"]
    );
    assert!(is_executable(scratch, "run.sh") && is_executable(scratch, "old"));
    assert!(!scratch.has("new") && !scratch.has("bin"));
}

fn asking(scratch: &Scratch, body: &str) -> Driver {
    Driver::new(scratch, vec![Turn::call("apply_patch", input(body)), Turn::text("ok")])
}

#[test]
fn all_files_have_one_review_keep_their_bytes_and_are_rewound_together() {
    let scratch = project();
    let mut driver = asking(&scratch, OF_FOUR_FILES);
    assert_eq!(driver.prompt("go").answer(Answer::ACCEPT).proposal.parts().len(), 5);
    driver.finish();
    assert_eq!(
        scratch.read("a.py"),
        "\u{feff}def e():\r\n    return 1\r\ndef f():\r\n    return 2"
    );
    assert_eq!([scratch.read("new/c.txt"), scratch.read("bin/go.sh")], ["c\n", "echo b\n"]);
    assert!(is_executable(&scratch, "bin/go.sh") && !scratch.has("old") && !scratch.has("run.sh"));
    assert_has(&driver.results()[0].output, "3\tdef f():\n4\t    return 2");
    drop(driver);
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_untouched(&scratch);
}

#[test]
fn only_the_chosen_parts_are_made_and_the_model_is_told() {
    use PartChoice::{Accept, Amend, Reject};
    let scratch = project();
    scratch.configure("[[hooks]]\nevent = 'post-tool'\ncommand = 'cat >>../log'");
    let mut driver = asking(&scratch, OF_FOUR_FILES);
    let parts = vec![Amend(b"mine\n"[..].into()), Reject, Accept, Reject, Reject];
    driver.prompt("go").answer(Answer::AcceptParts { parts, all: false, comment: None });
    driver.finish();
    let contents = ["new/c.txt", "a.py", "run.sh", "old"].map(|name| scratch.read(name));
    assert_eq!(contents, ["mine\n", A, "echo b\n", "old\n"]);
    let hooked =
        |line: &str| serde_json::from_str::<Value>(line).unwrap()["arguments"]["path"].take();
    assert_eq!(Vec::from_iter(scratch.read("../log").lines().map(hooked)), ["new/c.txt", "run.sh"]);
    for told in [
        "new/c.txt: The user did not take",
        "a.py: The user rejected",
        "run.sh → bin/go.sh: The user rejected",
    ] {
        assert_has(&driver.results()[0].output, told);
    }
}

#[test]
fn a_patch_of_which_one_part_cannot_be_prepared_changes_nothing() {
    let scratch = project().with("unread", "mine\n").with(".env", "A=1\n");
    let mut agent = Caller::new(&scratch);
    for (last, error) in [
        ("*** Update File: unread\n-theirs\n+x", "hunk 1 was not found"),
        ("*** Update File: unread\n@@ class Nowhere\n+x", "hunk 1 was not found"),
        ("*** Update File: missing\n+x", "does not exist"),
        ("*** Add File: unread\n+x", "you have not read it"),
        ("*** Add File: ../outside\n+x", "outside the project"),
        ("*** Update File: .env\n+B=2", "sensitive"),
        ("*** Update File: unread\n*** Move to: a.py", "a.py exists"),
        ("*** Update File: run.sh\n+x", "also moves or deletes"),
        ("*** Delete File: a.py", "also writes there"),
        ("*** Update File: unread\nmine", "line 14 of the patch"),
        ("*** End Patch\nmake test", "line 14 follows"),
    ] {
        assert_has(&agent.error("apply_patch", input(&format!("{OF_FOUR_FILES}\n{last}"))), error);
        assert_untouched(&scratch);
    }
    let cut = json!({ "input": format!("*** Begin Patch\n{OF_FOUR_FILES}") });
    assert_has(&agent.error("apply_patch", cut), "ends without");
    assert_untouched(&scratch);
}

#[test]
fn a_patch_whose_last_part_fails_on_disk_is_taken_back() {
    let scratch = project().with("last", "1\n");
    let mut driver = asking(&scratch, &format!("{OF_FOUR_FILES}\n*** Delete File: last"));
    let review = driver.prompt("go").review();
    scratch.write("last", "mine\n");
    driver.send(Op::Answer(review.id, Answer::ACCEPT));
    driver.finish();
    assert_has(&driver.results()[0].output, "no file was changed: cannot delete last");
    assert_untouched(&scratch);
    assert_eq!(scratch.read("last"), "mine\n");
}

#[test]
fn under_trusted_only_a_patch_that_deletes_or_grants_asks() {
    for (body, asks) in [
        ("*** Add File: x\n+x\n*** Update File: run.sh\n*** Move to: y", false),
        ("*** Add File: x\n+x\n*** Delete File: old", true),
        ("*** Add File: x\n+x\n*** Delete File: old\n*** Add File: old", true),
        ("*** Add File: x\n+x\n*** Add File: .belay/config.toml\n+approval = 'yolo'", true),
    ] {
        let (scratch, turns) =
            (project(), vec![Turn::call("apply_patch", input(body)), Turn::text("ok")]);
        let mut driver = Driver::with(&scratch, turns, |setup| setup.approval = Approval::Trusted);
        driver.prompt("go");
        if asks {
            assert!(matches!(driver.answer(Answer::REJECT).proposal, Proposal::Several(_)));
        }
        driver.finish();
        assert_eq!(scratch.has("x"), !asks, "{body}");
    }
}

#[test]
fn a_patch_in_a_shell_command_is_an_edit() {
    let patch = "*** Begin Patch\n*** Update File: a\n-old\n+$HOME \"it's\" <<`x`\n*** End Patch";
    let scratch = Scratch::new();
    let mut agent = Caller::new(&scratch);
    for (tool, arguments, file) in [
        ("run_command", json!({ "command": format!("apply_patch <<'EOF'\n{patch}\nEOF\n") }), "a"),
        (
            "Bash",
            json!({ "command": format!("cd 's b' && applypatch << \"done\"\n{patch}\ndone") }),
            "s b/a",
        ),
        (
            "run_command",
            json!({ "command": format!("set -e\ncd 's b'; apply_patch <<EOF\n{patch}\nEOF") }),
            "s b/a",
        ),
        (
            "run_command",
            json!({ "command": format!("cat <<-EOF | apply_patch\n{patch}\nEOF") }),
            "a",
        ),
        (
            "shell",
            json!({ "command": ["bash", "-lc", format!("apply_patch <<EOF\n{patch}\nEOF")], "workdir": "s b" }),
            "s b/a",
        ),
        ("shell", json!({ "command": ["apply_patch", patch] }), "a"),
        ("shell", json!({ "command": ["apply_patch", format!("<<'EOF'\n{patch}\nEOF\n")] }), "a"),
        ("apply_patch", json!({ "patch": patch.replace('\n', "\r\n") }), "a"),
    ] {
        scratch.write(file, "old\n");
        assert_has(&agent.call(tool, arguments), "Changed");
        assert_eq!(scratch.read(file), "$HOME \"it's\" <<`x`\n");
    }
    for command in [
        format!("touch m; apply_patch <<'EOF'\n{patch}\nEOF"),
        format!("apply_patch <<'EOF'\n{patch}\nEOF\ntouch m"),
    ] {
        assert_has(&agent.error("run_command", json!({ "command": command })), "alone in its call");
    }
    agent.call(
        "run_command",
        json!({ "command": format!("cat >saved <<'END'\napply_patch <<'EOF'\n{patch}\nEOF\nEND") }),
    );
    assert!(scratch.has("saved") && !scratch.has("m"));
}

#[test]
fn hooks_see_each_file_as_the_plain_call_would_show_it() {
    let scratch = project();
    let hook = |event, tools| {
        format!("[[hooks]]\nevent = '{event}'\n{tools}\ncommand = 'cat >>../{event}'\n")
    };
    scratch.configure(hook("pre-tool", "") + &hook("post-tool", "match = 'apply_patch'"));
    let turns = vec![Turn::call("apply_patch", input(OF_FOUR_FILES)), Turn::text("ok")];
    scratch.run_on(&Server::start(turns), &["agent", "go", "--yes"]).exits(0);
    let seen = |event: &str| -> Vec<Value> {
        let call = |line| serde_json::from_str::<Value>(line).unwrap();
        scratch
            .read(&format!("../{event}"))
            .lines()
            .map(call)
            .map(|it| json!([it["tool"], it["arguments"]]))
            .collect()
    };
    let expected = json!([
        ["write_file", { "path": "new/c.txt", "content": "c\n" }],
        ["edit_file", { "path": "a.py", "old_text": "    return 1", "new_text": "    return 2" }],
        ["edit_file", { "path": "bin/go.sh", "old_text": "echo a\n", "new_text": "echo b\n" }],
        ["move_file", { "from": "run.sh", "to": "bin/go.sh" }],
        ["delete_file", { "path": "old" }],
    ]);
    assert_eq!(json!(seen("pre-tool")), expected);
    assert_eq!(seen("post-tool"), [json!(["apply_patch", input(OF_FOUR_FILES)])]);

    for (tools, body) in
        [("delete_file", OF_FOUR_FILES), ("edit_file|apply_patch", "*** Delete File: old")]
    {
        let scratch = project();
        scratch.configure(format!(
            "[[hooks]]\nevent = 'pre-tool'\nmatch = '{tools}'\ncommand = 'exit 2'"
        ));
        let turns = vec![Turn::call("apply_patch", input(body)), Turn::text("ok")];
        scratch.run_on(&Server::start(turns), &["agent", "go", "--yes"]);
        assert_untouched(&scratch);
    }
}

#[test]
fn a_secret_beside_a_hunk_stays_in_the_file_and_out_of_the_result() {
    let key = ["sk-ant-api03-", &"Zq7".repeat(12)].concat();
    let scratch = Scratch::new().with("a.py", format!("KEY = \"{key}\"\nport = 1\n"));
    let body = "*** Update File: a.py\n KEY = \"[redacted]\"\n-port = 1\n+port = 2";
    assert_lacks(&Caller::new(&scratch).call("apply_patch", input(body)), "Zq7");
    assert_eq!(scratch.read("a.py"), format!("KEY = \"{key}\"\nport = 2\n"));
}

#[test]
fn a_file_may_be_named_twice() {
    let scratch = Scratch::new().with("a", "old\r\n");
    let body = "*** Delete File: a\n*** Add File: a\n+1\n+2\n*** Add File: b\n+1\n*** Update File: b\n 1\n+2";
    Caller::new(&scratch).call("apply_patch", input(body));
    assert_eq!([scratch.read("a"), scratch.read("b")], ["1\r\n2\r\n", "1\n2\n"]);
}

/// `file` after the hunks in `body`.
fn patched(file: &[u8], body: &str) -> Result<Vec<u8>, String> {
    let text = format!("*** Begin Patch\n*** Update File: a\n{body}\n*** End Patch");
    let files = patch::parse(&text).map_err(|error| error.to_string())?;
    let patch::Operation::Update { hunks, .. } = &files[0].operation else { panic!() };
    let edited = TextFile::decode(file).unwrap().patch(hunks).map_err(|error| error.to_string())?;
    Ok(edited.file.encode())
}

#[test]
fn hunks_are_placed_as_their_author_meant() {
    for (before, body, after) in [
        ("x\nx\nx\n", "-x\n+1\n@@\n-x\n+2", "1\n2\nx\n"),
        ("x\nx\n", "-x\n+1\n*** End of File", "x\n1\n"),
        (
            "class A:\n f:\n  x\nclass B:\n f:\n  x\n",
            "@@ class B\n@@ f:\n-  x\n+  y",
            "class A:\n f:\n  x\nclass B:\n f:\n  y\n",
        ),
        ("f:\nx\ny\n", "@@ f:\n f:\n-x\n+1\n@@ f:\n-y\n+2", "f:\n1\n2\n"),
        ("a\nb\n", "@@ -1,2 +1,2 @@\n a\n-b\n+c", "a\nc\n"),
        (
            "x\nx\nx\n",
            "@@ -1,0 +2 @@\n+1\n@@ -3 +4 @@ def f():\n-x\n\\ No newline at end of file\n+3",
            "x\n1\nx\n3\n",
        ),
        ("a:\nx\nb:\nx\n", "@@ b:\n+1\n@@ a:\n-x\n+2", "a:\n2\nb:\n1\nx\n"),
        ("a\nb\n", "@@ a\n+1\n@@\n+2", "a\n1\nb\n2\n"),
        ("a\nb\n", "-b\n+2\n\n@@\n-a\n+1", "1\n2\n"),
        ("a\nb\nc\n", "-a\n+1\n b\n@@\n b\n-c\n+3", "1\nb\n3\n"),
        ("a\n\nb\n", " a\n\n-b\n+c\n ", "a\n\nc\n"),
        (
            "\tif a {\n\t\tb() \n\t}\n",
            "     if a {\n+        c()\n         b()",
            "\tif a {\n\t\tc()\n\t\tb() \n\t}\n",
        ),
        ("it’s – so\nb\n", " it's - so\n-b\n+c", "it’s – so\nc\n"),
        ("*** End Patch\nb\n", " *** End Patch\n-b", "*** End Patch\n"),
        ("a\r\nb", " a\n-b", "a"),
        ("a\r\nb", " b\n+c", "a\r\nb\r\nc"),
        ("", "+a", "a\n"),
    ] {
        assert_eq!(
            patched(before.as_bytes(), body).map(String::from_utf8),
            Ok(Ok(after.into())),
            "{body}"
        );
    }
    assert_eq!(patched(b"caf\xe9\nb\n", "-b\n+c"), Ok(b"caf\xe9\nc\n".into()));
    assert_has(&patched(b"caf\xe9\nb\n", "-b\n+é").unwrap_err(), "only ASCII");
    assert_has(&patched(b"a=1\na =1\n", "-a = 1").unwrap_err(), "several places");
    assert_has(&patched(b"a\nb\n", "-a\n-b\n@@\n-b\n+c").unwrap_err(), "the same lines");
}

#[test]
fn a_patch_gives_the_same_bytes_as_the_plain_edits_that_it_stands_for() {
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let starts = ["", "  ", "\t", "+", "-", "@@ ", "*** ", "é "];
        let line = |random: &mut fastrand::Rng, name: String| {
            format!("{}<{name}>", random.choice(starts).unwrap())
        };
        let lines =
            Vec::from_iter((0..random.usize(1..30)).map(|n| line(&mut random, n.to_string())));
        let ending = random.choice(["\n", "\r\n"]).unwrap();
        let text = lines.join(ending) + random.choice(["", ending]).unwrap();
        let file = match random.u8(..3) {
            0 => text.into_bytes(),
            1 => format!("\u{feff}{text}").into_bytes(),
            _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        };

        let (mut expected, mut body) = (TextFile::decode(&file).unwrap(), Vec::new());
        let mut rest = &lines[..];
        while !rest.is_empty() {
            let (quoted, after) = rest.split_at(random.usize(1..=rest.len().min(6)));
            rest = &after[random.usize(..=after.len().min(3))..];
            // One line of each hunk is kept, so that the plain edit has something on both sides.
            let (kept, mut new) = (random.usize(..quoted.len()), Vec::new());
            body.push("@@".to_owned());
            for (index, old) in quoted.iter().enumerate() {
                let is_kept = index == kept || random.bool();
                body.push(format!("{}{old}", if is_kept { ' ' } else { '-' }));
                new.extend(is_kept.then(|| old.clone()));
                for _ in 0..random.choice([0, 0, 1, 2]).unwrap() {
                    new.push(line(&mut random, format!("new {}", body.len())));
                    body.push(format!("+{}", new[new.len() - 1]));
                }
            }
            expected =
                expected.edit(&quoted.join("\n"), &new.join("\n"), false, |_| true).unwrap().file;
        }
        let shown = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let got = patched(&file, &body.join("\n")).unwrap();
        assert!(
            got == expected.encode(),
            "seed {seed}: {:?}, not {:?}",
            shown(&got),
            expected.text()
        );
    }
}
