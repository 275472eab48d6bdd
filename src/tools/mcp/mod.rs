//! Tools from other programs, over the Model Context Protocol.
//!
//! `config::mcp` reads which servers there are. Each becomes a [`Server`], which connects in the
//! background (`connection.rs`), with the user's login if it needs one (`auth.rs`). A server's
//! tools are cached on disk, so a prompt seldom has to wait for the connection.

mod auth;
mod connection;
mod result;
mod server;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use self::auth::Login;
pub use self::result::CallResult;
pub use self::server::{Server, Status};
use crate::config::Folders;
use crate::config::mcp::ServerConfig;
use crate::process::Jobs;
use crate::protocol::ToolSpec;

/// The start of the name under which the model is offered any MCP tool.
pub const PREFIX: &str = crate::protocol::ToolSpec::MCP_PREFIX;

/// Every configured server. Each connects in a task of its own, so none holds up another.
#[derive(Debug, Clone, Default)]
pub struct Servers(Arc<[Arc<Server>]>);

impl Servers {
    /// Starts connecting, and returns at once. Local servers run in `folder`.
    pub fn start(
        configs: BTreeMap<String, ServerConfig>,
        folder: &Path,
        folders: &Folders,
        jobs: &Jobs,
    ) -> Self {
        let start = |(name, config)| Server::start(name, config, folder, folders, jobs);
        Self(configs.into_iter().map(start).collect())
    }

    pub fn all(&self) -> &[Arc<Server>] {
        &self.0
    }

    /// Waits, for `timeout` at most, until each server with no cached tools has connected or
    /// failed.
    pub async fn settle(&self, timeout: Duration) {
        let unknown = self.0.iter().filter(|server| server.tools().is_empty());
        _ = tokio::time::timeout(timeout, futures::future::join_all(unknown.map(|s| s.settled())))
            .await;
    }

    /// Returns the tools to offer the model by name. Whole servers are taken, the smallest first,
    /// for as long as they fit in `tokens`.
    pub fn within_budget(&self, mut tokens: usize) -> Vec<ToolSpec> {
        let mut servers: Vec<_> = self.0.iter().collect();
        servers.sort_by_key(|server| server.tokens());
        let fits = |server: &&Arc<Server>| {
            tokens.checked_sub(server.tokens()).map(|left| tokens = left).is_some()
        };
        servers
            .into_iter()
            .take_while(fits)
            .flat_map(|server| server.tools())
            .map(|tool| tool.spec)
            .collect()
    }

    /// Returns the server of the tool that the model calls `name`. If no server lists the tool, as
    /// while one is connecting, the prefix of the name decides.
    pub fn owner_of(&self, name: &str) -> Option<Arc<Server>> {
        let has_it =
            |server: &&Arc<Server>| server.tools().iter().any(|tool| tool.spec.name == name);
        let named = || self.0.iter().find(|server| name.starts_with(&server.prefix()));
        self.0.iter().find(has_it).or_else(named).cloned()
    }

    /// Describes each server's status, cost in tokens and latest output, in Markdown.
    pub fn report(&self) -> String {
        if self.0.is_empty() {
            return "There are no servers. Add one with `belay mcp add`.".to_owned();
        }
        let section = |server: &Arc<Server>| {
            let tools = crate::util::text::count(server.tools().len(), "tool");
            let mut text = format!(
                "### {}\n\n{}; {tools}, about {} tokens\n\n",
                server.name,
                server.status(),
                server.tokens()
            );
            let stderr = server.stderr();
            text.extend(stderr.lines().map(|line| format!("    {line}\n")));
            text
        };
        self.0.iter().map(section).collect::<Vec<_>>().join("\n")
    }

    /// Reconnects the servers that are down, and returns a sentence for the user that names them.
    pub fn restart(&self) -> String {
        let mut restarted = Vec::new();
        for server in self.all() {
            if server.restart() {
                restarted.push(server.name.as_str());
            }
        }
        match &restarted[..] {
            [] => "No MCP server is down.".to_owned(),
            names => format!("Connecting to {} again.", names.join(", ")),
        }
    }

    /// Closes every connection, which ends remote sessions. The processes of local servers end with
    /// Belay's other jobs.
    pub async fn close(&self) {
        futures::future::join_all(self.0.iter().map(|server| server.close())).await;
    }
}
