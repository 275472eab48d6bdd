//! Worktrees and races in the workspace.

use std::time::Duration;

use belay::frontend::Target;
use belay::protocol::{Activity, Attempt, Event, Holder, Op, Stage, Verdict};
use termina::event::KeyCode;

use super::{Tree, entrants, listed, long_with, messy};
use crate::support::call::{run, write};
use crate::support::{Driver, Pty, Scratch, Screen, Server, Turn, assert_has, eventually};

/// The comparison of two attempts, each of which changes the lines 2 and 20 of `long` in its own way.
fn comparison(scratch: &Scratch, check: &str) -> Screen {
    let line = |name| format!("sed -i 's/^line 2$/{name} first/; s/^line 20$/{name} second/' long");
    entrants(
        scratch,
        &[("plum", &line("plum")), ("pear", &format!("{}; echo new >new", line("pear")))],
    );
    let mut screen = Screen::new(Driver::yolo(scratch, vec![]), 130, 36);
    screen.keys(&format!("/race Don't stop --try plum --try pear --verify '{check}'\n")).settle();
    screen
}

#[test]
fn the_best_attempt_is_ticked_and_another_can_be_taken_whole() {
    let scratch = messy();
    let mut screen = comparison(&scratch, "true");
    screen
        .shows("[x] 1 plum  ✓ passed  1 file +2 −2")
        .shows("+ plum first")
        .shows("+ pear first")
        .shows("a land 1 plum");
    screen.press(KeyCode::Right).keys("\n").shows("a land 2 pear").answer('a').settle();
    assert_eq!(scratch.read("long"), long_with(&[(2, "pear first"), (20, "pear second")]));
    screen.keys("/rewind\n\n").settle();
    assert!(scratch.read("long") == long_with(&[]) && !scratch.has("new"));
}

#[test]
fn a_rival_hunk_replaces_the_ticked_one_and_the_mix_is_checked_before_it_lands() {
    let scratch = messy();
    let mut screen =
        comparison(&scratch, "! (grep -q \"pear first\" long && grep -q \"plum second\" long)");
    screen.press(KeyCode::Right).keys(" ").shows("a land the mix").answer('a').settle();
    screen.shows("Land it although the check fails?").answer('r').settle();
    assert_eq!(scratch.read("long"), long_with(&[]));

    screen.shows("a land the mix").keys("\n").press(KeyCode::Right).keys("n ").answer('a').settle();
    screen.shows("passed on the merged result");
    assert_eq!(scratch.read("long"), long_with(&[(2, "plum first"), (20, "pear second")]));
    assert!(!scratch.has("new") && listed(&scratch).len() == 2);
}

#[test]
fn the_comparison_can_be_left_and_opened_again_and_typing_answers_nothing() {
    let scratch = messy();
    let mut screen = comparison(&scratch, "true");
    assert!(!screen.keys("fix").wait(2000).has_answered());
    screen
        .shows("› fix")
        .control('u')
        .keys("\t")
        .shows("a land 1 plum")
        .answer('r')
        .settle()
        .shows("/land opens");
    for (width, height) in [(30, 10), (80, 24), (200, 50)] {
        screen
            .resize(width, height)
            .keys("/land\n")
            .settle()
            .shows("plum")
            .keys("]l n[h")
            .wait(2000)
            .answer('r')
            .settle();
    }
    assert_eq!(scratch.read("long"), long_with(&[]));
}

#[test]
fn in_a_landing_an_overlap_is_named_and_the_other_hunks_can_land() {
    let scratch = messy();
    let tree = Tree::after(&scratch, "sed -i 's/^line 2$/theirs/; s/^line 20$/clean/' long");
    scratch.write("long", long_with(&[(2, "ours")]));
    let mut screen = Screen::new(Driver::new(&scratch, vec![]), 100, 36);
    screen.keys("/land\n").settle().shows("this conversation has no worktree");
    screen
        .keys(&format!("/land {}\n", tree.id))
        .settle()
        .shows("Hunk 1 overlaps")
        .shows("yours: +ours");
    screen.answer('a').shows("Nothing is ticked").wait(2000).keys("n ").answer('a').settle();
    assert_eq!(scratch.read("long"), long_with(&[(2, "ours"), (20, "clean")]));
}

