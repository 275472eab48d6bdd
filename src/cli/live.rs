//! `belay ps` and `belay stop`: listing and ending live conversations.

use anyhow::{Result, bail};
use futures::future::join_all;
use serde_json::json;

use super::flags::ProjectArgs;
use crate::config::Folders;
use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{errln, print_table};
use crate::history::conversation;
use crate::host::{self, LiveHost, Registry};
use crate::protocol::Listing;
use crate::util::{dollars, text};

pub fn list(as_json: bool) -> Result<()> {
    let hosts = Registry::new(&Folders::locate()?).list()?;
    let listings = hosts.iter().map(|host| &host.listing);
    let age = |listing: &Listing| (conversation::now() - listing.started).max(0);
    if as_json {
        let describe = |listing: &Listing| {
            let mut fields = json!(listing);
            (fields["project"], fields["age"]) =
                (listing.project.to_string_lossy().into(), age(listing).into());
            fields
        };
        json::print(&Vec::from_iter(listings.map(describe)));
        return Ok(());
    }
    let row = |listing: &Listing| {
        let is_own_version = listing.version == env!("CARGO_PKG_VERSION");
        [
            listing.id.clone(),
            listing.state.name().to_owned(),
            text::duration(age(listing)),
            listing.cost.map_or("?".to_owned(), |cost| dollars(Some(cost))),
            text::one_line(&listing.project.to_string_lossy(), 200),
            text::one_line(listing.name(), 50),
            if listing.processes > 0 {
                format!("({} running)", listing.processes)
            } else {
                String::new()
            },
            if is_own_version { String::new() } else { format!("(Belay {})", listing.version) },
        ]
    };
    print_table(&Vec::from_iter(listings.map(row)));
    if hosts.is_empty() {
        errln!("No conversation is live.");
    }
    Ok(())
}

/// Ends the conversation of this `name`, or without one every live conversation.
pub async fn stop(project: &ProjectArgs, name: Option<&str>) -> Result<()> {
    let registry = Registry::new(&Folders::locate()?);
    let hosts = match name {
        None => registry.list()?,
        Some(name) => match registry.find(name)? {
            Some(host) => vec![host],
            None => {
                let history = project.environment()?.history(None, None)?;
                let Ok(stored) = history.store.find(name, history.project.root()) else {
                    bail!("no conversation has the id `{name}`; `belay ps` lists the live ones");
                };
                let host = registry.get(&stored.id);
                if host.is_none() && history.store.logged_turn(&stored.id)?.is_none() {
                    bail!("{} runs in a `belay agent` or an editor. Stop it there", stored.id);
                }
                Vec::from_iter(host)
            }
        },
    };
    if hosts.is_empty() {
        errln!(
            "{}",
            if name.is_some() { "It has already ended." } else { "No conversation is live." }
        );
    }
    let stop = async |host: &LiveHost| {
        host::stop(&registry, host).await?;
        errln!("Stopped {}: {}", host.listing.id, host.listing.name());
        Ok(())
    };
    join_all(hosts.iter().map(stop)).await.into_iter().collect()
}
