//! What git does not cover: ignored files, secrets and large files. And hearing of the rest beforehand.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use belay::protocol::{Answer, Approval};

use super::{command_turn, files, messy, redo, rewind, script_turn, turn, user};
use crate::history::journal::fixture::{Node, noise, tree};
use crate::support::call::run;
use crate::support::{Driver, Scratch, Server, Turn, assert_has, assert_lacks};

/// The files of Belay's own that hold `text`, by relative path.
fn holding(scratch: &Scratch, text: &str) -> Vec<String> {
    let holds = |node: &Node| match node {
        Node::File(bytes, _) => memchr::memmem::find(bytes, text.as_bytes()).is_some(),
        _ => false,
    };
    let found = tree(&scratch.belay_home()).into_iter().filter(|(_, node)| holds(node));
    found.map(|(path, _)| path.display().to_string()).collect()
}

#[test]
fn ignored_files_and_secrets_come_back_and_only_build_output_need_not() {
    for script in [
        "git clean -fdx",
        "git stash -qa; git stash drop -q",
        "cp .env.example .env",
        "echo other > dev.sqlite",
        "rm -r notes; mkdir notes; echo mine > notes/other.md",
        "mv .env notes/old; chmod 600 dev.sqlite",
    ] {
        let scratch = messy();
        let mut before = files(&scratch);
        script_turn(&scratch, script);
        let after = files(&scratch);
        let shown = rewind(&scratch).exits(0).stdout;
        if !after.contains_key(Path::new("dist")) {
            assert_has(&shown, "not covered: dist (a folder that tools rebuild)");
            before.retain(|path, _| !path.starts_with("dist"));
        }
        assert_eq!(files(&scratch), before, "{script}");
        redo(&scratch).exits(0);
        assert_eq!(files(&scratch), after, "{script}");
    }
}

#[test]
fn a_large_file_comes_back_and_is_never_linked() {
    let content = noise(1, 21 << 20);
    let scratch = messy().with("data/big.csv", &content);
    command_turn(&scratch, "true");
    assert_eq!(scratch.path("data/big.csv").metadata().unwrap().nlink(), 1);
    script_turn(&scratch, "echo small > data/big.csv");
    rewind(&scratch).exits(0);
    assert!(fs::read(scratch.path("data/big.csv")).unwrap() == content);
    assert_eq!(scratch.path("data/big.csv").metadata().unwrap().nlink(), 1);

    script_turn(&scratch, "echo more >> data/big.csv");
    assert_lacks(&scratch.run(&["rewind", "--dry-run"]).exits(0).stdout, "@@");
    rewind(&scratch).exits(0);
    assert!(fs::read(scratch.path("data/big.csv")).unwrap() == content);
}

#[test]
fn what_was_covered_stays_covered_when_the_ignore_rules_change() {
    for rule in ["*.csv", "build", "/*"] {
        let scratch = Scratch::new().committed().with("build/mine.csv", "1,2\n");
        let before = files(&scratch);
        let commands = [&format!("echo '{rule}' >> .gitignore"), "git clean -fdX"];
        turn(&scratch, "tidy", commands.map(run).into());
        assert!(!scratch.has("build/mine.csv"));
        rewind(&scratch).exits(0);
        assert_eq!(files(&scratch), before, "{rule}");
    }
}

#[test]
fn a_command_that_fills_the_store_pushes_out_no_file_of_the_users() {
    let scratch = Scratch::new().with("old.txt", "old\n");
    scratch.configure("rewind.max_store_mb = 1");
    let fill = "for n in $(seq 30); do head -c 50000 /dev/urandom > junk$n; done";
    command_turn(&scratch, fill);
    scratch.write("new.bin", noise(1, 100_000));
    command_turn(&scratch, "rm old.txt new.bin");
    rewind(&scratch).exits(0);
    assert_eq!(scratch.read("old.txt"), "old\n");
    assert_eq!(fs::read(scratch.path("new.bin")).unwrap(), noise(1, 100_000));
}

