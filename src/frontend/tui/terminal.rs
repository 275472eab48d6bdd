//! Taking over the terminal, and giving it back as it was on every way out.

use std::io::{self, BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::terminal::{self, BeginSynchronizedUpdate, EndSynchronizedUpdate};
use crossterm::{execute, queue};
use parking_lot::Mutex;
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::layout::Position;

use super::theme::approximate;

/// The alternate screen, cleared; bracketed paste; reports of focus; and keys such as Shift+Enter
/// where the terminal can tell them apart.
const ENTER: &str = "\x1b[?1049h\x1b[2J\x1b[?2004h\x1b[?1004h\x1b[>1u";
const LEAVE: &str = "\x1b[?2026l\x1b[<u\x1b[?1004l\x1b[?2004l\x1b[0m\x1b[?25h\x1b[?1049l";
/// Buttons, the wheel and dragging, but no other motion.
const TAKE_MOUSE: &str = "\x1b[?1002h\x1b[?1006h";
const RELEASE_MOUSE: &str = "\x1b[?1006l\x1b[?1002l";

static ENTERED: AtomicBool = AtomicBool::new(false);
/// A panic on another thread, which is printed once there is a screen to print it on.
static LATE_PANIC: Mutex<Option<String>> = Mutex::new(None);

type Screen = ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>;

/// The full screen, until it is dropped.
pub struct Terminal {
    /// Its own `drop` panics once the terminal has been closed, and does nothing that ours does not.
    screen: ManuallyDrop<Screen>,
    true_colour: bool,
    has_mouse: bool,
}

impl Terminal {
    pub fn enter() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(restore_on_panic);
        let true_colour =
            std::env::var("COLORTERM").is_ok_and(|v| v == "truecolor" || v == "24bit");
        let terminal =
            Self { screen: ManuallyDrop::new(blank_screen()?), true_colour, has_mouse: false };
        enter()?;
        Ok(terminal)
    }

    /// Gives the terminal back for as long as `work` takes.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        leave();
        let result = work();
        enter()?;
        self.set_mouse(self.has_mouse)?;
        self.redraw().map(|()| result)
    }

    pub fn set_mouse(&mut self, taken: bool) -> io::Result<()> {
        self.has_mouse = taken;
        tell(if taken { TAKE_MOUSE } else { RELEASE_MOUSE })
    }

    /// Makes the next frame draw every cell.
    pub fn redraw(&mut self) -> io::Result<()> {
        *self.screen = blank_screen()?;
        execute!(io::stdout(), terminal::Clear(terminal::ClearType::All))
    }

    /// Sends the cells that changed, as one update. `view` gives the cursor's place.
    pub fn draw(&mut self, view: impl FnOnce(&mut Buffer) -> Option<Position>) -> io::Result<()> {
        queue!(self.screen.backend_mut(), BeginSynchronizedUpdate)?;
        self.screen.draw(|frame| {
            if let Some(cursor) = view(frame.buffer_mut()) {
                frame.set_cursor_position(cursor);
            }
            for cell in frame.buffer_mut().content.iter_mut().filter(|_| !self.true_colour) {
                (cell.fg, cell.bg) = (approximate(cell.fg), approximate(cell.bg));
            }
        })?;
        execute!(self.screen.backend_mut(), EndSynchronizedUpdate)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.screen.backend_mut().flush();
        leave();
        if let Some(panic) = LATE_PANIC.lock().take() {
            _ = writeln!(io::stderr(), "{panic}");
        }
    }
}

fn blank_screen() -> io::Result<Screen> {
    ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(64 << 10, io::stdout())))
}

fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    ENTERED.store(true, Ordering::SeqCst);
    tell(ENTER)
}

/// Writes a control sequence of Belay's own.
pub fn tell(sequence: &str) -> io::Result<()> {
    io::stdout().write_all(sequence.as_bytes())?;
    io::stdout().flush()
}

fn leave() {
    if ENTERED.swap(false, Ordering::SeqCst) {
        _ = tell(&[RELEASE_MOUSE, LEAVE].concat());
        _ = terminal::disable_raw_mode();
    }
}

fn restore_on_panic() {
    let (report, owner) = (std::panic::take_hook(), std::thread::current().id());
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().id() != owner && ENTERED.load(Ordering::SeqCst) {
            *LATE_PANIC.lock() = Some(panic.to_string());
        } else {
            leave();
            report(panic);
        }
    }));
}
