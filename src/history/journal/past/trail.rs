//! All that is known to have happened to one path.

use std::path::Path;

use super::{Author, Delta, Revision, Steps};
use crate::history::journal::edits::Edit;
use crate::history::journal::log::{Flip, Logged};
use crate::history::journal::state::{State, Transition, Version};
use crate::history::journal::{Mark, StepId};
use crate::process;

/// One change to a path, by anybody.
#[derive(Debug, Clone)]
pub struct Link {
    pub mark: Mark,
    /// `None` for what a rewind wrote, and for an edit that came before every step.
    pub revision: Option<Revision>,
    /// The rewind that wrote the change, if one did.
    pub rewind: Option<StepId>,
    pub transition: Transition,
    pub in_effect: bool,
    /// The flip that takes the change out of effect. Only a step's change has one.
    pub reversal: Option<Flip>,
    is_secret: bool,
    pub follows_git: bool,
}

impl Link {
    pub fn of(logged: Logged, steps: &Steps) -> Self {
        let (step, in_effect) = (logged.step, logged.in_effect());
        // What the user changed during a step counts as coming right after it.
        let mark = Mark(step.0 + i64::from(logged.by_user));
        let revision = match logged.by_user {
            _ if logged.by_rewind => None,
            true => steps.edits_at(mark),
            false => steps.get(step).map(|_| Revision { step, by: Author::Agent }),
        };
        Self {
            mark,
            revision,
            rewind: logged.by_rewind.then_some(step),
            in_effect,
            reversal: Some(logged.flip(false)),
            transition: logged.change.transition,
            is_secret: logged.change.secret,
            follows_git: logged.change.follows_git,
        }
    }

    pub fn of_edit(edit: Edit, steps: &Steps) -> Self {
        Self::by_user(Mark(edit.time), edit.transition, steps)
    }

    fn by_user(mark: Mark, transition: Transition, steps: &Steps) -> Self {
        Self {
            mark,
            revision: steps.edits_at(mark),
            rewind: None,
            transition,
            in_effect: true,
            reversal: None,
            is_secret: false,
            follows_git: false,
        }
    }

    /// Whether the path is there both before and after the change.
    pub fn is_edit(&self) -> bool {
        !self.transition.from.is_absent() && !self.transition.to.is_absent()
    }

    pub fn is_users(&self) -> bool {
        self.revision.is_some_and(|revision| revision.by == Author::User)
    }
}

/// A path's links, in order. Each starts from the state at which the one before it ends, unless one
/// of those states has no copy.
#[derive(Debug)]
pub struct Trail {
    pub links: Vec<Link>,
    /// What is on the disk.
    pub now: Version,
    pub is_secret: bool,
    pub is_ignored: bool,
    /// See [`super::Past::is_output`].
    pub is_output: bool,
}

impl Trail {
    /// Puts `found` in order. Where one link does not start from what the last one left, the user has
    /// edited the path unseen, and a link is added for that.
    pub fn new(mut found: Vec<Link>, mut now: Version, steps: &Steps) -> Self {
        found.sort_by_key(|link| link.mark);
        let is_secret = found.iter().any(|link| link.is_secret);
        let mut links = Vec::<Link>::with_capacity(found.len());
        let bridge = |links: &mut Vec<Link>, to: &State, mark: Mark| {
            let from = links.last().map(|last| last.transition.to.clone());
            if let Some(from) = from.filter(|from| from != to && from.is_known() && to.is_known()) {
                links.push(Link::by_user(mark, Transition { from, to: to.clone() }, steps));
            }
        };
        for mut link in found {
            match links.last().filter(|last| last.transition.to.is_known()) {
                // An edit is what a scan saw, and the scan before it may have missed a step.
                Some(last) if link.reversal.is_none() => {
                    link.transition.from = last.transition.to.clone()
                }
                _ => bridge(&mut links, &link.transition.from, Mark(link.mark.0 - 1)),
            }
            links.extend((!link.transition.is_context()).then_some(link));
        }
        match links.last() {
            Some(last) if last.transition.to == now.state && !is_secret => now = now.state.into(),
            _ => bridge(&mut links, &now.state, Mark(process::now() / 1000)),
        }
        Self { links, now, is_secret, is_ignored: false, is_output: false }
    }

    pub fn mark_as_output(&mut self) {
        self.is_output = true;
        self.links.iter_mut().filter(|link| link.is_users()).for_each(|link| link.revision = None);
    }

    /// What the path held at `mark`, as it happened.
    pub fn state_at(&self, mark: Mark) -> &State {
        let (done, rest) = self.links.split_at(self.links.partition_point(|it| it.mark <= mark));
        let state = done.last().map(|it| &it.transition.to);
        state.or(rest.first().map(|it| &it.transition.from)).unwrap_or(&self.now.state)
    }

    pub fn delta(&self, path: &Path, from: &State, to: &State) -> Delta {
        let [from, to] = [from, to].map(|state| self.version(state));
        Delta { path: path.to_owned(), from, to, is_secret: self.is_secret }
    }

    /// `state` with the place of its content. The store may lack only what is on the disk now.
    pub fn version(&self, state: &State) -> Version {
        if *state == self.now.state { self.now.clone() } else { state.clone().into() }
    }
}
