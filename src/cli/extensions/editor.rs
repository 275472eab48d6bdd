//! `belay acp`: each conversation is launched with the settings of the folder that the editor names.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::BoxFuture;

use crate::agent::Handle;
use crate::cli::args::{ProjectArgs, RunArgs};
use crate::cli::launch::{Environment, FrontendKind, Launched, NO_MODEL};
use crate::frontend::acp::{self, Host, Opening};
use crate::history::conversation::{Entry, Store, Summary};
use crate::history::rewind::History;
use crate::protocol::Mode;
use crate::util::Signals;

struct Launcher {
    run: RunArgs,
    place: ProjectArgs,
}

pub async fn serve(run: RunArgs, place: ProjectArgs) -> Result<()> {
    let mut signals = Signals::watch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?;
    acp::serve(Arc::new(Launcher { run, place }), async { _ = signals.next().await }).await
}

impl Host for Launcher {
    fn open(&self, opening: Opening) -> BoxFuture<'_, Result<(Handle, History, Vec<String>)>> {
        Box::pin(async move {
            let place = ProjectArgs {
                folder: Some(opening.folder),
                add_dir: [self.place.add_dir.clone(), opening.added].concat(),
            };
            let environment =
                Environment { editor_servers: opening.servers, ..Environment::load(&place)? };
            let mut run = RunArgs { resume: opening.resume.map(Some), ..self.run.clone() };
            if let Some(id) = run.resumed() {
                // A session that could only read must not come back able to write.
                let branch = Store::open(&environment.folders.data)?.branch(id).unwrap_or_default();
                let last = branch.iter().rev().find_map(|node| match node.entry {
                    Entry::Mode { mode } => Some(mode),
                    _ => None,
                });
                run.control.mode = run.control.mode.or(last.filter(|&mode| mode != Mode::Agent));
            }
            let workers = environment.workers_for(&run).await?.context(NO_MODEL)?;
            let Launched { agent, history, notices } =
                environment.launch(workers, &run, FrontendKind::Lines)?;
            Ok((agent, history, notices))
        })
    }

    fn list(&self, folder: Option<PathBuf>) -> Result<Vec<Summary>> {
        let everywhere = folder.is_none();
        let history =
            Environment::load(&ProjectArgs { folder, add_dir: Vec::new() })?.history(None, None)?;
        history.store.list((!everywhere).then(|| history.project.root()))
    }
}
