//! Keeping secrets out of the conversation, the events and the drafts.
//!
//! A secret is known by its value or by its shape. The values come from the project's sensitive
//! files (`files`), from variables and from keys, and `setting` says which of them are secrets. The
//! shapes are those of well-known tokens (`shapes`) and of private keys (`private_key`).
//!
//! Redaction is in line: it removes no line break, so line numbers hold.

mod environment;
mod files;
mod masked;
mod private_key;
mod redact;
mod setting;
mod shapes;
mod stream;
mod values;
mod words;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

pub use self::environment::without_keys;
use self::files::Files;
pub use self::masked::Masked;
pub use self::private_key::may_be_of_private_key;
pub use self::redact::Redact;
use self::setting::{Secret, Source};
pub use self::stream::Stream;
use self::values::Values;
use crate::config::Key;
use crate::project::{Project, read_prose};
use crate::util::text;

/// What stands in the place of a secret.
pub const MARKER: &str = "[redacted]";
const MAX_LABELS: usize = 1000;

/// Finds and hides secrets. Clones share what is known, and a value that was once a secret stays
/// one, also after its file has changed.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Shared>);

#[derive(Default)]
struct Shared {
    values: RwLock<Values>,
    /// `None` without a project.
    files: Option<Mutex<Files>>,
    /// The word before each marker that was put in: `token` for `TOKEN = "[redacted]"`.
    labels: Mutex<HashSet<Vec<u8>>>,
}

/// The secrets in a text.
struct Found {
    secrets: Vec<Range<usize>>,
    /// From this offset on, the result may change if the text goes on.
    open: usize,
}

impl Found {
    fn none(text: &[u8]) -> Self {
        Self { secrets: Vec::new(), open: text.len() }
    }

    fn leave_open(&mut self, from: usize) {
        self.open = self.open.min(from);
    }
}

impl std::fmt::Debug for Redactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Redactor")
    }
}

impl Redactor {
    /// Reads nothing until [`Self::refresh`].
    pub fn for_project(project: Arc<Project>) -> Self {
        Self(Arc::new(Shared { files: Some(Files::new(project).into()), ..Shared::default() }))
    }

    /// Learns the secrets of the project's files that are new or have changed. It blocks.
    pub fn refresh(&self) {
        if let Some(files) = &self.0.files {
            // The lock is held to the end, so that a second caller waits for what the first found.
            let mut files = files.lock();
            self.learn(files.read_changed());
        }
    }

    /// Learns the secrets among variables, which go by their names.
    pub fn learn_variables(&self, variables: &[(OsString, OsString)]) {
        let secrets = |(name, value): &(OsString, OsString)| {
            setting::in_setting(
                &name.to_string_lossy(),
                &value.to_string_lossy(),
                Source::Environment,
            )
        };
        self.learn(variables.iter().flat_map(secrets).collect());
    }

    /// Learns the secrets among what the user has set for a server or an agent. These also go by
    /// their values, as in a `.env` file.
    pub fn learn_settings<N: AsRef<str>, V: AsRef<str>>(
        &self,
        settings: impl IntoIterator<Item = (N, V)>,
    ) {
        let secrets = |(name, value): (N, V)| {
            setting::in_setting(name.as_ref(), value.as_ref(), Source::SecretFile)
        };
        self.learn(settings.into_iter().flat_map(secrets).collect());
    }

    /// Learns the lines of the private keys in a file, of which a search may show just one.
    pub fn learn_private_keys(&self, path: &Path) {
        self.learn(setting::lines_of_keys(&read_prose(path).unwrap_or_default()));
    }

    /// Learns each key that is no placeholder.
    pub fn learn_keys<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) {
        self.learn(keys.into_iter().filter_map(setting::of_key).collect());
    }

    fn learn(&self, secrets: Vec<Secret>) {
        self.0.values.write().extend(secrets);
    }

    /// The secrets are in order, and do not touch.
    fn find(&self, text: &[u8]) -> Found {
        let mut found = Found::none(text);
        shapes::find(text, &mut found);
        private_key::find(text, &mut found);
        self.0.values.read().find(text, &mut found);
        found.secrets.sort_by_key(|secret| secret.start);
        found.secrets.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            last.end = last.end.max(if touches { next.end } else { 0 });
            touches
        });
        found
    }

    /// Where the secrets in `text` are, in order.
    pub fn secrets_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        self.find(text).secrets
    }

    pub fn has_secret(&self, text: &[u8]) -> bool {
        !self.secrets_in(text).is_empty()
    }

    /// [`text::one_line`] of the redacted text. The cut comes second, as half of a secret would not
    /// be recognised.
    pub fn one_line(&self, text: &str, max: usize) -> String {
        text::one_line(&String::from_utf8_lossy(&self.redact_bytes(text.as_bytes())), max)
    }

    pub fn redact(&self, text: String) -> String {
        match self.redact_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text,
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        }
    }

    pub fn redact_bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        match &self.secrets_in(text)[..] {
            [] => text.into(),
            secrets => self.replace(text, 0..text.len(), secrets).into(),
        }
    }

    /// The `part` of `text`, with a marker for each of `secrets` that reaches into it.
    fn replace(&self, text: &[u8], part: Range<usize>, secrets: &[Range<usize>]) -> Vec<u8> {
        let (mut shown, mut copied) = (Vec::with_capacity(part.len()), part.start);
        for secret in secrets.iter().filter(|it| it.end > part.start && it.start < part.end) {
            shown.extend(&text[copied..secret.start.max(copied)]);
            shown.extend(MARKER.bytes());
            copied = secret.end.min(part.end);
            self.note_label(&text[..secret.start]);
        }
        shown.extend(&text[copied..part.end]);
        shown
    }

    fn note_label(&self, before: &[u8]) {
        let mut labels = self.0.labels.lock();
        if labels.len() < MAX_LABELS {
            labels.insert(label(before).unwrap_or_default());
        }
    }

    /// Takes the markers in a text that an earlier run redacted for this redactor's own.
    pub fn adopt_markers(&self, text: &str) {
        before_markers(text.as_bytes()).for_each(|before| self.note_label(before));
    }

    /// Whether this redactor has put in any marker.
    pub fn has_redacted(&self) -> bool {
        !self.0.labels.lock().is_empty()
    }

    /// Whether `text` seems to copy a marker that this redactor put in, as opposed to merely using
    /// the same word. After `TOKEN = "[redacted]"`, that holds for `token=[redacted]`.
    pub fn has_copied_marker(&self, text: &[u8]) -> bool {
        before_markers(text).filter_map(label).any(|it| self.0.labels.lock().contains(&it))
    }
}

/// `text` without `key` and without anything that has the shape of a secret.
pub fn hide_key(key: Option<&Key>, text: String) -> String {
    let redactor = Redactor::default();
    redactor.learn_keys(key);
    redactor.redact(text)
}

fn before_markers(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memmem::find_iter(text, MARKER).map(|at| &text[..at])
}

/// The last word of `before`, in lower case, if it is on the same line and near the end.
fn label(before: &[u8]) -> Option<Vec<u8>> {
    let near = &before[before.len().saturating_sub(40)..];
    let line = near.rsplit(|&byte| byte == b'\n').next()?;
    let word = line.rsplit(|byte| !byte.is_ascii_alphabetic()).find(|word| !word.is_empty())?;
    Some(word.to_ascii_lowercase())
}
