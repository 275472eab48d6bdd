//! `belay usage`: printing tokens and cost by model, against the user's caps.

use anyhow::Result;

use crate::frontend::lines::json;
use crate::frontend::lines::terminal::outln;
use crate::history::conversation::Store;
use crate::host::Environment;

pub fn run(environment: &Environment, as_json: bool) -> Result<()> {
    let tallies = Store::open(&environment.folders.data)?.tallies(&environment.settings.usage)?;
    match as_json {
        true => json::print(&tallies),
        false => {
            outln!("{}", tallies.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"))
        }
    }
    Ok(())
}
