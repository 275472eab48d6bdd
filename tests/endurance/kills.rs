//! SIGKILL at random moments of a run. `BELAY_KILLS` sets how many, and `BELAY_SEED` picks other moments.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::time::Duration;

use super::{assert_nothing_is_lost, project, steps};
use crate::support::{Run, Scratch, Server, eventually};

/// A moment of a run: a while after it has printed so many lines. Counting lines finds the same step on
/// a slow machine as on a fast one, and the delay reaches into that step.
#[derive(Debug, Clone, Copy)]
struct Moment {
    lines: usize,
    delay: Duration,
}

#[test]
fn after_any_kill_the_conversation_resumes_and_every_finished_step_rewinds() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let mut rng = fastrand::Rng::with_seed(number("BELAY_SEED").unwrap_or(0));
    let length =
        run_until(Moment { lines: usize::MAX, delay: Duration::ZERO }).exits(0).lines().len();
    // How many kills came after each number of results.
    let mut spread = [0; 7];
    while spread.iter().sum::<u64>() < number("BELAY_KILLS").unwrap_or(12) {
        // The parts of a step take from microseconds to tens of milliseconds.
        let delay = Duration::from_micros(2f64.powf(rng.f64() * 15.0) as u64);
        let run = run_until(Moment { lines: rng.usize(..length), delay });
        if run.code != 0 {
            spread[run.events("tool_result").len()] += 1;
        }
    }
    println!("{spread:?}");
}

/// Kills a run at `moment`, unless it has ended by then, and checks what is left.
fn run_until(moment: Moment) -> Run {
    println!("{moment:?}");
    let (scratch, server) = (project(Scratch::new()), Server::start(steps()));
    let mut command = scratch.belay_on(&server, &["agent", "Go", "--yes", "--json"]);
    let mut belay = command.stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, mut stdout) = (BufReader::new(belay.stdout.take().unwrap()), Vec::new());
    if (0..moment.lines).all(|_| output.read_until(b'\n', &mut stdout).unwrap() > 0) {
        std::thread::sleep(moment.delay);
        belay.kill().unwrap();
    }
    output.read_to_end(&mut stdout).unwrap();
    stdout.truncate(stdout.iter().rposition(|&byte| byte == b'\n').unwrap_or_default());
    let run = Run::from(std::process::Output {
        status: belay.wait().unwrap(),
        stdout,
        stderr: Vec::new(),
    });
    eventually("its commands to end", || !scratch.is_in_use());
    assert_nothing_is_lost(&scratch, &run.lines());
    run
}
