//! The decoder, with reads at times that the tests choose.

use std::time::{Duration, Instant};

use termina::Event;
use termina::event::{KeyCode, KeyEvent, Modifiers, MouseEventKind};

use super::decoder::{Decoder, Silence};
use super::{BUFFER, Input};
use crate::frontend::tui::composer::MAX_PASTE;

const WHEEL: &str = "\x1b[<64;20;5M";
const STATUS: &str = "\x1b[0n";

/// A decoder at the end of a link.
struct Link {
    decoder: Decoder,
    now: Instant,
    questions: usize,
}

impl Link {
    fn new() -> Self {
        Self { decoder: Decoder::default(), now: Instant::now(), questions: 0 }
    }

    /// A link whose terminal has reported its status once.
    fn answering() -> Self {
        Self::new().read(STATUS)
    }

    fn read(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.decoder.push(bytes.as_ref(), self.now);
        self
    }

    fn wait(mut self, milliseconds: u64) -> Self {
        self.now += Duration::from_millis(milliseconds);
        while self.decoder.deadline().is_some_and(|deadline| deadline <= self.now) {
            self.questions += usize::from(self.decoder.expire() == Silence::Ask);
        }
        self
    }

    fn events(&self) -> Vec<Event> {
        self.decoder.inputs.iter().map(|input| input.event.clone()).collect()
    }
}

fn decode(reads: &[&[u8]]) -> Vec<Event> {
    reads.iter().fold(Link::new(), Link::read).wait(5000).events()
}

fn key(code: KeyCode) -> Event {
    Event::Key(code.into())
}

fn chord(modifiers: Modifiers, letter: char) -> Event {
    Event::Key(KeyEvent::new(KeyCode::Char(letter), modifiers))
}

fn paste(text: &str) -> Event {
    Event::Paste(text.to_owned())
}

#[test]
fn input_gives_the_same_events_wherever_it_is_split() {
    const INPUTS: [&str; 24] = [
        "a",
        "[",
        "ф",
        "漢",
        "🦀",
        "\x03",
        "\x7f",
        WHEEL,
        "\x1b[<0;1;1m",
        "\x1b[M !!",
        "\x1b[A",
        "\x1bOP",
        "\x1b[[A",
        "\x1b[1;5C",
        "\x1b[6~",
        "\x1b[I",
        "\x1b[13;2u",
        "\x1b[27u",
        "\x1b[1089::99;5u",
        "\x1b[27;5;106~",
        "\x1b]11;rgb:ffff/ffff/ffff\x1b\\",
        "\x1b]11;rgb:0000/0000/0000\x07",
        "\x1b[200~\x1b[201~",
        "\x1b[200~é\r\x1b[1mb\x1b[106;5uc\x1b[M\x1b[201~",
    ];
    for seed in 0..3000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let is_slow = rng.bool();
        // Nothing tells Alt with a letter from Esc and that letter, but the time between them.
        let alts: &[&str] = if is_slow { &[] } else { &["\x1bb", "\x1bф", "\x1bP", "\x1b\r"] };
        let all = [&INPUTS, alts].concat();
        let inputs: Vec<_> = (0..rng.usize(1..12)).map(|_| all[rng.usize(..all.len())]).collect();
        let alone = |input: &&str| match Vec::from(Link::new().read(input).decoder.inputs) {
            one if one.len() == 1 => one,
            other => panic!("{input:?} gives {other:?}"),
        };
        let expected: Vec<Input> = inputs.iter().flat_map(alone).collect();

        let (bytes, odds) = (inputs.concat().into_bytes(), rng.u8(1..8));
        let mut link = if is_slow { Link::answering() } else { Link::new() };
        // A read that begins with a line break and goes on is a paste without brackets.
        let reads: Vec<_> = bytes.chunk_by(|&a, _| a != b'\r' && rng.u8(..odds) > 0).collect();
        for read in reads {
            link = link.read(read).wait(rng.u64(..if is_slow { 1900 } else { 25 }));
        }
        assert_eq!(link.decoder.inputs, expected, "seed {seed}: {inputs:?}");
    }
}

#[test]
fn a_wheel_event_with_a_gap_after_its_escape_is_a_scroll() {
    let events = Link::new().read("\x1b").wait(5).read("[<64;20;5M").events();
    assert!(matches!(events[..], [Event::Mouse(it)] if it.kind == MouseEventKind::ScrollUp));
}

#[test]
fn a_lone_escape_is_the_key_within_a_tenth_of_a_second() {
    let escape = [key(KeyCode::Escape)];
    assert_eq!(Link::new().read("\x1b").wait(99).events(), escape);
    assert_eq!(Link::new().read("\x1b[27u").events(), escape);

    let rolled = Link::new().read("\x1b").wait(40).read("d").events();
    assert_eq!(rolled, [KeyCode::Escape, KeyCode::Char('d')].map(key));

    let asking = || Link::answering().read("\x1b").wait(99);
    assert_eq!((asking().questions, asking().events()), (1, vec![]));
    assert_eq!(asking().read(STATUS).events(), escape);
    assert_eq!(asking().wait(2000).events(), escape);
    let typed_on = asking().read("j").read(STATUS).events();
    assert_eq!(typed_on, [KeyCode::Escape, KeyCode::Char('j')].map(key));
}

