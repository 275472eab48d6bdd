//! The `[agents.NAME]` tables, which configure other agents that Belay can hand work to.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::Deserialize;

// The settings of one other agent, such as Claude Code or Codex.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    /// `false` keeps `belay run` and the `delegate` tool from using it.
    pub enabled: Option<bool>,
    /// `belay run` tries the highest first.
    pub priority: Option<i32>,
    /// The program and its arguments. Under a name that Belay does not know, it must speak ACP.
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The model that Claude Code or Codex is told to use.
    pub model: Option<String>,
    /// How many seconds it may stay silent while none of its tools is running.
    pub timeout: Option<NonZeroU32>,
    /// The labels of its accounts.
    pub accounts: Vec<String>,
    /// The one in use. Without one, the agent runs as it does in your shell.
    pub account: Option<String>,
}
