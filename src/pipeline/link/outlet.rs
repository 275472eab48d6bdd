//! The one way by which events reach a front end, and on which they are redacted.

use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};

use crate::protocol::Event;
use crate::secrets::{Redact, Redactor, Stream};

/// Clones share the text that is under way.
#[derive(Debug, Clone)]
pub struct Outlet {
    events: mpsc::Sender<Event>,
    redactor: Redactor,
    /// The streamed text, and the kind of event that it came in: `Text` or `Reasoning`.
    streaming: Arc<Mutex<(Stream, Kind)>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Text,
    Reasoning,
}

impl Outlet {
    pub fn new(events: mpsc::Sender<Event>, redactor: Redactor) -> Self {
        let streaming = Arc::new(Mutex::new((Stream::new(redactor.clone()), Kind::Text)));
        Self { events, redactor, streaming }
    }

    /// An outlet that nobody listens to.
    pub fn closed() -> Self {
        Self::new(mpsc::channel(1).0, Redactor::default())
    }

    /// Waits while the front end is behind. The end of a streamed text is held back for as long as
    /// it may be the start of a secret.
    pub async fn send(&self, mut event: Event) {
        match event {
            Event::Text(piece) => return self.stream(Kind::Text, &piece).await,
            Event::Reasoning(piece) => return self.stream(Kind::Reasoning, &piece).await,
            // The user and background work cause these at any time, so they do not end a text.
            Event::Queued(_)
            | Event::PromptReturned(_)
            | Event::Control { .. }
            | Event::Model(_)
            | Event::Models(_)
            | Event::Report { .. }
            | Event::Notice(_)
            | Event::FileChange(_) => {}
            _ => {
                let (stream, kind) = &mut *self.streaming.lock().await;
                self.send_piece(*kind, stream.finish()).await;
            }
        }
        event.redact(&self.redactor);
        _ = self.events.send(event).await;
    }

    async fn stream(&self, kind: Kind, piece: &str) {
        let (stream, current) = &mut *self.streaming.lock().await;
        if *current != kind {
            self.send_piece(std::mem::replace(current, kind), stream.finish()).await;
        }
        self.send_piece(kind, stream.push(piece.as_bytes())).await;
    }

    async fn send_piece(&self, kind: Kind, piece: Vec<u8>) {
        let piece = String::from_utf8_lossy(&piece).into_owned();
        _ = match kind {
            _ if piece.is_empty() => return,
            Kind::Text => self.events.send(Event::Text(piece)).await,
            Kind::Reasoning => self.events.send(Event::Reasoning(piece)).await,
        };
    }
}
