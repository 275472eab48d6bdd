//! Random keys, clicks, sizes and events.

use belay::protocol::{Answer, Op, RequestId};
use fastrand::Rng;
use termina::event::{KeyCode, Modifiers, MouseButton, MouseEventKind};

use super::random::{event, text};
use crate::support::{Driver, Scratch, Screen, numbered_lines};

pub fn key(rng: &mut Rng) -> (Modifiers, KeyCode) {
    use KeyCode::*;
    let named = [
        Enter,
        Enter,
        Escape,
        Escape,
        Tab,
        Tab,
        Tab,
        BackTab,
        Backspace,
        Up,
        Down,
        Left,
        Right,
        PageUp,
        End,
        Function(1),
    ];
    let letter =
        |rng: &mut Rng, of: &str| Char(rng.choice(of.chars().collect::<Vec<_>>()).unwrap());
    match rng.u8(..10) {
        0 => (Modifiers::CONTROL, letter(rng, "ptsrcouwvy_j")),
        1 => (Modifiers::ALT, letter(rng, "1234zca")),
        2..6 => (Modifiers::NONE, rng.choice(named).unwrap()),
        _ => (Modifiers::NONE, letter(rng, "aArRsecnNvyiqz+-/@!jkgG 漢")),
    }
}

#[test]
fn nothing_panics_and_only_its_own_keys_answer_a_review() {
    let scratch = Scratch::new()
        .with("src/漢.rs", text(&mut Rng::with_seed(1)))
        .with("a", numbered_lines(99));
    let mut answers = 0;
    for seed in 0..8 {
        let (mut rng, mut screen) =
            (Rng::with_seed(seed), Screen::new(Driver::new(&scratch, vec![]), 120, 24));
        screen.keys("!seq 99; sleep 600 &\n").settle().wait_for("Processes 1").offline = true;
        let mut pressed = None;
        for step in 1..600 {
            screen.sent.clear();
            let (area, before) = (screen.buffer.area, pressed);
            let place = |rng: &mut Rng| (rng.u16(..=area.width), rng.u16(..=area.height));
            match rng.u8(..20) {
                0 if rng.bool() => screen.resize(rng.u16(1..40), rng.u16(1..14)),
                0 | 1 => screen.resize(rng.u16(30..150), rng.u16(10..30)),
                2..5 | 19 => screen.event(event(&mut rng, RequestId(step), &scratch.path("a"))),
                5 => screen.paste(&text(&mut rng)),
                6 => screen.wait(rng.u64(..1500)),
                7 => screen.drag(place(&mut rng), place(&mut rng)),
                8 => {
                    let at = place(&mut rng);
                    screen.drag(at, at)
                }
                9 => {
                    let kinds = [
                        MouseEventKind::ScrollUp,
                        MouseEventKind::ScrollDown,
                        MouseEventKind::Down(MouseButton::Left),
                        MouseEventKind::Drag(MouseButton::Left),
                    ];
                    screen.mouse(rng.choice(kinds).unwrap(), place(&mut rng))
                }
                _ => {
                    let (modifiers, code) = key(&mut rng);
                    pressed = Some((modifiers, code));
                    screen.press_with(modifiers, code).wait(if rng.bool() { 600 } else { 0 })
                }
            };
            if screen.sent.iter().any(|op| matches!(op, Op::Answer(RequestId(1..), _))) {
                let answers_alone = |key| {
                    matches!(key, Some((Modifiers::NONE, KeyCode::Char('a' | 'A' | 'r' | 's'))))
                };
                // Enter only confirms such a key, or sends the reason for a rejection.
                let is_enter = matches!(pressed, Some((_, KeyCode::Enter)));
                let rejects = matches!(screen.sent[0], Op::Answer(_, Answer::Reject { .. }));
                let by_its_key =
                    answers_alone(pressed) || answers_alone(before) || (is_enter && rejects);
                assert!(by_its_key, "seed {seed}, step {step}: {pressed:?}");
                answers += 1;
            }
        }
    }
    assert!(answers > 0);
}
