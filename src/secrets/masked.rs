//! Editing a file of which the model has seen only the redacted form.

use similar::{Algorithm, DiffOp};

use super::{MARKER, Redactor};
use crate::project::{TextFile, lines, without_ending};

/// A file as the model sees it, and as it is.
#[derive(Default)]
pub struct Masked {
    real: TextFile,
    pub shown: TextFile,
}

impl Masked {
    pub fn new(real: TextFile, redactor: &Redactor) -> Self {
        Self { shown: real.with_body(redactor.redact_bytes(real.body()).into_owned()), real }
    }

    /// `edited`, which was made from [`Self::shown`], with the secrets back in the lines that it
    /// left as they were. A marker in any other line stays a marker.
    pub fn restore(&self, edited: TextFile) -> TextFile {
        if self.shown == self.real
            || memchr::memmem::find(edited.body(), MARKER.as_bytes()).is_none()
        {
            return edited;
        }
        let [real, shown, new] =
            [&self.real, &self.shown, &edited].map(|file| Vec::from_iter(lines(file.body())));
        let [shown_text, new_text] = [&shown, &new]
            .map(|lines| Vec::from_iter(lines.iter().map(|line| without_ending(line))));
        let mut body = Vec::with_capacity(edited.body().len());
        for op in similar::capture_diff_slices(Algorithm::Patience, &shown_text, &new_text) {
            let DiffOp::Equal { .. } = op else {
                body.extend(new[op.new_range()].concat());
                continue;
            };
            for (old, new) in real[op.old_range()].iter().zip(&new[op.new_range()]) {
                body.extend(without_ending(old));
                body.extend(&new[without_ending(new).len()..]);
            }
        }
        edited.with_body(body)
    }
}
