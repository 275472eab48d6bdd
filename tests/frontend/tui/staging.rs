//! Staging from the changes modal, comparing with a branch, and what is left after a commit.

use std::os::unix::fs::PermissionsExt;

use belay::protocol::{Event, IndexChange, Op, StageTo};
use termina::event::KeyCode;

use crate::support::call::{edit, run, write};
use crate::support::{Driver, Scratch, Screen, Turn, assert_has, assert_lacks, numbered_lines};

/// A token that no scanner takes for a leak while it is in two pieces.
fn token() -> String {
    format!("ghp_{}", "Zq7Lm2Xw9Rt4Vb6Nc8Kd3Hs5Jf1Gp0Ya7Ue2")
}

fn against_head(scratch: &Scratch) -> Screen {
    let mut screen = Screen::new(Driver::new(scratch, vec![]), 130, 36);
    screen.keys("/diff HEAD\n").shows("[against HEAD]");
    screen
}

fn staged(scratch: &Scratch, name: &str) -> String {
    scratch.git(&["cat-file", "blob", &format!(":{name}")])
}

fn status(scratch: &Scratch) -> String {
    scratch.git(&["status", "--porcelain"])
}

/// The agent changes lines 2 and 18 of `a.txt`, after `own` has changed that file as the user.
fn after_a_turn(scratch: &Scratch, own: fn(String) -> String, then: Vec<Turn>) -> Screen {
    scratch.write("a.txt", own(scratch.read("a.txt")));
    let turns = [
        edit("a.txt", "line 2\n", "two\n"),
        edit("a.txt", "line 18", "eighteen"),
        Turn::text("ok"),
    ];
    let mut screen = Screen::new(Driver::yolo(scratch, [&turns[..], &then].concat()), 130, 36);
    screen.keys("go\n").settle();
    screen
}

#[test]
fn one_hunk_is_staged_and_unstaged_whatever_the_line_endings() {
    let (lf, crlf) = (numbered_lines(20), numbered_lines(20).replace('\n', "\r\n"));
    let (lf, crlf) = (lf.as_str(), crlf.as_str());
    for (committed, on_disk, autocrlf) in [
        (lf, lf, "false"),
        (crlf, crlf, "false"),
        (lf.trim_end(), lf.trim_end(), "false"),
        (lf, crlf, "true"),
        (lf, crlf, "input"),
        (lf, lf, "true"),
        (crlf, crlf, "true"),
    ] {
        let scratch = Scratch::new().with("a é.txt", committed).committed();
        scratch.git(&["config", "core.autocrlf", autocrlf]);
        let changed = on_disk.replacen("line 2", "two", 1).replace("line 20", "twenty");
        scratch.write("a é.txt", &changed);
        let mut screen = against_head(&scratch);
        screen.keys("n ").settle().shows("hunk 2/2").shows("✓ staged").shows("◐ M a é.txt");
        assert_eq!(staged(&scratch, "a é.txt"), committed.replace("line 20", "twenty"));
        screen.keys("p ").settle().shows("✓ M a é.txt");
        assert_eq!(scratch.git(&["diff"]), "");
        screen.keys("n ").settle();
        assert_eq!(staged(&scratch, "a é.txt"), committed.replacen("line 2", "two", 1));
        screen.keys("p ").settle().lacks("staged");
        assert_eq!(
            (scratch.git(&["diff", "--cached"]), scratch.read("a é.txt")),
            ("".into(), changed)
        );
    }
}

#[test]
fn every_kind_of_file_is_staged_whole_as_git_would() {
    let scratch =
        Scratch::new().with("gone", "x\n").with("old", numbered_lines(9)).with("run", "r\n");
    let scratch = scratch.with("image", "\0a").committed();
    std::fs::remove_file(scratch.path("gone")).unwrap();
    std::fs::remove_file(scratch.path("old")).unwrap();
    scratch.write("new", numbered_lines(10));
    scratch.write("[1] *", "glob\n");
    scratch.write("empty", "");
    scratch.write("image", "\0b");
    std::os::unix::fs::symlink("nowhere", scratch.path("link")).unwrap();
    std::fs::set_permissions(scratch.path("run"), PermissionsExt::from_mode(0o755)).unwrap();
    let before = status(&scratch);

    let mut screen = against_head(&scratch);
    for _ in 0..7 {
        screen.keys("f").settle().press(KeyCode::Right);
    }
    let all = "A  \"[1] *\"\nA  empty\nD  gone\nM  image\nA  link\nR  old -> new\nM  run\n";
    assert_eq!(status(&scratch), all);
    screen.shows("7 staged").keys("a").settle();
    assert_eq!(status(&scratch), before);
    screen.keys("a").settle();
    assert_eq!(status(&scratch), all);
}

