//! Taking over the terminal, and restoring it on every way out, including a panic.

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

/// Saves the title, switches to a cleared alternate screen, and turns on bracketed paste, reports of focus, and the
/// keyboard protocol that tells keys such as Shift+Enter apart, and names a key in the US layout too.
const ENTER: &str = "\x1b[22;0t\x1b[?1049h\x1b[2J\x1b[?2004h\x1b[?1004h\x1b[>5u";
/// Ends any synchronised update, undoes [`ENTER`], resets the style and shows the cursor.
const LEAVE: &str = "\x1b[?2026l\x1b[<u\x1b[?1004l\x1b[?2004l\x1b[0m\x1b[?25h\x1b[?1049l\x1b[23;0t";
/// Turns on reports of buttons, the wheel and dragging, but of no other motion.
const CAPTURE_MOUSE: &str = "\x1b[?1002h\x1b[?1006h";
const RELEASE_MOUSE: &str = "\x1b[?1006l\x1b[?1002l";

/// Whether the terminal is taken over. The panic hook needs to know this without a [`Terminal`].
static ENTERED: AtomicBool = AtomicBool::new(false);
/// The message of a panic on another thread. It is printed after the alternate screen is left,
/// where it would otherwise vanish.
static DEFERRED_PANIC: Mutex<Option<String>> = Mutex::new(None);

type Screen = ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>;

/// The terminal in raw mode on the alternate screen. Dropping this restores the terminal.
pub struct Terminal {
    /// Ratatui's `drop` is skipped: it panics if the terminal has been closed, and [`LEAVE`] does
    /// its work.
    screen: ManuallyDrop<Screen>,
    true_colour: bool,
    has_mouse: bool,
    title: String,
}

impl Terminal {
    pub fn enter() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(restore_on_panic);
        let true_colour =
            std::env::var("COLORTERM").is_ok_and(|v| v == "truecolor" || v == "24bit");
        let terminal = Self {
            screen: ManuallyDrop::new(blank_screen()?),
            true_colour,
            has_mouse: false,
            title: String::new(),
        };
        enter()?;
        Ok(terminal)
    }

    /// Restores the terminal while `work` runs, so that another program can use it.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        leave();
        let result = work();
        enter()?;
        self.set_mouse(self.has_mouse)?;
        self.set_title(self.title.clone())?;
        self.redraw().map(|()| result)
    }

    pub fn set_mouse(&mut self, taken: bool) -> io::Result<()> {
        self.has_mouse = taken;
        tell(if taken { CAPTURE_MOUSE } else { RELEASE_MOUSE })
    }

    /// `title` must be free of control characters.
    pub fn set_title(&mut self, title: String) -> io::Result<()> {
        self.title = title;
        tell(&format!("\x1b]2;{}\x07", self.title))
    }

    /// Makes the next frame draw every cell.
    pub fn redraw(&mut self) -> io::Result<()> {
        *self.screen = blank_screen()?;
        execute!(io::stdout(), terminal::Clear(terminal::ClearType::All))
    }

    /// Draws a frame, and sends the cells that changed as one update. `view` fills the buffer and
    /// returns where to show the cursor.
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
        if let Some(panic) = DEFERRED_PANIC.lock().take() {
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

/// Writes a control sequence to the terminal at once. The sequence is not escaped, so it must be
/// Belay's own.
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

/// Installs a panic hook that restores the terminal before the message is printed. A panic on
/// another thread leaves the screen up, and its message is deferred.
fn restore_on_panic() {
    let (report, owner) = (std::panic::take_hook(), std::thread::current().id());
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().id() != owner && ENTERED.load(Ordering::SeqCst) {
            *DEFERRED_PANIC.lock() = Some(panic.to_string());
        } else {
            leave();
            report(panic);
        }
    }));
}
