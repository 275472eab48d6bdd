//! What servers and nested instruction files add to a conversation.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;

use super::Agent;
use crate::history::conversation::Entry;
use crate::project::attachment;
use crate::protocol::{Image, ToolSpec};
use crate::tools::mcp::{Server, Status};
use crate::util::blocking;

/// How long the first request waits for servers, in the workspace and elsewhere.
const BRIEF_WAIT: Duration = Duration::from_secs(2);
const HEADLESS_WAIT: Duration = Duration::from_secs(10);

impl Agent {
    /// Settles, once for a conversation, which of the servers' tools it is offered by name.
    pub(super) async fn offer_servers(&mut self) -> Result<()> {
        let servers = self.pipeline.services.mcp.clone();
        if servers.all().is_empty()
            || self
                .conversation
                .entries()
                .any(|e| matches!(e, Entry::Reply { .. } | Entry::Offer { .. }))
        {
            return Ok(());
        }
        let patience = if self.pipeline.registry.env().viewer { BRIEF_WAIT } else { HEADLESS_WAIT };
        self.link.cancellation().run_until_cancelled(servers.settle(patience)).await;
        for server in servers
            .all()
            .iter()
            .filter(|s| s.status() == Status::Connecting && s.tools().is_empty())
        {
            self.link
                .notice(format!(
                    "The MCP server {} has not answered yet. The turn goes on without it.",
                    server.name
                ))
                .await;
        }
        let tools = servers.within_budget(self.window().await.unwrap_or_default() as usize / 10);
        self.conversation.append(Entry::Offer { tools }).map(drop)
    }

    /// The tools of a request: the built-in ones for this window, and the servers' that were settled.
    pub(super) fn tools(&self, window: u64) -> Arc<[ToolSpec]> {
        let mut early =
            self.conversation.entries().take_while(|entry| !matches!(entry, Entry::Reply { .. }));
        let own = self.pipeline.registry.specs(window);
        match early.find(|entry| matches!(entry, Entry::Offer { .. })) {
            Some(Entry::Offer { tools }) => own.iter().chain(tools).cloned().collect(),
            _ => own,
        }
    }

    /// Puts before the model the images from a reply's calls, unless one is unfit to send.
    pub(super) async fn show_pictures(&mut self, images: Vec<Image>) -> Result<()> {
        if images.is_empty() {
            return Ok(());
        }
        let fit =
            move || images.iter().take(attachment::MAX_COUNT).map(attachment::fit_pasted).collect();
        match blocking(fit).await {
            Ok(images) => self.conversation.append(Entry::Pictures { images }),
            Err(error) => self
                .conversation
                .append(Entry::Note { text: format!("The images are left out: {error:#}") }),
        }
        .map(drop)
    }

    /// Tells the user whenever a server fails, and when it is back.
    pub(super) fn watch_servers(&self) -> tokio::task::JoinSet<()> {
        let watch = |server: &Arc<Server>| {
            let (server, link) = (server.clone(), self.link.clone());
            async move {
                let (mut statuses, mut has_failed) = (pin!(server.statuses()), false);
                while let Some(status) = statuses.next().await {
                    has_failed |= matches!(status, Status::Failed(_) | Status::NeedsLogin);
                    if has_failed && status != Status::Connecting {
                        link.notice(format!("The MCP server {} {status}", server.name)).await;
                    }
                }
            }
        };
        self.pipeline.services.mcp.all().iter().map(watch).collect()
    }

    /// Puts before the model the instruction files of the folders that it has now touched.
    pub(super) fn read_nested_instructions(&mut self) -> Result<()> {
        let (project, view) = (self.history.project.clone(), self.conversation.view());
        let (mut touched, mut given) =
            (BTreeSet::from([project.cwd().to_owned()]), BTreeSet::new());
        let mut is_recent = true;
        for node in view.branch[view.start..].iter().rev() {
            match &node.entry {
                Entry::Instructions { path, .. } => _ = given.insert(path.clone()),
                Entry::Reply { .. } => is_recent = false,
                Entry::Result { seen, changed, .. } if is_recent => {
                    let files = seen.iter().map(|seen| &seen.path).chain(changed);
                    touched.extend(
                        files.filter_map(|file| {
                            Some(project.resolve(file).ok()?.parent()?.to_owned())
                        }),
                    );
                }
                Entry::Mention { seen, .. } if is_recent => {
                    touched.extend(
                        seen.iter().filter_map(|seen| {
                            Some(PathBuf::from(&seen.path).parent()?.to_owned())
                        }),
                    );
                }
                _ => {}
            }
        }
        let folders: BTreeSet<_> =
            touched.iter().flat_map(|folder| project.nested_folders(folder)).collect();
        for (path, text) in folders.into_iter().filter_map(|folder| project.instructions_in(folder))
        {
            let path = project.display(&path);
            if !given.contains(&path) {
                self.conversation.append(Entry::Instructions { path, text })?;
            }
        }
        Ok(())
    }
}
