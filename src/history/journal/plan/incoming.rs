//! Planning changes that come from outside the log, such as the work in a worktree.
//!
//! They become hops like any other, so they are merged, grouped and written as a rewind's are. The
//! step that makes them is an action, and a rewind can take it back.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::goal::StepFacts;
use super::{Hop, Plan};
use crate::history::journal::disk::Disk;
use crate::history::journal::log::Intent;
use crate::history::journal::state::{Transition, Version};
use crate::history::journal::{Choices, Error, Journal, Origin, Outcome};

/// A change to merge into the project's `path`. The store need not have either version.
#[derive(Debug, Clone)]
pub struct Incoming {
    pub path: PathBuf,
    pub from: Version,
    pub to: Version,
    pub is_secret: bool,
}

impl Journal {
    /// Previews merging each of `sets` in turn into the disk as it is now. A set has at most one
    /// change for a path, and a rename is recognised within one set.
    pub(in crate::history) fn plan_incoming(&self, sets: &[Vec<Incoming>]) -> Result<Plan, Error> {
        self.recover_if_idle()?;
        let changes = || sets.iter().flatten();
        // Of two versions with equal content, the new one wins, as only that is sure to be kept.
        let versions = changes().map(|it| &it.from).chain(changes().map(|it| &it.to));
        let bodies = versions.filter_map(|it| Some((it.state.hash()?, it.body.clone())));
        let journal = Self { incoming: Arc::new(HashMap::from_iter(bodies)), ..self.clone() };

        let hop = |number, Incoming { path, from, to, is_secret }: &Incoming| {
            let transition = Transition { from: from.state.clone(), to: to.state.clone() };
            Hop { secret: *is_secret, ..Hop::unlogged(path.clone(), transition, number) }
        };
        let hops =
            (0..).zip(sets).flat_map(|(number, set)| set.iter().map(move |it| hop(number, it)));
        let (hops, facts) = (Vec::from_iter(hops), StepFacts::default());
        let (mut plan, mut disk) = (Plan::empty(Intent::Incoming), Disk::new(&journal));
        let paths = journal.plan_paths(&hops, &facts, Vec::new(), &mut disk, &mut plan.gaps)?;
        Ok(journal.complete(plan, paths, &mut disk))
    }

    /// Gives each path its version, whatever it holds now. Each comes with whether it is a secret. This
    /// is only for a checkout in which nobody works.
    pub(in crate::history) fn overwrite(
        &self,
        wanted: Vec<(PathBuf, Version, bool)>,
    ) -> Result<Outcome, Error> {
        let mut disk = Disk::new(self);
        let change = |(path, to, is_secret): (PathBuf, _, _)| Incoming {
            from: disk.read(&path),
            path,
            to,
            is_secret,
        };
        let changes = wanted.into_iter().map(change).filter(|it| it.from.state != it.to.state);
        let plan = self.plan_incoming(&[changes.collect()])?;
        let choices =
            Choices { confirm: plan.paths.keys().cloned().collect(), ..Choices::default() };
        self.wait_for_lock()?.apply(&plan, &choices, Origin::of_landing("Overwrite".to_owned()))
    }
}
