use belay::protocol::{Event, Mode, Op};
use termina::event::{KeyCode, Modifiers};

use crate::support::{Driver, Scratch, Screen, Turn};

fn idle(scratch: &Scratch) -> Screen {
    Screen::new(Driver::new(scratch, vec![Turn::text("ok").stall_after(0)]), 80, 24)
}

#[test]
fn a_paste_never_sends_and_keeps_its_lines() {
    let scratch = Scratch::new();
    let mut screen = idle(&scratch);
    assert_eq!(screen.paste("one\rtwo\r\n\tthree\r").sent, []);
    screen
        .keys("four")
        .press_with(Modifiers::ALT, KeyCode::Enter)
        .keys("five")
        .control('j')
        .keys("six\n");
    assert_eq!(screen.sent, [Op::Prompt("one\ntwo\n\tthree\nfour\nfive\nsix".into())]);
}

#[test]
fn the_cursor_moves_by_grapheme_and_stands_on_the_caret() {
    let scratch = Scratch::new();
    let mut screen = idle(&scratch);
    let start = screen.cursor.unwrap().x;
    screen.keys("a漢字b").press(KeyCode::Left).press(KeyCode::Left);
    assert_eq!(screen.cursor.unwrap().x, start + 3);
    screen.paste("👩‍👩‍👧").press(KeyCode::Backspace).shows("› a漢字b");
}

#[test]
fn readline_keys_cut_yank_and_undo() {
    let scratch = Scratch::new();
    let mut screen = idle(&scratch);
    screen.keys("one two three").control('w').control('a').control('y').shows("› threeone two");
    screen
        .control('k')
        .lacks("one two")
        .control('_')
        .shows("› threeone two")
        .control('_')
        .control('_')
        .shows("› one two three");
}

#[test]
fn ctrl_c_does_the_least_destructive_thing_and_the_draft_comes_back() {
    let scratch = Scratch::new();
    let mut screen = idle(&scratch);
    screen.keys("go\nmy draft").control('c').lacks("my draft");
    assert!(!screen.sent.contains(&Op::Cancel));
    screen.control('c').settle().shows("Stopped.").press(KeyCode::Up).shows("› my draft");
}

#[test]
fn queued_steering_can_be_taken_back_and_edited() {
    let scratch = Scratch::new();
    let mut screen = idle(&scratch);
    screen.keys("go\n").until(|event| matches!(event, Event::Activity(_)));
    screen.keys("use tabs\n").until(|event| matches!(event, Event::Queued(_))).shows("↳ use tabs");
    screen
        .press(KeyCode::Up)
        .until(|event| matches!(event, Event::PromptReturned(_)))
        .lacks("↳")
        .shows("› use tabs");
}

#[test]
fn shift_tab_and_slash_commands() {
    let scratch = Scratch::new();
    let mut screen = idle(&scratch);
    screen.press(KeyCode::BackTab).shows("ASK").keys("/mode plan\n").shows("PLAN");
    screen
        .keys("/rewnid\n")
        .shows("There is no /rewnid. Try /rewind")
        .shows("› /rewnid")
        .control('u');
    screen.keys("/usr/bin/env is missing\n");
    assert_eq!(
        screen.sent,
        [
            Op::SetMode(Mode::Ask),
            Op::SetMode(Mode::Plan),
            Op::Prompt("/usr/bin/env is missing".into())
        ]
    );
}

#[test]
fn editing_the_label_of_a_paste_unfolds_it() {
    let (scratch, pasted) = (Scratch::new(), "line\n".repeat(30));
    let mut screen = idle(&scratch);
    screen.paste(&pasted).control('a').press(KeyCode::Delete).keys("\n");
    screen.paste(&pasted).press(KeyCode::Left).keys("x\n");
    assert_eq!(screen.sent, [pasted.trim(), &format!("{pasted}x")].map(|it| Op::Prompt(it.into())));
}

#[test]
fn a_change_to_a_recalled_prompt_is_kept() {
    let scratch = Scratch::new();
    let mut screen = idle(&scratch);
    screen.keys("first").control('c').press(KeyCode::Up).keys(" and more");
    screen.press(KeyCode::Down).lacks("and more").press(KeyCode::Up).shows("› first and more");
}

#[test]
fn a_slash_command_can_be_recalled() {
    let scratch = Scratch::new();
    let mut screen = idle(&scratch);
    screen.keys("/attach notes.txt\n").lacks("/attach");
    screen.press(KeyCode::Up).shows("› /attach notes.txt");
}
