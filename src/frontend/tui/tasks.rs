//! A tab's own background tasks, such as copying or exporting.

use std::path::PathBuf;

use super::clipboard::{Copied, osc52};
use super::effect::{Cx, Effect, Intent, Task};
use super::preferences::Preferences;
use crate::project::attachment::Attachment;
use crate::util::text;

/// The tasks that belong to no pane or modal. An error in one goes to the status line.
#[derive(Default)]
pub struct Tasks {
    /// Each ends in something for the workspace to do.
    pending_intents: Vec<Task<Intent>>,
    copying: Task<Copied>,
    /// The text that is being copied.
    copied: String,
}

impl Tasks {
    pub fn copy(&mut self, text: String, cx: &mut Cx) {
        if !text.is_empty() {
            self.copying = cx.ask(|done| Effect::Copy(text.clone(), done));
            self.copied = text;
        }
    }

    /// Attaches a file, if it can be sent.
    pub fn attach(&mut self, path: PathBuf, cx: &mut Cx) {
        self.pending_intents.push(cx.run(move |reader| {
            Attachment::read(reader.project(), &path).map(|_| Intent::Attach(path))
        }));
    }

    /// Saves the conversation as Markdown. An empty `name` picks one.
    pub fn export(&mut self, name: &str, cx: &mut Cx) {
        let (id, name) = (cx.conversation(), name.to_owned());
        self.pending_intents.push(cx.run(move |reader| {
            let path = reader.export(&id, &name)?;
            Ok(Intent::Notice(format!("Exported to {}.", reader.project().display(&path))))
        }));
    }

    /// Shows the conversation in `$EDITOR`.
    pub fn edit_transcript(&mut self, cx: &mut Cx) {
        let (id, name) = (cx.conversation(), "conversation.md".to_owned());
        self.pending_intents
            .push(cx.run(move |reader| Ok(Intent::Edit { name, text: reader.markdown(&id)? })));
    }

    pub fn save_theme(&mut self, preferences: &Preferences, cx: &mut Cx) {
        let (save, message) =
            (preferences.save_theme(), format!("The theme is now {}", preferences.theme));
        self.pending_intents.push(cx.run(move |_| save().map(|()| Intent::Say(message))));
    }

    /// Takes in the results that have come. Returns whether the user is back from `$EDITOR`, where they
    /// may have changed files.
    pub fn poll(&mut self, cx: &mut Cx) -> bool {
        self.pending_intents.retain_mut(|task| {
            cx.receive(task).into_iter().for_each(|intent| cx.intend(intent));
            task.is_pending()
        });
        if let Some(place) = cx.receive(&mut self.copying) {
            let text = std::mem::take(&mut self.copied);
            let what = text::count(text.lines().count(), "line");
            let message = match place {
                Copied::Clipboard => format!("Copied {what}"),
                Copied::Tmux => format!("Put {what} in tmux's buffer"),
                Copied::Nowhere => {
                    cx.push(Effect::Tell(osc52(&text)));
                    format!("Asked the terminal to copy {what}. Not all terminals do")
                }
            };
            cx.say(message);
        }
        let Some(edited) = cx.editing.take() else { return false };
        edited.err().into_iter().for_each(|error| cx.say(format!("{error:#}")));
        true
    }
}
