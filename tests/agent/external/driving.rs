//! What the tests of other agents, played or real, ask of a [`Driver`].

use belay::protocol::{ContextUse, Done, Event, Op, ProcessId, ProcessOp, Topic};

use crate::support::{Driver, Scratch};

impl Driver {
    /// Gives the next turns to the agent `name`.
    pub fn choose(mut self, name: &str) -> Self {
        self.send(Op::SetAgent(name.to_owned()));
        self.finish();
        self
    }

    /// The same conversation in a new Belay, with the agent `name`.
    pub fn resume(self, scratch: &Scratch, name: &str) -> Self {
        let id = self.id.clone();
        drop(self);
        Self::with(scratch, Vec::new(), |setup| setup.resume = Some(id)).choose(name)
    }

    fn latest<T>(&self, pick: impl Fn(&Event) -> Option<T>) -> Option<T> {
        self.events.iter().rev().find_map(pick)
    }

    /// The names that the picker of `/model` lists.
    pub fn models(&mut self) -> Vec<String> {
        self.ask(Op::ListModels).unwrap();
        let listed =
            self.latest(|it| if let Event::Models(all) = it { Some(all.clone()) } else { None });
        listed.unwrap().into_iter().map(|model| model.name).collect()
    }

    pub fn compact(&mut self, focus: Option<&str>) -> Done {
        self.send(Op::Compact(focus.map(String::from)));
        self.finish()
    }

    pub fn context_report(&mut self) -> String {
        self.ask(Op::Report(Topic::Context)).unwrap();
        self.latest(
            |it| if let Event::Report { text, .. } = it { Some(text.clone()) } else { None },
        )
        .unwrap()
    }

    pub fn meter(&self) -> ContextUse {
        self.latest(|it| if let Event::Context(now) = it { Some(*now) } else { None })
            .unwrap_or_default()
    }

    /// The sum of the tokens that have been charged.
    pub fn tokens(&self) -> u64 {
        let used = |it: &Event| if let Event::Usage { usage, .. } = it { usage.total() } else { 0 };
        self.events.iter().map(used).sum()
    }

    /// Each total of a subagent's tokens that was shown.
    pub fn subagent_tokens(&self) -> Vec<u64> {
        let total =
            |it: &Event| if let Event::Subagent { tokens, .. } = it { Some(*tokens) } else { None };
        self.events.iter().filter_map(total).collect()
    }

    /// The commands of the background processes that still run.
    pub fn running(&self) -> Vec<String> {
        let jobs = self.services().jobs.background().into_iter().map(|(_, job)| job);
        jobs.filter(|job| job.ended().is_none()).map(|job| job.launch().line.clone()).collect()
    }

    /// Stops the first process as the Processes pane does, and waits until that shows its end.
    pub fn stop_process(&mut self) {
        self.send(Op::Process(ProcessId(1), ProcessOp::Stop));
        self.until(|it| matches!(it, Event::Process(it) if it.exit.is_some()).then_some(()));
    }
}

/// The file that an agent was told to read for the first process's output, from all that it `heard`.
pub fn output_file(heard: &str) -> String {
    heard.split(' ').find(|word| word.ends_with("process-1.log")).expect(heard).to_owned()
}
