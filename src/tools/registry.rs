//! How a tool is declared, and the table of those on offer.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::builtin::CallTool;
use super::{Action, Context, Services, arguments};
use crate::protocol::{ToolCall, ToolKind, ToolSpec};
use crate::util::text;

/// A tool is the type of its arguments. The doc comments of the type and its fields are what the
/// model reads.
pub trait Tool: DeserializeOwned + JsonSchema {
    /// The name by which the model calls it.
    const NAME: &'static str;
    /// How front ends show a call.
    const KIND: ToolKind;
    /// Whether a model with a small window is offered it.
    const CORE: bool = false;
    /// Whether it can change anything, and so is refused outside agent mode.
    const WRITES: bool = false;
    /// Other names that models give its arguments, each with the right one.
    const ALIASES: &[(&str, &str)] = &[];

    /// A tool that cannot work here is not offered.
    fn is_offered(_: &ToolEnv) -> bool {
        true
    }

    /// The line that people see for a call, starting with a verb: "Read src/main.rs".
    fn title(&self) -> String;

    /// Works out exactly what would happen. It may read, and block, but changes nothing.
    ///
    /// An error goes to the model, so it says what to do instead.
    fn prepare(self, context: &Context) -> Result<Action>;
}

/// The surroundings that decide which tools can work.
#[derive(Debug, Clone)]
pub struct ToolEnv {
    pub services: Services,
    /// Whether the front end has a file viewer.
    pub viewer: bool,
}

/// How a call is shown to people.
#[derive(Debug, Clone)]
pub struct CallLabel {
    /// One redacted line.
    pub title: String,
    pub kind: ToolKind,
}

/// The tools that can work here, in the order in which models are told of them.
#[derive(Debug, Clone)]
pub struct Registry {
    env: ToolEnv,
    tools: Vec<Arc<Declared>>,
    /// The specs of the core tools, and the specs of all tools. Each is built on first use.
    specs: [OnceLock<Arc<[ToolSpec]>>; 2],
}

/// A [`Tool`] with its type erased.
#[derive(Debug)]
pub(crate) struct Declared {
    spec: ToolSpec,
    kind: ToolKind,
    core: bool,
    pub writes: bool,
    title: fn(&ToolSpec, &ToolCall) -> Result<String>,
    prepare: fn(&ToolSpec, &ToolCall, &Context) -> Result<Action>,
}

impl Declared {
    pub fn prepare(&self, call: &ToolCall, context: &Context) -> Result<Action> {
        (self.prepare)(&self.spec, call, context)
    }
}

impl Registry {
    pub fn new(env: ToolEnv) -> Self {
        Self { env, tools: Vec::new(), specs: Default::default() }
    }

    /// Adds the tool `T`, if it can work here.
    pub fn with<T: Tool>(mut self) -> Self {
        if !T::is_offered(&self.env) {
            return self;
        }
        self.tools.push(Arc::new(Declared {
            spec: arguments::spec::<T>(),
            kind: T::KIND,
            core: T::CORE,
            writes: T::WRITES,
            title: |spec, call| Ok(arguments::parse::<T>(spec, &call.arguments)?.title()),
            prepare: |spec, call, cx| arguments::parse::<T>(spec, &call.arguments)?.prepare(cx),
        }));
        self
    }

    /// The tools for a model whose window holds `window` tokens.
    pub fn specs(&self, window: u64) -> Arc<[ToolSpec]> {
        let is_roomy = window >= 32_000;
        let offered = self.tools.iter().filter(|tool| tool.core || is_roomy);
        let specs = || offered.map(|tool| tool.spec.clone()).collect();
        self.specs[usize::from(is_roomy)].get_or_init(specs).clone()
    }

    pub fn env(&self) -> &ToolEnv {
        &self.env
    }

    /// A call of an unknown tool, or with arguments that do not fit, is shown by its name.
    pub fn label(&self, call: &ToolCall) -> CallLabel {
        let known = self.find(&call.name).and_then(|it| Ok(((it.title)(&it.spec, call)?, it.kind)));
        let (title, kind) = known.unwrap_or_else(|_| (call.name.clone(), ToolKind::Other));
        CallLabel { title: self.env.services.redactor.one_line(&title, 200), kind }
    }

    /// The tool of this name. A name that starts like an MCP tool's is always found.
    pub(crate) fn find(&self, name: &str) -> Result<Arc<Declared>> {
        if name.starts_with(crate::tools::mcp::PREFIX) {
            return Ok(Arc::new(Declared {
                spec: arguments::spec::<CallTool>(),
                kind: CallTool::KIND,
                core: CallTool::CORE,
                writes: CallTool::WRITES,
                title: |_, call| Ok(CallTool::direct(call)?.title()),
                prepare: |_, call, cx| CallTool::direct(call)?.prepare(cx),
            }));
        }
        self.tools.iter().find(|tool| tool.spec.name == name).cloned().ok_or_else(|| {
            let names: Vec<_> = self.tools.iter().map(|tool| tool.spec.name.as_str()).collect();
            anyhow!("there is no tool `{}`. Use one of: {}", text::head(name, 80), names.join(", "))
        })
    }
}
