//! Running part of a test in a process of its own: the test binary again, with that one test.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use belay::journal::Limits;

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
    command.args(["--exact", &format!("journal::{test}")]);
    command
}

pub fn passes(command: &mut Command) {
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
}

/// Goes on as a user whom permissions bind, in a project of that user's. For a child only.
pub fn unprivileged(parents: Fixture) -> Fixture {
    const NOBODY: u32 = 65534;
    let base = parents.base.join("unprivileged");
    std::fs::create_dir(&base).unwrap();
    if rustix::process::geteuid().is_root() {
        chmod(&parents.base, 0o755);
        std::os::unix::fs::chown(&base, Some(NOBODY), None).unwrap();
        // SAFETY: takes no pointer, and this process runs no other test.
        assert_eq!(unsafe { libc::setuid(NOBODY) }, 0);
    }
    std::fs::create_dir(base.join("project")).unwrap();
    Fixture::at(&base, Limits::default())
}
