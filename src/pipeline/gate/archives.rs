//! Reading from a command's text which files it packs, and into which archive.

use std::path::{Path, PathBuf};

use super::analysis::{Call, CommandAnalysis, resolve};
use super::paths::{expand_operand, with_real_parent};
use super::syntax::Word;
use crate::history::journal::Archive;

/// The archives that the line writes. Only the inputs that exist now are listed.
pub fn written_by(analysis: &CommandAnalysis) -> Vec<Archive> {
    let mut archives = Vec::new();
    for (index, call) in analysis.calls.iter().enumerate() {
        let Some(Packing { output, mut inputs }) = Packing::of(call) else { continue };
        // An archive may pass through a compressor on its way to a file. What `cat` prints is usually
        // only read, so its output counts only if it goes straight to a file.
        let redirect = analysis.written.iter().find(|it| match call.program() {
            "cat" => it.calls_before == index + 1,
            _ => it.calls_before > index && !it.path.starts_with("/dev"),
        });
        let Some(path) = output.or(redirect.map(|it| with_real_parent(&it.path))) else { continue };
        inputs.retain(|input| *input != path && input.exists());
        archives.push(Archive { path, inputs });
    }
    archives
}

/// What one call packs.
struct Packing {
    /// `None` for standard output.
    output: Option<PathBuf>,
    inputs: Vec<PathBuf>,
}

impl Packing {
    fn of(call: &Call) -> Option<Self> {
        let is_operand = |word: &&Word| word.text == "-" || !word.text.starts_with('-');
        let mut operands = call.words[1..].iter().filter(is_operand);
        let expand = |word| expand_operand(word, &call.folder);
        let (name, extension) = match call.program() {
            "tar" | "gtar" | "bsdtar" => return Self::of_tar(call),
            "cat" if operands.clone().count() > 1 => {
                return Some(Self { output: None, inputs: operands.flat_map(expand).collect() });
            }
            "zip" => (operands.next()?, "zip"),
            "7z" | "7za" | "7zz" if operands.next()?.text == "a" => (operands.next()?, "7z"),
            _ => return None,
        };
        let output = output(&name.text, &call.folder).map(|path| match path.extension() {
            Some(_) => path,
            None => path.with_extension(extension),
        });
        Some(Self::new(output, operands.flat_map(expand).collect(), &call.folder))
    }

    fn of_tar(call: &Call) -> Option<Self> {
        let (mut file, mut folder, mut inputs) = (None, call.folder.clone(), Vec::new());
        let (mut words, mut packs) = (call.words[1..].iter().enumerate(), false);
        while let Some((index, word)) = words.next() {
            let text = word.text.as_str();
            let mut value = |attached: &str| match attached {
                "" => words.next().map(|(_, word)| word.text.clone()).unwrap_or_default(),
                _ => attached.to_owned(),
            };
            if let Some(option) = text.strip_prefix("--") {
                match option.split_once('=').unwrap_or((option, "")) {
                    ("create" | "append" | "update", _) => packs = true,
                    ("file", attached) => file = Some(value(attached)),
                    ("directory", attached) => folder.push(value(attached)),
                    ("exclude" | "exclude-from" | "files-from", attached) => _ = value(attached),
                    _ => {}
                }
            } else if index == 0 || text.starts_with('-') {
                // In `-fname` the value is attached. In `cfz name`, without a dash, it never is.
                let mut letters = text.chars();
                while let Some(letter) = letters.next() {
                    let attached = if text.starts_with('-') { letters.as_str() } else { "" };
                    match letter {
                        'c' | 'r' | 'u' => packs = true,
                        'f' => file = Some(value(attached)),
                        'C' => folder.push(value(attached)),
                        'I' | 'T' | 'X' => _ = value(attached),
                        _ => {}
                    }
                    if "fCITX".contains(letter) && !attached.is_empty() {
                        break;
                    }
                }
            } else {
                inputs.extend(expand_operand(word, &folder));
            }
        }
        packs.then(|| Self::new(file.and_then(|it| output(&it, &call.folder)), inputs, &folder))
    }

    /// A call that takes its inputs from a list or a variable, or from what the line has yet to
    /// make, may pack anything in `folder`.
    fn new(output: Option<PathBuf>, mut inputs: Vec<PathBuf>, folder: &Path) -> Self {
        if inputs.is_empty() || inputs.iter().any(|input| !input.exists()) {
            inputs.extend(folder.canonicalize());
        }
        Self { output, inputs }
    }
}

fn output(name: &str, folder: &Path) -> Option<PathBuf> {
    (name != "-").then(|| with_real_parent(&resolve(folder, name)))
}
