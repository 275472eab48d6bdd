//! Windows and hosts are killed at random moments of real work. `BELAY_KILLS` sets how many kills there
//! are, and `BELAY_SEED` picks other ones.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Signal;

use crate::host::{assert_nothing_is_left, in_background, signal_host};
use crate::support::call::run;
use crate::support::{Pty, Scratch, Server, Turn, assert_has};

const KILLS_PER_CONVERSATION: u64 = 5;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kill {
    HangUp,
    Window,
    Host,
    Both,
    /// The host gets SIGTERM.
    Stop,
}

#[test]
fn nothing_shown_is_lost_no_call_runs_twice_and_nothing_is_left() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let mut rng = Rng::with_seed(number("BELAY_SEED").unwrap_or(0));
    let conversations = number("BELAY_KILLS").unwrap_or(15).div_ceil(KILLS_PER_CONVERSATION);
    let counts = (0..conversations).map(|_| one_conversation(&mut rng.fork()));
    let (shown, calls) = counts.fold((0, 0), |sum, next| (sum.0 + next.0, sum.1 + next.1));
    println!("{shown} words were shown, and {calls} calls ran");
    assert!(shown > 0);
}

/// The model's reply number `n`. Each word that it or its command says is unique, and ends in `!`.
fn reply(n: usize) -> Turn {
    let words = format!("w{n}a! w{n}b! w{n}c! ");
    let command = format!("echo {n} >> ran; printf 'w%so! ' {n}; sleep 0.15");
    let turn = match n % 6 {
        2 => in_background(&format!("echo {n} >> ran; timeout 600 sleep 600")),
        5 => Turn::text(""),
        _ => run(&command),
    };
    turn.with_text(words).with_delay(Duration::from_millis(15))
}

fn words_on(screen: &str) -> impl Iterator<Item = String> {
    let is_one = |word: &&str| word.starts_with('w') && word.ends_with('!') && !word.contains('%');
    screen.split(|c: char| c.is_whitespace() || c == '│').filter(is_one).map(String::from)
}

/// Returns how many words were shown, and how many calls ran.
fn one_conversation(rng: &mut Rng) -> (usize, usize) {
    let (scratch, server) =
        (Scratch::new().with("ran", ""), Server::start((0..300).map(reply).collect()));
    let approval = if rng.bool() { "yolo" } else { "always" };
    let (mut shown, mut resume) = (BTreeSet::new(), &[][..]);
    for _ in 0..KILLS_PER_CONVERSATION {
        let kill =
            *rng.choice(&[Kill::HangUp, Kill::Window, Kill::Host, Kill::Both, Kill::Stop]).unwrap();
        let delay = Duration::from_millis(rng.u64(..900));
        println!("{approval}: {kill:?} after {delay:?}");
        let flags = [&["Go on", "--no-plan", "--approval", approval], resume].concat();
        let mut window = Pty::start(scratch.belay_on(&server, &flags), 100, 150);
        window.wait_for("› Go on");
        resume = &["--resume", "latest"];

        let deadline = Instant::now() + delay;
        while Instant::now() < deadline {
            if window.screen().contents().contains("r reject") {
                window.send("a\r");
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let host = scratch.live().pop().unwrap();
        match kill {
            Kill::HangUp => window.hang_up(),
            Kill::Window => window.signal(Signal::KILL),
            Kill::Host | Kill::Both => signal_host(&host, Signal::KILL),
            Kill::Stop => signal_host(&host, Signal::TERM),
        }
        match kill {
            Kill::Host => _ = window.wait_for("process was killed"),
            Kill::Stop => _ = window.exit_code(),
            _ => {}
        }
        shown.extend(words_on(&window.screen().contents()));
        drop(window);
        if !matches!(kill, Kill::HangUp | Kill::Window) {
            assert_nothing_is_left(&scratch);
        }
    }

    scratch.run(&["stop", "--all"]).exits(0);
    let mut window = Pty::start(scratch.belay_on(&server, resume), 100, 150);
    window.wait_for("› Go on");
    let stored = scratch.run(&["conversations", "show", "--json"]).exits(0).stdout;
    shown.iter().for_each(|word| assert_has(&stored, word));
    window.hang_up();
    assert_nothing_is_left(&scratch);
    assert_eq!(server.rejections(), [""; 0]);
    let ran = scratch.read("ran");
    assert_eq!(BTreeSet::from_iter(ran.lines()).len(), ran.lines().count(), "{ran}");
    (shown.len(), ran.lines().count())
}
