//! Deciding who made a change, since the user may save a file while a command runs.
//!
//! A *party* is something that was at work during the step: the step's own command, a process that
//! the agent left running, a `!` command or another Belay. Each party has its [`Evidence`], which
//! says what its text names and when it wrote how many bytes. A change goes to the party whose
//! evidence fits it best, and to the user if no evidence fits.
//!
//! For example, `python gen.py` runs for ten seconds. Its only write is of 2,000 bytes, in second
//! 3. The scan afterwards finds four changes:
//!
//! | Change | How the command's evidence fits | Result |
//! |---|---|---|
//! | `out.txt`, 2,000 bytes, at second 3 | Time and size match | The agent's, without doubt |
//! | `a.md`, edited at second 1 | Nothing was written yet | The user's, and not recorded |
//! | `b.md`, edited at second 7 | Only an earlier write is possible | Unticked: [`Doubt::Saved`] |
//! | `old.txt`, deleted | A deletion has no time | Ticked: [`Doubt::DuringCommand`] |

mod evidence;
mod inbox;
mod write;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use self::evidence::Fit;
pub use self::evidence::{Archive, Evidence, Reach, Source};
pub use self::inbox::Inbox;
pub use self::write::Write;
use super::compare::{Comparison, Observed};
use super::log::Change;
use super::{Doubt, Journal};

/// A change that a command could have made is not doubted if the user had at most this long to make
/// it instead.
const MAX_AMBIGUOUS_TIME: Duration = Duration::from_secs(1);

/// The evidence of everything that was at work during a step, except the user.
#[derive(Debug, Default)]
pub struct Parties {
    /// The step's own action.
    pub own: Evidence,
    /// The processes that the agent left running.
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
        let doubt_of =
            |it: &Observed| self.doubt_of(&Write::to_file(journal, it, observed, comparison));
        let mut verdicts: HashMap<&Path, _> =
            observed.iter().map(|it| (it.change.path.as_path(), doubt_of(it))).collect();

        // A rename writes no bytes, so its new path is the user's if its old path is.
        for Observed { change, .. } in observed {
            let is_gone = |source: &&Path| comparison.after.entry(source).is_none();
            let of_source =
                change.source.as_deref().filter(is_gone).and_then(|it| verdicts.get(it));
            if let Some(&verdict) = of_source.filter(|it| it.is_none_or(Doubt::is_exempt)) {
                verdicts.insert(&change.path, verdict);
            }
        }
        // A folder that was created or deleted gets the least doubt among the changes in it.
        // `observed` is sorted by path, so in reverse a folder comes after its contents.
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

    /// The doubt that `write` is the agent's. `None` if the write is known not to be the agent's.
    pub fn doubt_of(&self, write: &Write<'_>) -> Option<Doubt> {
        let best = |parties: &[Evidence]| parties.iter().map(|it| it.fit(write)).max();
        let own = self.own.fit(write);
        match (best(&self.others).filter(|&other| other > own), own) {
            (Some(Fit::Certain), _) => return None,
            // The other party fits better. That counts only for a timed write, since any command
            // fits a write without a time.
            (Some(Fit::Possible(_)), Fit::Possible(_)) if write.is_timed() => {
                return Some(Doubt::Saved);
            }
            (_, Fit::Certain) => return Some(Doubt::None),
            (_, Fit::Possible(busy))
                if self.ambiguous_time(write, busy.0) <= MAX_AMBIGUOUS_TIME =>
            {
                return Some(Doubt::None);
            }
            (_, Fit::Possible(_)) => return Some(Doubt::DuringCommand),
            (_, Fit::Suggestive) => return Some(Doubt::DuringTests),
            (_, Fit::Overwritten) => return Some(Doubt::Shared),
            (_, Fit::Unlikely | Fit::Impossible) => {}
        }
        match (best(&self.background), own) {
            (Some(Fit::Certain), _) => Some(Doubt::None),
            // Additions to an ignored file are not attributed to a background process. They are
            // usually a server's log, which grows whoever uses the server, and they destroy
            // nothing.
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

    /// For how long a change by the user could have been mistaken for `write`. That is usually
    /// `busy`, the time that the command spent writing.
    ///
    /// It is the command's whole duration for a deletion, which has no time, and under a test
    /// runner, which seldom writes files that git would list. Neither exception applies to an
    /// ignored file.
    fn ambiguous_time(&self, write: &Write<'_>, busy: Duration) -> Duration {
        let is_unusual = write.is_removal() || self.own.is_testing(write);
        if is_unusual && !write.is_ignored() { self.own.writes.duration() } else { busy }
    }
}