#[test]
fn a_moved_folder_goes_back_with_its_secrets_dependencies_and_repository() {
    let and_further = [run("mv web frontend"), run("mkdir apps; mv frontend apps/")];
    for calls in [vec![run("mv web frontend")], and_further.into()] {
        let scratch = messy().with("web/.env", "KEY=other-secret\n").with("web/index.js", "1\n");
        user(&scratch, "mkdir -p web/node_modules/a web/lib; echo 1 > web/node_modules/a/index.js");
        user(&scratch, "cd web/lib; git init -q; echo 1 > a; git add a; git commit -qm first");
        let before = files(&scratch);
        turn(&scratch, "move", calls);
        let after = files(&scratch);
        rewind(&scratch).exits(0);
        assert_eq!(files(&scratch), before);
        assert_eq!(user(&scratch, "git -C web/lib log --format=%s"), "first\n");
        redo(&scratch).exits(0);
        assert_eq!(files(&scratch), after);
    }
}

#[test]
fn a_file_without_a_copy_is_moved_back() {
    let scratch = Scratch::new().with("video.mp4", noise(1, 2 << 20));
    scratch.configure("rewind.max_file_mb = 1");
    let before = files(&scratch);
    command_turn(&scratch, "mkdir media; mv video.mp4 media/intro.mp4");
    rewind(&scratch).exits(0);
    assert!(files(&scratch) == before);
}

#[test]
fn a_script_that_rewrites_gits_objects_in_place_loses_no_file() {
    for packing in ["true", "git gc -q"] {
        let scratch =
            (0..20).fold(Scratch::new(), |it, n| it.with(&format!("{n}.txt"), noise(n, 99)));
        let scratch = scratch.committed();
        user(&scratch, packing);
        let before = files(&scratch);
        // Only root can write to git's objects.
        script_turn(&scratch, "for f in $(find . -type f); do (echo x > $f) || true; done");
        assert_has(&rewind(&scratch).exits(1).stderr, ".git");
        assert_eq!(files(&scratch), before);
    }
}

#[test]
fn a_scaffold_goes_whole_with_what_was_built_in_it() {
    let scratch = Scratch::new().committed();
    let scaffold = "mkdir -p app/src app/target; echo /target > app/.gitignore
                    echo 1 | tee app/src/main.rs app/target/app";
    turn(&scratch, "go", vec![run(scaffold), run("echo 22 | tee app/target/app app/target/more")]);
    let after = files(&scratch);
    assert_lacks(&rewind(&scratch).exits(0).stdout, "overlap");
    assert!(!scratch.has("app"));
    redo(&scratch).exits(0);
    assert_eq!(files(&scratch), after);
}

#[test]
fn dependencies_that_the_agent_installed_stay_and_are_named() {
    let scratch = Scratch::new();
    command_turn(
        &scratch,
        "mkdir -p node_modules/a; echo 1 | tee node_modules/a/a.js package.json",
    );
    assert_has(&rewind(&scratch).exits(0).stdout, "not covered: node_modules");
    assert!(scratch.has("node_modules/a/a.js") && !scratch.has("package.json"));
}

#[test]
fn a_secret_is_stored_only_once_changed_and_is_never_shown() {
    let scratch = messy().with("keys/tls.pem", "untouched-key\n");
    command_turn(&scratch, "echo 1 >> app.py");
    assert_eq!(holding(&scratch, "s3cr3t"), [""; 0]);

    scratch.write("../script.sh", "cat .env app.py > backup.txt; echo NEW=n3w-value >> .env");
    let server = Server::start(vec![run("sh ../script.sh"), Turn::text("ok")]);
    let turn = scratch.run_on(&server, &["agent", "--yes", "--json", "--resume", "latest", "go"]);
    let preview = scratch.run(&["rewind", "--dry-run"]).exits(0).stdout;
    assert_has(&preview, "restore  .env");
    let export = scratch.run(&["conversations", "export", "--format", "portable"]).stdout;
    for shown in [turn.stdout, preview, export, format!("{:?}", server.requests())] {
        ["s3cr3t", "n3w-value"].iter().for_each(|secret| assert_lacks(&shown, secret));
    }
    rewind(&scratch).exits(0);
    assert_eq!(scratch.read(".env"), "TOKEN=s3cr3t-value\n");
    assert!(holding(&scratch, "s3cr3t").iter().all(|path| path.contains("/secrets/")));
    assert_eq!(holding(&scratch, "untouched-key"), [""; 0]);
}