#[test]
fn an_untracked_repository_is_not_staged_with_the_rest() {
    let scratch = Scratch::new().committed().with("a", "x\n");
    scratch.git(&["clone", "-q", ".", "inner"]);
    against_head(&scratch).keys("a").settle();
    assert_eq!(status(&scratch), "A  a\n?? inner/\n");
}

#[test]
fn a_rename_is_one_file_and_is_staged_with_its_first_hunk() {
    let scratch = Scratch::new().with("old", numbered_lines(20)).committed();
    std::fs::remove_file(scratch.path("old")).unwrap();
    scratch.write("new", numbered_lines(20).replace("line 2\n", "two\n").replace("line 18", "x"));
    let mut screen = against_head(&scratch);
    screen.shows("Changes 1").shows("renamed from old").keys(" ").settle();
    assert_eq!(status(&scratch), "RM old -> new\n");
    assert_eq!(staged(&scratch, "new"), numbered_lines(20).replace("line 2\n", "two\n"));
    screen.keys(" ").settle();
    assert_eq!(status(&scratch), " D old\n?? new\n");
}

#[test]
fn a_partly_staged_hunk_says_so_and_what_is_staged_can_be_seen() {
    let scratch = Scratch::new().with("a", numbered_lines(20)).committed();
    let first = numbered_lines(20).replace("line 2\n", "first try\n").replace("line 18", "undone");
    scratch.write("a", first);
    scratch.git(&["add", "a"]);
    scratch.write("a", numbered_lines(20).replace("line 2\n", "second try\n"));
    let mut screen = against_head(&scratch);
    screen.shows("◐ partly staged").snapshot("staging").keys(" ").settle();
    screen.keys("t").shows("[staged]").shows("second try").shows("undone");
    screen.keys("n ").settle().lacks("undone");
    assert_eq!(status(&scratch), "M  a\n");
}

#[test]
fn keys_that_come_before_the_agent_has_staged_are_not_lost() {
    let scratch = Scratch::new().with("a", numbered_lines(40)).committed();
    let all = numbered_lines(40).replace("line 2\n", "x\ny\n").replace("line 20\n", "");
    scratch.write("a", all.replace("line 38", "z"));
    against_head(&scratch).keys(" n n p ").settle().settle().settle().settle();
    assert_eq!(
        staged(&scratch, "a"),
        numbered_lines(40).replace("line 2\n", "x\ny\n").replace("line 38", "z")
    );
}

#[test]
fn the_first_files_of_a_repository_are_staged_and_unstaged() {
    let scratch = Scratch::new().with("a", "x\n");
    scratch.git(&["init", "-q"]);
    let mut screen = against_head(&scratch);
    screen.keys(" ").settle();
    assert_eq!(status(&scratch), "A  a\n");
    screen.keys(" ").settle();
    assert_eq!(status(&scratch), "?? a\n");
}

#[test]
fn staging_the_agents_hunks_leaves_the_users_own_even_on_the_next_line() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(20)).committed();
    let own = |text: String| text.replace("line 3", "mine").replace("line 10\n", "");
    let mut screen = after_a_turn(&scratch, own, vec![]);
    screen.keys("/diff\n ").settle().shows("✓ staged");
    assert_eq!(staged(&scratch, "a.txt"), numbered_lines(20).replace("line 2\n", "two\n"));
    screen.keys("f").settle().shows("✓ M a.txt");
    let agents = numbered_lines(20).replace("line 2\n", "two\n").replace("line 18", "eighteen");
    assert_eq!(staged(&scratch, "a.txt"), agents);
    screen.keys("f").settle();
    assert_eq!(status(&scratch), " M a.txt\n");
}

#[test]
fn a_hunk_in_the_users_untracked_file_is_staged_only_after_a_warning() {
    let scratch = Scratch::new().committed().with("a.txt", numbered_lines(20));
    let mut screen = after_a_turn(&scratch, |text| text, vec![]);
    screen.keys("/diff\n ").shows("overlaps changes of your own");
    assert!(!screen.sent.iter().any(|op| matches!(op, Op::Stage(_))));
    screen.keys(" ").settle();
    assert_eq!(status(&scratch), "A  a.txt\n");
}

