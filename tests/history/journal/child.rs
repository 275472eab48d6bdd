//! Running part of a test in a process of its own: the test binary again, with that one test.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use belay::history::journal::Limits;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::fixture::{Fixture, chmod, isolated};

const BASE: &str = "JOURNAL_TEST_BASE";

/// In the child, the parent's project.
pub fn fixture() -> Option<Fixture> {
    env::var_os(BASE).map(|base| Fixture::at(&PathBuf::from(base), Limits::default()))
}

/// The command that runs `test`, named from this module's parent on, as a child.
pub fn command(parent: &Fixture, test: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    isolated(&mut command, &parent.base).env(BASE, &parent.base);
    command.args(["--exact", &format!("history::journal::{test}")]);
    command
}

pub fn passes(command: &mut Command) {
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
}

/// Runs `test` in a child, as a user whom permissions bind. `true` in that child, which goes on with
/// the test, and `false` in the parent once it has passed.
pub fn is_ordinary_user(test: &str) -> bool {
    const NOBODY: u32 = 65534;
    let Some(base) = env::var_os(BASE) else {
        passes(&mut command(&Fixture::new(""), test));
        return false;
    };
    if rustix::process::geteuid().is_root() {
        chmod(base.as_ref(), 0o755);
        // SAFETY: takes no pointer, and this process runs no other test.
        assert_eq!(unsafe { libc::setuid(NOBODY) }, 0);
    }
    true
}

/// While `work` runs, no file of this process can grow past `room`, as on a disk that is full. For a child only.
pub fn with_room<T>(room: u64, work: impl FnOnce() -> T) -> T {
    // SAFETY: installs no handler, and this process runs no other test.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let usual = getrlimit(Resource::Fsize);
    setrlimit(Resource::Fsize, Rlimit { current: Some(room), ..usual }).unwrap();
    let result = work();
    setrlimit(Resource::Fsize, usual).unwrap();
    result
}