#[test]
fn the_users_later_line_in_a_secret_is_kept() {
    let scratch = messy().with(".env", "A=1\nB=2\nC=3\n");
    script_turn(&scratch, "printf 'A=agent\\nB=2\\nC=3\\n' > .env");
    scratch.write(".env", "A=agent\nB=2\nC=s3cr3t\n");
    rewind(&scratch).exits(0);
    assert_eq!(scratch.read(".env"), "A=1\nB=2\nC=s3cr3t\n");
    assert!(holding(&scratch, "s3cr3t").iter().all(|path| path.contains("/secrets/")));
}

#[test]
fn after_seven_days_a_secret_has_gone_and_its_last_copy_stays() {
    let scratch = messy();
    scratch.write("../copy.sh", "cp .env .env.bak");
    scratch.write("../remove.sh", "rm .env; echo 1 > new.txt");
    turn(&scratch, "go", vec![run("sh ../copy.sh"), run("sh ../remove.sh")]);
    let long_ago = SystemTime::now() - Duration::from_secs(8 * 24 * 3600);
    for stored in holding(&scratch, "s3cr3t") {
        fs::File::open(scratch.belay_home().join(stored)).unwrap().set_modified(long_ago).unwrap();
    }
    assert_has(&rewind(&scratch).exits(1).stderr, "seven days");
    assert_eq!(holding(&scratch, "s3cr3t"), [""; 0]);
    assert!(scratch.has(".env.bak") && !scratch.has("new.txt"));
}

/// An agent in a project of which `data/huge.bin` is larger than the store.
fn with_uncovered_file(commands: &[&str], approval: Approval) -> (Scratch, Driver) {
    let scratch = messy();
    user(&scratch, "mkdir data; dd if=/dev/null of=data/huge.bin bs=1048576 seek=3000 2>&1");
    let turns = commands.iter().map(|command| run(command)).chain([Turn::text("ok")]);
    let driver = Driver::with(&scratch, turns.collect(), |setup| setup.approval = approval);
    (scratch, driver)
}

#[test]
fn a_command_that_would_destroy_an_uncovered_file_asks_even_after_accept_all() {
    let destroying = [
        "rm -rf data",
        "cd data && rm *.bin",
        "git clean -fdx",
        "echo > data/huge.bin",
        "cp app.py data/huge.bin",
        "find . -name '*.bin' -delete",
        "sudo truncate -s 0 data/huge.bin",
        "ls data/huge.bin | xargs rm",
        "for f in data/h*; do rm $f; done",
        "rm $(ls data/huge.bin)",
        "sort -o data/huge.bin app.py",
        "python3 -c 'import os, sys; os.remove(sys.argv[1])' data/huge.bin",
    ];
    let harmless = ["git clean -fd", "git clean -ndx", "rm app.py", "mv data/huge.bin data/b"];
    let commands = [&["touch a"], &destroying[..], &harmless[..]].concat();
    let (scratch, mut driver) = with_uncovered_file(&commands, Approval::Always);
    let all = Answer::Accept { amended: None, all: true, comment: None };
    let first = driver.prompt("go").answer(all);
    assert_eq!(first.cautions, ["Rewind cannot bring back data/huge.bin (too large to copy)"]);
    for command in destroying {
        let review = driver.answer(Answer::REJECT);
        assert_has(&format!("{:?}", review.proposal), command);
        assert_has(&review.cautions[0], "It would destroy data/huge.bin");
    }
    driver.finish();
    assert!(scratch.has("data/b") && !scratch.has("app.py"));
}

#[test]
fn a_command_that_deletes_commits_for_good_asks_even_after_accept_all() {
    let destroying = ["git stash clear; git gc --prune=now", "git prune", "rm -rf .git"];
    let commands = [&["touch a"], &destroying[..], &["git gc -q"]].concat();
    let (_scratch, mut driver) = with_uncovered_file(&commands, Approval::Always);
    driver.prompt("go").answer(Answer::Accept { amended: None, all: true, comment: None });
    for _ in destroying {
        assert_has(&driver.answer(Answer::REJECT).cautions[0], "delete commits for good");
    }
    driver.finish();
}

