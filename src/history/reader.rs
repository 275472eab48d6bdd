//! What front ends may read for themselves, without asking the agent.
//!
//! Panes and previews read a lot, and the agent may be busy. Both stores serve several processes at
//! once, so a front end reads them directly. It gets these narrow types, through which it can change
//! neither a conversation nor the project's files. All their methods block.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::comparison::Comparer;
use super::conversation::{Store, export};
pub(crate) use super::conversation::{Summary, now};
pub(crate) use super::journal::{Choices, Content, Delta, Doubt, Mark, Plan, PlannedFile};
use super::rewind::History;
pub(crate) use super::rewind::{
    Attribution, Blame, ChangeList, Changed, Checkpoint, Outdated, Place, Preview, Span, StepRow,
    Story, remark,
};
pub(crate) use super::staging::{Risk, Staged, Staging, Toggle};
use crate::config::Key;
use crate::git;
use crate::project::Project;
use crate::protocol::{ChangeKind, CheckpointId, RewindScope, RewindTarget};
use crate::secrets::Redactor;

/// Reads one project's conversations, checkpoints and git status.
#[derive(Debug, Clone)]
pub struct Reader {
    history: History,
    git: git::Reader,
    redactor: Redactor,
    key: Arc<LazyKey>,
}

/// A key that is looked up on first need, as the keyring can be slow.
type LazyKey = LazyLock<Option<Key>, Box<dyn FnOnce() -> Option<Key> + Send>>;

/// Keeps what a window remembers between runs, such as its drafts and its layout. The agent never
/// reads any of that.
#[derive(Debug, Clone)]
pub struct WindowStore {
    store: Store,
    root: PathBuf,
    redactor: Redactor,
    key: Arc<LazyKey>,
}

impl Reader {
    pub fn new(history: History, git: git::Reader, redactor: Redactor) -> Self {
        Self { history, git, redactor, key: Arc::new(LazyLock::new(Box::new(|| None))) }
    }

    /// Has the window's store hide one more key, which the redactor does not know yet.
    pub fn with_key(self, look_up: impl FnOnce() -> Option<Key> + Send + 'static) -> Self {
        Self { key: Arc::new(LazyLock::new(Box::new(look_up))), ..self }
    }

    pub fn project(&self) -> &Arc<Project> {
        &self.history.project
    }

    pub fn window_store(&self) -> WindowStore {
        let (store, root) = (self.history.store.clone(), self.project().users_root().to_owned());
        WindowStore { store, root, redactor: self.redactor.clone(), key: self.key.clone() }
    }

    /// The project's conversations, the most recent first.
    pub fn conversations(&self) -> Result<Vec<Summary>> {
        self.history.store.list(Some(self.project().root()))
    }

    /// The conversation that the user means by `latest`, by an id, or by the start of one.
    pub fn find(&self, name: &str) -> Result<Summary> {
        self.history.store.find(name, self.project().root())
    }

    /// Whether a conversation is stored, which it is from its first prompt on.
    pub fn is_stored(&self, conversation: &str) -> Result<bool> {
        Ok(self.history.store.summary(conversation)?.is_some())
    }

    /// A conversation as a Markdown document.
    pub fn markdown(&self, conversation: &str) -> Result<String> {
        export::markdown(&self.history.store, conversation)
    }

    /// A short form of [`Self::markdown`], by which to recognise a conversation.
    pub fn outline(&self, conversation: &str) -> Result<String> {
        export::outline(&self.history.store, conversation)
    }

    /// Saves [`Self::markdown`] as a new file, and returns its path. An empty `name` picks one.
    pub fn export(&self, conversation: &str, name: &str) -> Result<PathBuf> {
        export::save(&self.history.store, conversation, self.project().cwd(), name)
    }

    /// A conversation's checkpoints, on all its branches.
    pub fn timeline(&self, conversation: &str) -> Result<Vec<Checkpoint>> {
        self.history.timeline(conversation)
    }

    /// How many turns the branch in use has, and for each of the `latest` whether it changed files,
    /// oldest first.
    pub fn turns(&self, conversation: &str, latest: usize) -> Result<(usize, Vec<bool>)> {
        let (turns, journal) =
            (self.history.store.turns_in_use(conversation)?, &self.history.journal);
        let changed =
            turns.iter().take(latest).rev().map(|&it| journal.turn_has_changes(conversation, it));
        Ok((turns.len(), changed.collect::<Result<_, _>>()?))
    }

    /// The steps of a conversation's turns. This scans the project.
    pub fn story(&self, conversation: &str) -> Result<Story> {
        Ok(self.history.stories(&[conversation])?.remove(0))
    }

    /// The checkpoint that the user means by an id or a name.
    pub fn checkpoint(&self, conversation: &str, typed: &str) -> Result<CheckpointId> {
        self.history.checkpoint(Some(conversation), typed)
    }

    /// `delta` with its content.
    pub fn changed(&self, delta: &Delta) -> Result<Changed> {
        self.history.changed(delta)
    }

    /// The step behind each line of a file.
    pub fn blame(&self, path: &Path) -> Result<Blame> {
        self.history.blame(path)
    }

    /// What a rewind would do.
    pub fn preview(
        &self,
        conversation: &str,
        target: RewindTarget,
        scope: RewindScope,
    ) -> Result<Preview> {
        self.history.preview(Some(conversation), target, scope)
    }

    /// What a rewind would do to one of its files.
    pub fn effect_on(&self, file: &PlannedFile) -> Result<Changed> {
        self.history.effect_on(file)
    }

    /// The agent's changes that are in effect and not committed, each with the file's content before
    /// and after.
    pub fn changes(&self, conversation: &str, span: Span) -> Result<Vec<Changed>> {
        self.history.uncommitted_changes(conversation, span, &self.git)
    }

    /// Brings `list`, which is of the same files as [`Self::changes`] gives, up to date.
    pub fn update_changes(
        &self,
        conversation: &str,
        list: &ChangeList,
        outdated: Outdated,
    ) -> Result<ChangeList> {
        list.updated(outdated, &self.history, conversation, &self.git)
    }

    /// Compares the project with what git holds. Fails if the project is not a repository.
    pub fn comparer(&self) -> Result<Comparer> {
        Comparer::new(self.git.open()?, &self.redactor)
    }

    /// The files that differ from git's HEAD, whoever changed them.
    pub fn git_status(&self) -> Result<BTreeMap<PathBuf, ChangeKind>> {
        self.git.open()?.uncommitted()
    }

    /// The branch that is checked out, or the start of the commit's id.
    pub fn branch(&self) -> Option<String> {
        self.git.branch()
    }

    /// The folder in which git keeps this checkout's HEAD and index.
    pub fn git_dir(&self) -> Option<PathBuf> {
        self.git.git_dir()
    }
}

impl WindowStore {
    pub fn load<T: DeserializeOwned + Default>(&self) -> Result<T> {
        self.store.workspace(&self.root)
    }

    /// Replaces what is stored by `change` of it, in one transaction. Pass each text through
    /// [`Self::redact`] first.
    pub fn update<T: Serialize + DeserializeOwned + Default>(
        &self,
        change: impl FnOnce(T) -> T,
    ) -> Result<()> {
        self.store.update_workspace(&self.root, change)
    }

    /// Reads the project's secrets again, for [`Self::redact`].
    pub fn learn_secrets(&self) {
        self.redactor.learn_keys(&**self.key);
        self.redactor.refresh();
    }

    /// Hides the secrets in a text that is about to be stored.
    pub fn redact(&self, text: &mut String) {
        *text = self.redactor.redact(std::mem::take(text));
    }
}
