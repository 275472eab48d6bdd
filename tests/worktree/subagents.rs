//! `delegate` with a worktree.

use belay::protocol::{Answer, Approval, Op, Proposal, Rewind};
use serde_json::json;

use super::{assert_no_trace, listed, messy};
use crate::support::call::write;
use crate::support::{Driver, Turn, assert_has};

fn turns() -> Vec<Turn> {
    let delegate = Turn::call("delegate", json!({ "task": "Write the notes", "worktree": true }));
    vec![delegate, write("notes", "notes\n"), Turn::text("I wrote them."), Turn::text("Done.")]
}

#[test]
fn its_work_comes_back_through_the_review_and_rewinds_with_the_turn() {
    let scratch = messy();
    let mut belay = Driver::new(&scratch, turns());
    assert_has(&belay.prompt("Go").answer(Answer::ACCEPT).asker.unwrap(), "Write the notes");
    let review = belay.review();
    assert!(
        matches!(&review.proposal, Proposal::Landing(it) if it.offers[0].files[0].name.ends_with("notes"))
    );
    assert!(!scratch.has("notes"));
    belay.send(Op::Answer(review.id, Answer::ACCEPT));
    belay.finish();
    assert_eq!(scratch.read("notes"), "notes\n");
    assert_has(&belay.last_request(), "I wrote them.\\n[It changed notes.]");
    assert_no_trace(&scratch);
    belay.send(Op::Rewind(Rewind::default()));
    belay.finish();
    assert!(!scratch.has("notes"));
}

#[test]
fn work_that_is_rejected_stays_in_its_worktree() {
    let scratch = messy();
    let mut belay = Driver::new(&scratch, turns());
    belay.prompt("Go").answer(Answer::ACCEPT);
    belay.answer(Answer::REJECT);
    belay.finish();
    assert!(!scratch.has("notes"));
    assert_eq!(listed(&scratch)[0]["unlanded"], json!(["notes"]));
}

#[test]
fn under_trust_it_lands_unasked_and_in_ask_mode_it_never_starts() {
    let scratch = messy();
    Driver::with(&scratch, turns(), |setup| setup.approval = Approval::Trusted)
        .prompt("Go")
        .finish();
    assert!(scratch.has("notes"));
    let refused = vec![turns().remove(0), Turn::text("I cannot.")];
    let mut belay =
        Driver::with(&scratch, refused, |setup| setup.mode = belay::protocol::Mode::Ask);
    belay.prompt("Go").finish();
    assert_has(&belay.last_request(), "only agent mode");
    assert_no_trace(&scratch);
}

#[test]
fn its_set_up_passes_the_gate_as_it_may_run_what_the_agent_wrote() {
    let scratch = messy().with("setup.sh", "touch \"$HOME/escaped\"");
    scratch.configure("worktree.setup = 'sh setup.sh'");
    let mut belay = Driver::new(&scratch, vec![turns().remove(0), Turn::text("I cannot.")]);
    assert_eq!(belay.prompt("Go").answer(Answer::REJECT).title, "Set up the worktree");
    belay.finish();
    assert!(!scratch.home.join("escaped").exists());
    assert_no_trace(&scratch);
}
