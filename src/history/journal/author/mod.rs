//! Telling whose a change is, when the user may have saved a file while a command ran.
//!
//! Each party that was at work has its [`Evidence`]: the step's own command, the processes that the
//! agent left running, and any other Belay. A change goes to the party whose evidence fits it best,
//! and to the user if nobody's does.

mod evidence;
mod inbox;
mod write;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use self::evidence::Fit;
pub use self::evidence::{Evidence, Reach, Source};
pub use self::inbox::Inbox;
pub use self::write::Write;
use super::compare::{Comparison, Observed};
use super::log::Change;
use super::{Doubt, Journal};

/// A save is unlikely to fall by chance into so short a time.
const BRIEF: Duration = Duration::from_secs(1);

/// All who were at work during a step, but for the user.
#[derive(Debug, Default)]
pub struct Parties {
    pub own: Evidence,
    pub background: Vec<Evidence>,
    /// The user's `!` commands, and the steps of other Belays.
    pub others: Vec<Evidence>,
}

impl Parties {
    /// The changes that may be the agent's, each with its doubt.
    pub fn attribute(
        &self,
        journal: &Journal,
        observed: &[Observed],
        comparison: Comparison<'_>,
    ) -> Vec<Change> {
        let judge = |it: &Observed| self.judge(&Write::to_file(journal, it, observed, comparison));
        let mut verdicts: HashMap<&Path, _> =
            observed.iter().map(|it| (it.change.path.as_path(), judge(it))).collect();

        // A rename writes no bytes, so only its old path can tell whose it is.
        for Observed { change, .. } in observed {
            let is_gone = |source: &&Path| comparison.after.entry(source).is_none();
            let of_source =
                change.source.as_deref().filter(is_gone).and_then(|it| verdicts.get(it));
            if let Some(&verdict) = of_source.filter(|it| it.is_none_or(Doubt::is_exempt)) {
                verdicts.insert(&change.path, verdict);
            }
        }
        // A folder that came or went is whose its content is. Deeper paths come later.
        let mut within = HashMap::<&Path, Option<Doubt>>::new();
        for Observed { change, .. } in observed.iter().rev() {
            let path = change.path.as_path();
            if let Some(&verdict) = within.get(path).filter(|_| change.transition.is_bare_folder())
            {
                verdicts.insert(path, verdict);
            }
            if let Some(parent) = path.parent() {
                let surest = within.entry(parent).or_default();
                *surest = surest.iter().chain(&verdicts[path]).min().copied();
            }
        }

        let with_doubt = |Observed { change, .. }: &Observed| {
            let doubt = verdicts[change.path.as_path()]?.max(change.doubt);
            // The user's own change to a secret is no reason to store the secret.
            (!(change.secret && doubt.is_exempt())).then(|| Change { doubt, ..change.clone() })
        };
        observed.iter().filter_map(with_doubt).collect()
    }

    /// How sure it is that `write` is the agent's. `None` if it is known not to be.
    pub fn judge(&self, write: &Write<'_>) -> Option<Doubt> {
        let best = |parties: &[Evidence]| parties.iter().map(|it| it.fit(write)).max();
        let own = self.own.fit(write);
        match (best(&self.others).filter(|&other| other > own), own) {
            (Some(Fit::Certain), _) => return None,
            // Without a time, any command at all would fit.
            (Some(Fit::Possible(_)), Fit::Possible(_)) if write.is_timed() => {
                return Some(Doubt::Saved);
            }
            (_, Fit::Certain) => return Some(Doubt::None),
            (_, Fit::Possible(busy)) if self.exposure(write, busy.0) <= BRIEF => {
                return Some(Doubt::None);
            }
            (_, Fit::Possible(_)) => return Some(Doubt::DuringCommand),
            (_, Fit::Suggestive) => return Some(Doubt::DuringTests),
            (_, Fit::Overwritten) => return Some(Doubt::Shared),
            (_, Fit::Unlikely | Fit::Impossible) => {}
        }
        match (best(&self.background), own) {
            (Some(Fit::Certain), _) => Some(Doubt::None),
            // A server writes its logs for whoever uses it, and nothing is lost by them.
            (Some(Fit::Possible(_) | Fit::Suggestive | Fit::Overwritten), _)
                if !write.adds_to_ignored() =>
            {
                Some(Doubt::Background)
            }
            _ if self.own.is_reported => Some(Doubt::BetweenCalls),
            (_, Fit::Unlikely) => Some(Doubt::Saved),
            _ => None,
        }
    }

    /// For how long a change of the user's would have passed for this one of the command's, which
    /// was writing for `busy`. A deletion has no time, and tests seldom write what git would list.
    fn exposure(&self, write: &Write<'_>, busy: Duration) -> Duration {
        let is_unusual = write.is_removal() || self.own.is_testing(write);
        if is_unusual && !write.is_ignored() { self.own.writes.duration() } else { busy }
    }
}
