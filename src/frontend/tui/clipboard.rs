//! Copying to and pasting from the system's clipboard. [`copy`] and [`paste`] block, so call them
//! off the UI thread.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use arboard::Clipboard;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::RgbaImage;
use parking_lot::Mutex;

use crate::project::attachment;
use crate::protocol::Image;

/// The handle is never dropped, because under X11 copied text vanishes with its owner.
static CLIPBOARD: Mutex<Option<Clipboard>> = Mutex::new(None);

/// Where copied text is known to have arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Copied {
    Clipboard,
    Tmux,
    Nowhere,
}

/// The content of the clipboard.
#[derive(Debug)]
pub enum Pasted {
    Text(String),
    Image(Image),
}

fn with_clipboard<T>(work: impl FnOnce(&mut Clipboard) -> Result<T>) -> Result<T> {
    let mut slot = CLIPBOARD.lock();
    let clipboard = slot.take().map_or_else(Clipboard::new, Ok).ok();
    work(slot.insert(clipboard.context("there is no clipboard here. /attach takes a file")?))
}

/// Copies `text` to the system's clipboard, or failing that to tmux's buffer.
pub fn copy(text: &str) -> Copied {
    // Over SSH, this machine's clipboard is not the user's.
    let is_local = std::env::var_os("SSH_CONNECTION").is_none();
    if is_local && with_clipboard(|clipboard| Ok(clipboard.set_text(text)?)).is_ok() {
        Copied::Clipboard
    } else if std::env::var_os("TMUX").is_some() && load_tmux_buffer(text).is_ok() {
        Copied::Tmux
    } else {
        Copied::Nowhere
    }
}

fn load_tmux_buffer(text: &str) -> Result<()> {
    let mut tmux = Command::new("tmux");
    tmux.args(["load-buffer", "-w", "-"]).stdout(Stdio::null()).stderr(Stdio::null());
    let mut tmux = tmux.stdin(Stdio::piped()).spawn()?;
    let written = tmux.stdin.take().context("no input")?.write_all(text.as_bytes());
    ensure!(tmux.wait()?.success(), "tmux refused");
    Ok(written?)
}

/// Returns the control sequence that asks the terminal to copy `text`. The terminal does not report
/// whether it did.
pub fn osc52(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))
}

/// Returns the clipboard's image if it has one, and otherwise its text.
pub fn paste() -> Result<Pasted> {
    with_clipboard(|clipboard| {
        let Ok(image) = clipboard.get_image() else {
            return clipboard.get_text().ok().map(Pasted::Text).context("the clipboard is empty");
        };
        let (width, height) = (image.width.try_into()?, image.height.try_into()?);
        let pixels = RgbaImage::from_raw(width, height, image.bytes.into_owned());
        let pixels = pixels.context("the picture on the clipboard is damaged")?;
        attachment::fit_pixels(pixels).map(Pasted::Image)
    })
}
