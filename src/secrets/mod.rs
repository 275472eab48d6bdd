//! Keeping secrets out of the conversation, the events and the drafts.
//!
//! A secret is recognised by its value or by its shape. The values come from the project's
//! sensitive files (`files`), from environment variables and from providers' keys, and `setting`
//! decides which of them are secrets. The shapes are those of well-known tokens (`shapes`) and of
//! private keys (`private_key`).
//!
//! Redaction never removes a line break, so line numbers stay the same.

mod arguments;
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
use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, RwLock};

pub(crate) use self::arguments::{hide_arguments, is_setting_name};
pub(crate) use self::environment::without_keys;
pub use self::files::ChangedFolders;
use self::files::Files;
pub(crate) use self::masked::Masked;
pub(crate) use self::private_key::may_be_of_private_key;
pub(crate) use self::redact::Redact;
use self::setting::{Secret, Source};
pub use self::stream::Stream;
use self::values::Values;
use crate::config::Key;
use crate::project::{Project, read_text_lf};
use crate::util::text;

/// The text that replaces a secret.
pub const MARKER: &str = "[redacted]";
const MAX_LABELS: usize = 1000;

/// The values that every redactor hides. See [`hide_everywhere`].
static COMMON: LazyLock<RwLock<Values>> = LazyLock::new(RwLock::default);

/// Finds and hides secrets. Clones share what is known, and a value that was once a secret stays
/// one, also after its file has changed.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Shared>);

#[derive(Default)]
struct Shared {
    values: RwLock<Values>,
    /// The search in the project, and one in each checkout that a worktree was made from.
    files: Mutex<Vec<Files>>,
    /// The word before each marker that this redactor inserted: `token` for `TOKEN = "[redacted]"`.
    labels: Mutex<HashSet<Vec<u8>>>,
}

/// The byte ranges of the secrets that were found in a text.
struct Found {
    secrets: Vec<Range<usize>>,
    /// The offset from which the result could change if more text were appended. A [`Stream`] holds
    /// back the text from here on.
    undecided_from: usize,
}

impl Found {
    fn none(text: &[u8]) -> Self {
        Self { secrets: Vec::new(), undecided_from: text.len() }
    }

    fn mark_undecided(&mut self, from: usize) {
        self.undecided_from = self.undecided_from.min(from);
    }
}

impl std::fmt::Debug for Redactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Redactor")
    }
}

impl Redactor {
    /// A redactor for the project's secrets. It reads no file until [`Self::refresh`] is called.
    pub fn for_project(project: Arc<Project>) -> Self {
        let checkouts = [&project].into_iter().chain(project.origins());
        let files = Mutex::new(checkouts.cloned().map(Files::new).collect());
        Self(Arc::new(Shared { files, ..Shared::default() }))
    }

    /// Learns the secrets in the project's files that are new or have changed. This blocks on the
    /// disk.
    pub fn refresh(&self) {
        self.refresh_in(None);
    }

    /// Like [`Self::refresh`], but quicker if the caller knows what has `changed` in the project since
    /// some earlier refresh.
    pub fn refresh_in(&self, mut changed: Option<&ChangedFolders>) {
        // The lock is held to the end, so that a second caller waits for what the first found.
        for files in self.0.files.lock().iter_mut() {
            // The project comes first, and nothing is known of the checkouts after it.
            self.learn(files.read_changed(changed.take()));
        }
    }

    /// Does [`Self::refresh`] on a blocking thread.
    pub async fn refresh_async(&self) {
        let redactor = self.clone();
        _ = tokio::task::spawn_blocking(move || redactor.refresh()).await;
    }

    /// Learns the secrets among environment variables. A value that only looks random is not a
    /// secret here: the variable's name must suggest one.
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

