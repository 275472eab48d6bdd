//! A process on a real pseudo-terminal, with an emulator to read its screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use super::{HANG_TIMEOUT, eventually};

pub struct Pty {
    child: Child,
    /// `None` after a hang-up.
    master: Option<Arc<File>>,
    /// Kept open, so that the terminal's modes can be read after the child has gone.
    slave: File,
    output: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

impl Pty {
    pub fn start(mut command: Command, columns: u16, rows: u16) -> Self {
        let master = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let name = std::ffi::OsStr::from_bytes(name.as_bytes());
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
        termios::tcsetwinsize(
            &slave,
            Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();

        let end = || slave.try_clone().unwrap();
        command.stdin(end()).stdout(end()).stderr(end());
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: two system calls, which are safe between fork and exec.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();

        let output = Arc::new(Mutex::new((
            vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0),
            Vec::new(),
        )));
        let master = Arc::new(master);
        let (shared, reader) = (output.clone(), Arc::downgrade(&master));
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Some(master) = reader.upgrade() {
                let soon = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
                if poll(&mut [PollFd::new(&master, PollFlags::IN)], Some(&soon)) != Ok(1) {
                    continue;
                }
                let Ok(size @ 1..) = (&*master).read(&mut buffer) else { break };
                let (parser, raw) = &mut *shared.lock().unwrap();
                parser.process(&buffer[..size]);
                raw.extend(&buffer[..size]);
            }
        });
        Self { child, master: Some(master), slave, output }
    }

    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.master.as_deref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Types a message, and sends it once it shows.
    #[track_caller]
    pub fn say(&mut self, text: &str) -> &mut Self {
        self.send(text).wait_for(&format!("› {text}")).send("\r")
    }

    /// Waits for a review that shows `text`, lets its first moments pass, and presses `keys`.
    #[track_caller]
    pub fn answer(&mut self, text: &str, keys: &str) -> &mut Self {
        self.wait_for(text).wait_for("r reject");
        // The grace began before the review was drawn, so it is over after this.
        std::thread::sleep(belay::frontend::tui::GRACE);
        self.send(keys)
    }

    pub fn screen(&self) -> vt100::Screen {
        self.output.lock().unwrap().0.screen().clone()
    }

    /// Everything that the process has written.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap().1).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        let deadline = Instant::now() + HANG_TIMEOUT;
        while !self.screen().contents().contains(text) {
            assert!(Instant::now() < deadline, "no {text:?} on:\n{}", self.screen().contents());
            std::thread::sleep(Duration::from_millis(10));
        }
        self
    }

    /// Closes the terminal, as closing its window or losing an SSH link does, and waits for the process.
    #[track_caller]
    pub fn hang_up(&mut self) {
        self.master = None;
        self.exit_code();
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    /// `None` if a signal killed it.
    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the process to exit", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    /// Whether every mode is as a shell expects it.
    pub fn is_restored(&self) -> bool {
        let (screen, raw) = (self.screen(), self.raw());
        let cooked = LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        termios::tcgetattr(&self.slave).is_ok_and(|modes| modes.local_modes.contains(cooked))
            && !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
            && raw.matches("\x1b[?1004h").count() == raw.matches("\x1b[?1004l").count()
            && raw.matches("\x1b[>5u").count() == raw.matches("\x1b[<u").count()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