#[test]
fn the_rest_of_a_sequence_is_no_text_however_late_but_typing_is() {
    let after_escape = |rest: &str| Link::new().read("\x1b").wait(500).read(rest).events();
    for rest in ["[<64;20;5M", "[A", "OP", "[1;5Cx", "[200~a\rb\x1b[201~", "]11;rgb:00/00/00\x07"] {
        assert_eq!(after_escape(rest)[1..], decode(&[format!("\x1b{rest}").as_bytes()]));
    }
    for typed in ["[", "O", "[Done]", "[x]", "Open", "ciw", "[1] a"] {
        assert_eq!(after_escape(typed)[1..], decode(&[typed.as_bytes()]), "{typed}");
    }
}

#[test]
fn alt_with_a_letter_that_opens_a_sequence_swallows_nothing() {
    for letter in [']', 'O', 'P'] {
        let events = decode(&[format!("\x1b{letter}").as_bytes(), b"x"]);
        assert_eq!(events, [chord(Modifiers::ALT, letter), key(KeyCode::Char('x'))]);
    }
    assert_eq!(decode(&[b"\x1b["]), [chord(Modifiers::ALT, '[')]);
    assert_eq!(decode(&[b"\x1b[<64;2", b"\x03"]), [chord(Modifiers::CONTROL, 'c')]);
    assert_eq!(decode(&[b"\xd1", b"x\x1b[?1;2$z\xffy"]), ['x', 'y'].map(KeyCode::Char).map(key));
}

#[test]
fn a_chord_comes_with_its_key_in_the_us_layout() {
    let input = Link::new().read("\x1b[1089::99;5u").decoder.inputs.pop_front();
    assert_eq!(input, Some(Input { event: chord(Modifiers::CONTROL, 'с'), base: Some('c') }));
    assert_eq!(decode(&[b"\x1b[27;5;99~"]), [chord(Modifiers::CONTROL, 'c')]);
}

#[test]
fn keys_that_tmux_has_encoded_in_a_paste_are_characters_again() {
    for (sent, meant) in [
        ("one\x1b[106;5utwo\x1b[106;5uthree", "one\ntwo\nthree"),
        ("a\x1b[27;5;106~b\x1b[27;5;105~c", "a\nb\tc"),
        ("a\x1b[109;5u\x1b[106;5ub\x1b[105;5uc", "a\r\nb\tc"),
        ("a\x1b[13ub\x1b[9;1uc\x1b[10ud\x1b[27;1;13~", "a\rb\tc\nd\r"),
        ("\x1b[97;2u\x1b[27;2;66~\x1b[1092u", "ABф"),
        ("\x1b[31mred\x1b[0m [106;5u", "\x1b[31mred\x1b[0m [106;5u"),
    ] {
        assert_eq!(decode(&[format!("\x1b[200~{sent}\x1b[201~").as_bytes()]), [paste(meant)]);
    }
}

#[test]
fn of_a_paste_over_the_limit_just_enough_is_kept_to_refuse_it() {
    let filler = [&[b'x'; BUFFER][..]; 2 * MAX_PASTE / BUFFER];
    let events = decode(&[&[&b"\x1b[200~"[..]], &filler[..], &[b"\x1b[2", b"01~k"]].concat());
    let [Event::Paste(kept), Event::Key(_)] = &events[..] else { panic!("no paste and key") };
    assert!((MAX_PASTE + 1..MAX_PASTE + 4 * BUFFER).contains(&kept.len()));
}

#[test]
fn two_escapes_in_one_read_are_two_keys() {
    assert_eq!(decode(&[b"\x1b\x1b"]), [KeyCode::Escape; 2].map(key));
}

#[test]
fn lines_are_a_paste_with_or_without_brackets_but_one_line_is_typed() {
    assert_eq!(decode(&[b"a\rb\r", b"c\r"]), [paste("a\rb\r"), paste("c\r")]);
    assert_eq!(decode(&[b"a\rb\xd1", b"\x84"]), [paste("a\rb"), paste("ф")]);
    assert_eq!(decode(&[b"\x1b[200~a", b"\rb\rc", b"\x1b[201~"]), [paste("a\rb\rc")]);
    let two = decode(&[b"\x1b[200~a\x1b[201~\x1b[200~b", b"c\rd", b"\re\x1b[201~"]);
    assert_eq!(two, [paste("a"), paste("bc\rd\re")]);
    assert_eq!(decode(&[b"a\r"]).last(), Some(&key(KeyCode::Enter)));
}
