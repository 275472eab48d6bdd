//! A real agent in this process, driven through ops and events.

use std::sync::Arc;

use belay::agent::external::AgentRegistry;
use belay::agent::{self, Crew, Handle, Setup};
use belay::config::{Endpoint, Folders, ProviderKind, Settings, read_toml};
use belay::history::conversation::Store;
use belay::history::journal::Journal;
use belay::history::rewind::History;
use belay::model::{Model, Providers};
use belay::process::Jobs;
use belay::project::Project;
use belay::protocol::{Answer, Approval, Done, Event, Op, Review, ToolResult};
use belay::secrets::Redactor;
use belay::tools::Services;
use tokio::runtime::Runtime;

use super::{HANG_TIMEOUT, Scratch, Server, Turn};

pub struct Driver {
    pub server: Server,
    pub history: History,
    /// Every event so far.
    pub events: Vec<Event>,
    agent: Option<Handle>,
    runtime: Runtime,
}

impl Driver {
    /// An agent that asks first.
    pub fn new(scratch: &Scratch, turns: Vec<Turn>) -> Self {
        Self::with(scratch, turns, |_| {})
    }

    /// An agent that never asks.
    pub fn yolo(scratch: &Scratch, turns: Vec<Turn>) -> Self {
        Self::with(scratch, turns, |setup| setup.control.approval = Approval::Yolo)
    }

    pub fn with(scratch: &Scratch, turns: Vec<Turn>, adjust: impl FnOnce(&mut Setup)) -> Self {
        let (server, folders) = (Server::start(turns), Folders::within(&scratch.belay_home()));
        let project =
            Arc::new(Project::discover(&scratch.project, &[], &folders.private()).unwrap());
        let history = History {
            store: Store::open(&folders.data).unwrap(),
            journal: Journal::open(&folders.journals(), &project, Default::default()).unwrap(),
            project,
        };
        let endpoint = Endpoint::new(ProviderKind::Openai, server.url().parse().unwrap(), "m");
        let Settings { agents, .. } = read_toml(&folders.config_file()).unwrap();
        let roster = AgentRegistry { agents, folders: folders.clone(), environment: Vec::new() };
        let mut setup = Setup {
            crew: Crew { roster, with: None, has_model: true },
            model: Model::new(endpoint.clone()).unwrap(),
            providers: Providers {
                settings: read_toml(&folders.config_file()).unwrap(),
                folders,
                choice: Default::default(),
            },
            history: history.clone(),
            services: Services::new(
                history.project.clone(),
                Jobs::new(scratch.environment())
                    .with_redactor(Redactor::for_project(history.project.clone())),
                &Default::default(),
                &endpoint,
            ),
            viewer: true,
            control: Default::default(),
            budget: Default::default(),
            attachments: Vec::new(),
            attended: true,
            resume: None,
        };
        adjust(&mut setup);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let agent = Some(runtime.block_on(async { agent::spawn(setup) }).unwrap());
        Self { server, history, events: Vec::new(), agent, runtime }
    }

    pub fn services(&self) -> &Services {
        &self.agent.as_ref().unwrap().services
    }

    pub fn send(&self, op: Op) {
        self.agent.as_ref().unwrap().ops.try_send(op).unwrap();
    }

    #[track_caller]
    pub fn next(&mut self) -> Event {
        let events = &mut self.agent.as_mut().unwrap().events;
        let event = self
            .runtime
            .block_on(async { tokio::time::timeout(HANG_TIMEOUT, events.recv()).await });
        let Ok(Some(event)) = event else {
            panic!("no event after {:#?}", self.events.last_chunk::<3>())
        };
        self.events.push(event.clone());
        event
    }

    /// Reads on until `pick` finds something. The turn must not end before that.
    #[track_caller]
    pub fn until<T>(&mut self, pick: impl Fn(&Event) -> Option<T>) -> T {
        loop {
            let event = self.next();
            match pick(&event) {
                Some(found) => return found,
                None => {
                    assert!(!matches!(event, Event::Done(_)), "ended early: {:#?}", self.events)
                }
            }
        }
    }

    pub fn prompt(&mut self, text: &str) -> &mut Self {
        self.send(Op::Prompt(text.into()));
        self
    }

    #[track_caller]
    pub fn review(&mut self) -> Review {
        self.until(
            |event| if let Event::Review(review) = event { Some(review.clone()) } else { None },
        )
    }

    /// Waits for the next review, and answers it.
    #[track_caller]
    pub fn answer(&mut self, answer: Answer) -> Review {
        let review = self.review();
        self.send(Op::Answer(review.id, answer));
        review
    }

    /// Waits for the end, with nothing asked on the way.
    #[track_caller]
    pub fn finish(&mut self) -> Done {
        let done = self.until(|event| match event {
            Event::Review(review) => panic!("asked: {review:?}"),
            Event::Done(done) => Some(done.clone()),
            _ => None,
        });
        assert_eq!(self.server.rejections(), [""; 0]);
        done
    }

    pub fn results(&self) -> Vec<&ToolResult> {
        let results = self.events.iter().filter_map(|event| match event {
            Event::ToolResult { result, .. } => Some(result),
            _ => None,
        });
        results.collect()
    }

    /// Every notice and error so far, a line each.
    pub fn remarks(&self) -> String {
        let remark = |event: &Event| match event {
            Event::Notice(text) => Some(format!("{text}\n")),
            Event::Error(failure) => Some(format!("{failure}\n")),
            _ => None,
        };
        self.events.iter().filter_map(remark).collect()
    }

    /// The messages of the latest request, as JSON text.
    pub fn last_request(&self) -> String {
        self.server.requests().last().unwrap()["messages"].to_string()
    }

    pub fn conversation(&self) -> String {
        let id = |event: &Event| {
            if let Event::Opened { id, .. } = event { Some(id.clone()) } else { None }
        };
        self.events.iter().rev().find_map(id).unwrap()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.runtime.block_on(self.agent.take().unwrap().shut_down());
    }
}
