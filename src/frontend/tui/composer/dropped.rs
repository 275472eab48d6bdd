//! Images that are dropped on the terminal, which pastes their paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::ensure;
use image::ImageFormat;

use crate::frontend::tui::effect::{Cx, Task};
use crate::project::attachment;

/// No paste that is longer than this is a list of paths.
const MAX_BYTES: usize = 4 << 10;

/// A paste that names only images. It stands in the draft as text until the files have been found.
#[derive(Debug)]
pub struct Dropped {
    pub text: String,
    /// Where the text starts in the draft.
    pub start: usize,
    pub paths: Vec<PathBuf>,
    check: Task<()>,
}

impl Dropped {
    pub fn of(text: &str, start: usize) -> Option<Self> {
        let paths = image_paths(text)?;
        Some(Self { text: text.to_owned(), start, paths, check: Task::default() })
    }

    /// Whether each path leads to an image, once that is known. If not, the user is told why.
    pub fn poll(&mut self, cx: &mut Cx) -> Option<bool> {
        if !self.check.is_pending() {
            let paths = self.paths.clone();
            self.check = cx.run(move |reader| {
                paths.iter().try_for_each(|path| {
                    let bytes = attachment::read_bytes(reader.project(), path)?;
                    ensure!(attachment::format_of(&bytes).is_some(), "it is no image");
                    Ok(())
                })
            });
        }
        let checked = self.check.take()?;
        Some(checked.map_err(|error| cx.say(format!("Not attached: {error:#}"))).is_ok())
    }
}

/// The paths in `text`, if it holds nothing but absolute paths of images. Terminals give them quoted
/// or escaped as for a shell, bare, or as URLs, and part them by spaces or line breaks.
fn image_paths(text: &str) -> Option<Vec<PathBuf>> {
    let in_line = |line: &str| {
        let words = shlex::split(line).and_then(|it| it.iter().map(|it| image_path(it)).collect());
        words.or_else(|| Some(vec![image_path(line.trim())?]))
    };
    let lines = Some(text).filter(|text| text.len() <= MAX_BYTES)?.lines();
    let paths = lines.map(in_line).collect::<Option<Vec<Vec<_>>>>()?.concat();
    (1..=attachment::MAX_COUNT).contains(&paths.len()).then_some(paths)
}

fn image_path(word: &str) -> Option<PathBuf> {
    let path = match (word.strip_prefix("file://"), word.strip_prefix("~/")) {
        (Some(url), _) => {
            let (_host, path) = url.split_at(url.find('/')?);
            OsStr::from_bytes(&Vec::from_iter(percent_encoding::percent_decode_str(path))).into()
        }
        (_, Some(rest)) => std::env::home_dir()?.join(rest),
        _ => PathBuf::from(word),
    };
    let is_image = ImageFormat::from_path(&path).is_ok_and(|format| format.reading_enabled());
    (is_image && path.is_absolute()).then_some(path)
}
