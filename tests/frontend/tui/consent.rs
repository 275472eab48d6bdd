//! Typing over an open review answers nothing, and a paste runs nothing.

use belay::protocol::{Answer, Event, FileEdit, Op, Proposal, RequestId, Review};
use fastrand::Rng;
use termina::event::KeyCode;

use crate::support::{Driver, Scratch, Screen, numbered_lines};

fn offline(scratch: &Scratch) -> Screen {
    let mut screen = Screen::new(Driver::new(scratch, vec![]), 60, 16);
    screen.offline = true;
    screen
}

/// An edit of two hunks, or a command with a rule to save.
pub fn review(id: u64) -> Event {
    let (before, after) =
        (numbered_lines(30), numbered_lines(30).replace("line 1\n", "").replace("line 29", ""));
    let [before, after] = [before, after].map(|text| Some(text.into_bytes().into()));
    let proposal = match id % 2 {
        0 => Proposal::Edit(FileEdit { path: "a".into(), before, after }),
        _ => Proposal::Command { command: "git commit".into(), folder: ".".into() },
    };
    let offers = Review::plain(RequestId(id), "Review", proposal);
    Event::Review(Review { kind: Some("such".into()), rules: vec!["git commit".into()], ..offers })
}

/// Most words begin with letters that a review has a use for.
fn sentence(rng: &mut Rng) -> String {
    const WORDS: &str = "also Actually a A are and ask aah run Run rather Rename stop sass see can cap \
        explain eager no name nap please pass just keep go Great gap I why ok 漢字 ?? 42";
    let words = Vec::from_iter(WORDS.split(' '));
    Vec::from_iter((0..rng.usize(2..5)).map(|_| *rng.choice(&words).unwrap())).join(" ")
}

#[test]
fn sentences_typed_over_reviews_answer_none_and_lose_no_letter() {
    let scratch = Scratch::new();
    let mut screen = offline(&scratch);
    screen.editor = |_| panic!("the editor was opened");
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (text, id) = (sentence(&mut rng), 2 * seed + rng.u64(..2));
        // The review is open already, opens in mid-sentence, or gives way to the next.
        let opens_at = if rng.u8(..4) == 0 { rng.usize(..text.chars().count()) } else { 0 };
        let changes_at = rng.usize(1..40);
        // From 400 to 22 words a minute, with the 40 ms that each press takes.
        let slowest = rng.u64(1..510);
        for (index, letter) in text.chars().enumerate() {
            if index == opens_at {
                screen.event(review(id)).wait(if index == 0 { rng.u64(..1500) } else { 0 });
            } else if index == opens_at + changes_at {
                screen.event(Event::RequestClosed(RequestId(id))).event(review(id));
            }
            screen.press(KeyCode::Char(letter)).wait(rng.u64(..slowest));
        }
        screen.press(KeyCode::Enter).wait(3000);
        assert_eq!(std::mem::take(&mut screen.sent), [Op::Prompt(text.into())], "seed {seed}");

        // Nor has a space unticked a hunk.
        screen.keys("\t").answer('a');
        assert_eq!(
            std::mem::take(&mut screen.sent),
            [Op::Answer(RequestId(id), Answer::ACCEPT)],
            "seed {seed}"
        );
    }
}

#[test]
fn a_single_key_answers_after_a_pause_or_with_enter_and_any_other_key_takes_it_back() {
    let scratch = Scratch::new();
    for (keys, answer) in [
        ("a", Answer::ACCEPT),
        ("A", Answer::ACCEPT_ALL),
        ("r", Answer::REJECT),
        ("ss", Answer::AcceptAndSave),
    ] {
        let mut screen = offline(&scratch);
        assert!(!screen.event(review(1)).wait(1000).keys(keys).wait(500).has_answered());
        assert_eq!(screen.wait(100).sent, [Op::Answer(RequestId(1), answer)]);
    }
    assert!(offline(&scratch).event(review(1)).wait(1000).keys("a\n").has_answered());
    for key in [KeyCode::Backspace, KeyCode::Escape, KeyCode::Down] {
        assert!(
            !offline(&scratch)
                .event(review(1))
                .wait(1000)
                .keys("a")
                .press(key)
                .wait(3000)
                .has_answered()
        );
    }
    let mut screen = offline(&scratch);
    screen.event(review(1)).wait(1000).keys("a").event(review(3));
    assert!(!screen.wait(3000).has_answered(), "the key was for the review before");
    let mut screen = offline(&scratch);
    screen.event(review(1)).wait(1000).keys("a").shows("Accept…").paste("bsolutely not");
    screen.shows("absolutely not").lacks("Accept…");
}

#[test]
fn only_a_typed_exclamation_mark_starts_a_command() {
    let scratch = Scratch::new();
    for cell in [
        "!rm -rf data\nprint(1)".to_owned(),
        "\n!rm -rf data".into(),
        "!ls".into(),
        "!rm data\n".repeat(40),
    ] {
        let mut screen = offline(&scratch);
        screen.paste(&cell).lacks("shell ·").keys(" why?\n").press(KeyCode::Up).keys("\n");
        let message = || Op::Prompt(format!("{} why?", cell.trim_start()).into());
        assert_eq!(screen.sent, [message(), message()]);
        screen.event(Event::PromptReturned(cell.trim().into())).keys("\n");
        assert!(matches!(screen.sent[2..], [Op::TakeReturned, Op::Prompt(_)]));
    }
    let mut screen = offline(&scratch);
    screen.keys("!").paste("ls -l").shows("shell ·").keys("\n");
    assert_eq!(screen.sent, [Op::Shell { command: "ls -l".into(), background: false }]);
}
