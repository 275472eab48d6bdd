//! Adding up what a piece of work takes and changes, from its events.

use crate::protocol::{Check, Event, NetChanges, Time, TurnSummary};

/// The sums since the latest `Event::Started`.
#[derive(Debug, Default)]
pub struct Tally {
    started: Time,
    changes: NetChanges,
    tokens: u64,
    cost: f64,
    has_unpriced: bool,
    check: Option<Check>,
}

impl Tally {
    pub fn add(&mut self, event: &Event, now: Time) {
        match event {
            Event::Started => *self = Self { started: now, ..Self::default() },
            Event::FileChange(change) => self.changes.add(change),
            Event::Usage { usage, cost } => {
                self.tokens = self.tokens.saturating_add(usage.total());
                self.cost += cost.unwrap_or_default();
                self.has_unpriced |= cost.is_none();
            }
            Event::Check(check) => self.check = Some(*check).filter(|it| *it != Check::Running),
            _ => {}
        }
    }

    pub fn summary(&self, now: Time) -> TurnSummary {
        TurnSummary {
            time: now.saturating_sub(self.started),
            files: self.changes.0.len(),
            tokens: self.tokens,
            cost: (!self.has_unpriced).then_some(self.cost),
            check: self.check,
        }
    }
}
