//! Where a launch works: here, in a new worktree, or where the conversation that it resumes did.

use anyhow::Result;

use super::flags::WorktreeArgs;
use super::hosts;
use crate::agent::{Selection, Setup};
use crate::history::worktree::NewWorktree;
use crate::host::{Environment, FrontendKind, HostSpec, LaunchSpec, Registry};

/// The environment of a launch. A worktree that was made for it goes again if the launch fails.
pub struct Place {
    pub environment: Environment,
    /// What the user is told at the start.
    pub notices: Vec<String>,
    new: Option<NewWorktree>,
}

impl Place {
    /// Finds or makes the place of a launch that was asked for in `here`. The conversation that `spec`
    /// resumes is from then on named by its whole id.
    pub fn new(here: &Environment, args: &WorktreeArgs, spec: &mut LaunchSpec) -> Result<Self> {
        if let Some(name) = &mut spec.resume {
            let history = here.history(None, Some(name))?;
            *name = hosts::find(&Registry::new(&here.folders), name, &history)?;
            return Ok(Self {
                environment: here.of_conversation(name, &history)?,
                notices: Vec::new(),
                new: None,
            });
        }
        if !args.is_wanted() {
            return Ok(Self { environment: here.clone(), notices: Vec::new(), new: None });
        }
        let first_use = here.first_use_notice();
        let (environment, new) = here.in_new_worktree(args.from.clone())?;
        Ok(Self {
            environment,
            notices: first_use.into_iter().chain(new.notice()).collect(),
            new: Some(new),
        })
    }

    /// Gathers all that an agent of this process starts with.
    pub fn setup(
        mut self,
        spec: &LaunchSpec,
        selection: Selection,
        frontend: FrontendKind,
    ) -> Result<Setup> {
        let mut setup = spec.setup(&self.environment, selection, frontend)?;
        setup.notices.append(&mut self.notices);
        self.keep().map(|()| setup)
    }

    /// The spec of a host that is to work here. `launch` is the one that [`Self::new`] was given.
    pub fn host_spec(&mut self, launch: LaunchSpec, frontend: FrontendKind) -> Result<HostSpec> {
        self.keep()?;
        let resumed = launch.resume.clone();
        let spec = HostSpec::new(&self.environment, launch, frontend);
        Ok(match resumed {
            Some(id) => spec.resuming(id),
            None => spec,
        })
    }

    /// Removes the worktree if its host never got to use it.
    pub fn tidy(self) {
        if let Some(worktree) = &self.environment.worktree
            && let Ok(history) = self.environment.history(None, None)
        {
            worktree.remove_if_unused(&history);
        }
    }

    fn keep(&mut self) -> Result<()> {
        self.new.take().map_or(Ok(()), |mut new| new.keep())
    }
}
