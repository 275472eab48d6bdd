//! Keeping a host's listing up to date.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::registry::Registration;
use super::wire::Greeting;
use super::{HostSpec, LiveHost};
use crate::history::conversation;
use crate::process::Lineage;
use crate::protocol::{Activity, Event, Listing, LiveState, Phase, Proposal, Request, Status};
use crate::secrets::Redactor;
use crate::util::text;

/// The least time between two listings that differ only in their last line or their cost.
const THROTTLE: Duration = Duration::from_secs(1);
const MAX_LINE: usize = 200;

/// Follows the agent's events, and publishes what lists show of them.
pub struct Publisher {
    published: LiveHost,
    published_at: Instant,
    /// Whether a change is held back by [`THROTTLE`].
    is_behind: bool,
    /// The end of the latest prompt, reply or error.
    said: String,
    /// Whether the next text goes on from `said`.
    is_in_reply: bool,
}

impl Publisher {
    /// Publishes the listing of a host that is starting, for the one window that has started it.
    pub fn start(spec: &HostSpec, lineage: Lineage, registration: &Registration) -> Result<Self> {
        let listing = Listing {
            id: spec.id.clone(),
            project: spec.project.clone(),
            cost: Some(0.0),
            started: conversation::now(),
            windows: 1,
            pid: std::process::id(),
            version: Greeting::own().version,
            ..Listing::default()
        };
        let spec = HostSpec { launch: spec.launch.clone().without_password(), ..spec.clone() };
        let published = LiveHost { listing, lineage, spec: serde_json::to_value(spec)? };
        registration.publish(&published)?;
        Ok(Self {
            published,
            published_at: Instant::now(),
            is_behind: false,
            said: String::new(),
            is_in_reply: false,
        })
    }

    pub fn note(&mut self, event: &Event) {
        match event {
            Event::Opened { history, .. } => {
                self.said.clear();
                let last =
                    history.iter().rfind(|it| matches!(it, Event::Text(_) | Event::Prompt(_)));
                if let Some(last) = last {
                    self.note(last);
                }
                self.is_in_reply = false;
            }
            Event::Text(piece) => {
                if !std::mem::replace(&mut self.is_in_reply, true) {
                    self.said.clear();
                }
                self.said += piece;
                self.said.drain(..self.said.len() - text::tail(&self.said, 4 * MAX_LINE).len());
            }
            Event::Prompt(text) => (self.said, self.is_in_reply) = (text.clone(), false),
            Event::Error(failure) => (self.said, self.is_in_reply) = (failure.to_string(), false),
            Event::ToolCall { .. } | Event::Retry { .. } => self.is_in_reply = false,
            _ => {}
        }
    }

    /// When [`Self::publish`] should be called again, even if nothing happens.
    pub fn due(&self) -> Option<Instant> {
        self.is_behind.then(|| self.published_at + THROTTLE)
    }

    pub fn publish(
        &mut self,
        status: &Status,
        windows: usize,
        redactor: &Redactor,
        registration: &Registration,
    ) {
        let (old, state) = (&self.published.listing, LiveState::of(status));
        let processes = status.running_processes().count();
        let is_urgent = state != LiveState::Working
            || (state, windows, processes, &status.title)
                != (old.state, old.windows, old.processes, &old.title);
        self.is_behind = !is_urgent && self.published_at.elapsed() < THROTTLE;
        if self.is_behind {
            return;
        }
        let listing = Listing {
            title: status.title.clone(),
            last_line: redactor.one_line(&self.last_line(status), MAX_LINE),
            cost: (!status.has_unpriced).then_some(status.cost),
            state,
            windows,
            processes,
            ..old.clone()
        };
        if listing != *old {
            (self.published.listing, self.published_at) = (listing, Instant::now());
            if let Err(error) = registration.publish(&self.published) {
                tracing::warn!("the listing is out of date: {error:#}");
            }
        }
    }

    fn last_line(&self, status: &Status) -> String {
        let phase = status.work.as_ref().map(|work| &work.phase);
        match (&status.request, phase, status.calls.first()) {
            (Some(Request::Review(review)), ..) => match &review.proposal {
                Proposal::Command { command, .. } => format!("{}: {command}", review.title),
                _ => review.title.clone(),
            },
            (Some(Request::Question(question)), ..) => question.text.clone(),
            (_, Some(Phase::Activity(Activity::Locked(holder))), _) => {
                format!("Waiting for {holder}")
            }
            (_, Some(Phase::Retrying { reason, .. }), _) => format!("Retrying: {reason}"),
            (.., Some(call)) => call.title.clone(),
            _ => {
                let has_words = |line: &&str| line.contains(char::is_alphanumeric);
                self.said.lines().rfind(has_words).unwrap_or_default().to_owned()
            }
        }
    }
}
