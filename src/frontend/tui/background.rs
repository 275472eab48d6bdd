//! Taking in what has happened outside the workspace: finished jobs, and changes on disk.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::clipboard::{Copied, osc52};
use super::effect::Effect;
use super::state::State;
use crate::protocol::{Op, Viewing};
use crate::util::text;

/// The tree and git are read this often at most, however busy the disk is.
const RELOAD: Duration = Duration::from_millis(400);

/// What the workspace has last learnt from, or told, the world outside.
#[derive(Debug, Default)]
pub struct Outside {
    /// Whether files may have changed since they were last read.
    pub stale: bool,
    reloaded: Option<Instant>,
    watched: BTreeSet<PathBuf>,
    viewing: Option<Viewing>,
}

impl State {
    /// When files that have changed will be read again.
    pub(super) fn next_reload(&self) -> Option<Instant> {
        let is_due = self.outside.stale && !self.files.is_loading();
        is_due.then(|| self.outside.reloaded.map_or(self.cx.now, |last| last + RELOAD))
    }

    pub(super) fn catch_up(&mut self) {
        self.status.catch_up(&mut self.cx);
        if self.changes.catch_up(&mut self.cx) {
            self.files.touched = self.changes.paths();
        }
        self.files.catch_up(&mut self.cx);
        self.viewer.catch_up();
        self.processes.catch_up(&self.cx);
        self.output.catch_up(&self.cx);
        self.finish_errands();

        if self.next_reload().is_some_and(|due| due <= self.cx.now) {
            (self.outside.stale, self.outside.reloaded) = (false, Some(self.cx.now));
            self.files.reload(&mut self.cx);
            self.viewer.reload(&mut self.cx);
        }
        let root = self.cx.services.project.root();
        let folders = self.files.open.iter().cloned().chain(self.viewer.folder());
        let folders: BTreeSet<_> = folders.chain([root.to_owned(), root.join(".git")]).collect();
        if folders != self.outside.watched {
            self.outside.watched.clone_from(&folders);
            self.cx.push(Effect::Watch(folders));
        }
        if self.viewer.viewing() != self.outside.viewing {
            self.outside.viewing = self.viewer.viewing();
            self.cx.send(Op::View(self.viewer.viewing()));
        }
    }

    fn finish_errands(&mut self) {
        for errand in &mut self.errands {
            let intent = self.cx.receive(errand);
            self.cx.intend_all(intent);
        }
        self.errands.retain(|errand| errand.is_pending());
        if let Some(edited) = self.cx.editing.take() {
            self.outside.stale = true;
            edited.err().into_iter().for_each(|error| self.cx.say(format!("{error:#}")));
        }
        if let Some((templates, problems)) = self.cx.receive(&mut self.loading_templates) {
            self.composer.templates = templates;
            self.notices.extend(problems);
        }
        if !self.cx.conversation.is_empty() {
            self.notices.drain(..).for_each(|notice| self.chat.notice(&notice));
        }
        if let Some(copied) = self.cx.receive(&mut self.copying.0) {
            let text = std::mem::take(&mut self.copying.1);
            let what = text::count(text.lines().count(), "line");
            if copied == Copied::Nowhere {
                self.cx.push(Effect::Tell(osc52(&text)));
            }
            self.cx.say(match copied {
                Copied::Clipboard => format!("Copied {what}"),
                Copied::Tmux => format!("Put {what} in tmux's buffer"),
                Copied::Nowhere => {
                    format!("Asked the terminal to copy {what}. Not all terminals do")
                }
            });
        }
    }
}