#[test]
fn a_file_that_appears_between_two_commands_is_known_to_be_uncovered() {
    let (scratch, mut driver) = with_uncovered_file(&["touch a", "rm -r late"], Approval::Always);
    let review = driver.prompt("go").review();
    scratch.write("late/a", "");
    fs::File::create(scratch.path("late/huge")).unwrap().set_len(3 << 30).unwrap();
    let all = Answer::Accept { amended: None, all: true, comment: None };
    driver.send(belay::protocol::Op::Answer(review.id, all));
    assert_has(&driver.answer(Answer::REJECT).cautions[0], "late/huge");
}

#[test]
fn where_nothing_asks_the_loss_is_said_first_and_the_rewind_fails() {
    let (scratch, mut driver) = with_uncovered_file(&["rm -r data notes"], Approval::Yolo);
    driver.prompt("go").finish();
    assert!(driver.remarks().starts_with("Rewind cannot bring back data/huge.bin"));
    assert_has(&rewind(&scratch).exits(1).stderr, "Not taken back: data/huge.bin (too large");
    assert!(scratch.has("notes/plan.md"));
}

#[test]
fn a_secret_that_gets_into_another_file_stays_out_of_the_database() {
    let script = || run("sh ../script.sh");
    let delete = Turn::call("delete_file", serde_json::json!({ "path": "out.txt" }));
    for (text, calls) in [
        ("cat .env >> app.py", vec![script()]),
        ("echo MORE=1 > a; cat .env >> a; mv a .env; cp .env out.txt", vec![script()]),
        ("cp .env out.txt", vec![script(), delete]),
        ("rm data/.npmrc notes/secrets.toml", vec![script()]),
        ("echo MORE=1 >> linked/.env", vec![script()]),
    ] {
        let scratch = messy()
            .with("../script.sh", text)
            .with("data/.npmrc", "s3cr3t")
            .with("notes/secrets.toml", "s3cr3t");
        user(&scratch, "mkdir linked; echo s3cr3t > common.conf; ln -s ../common.conf linked/.env");
        let before = files(&scratch);
        turn(&scratch, "go", calls);
        assert_lacks(&scratch.run(&["rewind", "--dry-run"]).stdout, "s3cr3t");
        rewind(&scratch).exits(0);
        assert_eq!(files(&scratch), before, "{text}");
        assert!(
            holding(&scratch, "s3cr3t").iter().all(|path| path.contains("/secrets/")),
            "{text}"
        );
    }
}

#[test]
fn the_template_of_a_secret_is_no_secret() {
    let scratch = messy().with(".env.example", "TOKEN=s3cr3t-value\n");
    script_turn(&scratch, "echo PORT=80 >> .env.example");
    assert_has(&scratch.run(&["rewind", "--dry-run"]).exits(0).stdout, "-PORT=80");
}

#[test]
fn a_rebase_that_stops_at_a_tracked_secret_keeps_it_out_of_the_database() {
    let scratch = Scratch::new().with(".env", "A=1\n").committed();
    user(
        &scratch,
        "git branch base; echo A=s3cr3t > .env; git commit -qam Mine; git switch -q base
                    echo A=2 > .env; git commit -qam Base; git switch -q main",
    );
    command_turn(&scratch, "git rebase base > /dev/null 2>&1");
    assert!(scratch.has(".git/rebase-merge/patch"));
    rewind(&scratch).exits(0);
    assert!(!scratch.has(".git/rebase-merge"));
    assert!(holding(&scratch, "s3cr3t").iter().all(|path| path.contains("/secrets/")));
}

#[test]
fn source_beside_the_marker_of_a_rebuilt_folder_is_covered() {
    for marker in ["tool/CMakeCache.txt", "tool/pyvenv.cfg"] {
        let scratch = messy().with(marker, "").with("tool/main.c", "mine\n");
        command_turn(&scratch, "rm -r tool");
        rewind(&scratch).exits(0);
        assert_eq!(scratch.read("tool/main.c"), "mine\n");
    }
}
