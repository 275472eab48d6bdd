//! Starting a process, and waiting for its exit.
//!
//! A command leads a session of its own. The standard library can arrange that only by forking, which
//! copies Belay's page tables and then has it fault on each page that it writes. That takes longer the
//! larger the project is, and is most of what a quick command costs. So where `posix_spawn` can do all
//! that a command needs, [`without_fork`] calls it.

use std::io;
use std::process::ExitStatus;

use futures::FutureExt;
use futures::future::BoxFuture;
use rustix::process::Pid;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub use self::glibc::without_fork;

/// A process that has just started.
pub struct Child {
    pub pid: Pid,
    /// Waits for the process to exit.
    pub exit: BoxFuture<'static, io::Result<ExitStatus>>,
}

pub fn by_forking(mut command: tokio::process::Command) -> io::Result<Child> {
    let mut child = command.spawn()?;
    let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    let exit = async move { child.wait().await }.boxed();
    Ok(Child { pid: pid.ok_or(io::ErrorKind::NotFound)?, exit })
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn without_fork(_: &std::process::Command, _: std::os::fd::BorrowedFd) -> Option<Child> {
    None
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::{CString, OsStr, c_char, c_int};
    use std::os::fd::{AsRawFd, BorrowedFd};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;
    use std::{env, mem, ptr};

    use rustix::process::{PidfdFlags, WaitOptions, pidfd_open, waitpid};
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    use super::*;
    use crate::process::is_program;

    type AddChdir =
        unsafe extern "C" fn(*mut libc::posix_spawn_file_actions_t, *const c_char) -> c_int;

    /// Starts `command` in a new session, with no input and with both outputs on `output`. Of
    /// `command`, only the program, the arguments, the variables and the folder count.
    ///
    /// `None` if nothing was started. [`by_forking`] then either starts it, or says what is wrong.
    pub fn without_fork(command: &Command, output: BorrowedFd) -> Option<Child> {
        let text = |text: &OsStr| CString::new(text.as_bytes()).ok();
        let variable = |(name, value): (_, Option<_>)| text(&[name, value?].join(OsStr::new("=")));
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let words = Option::<Vec<_>>::from_iter(words.map(text))?;
        let variables = Option::<Vec<_>>::from_iter(command.get_envs().map(variable))?;
        let [argv, envp] = [&words, &variables].map(|texts| {
            Vec::from_iter(texts.iter().map(|it| it.as_ptr().cast_mut()).chain([ptr::null_mut()]))
        });
        let folder = text(command.get_current_dir()?.as_os_str())?;
        let program = text(locate(command)?.as_os_str())?;

        // SAFETY: the symbol, which glibc has since 2.29, is a function of this type, or else null.
        let add_chdir = unsafe {
            let name = c"posix_spawn_file_actions_addchdir_np";
            let symbol = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            mem::transmute::<*mut libc::c_void, Option<AddChdir>>(symbol)?
        };
        let (mut pid, output) = (0, output.as_raw_fd());
        // SAFETY: each structure is initialised before it is used, and every text and list ends with a
        // null and outlives the call.
        let has_started = unsafe {
            let (mut actions, mut attributes, mut signals) = mem::zeroed();
            let flags = libc::POSIX_SPAWN_SETSID | libc::POSIX_SPAWN_SETSIGDEF as libc::c_short;
            let null = c"/dev/null".as_ptr();
            let errors = [
                libc::posix_spawn_file_actions_init(&mut actions),
                libc::posix_spawn_file_actions_addopen(&mut actions, 0, null, libc::O_RDONLY, 0),
                libc::posix_spawn_file_actions_adddup2(&mut actions, output, 1),
                libc::posix_spawn_file_actions_adddup2(&mut actions, output, 2),
                add_chdir(&mut actions, folder.as_ptr()),
                // Belay ignores SIGPIPE, as every Rust program does. A command must not inherit that.
                libc::sigemptyset(&mut signals),
                libc::sigaddset(&mut signals, libc::SIGPIPE),
                libc::posix_spawnattr_init(&mut attributes),
                libc::posix_spawnattr_setsigdefault(&mut attributes, &signals),
                libc::posix_spawnattr_setflags(&mut attributes, flags),
            ];
            let (program, argv, envp) = (program.as_ptr(), argv.as_ptr(), envp.as_ptr());
            let has_started = errors.iter().all(|&error| error == 0)
                && libc::posix_spawn(&mut pid, program, &actions, &attributes, argv, envp) == 0;
            libc::posix_spawn_file_actions_destroy(&mut actions);
            has_started
        };
        let pid = Pid::from_raw(pid).filter(|_| has_started)?;
        Some(Child { pid, exit: exit_of(pid).boxed() })
    }

    /// The file that `execvp` would run. `posix_spawnp` would search Belay's `PATH`, not the command's.
    fn locate(command: &Command) -> Option<std::path::PathBuf> {
        let (program, folder) = (command.get_program(), command.get_current_dir()?);
        if program.as_bytes().contains(&b'/') {
            return Some(program.into());
        }
        let path = command.get_envs().find(|(name, _)| *name == "PATH")?.1?;
        env::split_paths(path).map(|it| it.join(program)).find(|it| is_program(&folder.join(it)))
    }

    async fn exit_of(pid: Pid) -> io::Result<ExitStatus> {
        let reap = move || {
            let waited = rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()))?;
            Ok(ExitStatus::from_raw(waited.ok_or(io::ErrorKind::NotFound)?.1.as_raw()))
        };
        let Ok(pidfd) = pidfd_open(pid, PidfdFlags::empty()) else {
            return tokio::task::spawn_blocking(reap).await?;
        };
        // SAFETY: the `AsyncFd` owns the descriptor, which therefore stays open and the same.
        let pidfd = unsafe { AsyncFd::register_with_interest(pidfd, Interest::READABLE) }?;
        _ = pidfd.readable().await?;
        reap()
    }
}