    /// Learns the secrets among the settings that the user gave to a server or an agent. As in a
    /// `.env` file, a value that looks random can be a secret even if its name does not say so.
    pub fn learn_settings<N: AsRef<str>, V: AsRef<str>>(
        &self,
        settings: impl IntoIterator<Item = (N, V)>,
    ) {
        let secrets = |(name, value): (N, V)| {
            setting::in_setting(name.as_ref(), value.as_ref(), Source::SecretFile)
        };
        self.learn(settings.into_iter().flat_map(secrets).collect());
    }

    /// Learns each line of the private keys in a file. A search may print one such line alone,
    /// without the header by which a key is recognised.
    pub fn learn_private_keys(&self, path: &Path) {
        self.learn(setting::lines_of_keys(&read_text_lf(path).unwrap_or_default()));
    }

    /// Learns the secrets in a file as if it were a sensitive one. Returns whether it has any.
    pub fn learn_sensitive_file(&self, path: &Path) -> bool {
        let secrets = setting::in_file(&read_text_lf(path).unwrap_or_default(), Source::SecretFile);
        let has_any = !secrets.is_empty();
        self.learn(secrets);
        has_any
    }

    /// Learns each of `keys` that is not a placeholder.
    pub fn learn_keys<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) {
        self.learn(keys.into_iter().filter_map(setting::of_key).collect());
    }

    fn learn(&self, secrets: Vec<Secret>) {
        self.0.values.write().extend(secrets);
    }

    /// Finds the secrets in `text`. The ranges are sorted, and those that touch or overlap are
    /// merged.
    fn find(&self, text: &[u8]) -> Found {
        let mut found = Found::none(text);
        shapes::find(text, &mut found);
        private_key::find(text, &mut found);
        self.0.values.read().find(text, &mut found);
        COMMON.read().find(text, &mut found);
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

    /// Redacts `text`, then shortens it with [`text::one_line`]. The order matters, because a
    /// secret that was cut in half would not be recognised.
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

    /// Like [`Self::redact_bytes`], but leaves every line its number. Use it on both versions of a file
    /// before comparing them, because a hunk may hold only the middle of a key.
    pub fn redact_keeping_lines(&self, text: &[u8]) -> Vec<u8> {
        let (mut shown, mut copied) = (Vec::new(), 0);
        for secret in self.secrets_in(text) {
            shown.extend([&text[copied..secret.start], MARKER.as_bytes()].concat());
            copied = secret.end;
            shown.extend(text[secret].iter().filter(|&&byte| byte == b'\n'));
        }
        shown.extend(&text[copied..]);
        shown
    }

    /// Copies the `part` of `text`, with a marker in place of each of `secrets` that overlaps the
    /// part.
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

    /// Records the markers in a text that an earlier run redacted, as if this redactor had inserted
    /// them.
    pub fn adopt_markers(&self, text: &str) {
        before_markers(text.as_bytes()).for_each(|before| self.note_label(before));
    }

    /// Whether this redactor has inserted or adopted any marker.
    pub fn has_redacted(&self) -> bool {
        !self.0.labels.lock().is_empty()
    }

    /// Whether `text` seems to copy a marker that this redactor inserted, and not merely to use the
    /// same word. A copy is recognised by the word before it: once `TOKEN = "[redacted]"` has been
    /// shown, `token=[redacted]` is a copy, and `print("[redacted]")` is not.
    pub fn has_copied_marker(&self, text: &[u8]) -> bool {
        before_markers(text).filter_map(label).any(|it| self.0.labels.lock().contains(&it))
    }
}

/// Has every redactor in this process hide `key` from now on. This is for a key that is obtained in
/// the middle of a request.
pub fn hide_everywhere(key: &Key) {
    COMMON.write().extend(Vec::from_iter(setting::of_key(key)));
}

/// Whether a setting that the user gave to a server holds a secret. See
/// [`Redactor::learn_settings`].
pub fn is_secret(name: &str, value: &str) -> bool {
    !setting::in_setting(name, value, Source::SecretFile).is_empty()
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