#[test]
fn a_secret_is_never_staged_by_accident() {
    let scratch = Scratch::new().with("app.py", numbered_lines(20)).committed();
    scratch.write(
        "app.py",
        numbered_lines(20).replace("line 2\n", "two\n").replace("line 18", &token()),
    );
    scratch.write(".env", "A=1\n");
    scratch.write("b.txt", "plain\n");
    let mut screen = against_head(&scratch);
    screen.keys("a").shows("Not staged: app.py, which adds a secret").settle();
    assert_eq!(status(&scratch), " M app.py\nA  b.txt\n?? .env\n");
    screen.keys(" ").settle().keys("n ").shows("adds a secret").keys("pf").shows("adds a secret");
    assert_lacks(&staged(&scratch, "app.py"), "ghp_");
    screen.keys("f").settle();
    assert_has(&staged(&scratch, "app.py"), "ghp_");

    screen
        .driver
        .send(Op::Stage(vec![IndexChange { path: scratch.path(".env"), to: StageTo::Disk }]));
    screen.settle().shows(".env is a sensitive path");
    assert_has(&status(&scratch), "?? .env");
}

#[test]
fn what_is_staged_is_what_was_on_screen() {
    let scratch = Scratch::new().with("a", "1\n").committed().with("a", "2\n");
    let mut screen = against_head(&scratch);
    scratch.write("a", "unseen\n");
    screen.keys(" ").settle();
    assert_eq!(staged(&scratch, "a"), "2\n");

    scratch.write("a", "staged elsewhere\n");
    scratch.git(&["add", "a"]);
    screen.keys(" ").settle().shows("has changed meanwhile");
    assert_eq!(staged(&scratch, "a"), "staged elsewhere\n");
}

#[test]
fn the_editor_opens_at_the_line_and_its_changes_are_shown() {
    let scratch = Scratch::new().with("a", numbered_lines(20)).committed();
    scratch.write("a", numbered_lines(20).replace("line 2\n", "x\ny\n").replace("line 15\n", ""));
    let mut screen = against_head(&scratch);
    screen.keys("jjjjene");
    assert_eq!(screen.edited, [3, 16].map(|line| (scratch.path("a"), Some(line))));
    scratch.write("a", "from the editor\n");
    screen.keys("eG").shows("from the editor");
}

#[test]
fn a_branch_is_compared_from_the_merge_base() {
    let scratch = Scratch::new().with("a", numbered_lines(20)).with(".env", "A=1\n").committed();
    scratch.git(&["switch", "-qc", "work"]);
    scratch.write("a", numbered_lines(20).replace("line 2\n", "committed\n"));
    scratch.git(&["mv", ".env", "settings"]);
    scratch.git(&["commit", "-qam", "mine"]);
    scratch.git(&["switch", "-q", "main"]);
    scratch.write("theirs", "x\n");
    scratch.git(&["add", "."]);
    scratch.git(&["commit", "-qm", "theirs"]);
    scratch.git(&["switch", "-q", "work"]);
    scratch.write("a", scratch.read("a").replace("line 18", "on disk"));

    let mut screen = Screen::new(Driver::new(&scratch, vec![]), 130, 36);
    screen.keys("/diff main\n").shows("[against main]").shows("committed").shows("on disk");
    screen.lacks("theirs").lacks("settings").keys(" ").shows("Nothing to stage");
    screen.keys("n ").settle();
    assert_eq!(status(&scratch), "M  a\n");
    screen
        .keys("\x1b/diff --commit main\n")
        .shows("A theirs")
        .keys("d")
        .shows("Only a change on disk");
    screen.keys("\x1b/diff nope\n").shows("`nope` names no commit").lacks("against nope");
    screen.keys("/review nope\n").settle().shows("`nope` names no commit").lacks("[commit nope]");
    screen.keys("/diff --output=x\n").shows("Type /diff [REF");
}

#[test]
fn after_a_commit_the_pane_and_the_modal_show_what_is_left() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(20)).committed();
    let then = vec![
        write("b.txt", "new\n"),
        Turn::text("ok"),
        Turn::text("Spell out two"),
        edit("a.txt", "two", "zwei"),
        Turn::text("ok"),
    ];
    let mut screen = after_a_turn(&scratch, |text| text.replace("line 10", "mine"), then);
    screen
        .keys("more\n")
        .settle()
        .shows("Changes 2")
        .keys("/diff\n ")
        .press(KeyCode::Right)
        .keys("fC");
    screen.until(|event| matches!(event, Event::Review(_))).wait(1000).answer('a').settle();
    assert_eq!(
        scratch.git(&["show", "--format=%s", "--name-only"]),
        "Spell out two\n\na.txt\nb.txt\n"
    );
    screen.shows("Changes 1").keys("/diff\n").shows("hunk 1/1").shows("eighteen");
    screen.lacks("two").lacks("b.txt").lacks("mine");

    screen
        .keys("\x1bagain\n")
        .settle()
        .keys("/diff\n")
        .shows("- two")
        .shows("+ zwei")
        .lacks("mine");
    scratch.git(&["commit", "-qam", "The rest, in another terminal"]);
    screen.keys("\x1b").update(belay::frontend::tui::Msg::Disk).wait(1000).lacks("Changes 1");
    screen.keys("/diff\n").shows("No changes of the agent's");
}

