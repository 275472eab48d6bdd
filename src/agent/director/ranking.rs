//! The order in which the director tries agents.

use std::collections::VecDeque;

use anyhow::{Result, bail};

use crate::agent::env::Env;
use crate::agent::external::OWN;
use crate::protocol::{Answer, Failure, FailureKind, Proposal};
use crate::util::blocking;

/// The agents that a run may use, by name.
///
/// An agent gets the project's code only if the user has named it in a flag or the config, or agrees
/// when asked. Being installed is not enough.
pub struct Ranking {
    /// The agents that may work and have not failed, best first.
    allowed: VecDeque<String>,
    /// The agents that are merely installed, until the user has been asked about them.
    installed: Vec<String>,
    has_own_model: bool,
}

impl Ranking {
    /// Ranks the agents by their priority, but for `first`. Fails if `first` cannot work, or none can.
    pub async fn new(env: &Env, first: Option<String>) -> Result<Self> {
        let (selector, has_model) = (&env.selector, env.selector.model().is_ok());
        let agents = selector.agents().clone();
        let mut ranked = blocking(move || Ok(agents.ranking(has_model))).await?;
        let has_own_model = ranked.iter().any(|name| name == OWN);
        if let Some(first) = &first {
            if first != OWN {
                selector.find_agent(first).await?;
            }
            ranked.retain(|name| name != first);
            ranked.insert(0, first.clone());
        }
        if ranked.is_empty() {
            let message =
                "there is no model and no agent to do the work. `belay providers` says why";
            bail!(Failure::permanent(FailureKind::Config, message));
        }
        let named = [first.as_ref(), selector.providers().settings.with.as_ref()];
        let is_named =
            |name: &String| selector.agents().is_configured(name) || named.contains(&Some(name));
        let (allowed, installed): (Vec<_>, _) = ranked.into_iter().partition(is_named);
        Ok(Self { allowed: allowed.into(), installed, has_own_model })
    }

    /// Whether Belay's own model is enabled, and so can write the plan.
    pub fn has_own_model(&self) -> bool {
        self.has_own_model
    }

    pub fn best(&self) -> Option<String> {
        self.allowed.front().cloned()
    }

    /// Whether another agent could take over from the best at once.
    pub fn has_stand_in(&self) -> bool {
        self.allowed.len() > 1
    }

    /// Takes the best agent out of the rest of the run.
    pub fn drop_best(&mut self) {
        self.allowed.pop_front();
    }

    pub fn has_installed(&self) -> bool {
        !self.installed.is_empty()
    }

    /// Asks, once in a run, whether the agents that are merely installed may work. Returns whether they
    /// may.
    pub async fn ask_for_installed(&mut self, env: &Env) -> bool {
        let installed = std::mem::take(&mut self.installed);
        let Some(first) = installed.first() else { return false };
        if !env.user.approvals.is_attended() {
            env.notice(format!(
                "{first} is installed, but gets no work unless you name it: pass --with {first}, or \
                 add `[agents.{first}]` to your config."
            ))
            .await;
            return false;
        }
        let proposal = Proposal::Other(format!(
            "Send the task and the project's code to {}, under your login there.",
            installed.join(", and if that fails to ")
        ));
        let answer =
            env.user.approvals.review("Use an agent that you did not name?", proposal).await;
        let is_accepted = matches!(answer, Ok(Answer::Accept { .. }));
        self.allowed.extend(installed.into_iter().filter(|_| is_accepted));
        is_accepted
    }
}
