//! Starting Belay's own program again.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// A command for the program that this process runs.
pub fn own_program() -> io::Result<Command> {
    let program = std::env::current_exe()?;
    // After an update, Linux can still start the version that this process runs.
    let mut command =
        Command::new(if program.exists() { &program } else { Path::new("/proc/self/exe") });
    command.arg0(&program);
    Ok(command)
}