#[test]
fn progress_stands_side_by_side_or_in_rows() {
    let scratch = Scratch::new();
    let mut screen = Screen::new(Driver::new(&scratch, vec![]), 80, 24);
    screen.offline = true;
    screen.keys("/race Fix it --try a\n").event(Event::Prompt("Fix it".into()));
    let attempts = [
        ("claude-code", Stage::Working, Verdict::None, ""),
        ("codex", Stage::Finished, Verdict::Passed, "The loop now ends one step earlier."),
        ("deep", Stage::Stalled, Verdict::None, "The server has sent nothing for 120 s."),
        ("fast", Stage::Waiting, Verdict::None, ""),
    ];
    for (number, (entrant, stage, check, remark)) in (1..).zip(attempts) {
        let (recent, files) = (vec!["Read a.rs".into(), "Edit a.rs".into()], vec!["a.rs".into()]);
        let (entrant, remark, time) = (entrant.into(), remark.into(), Duration::from_secs(12));
        let attempt = Attempt {
            number,
            entrant,
            stage,
            check,
            remark,
            recent,
            files,
            time,
            cost: Some(0.04),
            ..Attempt::default()
        };
        screen.event(Event::Attempt(attempt.into()));
    }
    screen.snapshot("race").keys("/race stop 3\n");
    assert_eq!(screen.sent.last(), Some(&Op::StopAttempt(3)));
}

#[test]
fn one_attempt_can_be_stopped_while_the_others_go_on() {
    let scratch = messy();
    entrants(&scratch, &[("slow", "sleep 600"), ("quick", "touch new")]);
    let mut screen = Screen::new(Driver::yolo(&scratch, vec![]), 130, 36);
    screen.keys("/race Go --try slow --try quick --verify true\n").wait_for("sleep 600");
    screen.keys("/race stop 1\n").settle().shows("○ stopped").shows("a land 2 quick");
}

#[test]
fn a_prompt_in_the_timeline_is_raced_from_where_it_began() {
    let scratch = messy();
    entrants(&scratch, &[("plum", "test ! -e first && touch second")]);
    let mut screen =
        Screen::new(Driver::yolo(&scratch, vec![write("first", ""), Turn::text("Done.")]), 130, 36);
    screen
        .keys("Make a file\n")
        .settle()
        .keys("/rewind\nr")
        .settle()
        .shows("› /race Make a file --try");
    screen.keys("plum\n").settle().answer('a').settle();
    assert!(scratch.has("second") && !scratch.has("first"));
}

#[test]
fn a_worktree_is_asked_for_with_its_task() {
    let scratch = Scratch::new();
    let mut screen = Screen::new(Driver::new(&scratch, vec![]), 100, 30);
    screen.offline = true;
    screen.keys("/worktree --from main Don't stop\n").keys("Go\n").event(Event::Started);
    screen
        .event(Event::Activity(Activity::Locked(Holder::Other)))
        .shows("alt+w go on in a worktree")
        .alt('w');
    let [Target::Worktree(_, new), Target::Worktree(_, moved)] = &screen.opened[..] else {
        panic!("{:?}", screen.opened)
    };
    assert_eq!(
        (new.from.as_deref(), new.task.as_deref(), new.is_fork),
        (Some("main"), Some("Don't stop"), false)
    );
    assert!(moved.is_fork && screen.sent.last() == Some(&Op::Cancel));
}

#[test]
fn a_turn_that_waits_for_a_busy_checkout_goes_on_in_a_worktree_and_lands_later() {
    let scratch = messy();
    let holder = Server::start(vec![
        run("touch held; until [ -e go ]; do sleep 0.05; done"),
        Turn::text("Over."),
    ]);
    scratch.run_on(&holder, &["agent", "Migrate", "--yes", "--detach"]).exits(0);
    eventually("the command", || scratch.has("held"));
    let server = Server::start(vec![
        write("mine", "mine\n"),
        write("mine", "mine\n"),
        Turn::text("Written."),
    ]);
    let mut pty = Pty::start(scratch.belay_on(&server, &["Write my file", "--yes"]), 120, 36);
    pty.wait_for("go on in a worktree").send("\x1bw").wait_for("Written.");
    assert_has(&server.requests()[1].to_string(), "Write my file");
    assert!(!scratch.has("mine"));

    scratch.write("go", "");
    pty.wait_for("Describe a task").say("/land").wait_for("a land all");
    std::thread::sleep(belay::frontend::tui::GRACE);
    pty.send("a").wait_for("Landed 1 file");
    assert_eq!(scratch.read("mine"), "mine\n");
}
