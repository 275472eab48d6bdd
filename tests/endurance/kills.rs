//! SIGKILL at random moments of a run. `BELAY_KILLS` sets how many; `BELAY_SEED` repeats them.

use std::process::Stdio;
use std::time::{Duration, Instant};

use super::{assert_nothing_is_lost, project, steps};
use crate::support::{Run, Scratch, Server, eventually};

#[test]
fn after_any_kill_the_conversation_resumes_and_every_finished_step_rewinds() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let mut rng = number("BELAY_SEED").map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
    println!("BELAY_SEED={}", rng.get_seed());
    // How many kills came after each number of results.
    let mut spread = [0; 7];
    let mut length = attempt(Duration::MAX).0;
    while spread.iter().sum::<u64>() < number("BELAY_KILLS").unwrap_or(12) {
        match attempt(length.mul_f64(rng.f64())) {
            (_, Some(results)) => spread[results] += 1,
            (whole, None) => length = whole,
        }
    }
    println!("{spread:?}");
}

/// Gives how long the run lasted and, if the kill came in time, how many results it had shown.
fn attempt(kill_after: Duration) -> (Duration, Option<usize>) {
    let (scratch, server) = (project(Scratch::new()), Server::start(steps()));
    let mut command = scratch.belay_on(&server, &["agent", "Go", "--yes", "--json"]);
    let (mut belay, started) = (command.stdout(Stdio::piped()).spawn().unwrap(), Instant::now());
    while started.elapsed() < kill_after && belay.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(100));
    }
    belay.kill().unwrap();
    let (lasted, mut run) = (started.elapsed(), Run::from(belay.wait_with_output().unwrap()));
    eventually("its commands to end", || !is_in_use(&scratch));
    run.stdout.truncate(run.stdout.rfind('\n').unwrap_or_default());
    assert_nothing_is_lost(&scratch, &run.lines());
    (lasted, (run.code != 0).then(|| run.events("tool_result").len()))
}

/// Whether any process has the project as its working folder, where `/proc` tells.
fn is_in_use(scratch: &Scratch) -> bool {
    let mut processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.any(|it| it.path().join("cwd").read_link().is_ok_and(|cwd| cwd == scratch.project))
}
