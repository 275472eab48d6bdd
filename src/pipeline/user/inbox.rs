//! What has come up since the model's last request.

use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::EventSink;
use crate::protocol::{Event, Prompt, Viewing};

const MAX_QUEUED: usize = 100;

/// Holds prompts and notes until the turn loop takes them, just before its next request.
#[derive(Debug, Clone)]
pub struct Inbox {
    events: EventSink,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Debug, Default)]
struct Contents {
    /// The prompts that the user sent while the turn was running.
    steering: Vec<Prompt>,
    /// What Belay has to tell the model, such as that a background process has ended.
    notes: Vec<String>,
    viewing: Option<Viewing>,
}

impl Inbox {
    pub fn new(events: EventSink) -> Self {
        Self { events, contents: Arc::default() }
    }

    /// Queues a prompt for the running turn's next request.
    pub async fn steer(&self, prompt: Prompt) -> Result<()> {
        let queued = {
            let steering = &mut self.contents.lock().steering;
            ensure!(steering.len() < MAX_QUEUED, "{MAX_QUEUED} messages are queued already.");
            steering.push(prompt);
            steering.iter().map(|prompt| prompt.text.clone()).collect()
        };
        self.events.emit(Event::Queued(queued)).await;
        Ok(())
    }

    pub fn has_steering(&self) -> bool {
        !self.contents.lock().steering.is_empty()
    }

    pub async fn take_steering(&self) -> Vec<Prompt> {
        let steering = std::mem::take(&mut self.contents.lock().steering);
        if !steering.is_empty() {
            self.events.emit(Event::Queued(Vec::new())).await;
        }
        steering
    }

    /// Hands the queued prompts back to the user, joined into one.
    pub async fn return_steering(&self) {
        let join = |mut all: Prompt, mut next: Prompt| {
            all.text += &format!("\n\n{}", next.text);
            all.images.append(&mut next.images);
            all.attachments.append(&mut next.attachments);
            all
        };
        if let Some(all) = self.take_steering().await.into_iter().reduce(join) {
            self.events.emit(Event::PromptReturned(all)).await;
        }
    }

    /// Queues a note, which only the model reads.
    pub fn note(&self, text: impl Into<String>) {
        self.contents.lock().notes.push(text.into());
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.contents.lock().notes)
    }

    /// The file that the user has open. The model reads this only if it asks, with a tool.
    pub fn viewing(&self) -> Option<Viewing> {
        self.contents.lock().viewing.clone()
    }

    pub fn set_viewing(&self, viewing: Option<Viewing>) {
        self.contents.lock().viewing = viewing;
    }
}