#[test]
fn work_of_the_users_that_the_agent_has_reverted_stays_in_view_after_a_commit() {
    let scratch = Scratch::new().with("a", "old\n").committed().with("a", "my work\n");
    let turns = vec![write("b", "b\n"), run("git show HEAD:a >a"), Turn::text("ok")];
    let mut screen = Screen::new(Driver::yolo(&scratch, turns), 130, 36);
    screen.keys("go\n").settle();
    scratch.git(&["add", "b"]);
    scratch.git(&["commit", "-qm", "b"]);
    screen.keys("/diff\n").shows("Changes 1").shows("- my work");
}

#[test]
fn unstaging_the_agents_hunk_keeps_the_users_staged_work_or_asks_twice() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(20)).committed();
    let mine = numbered_lines(20).replace("line 17", "STAGED_ONLY");
    scratch.write("a.txt", &mine);
    scratch.git(&["add", "a.txt"]);
    let mut screen = after_a_turn(&scratch, |text| text.replace("STAGED_ONLY", "MINE"), vec![]);
    screen.keys("/diff\nn").shows("hunk 2/2").lacks("partly staged");
    for key in [" ", "a"] {
        screen.keys(key).settle();
        assert_has(&staged(&scratch, "a.txt"), "STAGED_ONLY\neighteen\n");
        screen.keys(key).settle();
        assert_eq!(staged(&scratch, "a.txt"), mine);
    }

    scratch.write("b", "STAGED_ONLY\n");
    scratch.git(&["add", "b"]);
    scratch.write("b", token());
    screen.keys("\x1b/diff HEAD\na").settle().keys("a").shows("Not unstaged: b").settle();
    assert_eq!(staged(&scratch, "b"), "STAGED_ONLY\n");
}

#[test]
fn a_filtered_file_is_only_staged_whole_where_its_filter_does_not_run() {
    let scratch = Scratch::new().with(".gitattributes", "*.up filter=up\n").committed();
    scratch.git(&["config", "filter.up.clean", "tr a-z A-Z"]);
    scratch.git(&["config", "filter.up.smudge", "tr A-Z a-z"]);
    scratch.write("a.up", "one\n");
    scratch.git(&["add", "."]);
    scratch.git(&["commit", "-qm", "a"]);
    scratch.write("a.up", "one\ntwo\n");
    let mut screen = against_head(&scratch);
    screen.shows("only in a trusted project").lacks("ONE").keys("dd").shows("cannot be dropped");
    screen.keys(" ").settle();
    assert_eq!([scratch.read("a.up"), staged(&scratch, "a.up")], ["one\ntwo\n", "ONE\nTWO\n"]);
}

#[test]
fn a_change_that_is_stashed_and_popped_comes_back_to_the_pane() {
    let scratch = Scratch::new().with("a.txt", "1\n").committed();
    let turns = vec![crate::support::call::run("echo 2 >a.txt"), Turn::text("Done.")];
    let mut screen = Screen::new(Driver::yolo(&scratch, turns), 120, 30);
    screen.keys("go\n").settle().shows("Changes 1");
    scratch.git(&["stash", "-q"]);
    screen.update(belay::frontend::tui::Msg::Disk).wait(11_000).lacks("Changes 1");
    scratch.git(&["stash", "pop", "-q"]);
    screen.update(belay::frontend::tui::Msg::Disk).wait(11_000).shows("Changes 1");
}

#[test]
fn a_dropped_hunk_is_unstaged_too() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(20)).committed();
    let mut screen = after_a_turn(&scratch, |text| text, vec![]);
    screen.keys("/diff\na").settle().keys("d").settle().settle();
    let rest = numbered_lines(20).replace("line 18", "eighteen");
    assert_eq!([scratch.read("a.txt"), staged(&scratch, "a.txt")], [&*rest; 2]);
    screen.keys("d").settle().settle();
    assert_eq!(status(&scratch), "");
}

#[test]
fn the_folders_of_changed_files_are_watched_though_they_are_closed() {
    let scratch = Scratch::new().with("docs/a.txt", "1\n").committed();
    let turns = vec![run("echo 2 >docs/a.txt"), write("b.txt", "new\n"), Turn::text("Done.")];
    let mut screen = Screen::new(Driver::yolo(&scratch, turns), 120, 30);
    screen.keys("go\n").settle().shows("Changes 2").shows("▸ docs");
    assert!(screen.watched.contains(&scratch.path("docs")));

    scratch.write("docs/a.txt", "1\n");
    screen.update(belay::frontend::tui::Msg::Disk).wait(11_000).shows("Changes 1");
    assert!(screen.watched.contains(&scratch.path("docs")), "the change may come back");
}
