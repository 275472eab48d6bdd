//! Dropping images on the terminal, which pastes their paths.

use std::path::PathBuf;
use std::time::Instant;

use belay::frontend::tui::{Effect, Msg};
use belay::protocol::{Op, Prompt};
use termina::event::{Event, KeyCode};

use crate::support::{Driver, Scratch, Screen};

const NAMES: [&str; 4] = ["a.png", "my shot (1).PNG", "it's.jpg", "снимок 9.41\u{202f}AM.png"];

fn with_images() -> (Scratch, Screen) {
    let scratch = Scratch::new().with("text.png", "no image").with("notes.txt", "");
    for name in NAMES {
        image::RgbImage::new(2, 2).save(scratch.path(name)).unwrap();
    }
    let mut screen = Screen::new(Driver::new(&scratch, vec![]), 100, 24);
    screen.offline = true;
    (scratch, screen)
}

fn prompt(text: &str, attachments: Vec<PathBuf>) -> Option<Op> {
    Some(Op::Prompt(Prompt { attachments, ..text.into() }))
}

#[test]
fn a_path_is_attached_in_each_form_that_terminals_give() {
    let (scratch, mut screen) = with_images();
    let forms: [(&str, &[usize]); 12] = [
        ("DIR/a.png", &[0]),
        ("DIR/a.png ", &[0]),
        ("'DIR/my shot (1).PNG' ", &[1]),
        ("\"DIR/my shot (1).PNG\"", &[1]),
        ("DIR/my\\ shot\\ \\(1\\).PNG ", &[1]),
        ("DIR/my shot (1).PNG", &[1]),
        ("'DIR/it'\\''s.jpg' ", &[2]),
        ("DIR/it's.jpg\n", &[2]),
        ("DIR/снимок\\ 9.41\u{202f}AM.png", &[3]),
        ("file://DIR/my%20shot%20(1).PNG\r\nfile://localhostDIR/a.png\r\n", &[1, 0]),
        ("DIR/a.png DIR/it\\'s.jpg ", &[0, 2]),
        ("DIR/a.png\nDIR/my shot (1).PNG", &[0, 1]),
    ];
    for (form, indices) in forms {
        let dropped = form.replace("DIR", scratch.project.to_str().unwrap());
        screen.keys("see ").paste(&dropped).shows("+ ").keys("this\n");
        let paths = indices.iter().map(|&index| scratch.path(NAMES[index])).collect();
        assert_eq!(screen.sent.pop(), prompt("see this", paths), "{form}");
    }
}

#[test]
fn any_other_paste_stays_text() {
    let (scratch, mut screen) = with_images();
    for form in [
        "a.png",
        "DIR/notes.txt",
        "DIR/gone.png",
        "DIR/text.png",
        "open DIR/a.png",
        "DIR/a.png DIR/notes.txt",
    ] {
        let pasted = form.replace("DIR", scratch.project.to_str().unwrap());
        screen.keys("see ").paste(&pasted).keys("\n");
        assert_eq!(screen.sent.pop(), prompt(&format!("see {pasted}"), vec![]));
    }
    screen.paste("/gone.png").shows("Not attached: there is no such file").control('c');
    let path = scratch.path("a.png").display().to_string();
    screen.keys("!file ").paste(&path).keys("\n");
    assert_eq!(screen.sent, [Op::Shell { command: format!("file {path}"), background: false }]);
}

#[test]
fn enter_waits_for_an_image_that_is_still_being_looked_for() {
    let (scratch, mut screen) = with_images();
    let path = scratch.path("a.png");
    screen.keys("see ");
    for input in [Event::Paste(path.display().to_string()), Event::Key(KeyCode::Enter.into())] {
        let effects = screen.workspace.update(Msg::Terminal(input), Instant::now());
        assert!(!effects.iter().any(|(_, effect)| matches!(effect, Effect::Send(_))));
    }
    assert_eq!(screen.wait(0).sent.pop(), prompt("see", vec![path]));
}
