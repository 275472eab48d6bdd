//! Editing a file of which the model has seen only the redacted form.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use memchr::memmem;

use super::{MARKER, Redactor};
use crate::project::patch::Hunk;
use crate::project::{EditError, Edited, TextFile};

/// A file in the redacted form that the model sees, with the secret behind each marker.
///
/// An edit is made to the redacted form. Each marker then gets its secret back, if it is certain
/// which secret that is. Any other marker stays in the text. For example, if the model changes
/// `KEY=[redacted]` to `export KEY=[redacted]`, the file keeps the real key.
#[derive(Default)]
pub struct Masked {
    /// The file with its secrets redacted.
    pub shown: TextFile,
    /// The value behind each marker, by the marker's offset in `shown`. If the real file contains
    /// the text `[redacted]`, that marker's value is the marker itself.
    values: BTreeMap<usize, Vec<u8>>,
    redactor: Redactor,
}

impl Masked {
    pub fn new(real: TextFile, redactor: &Redactor) -> Self {
        let (body, secrets) = (real.body(), redactor.secrets_in(real.body()));
        let shown = real.with_body(redactor.replace(body, 0..body.len(), &secrets));
        let literal = markers(shown.body(), 0..shown.body().len()).map(|at| (at, MARKER.into()));
        let mut values = BTreeMap::from_iter(literal.filter(|_| !secrets.is_empty()));
        let (mut at, mut copied) = (0, 0);
        for secret in secrets {
            at += secret.start - copied;
            values.insert(at, body[secret.clone()].to_vec());
            (at, copied) = (at + MARKER.len(), secret.end);
        }
        Self { shown, values, redactor: redactor.clone() }
    }

    /// Like [`TextFile::edit`], but a match must not start or end inside a marker. Returns the file
    /// with its secrets restored.
    pub fn edit(&self, old: &str, new: &str, all: bool) -> Result<TextFile, EditError> {
        let splits_marker = |offset: usize| {
            let last = self.values.range(..offset).next_back();
            last.is_some_and(|(at, value)| offset < at + MARKER.len() && value != MARKER.as_bytes())
        };
        let is_match =
            |place: &Range<usize>| !splits_marker(place.start) && !splits_marker(place.end);
        Ok(self.restore(self.shown.edit(old, new, all, is_match)?))
    }

    /// Like [`TextFile::patch`]. Returns the file with its secrets restored.
    pub fn patch(&self, hunks: &[Hunk]) -> Result<TextFile, EditError> {
        Ok(self.restore(self.shown.patch(hunks)?))
    }

    /// Like [`TextFile::overwrite`]. Returns the file with its secrets restored.
    pub fn overwrite(&self, content: &str) -> Result<TextFile, EditError> {
        let file = self.shown.overwrite(content)?;
        let places = vec![(0..self.shown.body().len(), 0..file.body().len())];
        Ok(self.restore(Edited { file, places }))
    }

    fn restore(&self, Edited { file, places }: Edited) -> TextFile {
        let (old, new) = (self.shown.body(), file.body());
        if self.values.is_empty() {
            return file;
        }
        // Maps the offset of each marker in `new` to the offset of the same marker in `old`.
        let (mut pairs, mut from) = (BTreeMap::new(), (0, 0));
        for (was, is) in places.into_iter().chain([(old.len()..old.len(), new.len()..new.len())]) {
            pairs.extend(markers(new, from.1..is.start).zip(markers(old, from.0..was.start)));
            from = (was.end, is.end);
            pairs.extend(self.pair_markers(was, new, is));
        }

        let (mut body, mut copied, mut restored) = (Vec::new(), 0, Vec::new());
        for (at, value) in pairs.iter().filter_map(|(at, was)| Some((*at, self.values.get(was)?))) {
            body.extend(&new[copied..at]);
            restored.push((body.len(), value));
            body.extend(value);
            copied = at + MARKER.len();
        }
        body.extend(&new[copied..]);

        // The edit may have removed the words by which a secret was recognised. Learn the value of
        // such a secret, so that it stays hidden.
        let hidden = self.redactor.secrets_in(&body);
        restored.retain(|(at, _)| !hidden.iter().any(|secret| secret.contains(at)));
        let uncovered =
            restored.iter().map(|(_, value)| ("secret", String::from_utf8_lossy(value)));
        self.redactor.learn_settings(uncovered);
        file.with_body(body)
    }

    /// Pairs the markers in the range `is` of `new` with those in the range `was` of the old text,
    /// and returns the old offset for each new one. Markers are paired by the text of their line,
    /// or failing that by the name before them.
    fn pair_markers(
        &self,
        was: Range<usize>,
        new: &[u8],
        is: Range<usize>,
    ) -> HashMap<usize, usize> {
        let (old, mut pairs) = (self.shown.body(), HashMap::new());
        for key in [line_at, name_before] {
            let mut groups = HashMap::<&[u8], (Vec<usize>, Vec<usize>)>::new();
            for at in markers(old, was.clone()).filter(|at| !pairs.values().any(|it| it == at)) {
                groups.entry(key(old, at)).or_default().0.push(at);
            }
            for at in markers(new, is.clone()).filter(|at| !pairs.contains_key(at)) {
                groups.entry(key(new, at)).or_default().1.push(at);
            }
            for (olds, news) in groups.into_values() {
                let value = |at: &usize| self.values.get(at);
                let is_one_value = olds.iter().all(|at| value(at) == value(&olds[0]));
                // Different secrets with the same line or name may have been swapped, or one of
                // them removed. They are paired only if the text between them is unchanged.
                let is_untouched = span(old, &olds) == span(new, &news);
                if news.len() <= olds.len() && (is_one_value || is_untouched) {
                    pairs.extend(news.into_iter().zip(olds));
                }
            }
        }
        pairs
    }
}

/// The offsets of the markers that lie within `place`.
fn markers(text: &[u8], place: Range<usize>) -> impl Iterator<Item = usize> {
    let start = place.start;
    memmem::find_iter(&text[place], MARKER).map(move |at| start + at)
}

/// The text from the first of `offsets` to the last.
fn span<'a>(text: &'a [u8], offsets: &[usize]) -> Option<&'a [u8]> {
    Some(&text[*offsets.first()?..*offsets.last()?])
}

fn line_start(text: &[u8], at: usize) -> usize {
    memchr::memrchr(b'\n', &text[..at]).map_or(0, |feed| feed + 1)
}

fn line_at(text: &[u8], at: usize) -> &[u8] {
    let end = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |feed| at + feed);
    text[line_start(text, at)..end].trim_ascii()
}

/// The last word before `at` on its line: `DB_PASSWORD` in `DB_PASSWORD = "[redacted]"`.
fn name_before(text: &[u8], at: usize) -> &[u8] {
    let is_sign = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"_-.".contains(byte);
    text[line_start(text, at)..at].rsplit(is_sign).find(|word| !word.is_empty()).unwrap_or_default()
}
