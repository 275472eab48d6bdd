//! A host's end of its connection to one window.
//!
//! The agent waits for a client that does not take its events, so a connection always takes them, even
//! while its window is suspended. Past a limit it drops them, and the window gets a new `Event::Joined`
//! once it reads again.

use std::io;
use std::pin::pin;
use std::time::Duration;

use tokio::sync::mpsc;

use super::wire::{self, Greeting, Receiver, Sender};
use crate::agent::Handle;
use crate::protocol::{Client, Closure, Event, OpSender, State, Submission};

/// How many bytes of events are kept for a window that is not reading.
const MAX_BACKLOG: usize = 4 << 20;
/// About how many events of a long transcript are sent first. They fill any screen.
const FIRST_EVENTS: usize = 120;
/// How long pieces of text are left to gather, so that a fast model does not wake a window for each.
const GATHER: Duration = Duration::from_millis(4);

/// Tells a window why it is not let in.
pub async fn refuse(mut sender: Sender, refusal: Closure) {
    _ = sender.send(&Greeting::own()).await;
    _ = sender.send(&Event::Closed(refusal)).await;
}

/// Serves a window as `client`, until the window leaves or the agent ends. The window's input stays
/// open for as long as the result is kept.
pub async fn serve(
    receiver: Receiver,
    mut sender: Sender,
    client: Client,
    agent: Handle,
) -> Sender {
    let Client { state, ops, events } = client;
    let forward_events = async {
        // A window that has gone may have sent ops first, and those still count.
        if forward_events(&mut sender, state, events, &agent).await.is_err() {
            std::future::pending().await
        }
    };
    tokio::select! {
        () = forward_ops(receiver, ops) => {}
        () = forward_events => {}
    }
    sender
}

async fn forward_ops(mut receiver: Receiver, ops: OpSender) {
    loop {
        match receiver.next::<Submission>().await {
            Ok(Some(submission)) => _ = ops.send(submission).await,
            Ok(None) => return,
            Err(error) => return tracing::warn!("a window sent something that is no op: {error}"),
        }
    }
}

async fn forward_events(
    sender: &mut Sender,
    mut state: State,
    events: mpsc::Receiver<Event>,
    agent: &Handle,
) -> io::Result<()> {
    let (mut feed, mut lines) = (Feed::new(events), Vec::new());
    wire::encode(&Greeting::own(), &mut lines);
    loop {
        let earlier = state.split_off_earlier(FIRST_EVENTS);
        wire::encode(&Event::Joined(state.into()), &mut lines);
        let mut backlog = Vec::new();
        send(sender, std::mem::take(&mut lines), &mut feed, &mut backlog).await?;
        if let Some(earlier) = earlier {
            wire::encode(&Event::Earlier(earlier), &mut lines);
            send(sender, std::mem::take(&mut lines), &mut feed, &mut backlog).await?;
        }
        while !backlog.is_empty() || feed.encode_next(&mut backlog).await {
            send(sender, std::mem::take(&mut backlog), &mut feed, &mut backlog).await?;
        }
        let Ok(client) = agent.connect().await else { break };
        (state, feed) = (client.state, Feed::new(client.events));
    }
    let closure = if agent.has_crashed() { Closure::Lost } else { Closure::Stopped };
    sender.send(&Event::Closed(closure)).await
}

/// Sends `lines`, and adds the events that come meanwhile to `backlog`. If they are too many, `feed`
/// is closed.
async fn send(
    sender: &mut Sender,
    lines: Vec<u8>,
    feed: &mut Feed,
    backlog: &mut Vec<u8>,
) -> io::Result<()> {
    let mut sending = pin!(sender.send_encoded(&lines));
    loop {
        tokio::select! {
            biased;
            sent = &mut sending => return sent,
            true = feed.encode_next(backlog) => if backlog.len() > MAX_BACKLOG {
                *backlog = Vec::new();
                feed.events = None;
            },
        }
    }
}

/// A client's events, taken as many at a time as have come.
pub struct Feed {
    /// `None` once it is closed.
    events: Option<mpsc::Receiver<Event>>,
    /// Whether the last event was a piece of text, after which more are likely.
    is_streaming: bool,
}

impl Feed {
    pub fn new(events: mpsc::Receiver<Event>) -> Self {
        Self { events: Some(events), is_streaming: false }
    }

    /// Waits for events, and joins the pieces of text among them. `None` if no more will come. This is
    /// cancel safe.
    pub async fn next(&mut self) -> Option<Vec<Event>> {
        let (events, mut batch) = (self.events.as_mut()?, Vec::new());
        if std::mem::take(&mut self.is_streaming) {
            tokio::time::sleep(GATHER).await;
        }
        events.recv_many(&mut batch, usize::MAX).await;
        self.is_streaming = matches!(batch.last()?, Event::Text(_) | Event::Reasoning(_));
        batch.dedup_by(|next, kept| match (next, kept) {
            (Event::Text(piece), Event::Text(text))
            | (Event::Reasoning(piece), Event::Reasoning(text)) => {
                *text += piece;
                true
            }
            _ => false,
        });
        Some(batch)
    }

    /// Appends the next events to `lines`, and returns whether there were any.
    async fn encode_next(&mut self, lines: &mut Vec<u8>) -> bool {
        let Some(batch) = self.next().await else { return false };
        batch.iter().for_each(|event| wire::encode(event, lines));
        true
    }
}
