//! `belay conversations`: listing, searching, renaming, deleting, exporting and importing stored
//! conversations.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::hosts;
use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{self, errln, out, outln, print_table, write_new};
use crate::history::conversation::{self, Summary, export};
use crate::host::Environment;
use crate::protocol::Op;
use crate::util::json::escape_controls;
use crate::util::text;

const MAX_IMPORT: u64 = 256 << 20;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List this project's conversations, the latest first
    List(Listing),
    /// Print one as Markdown
    Show {
        #[arg(default_value = "latest")]
        id: String,
        /// Print it as the portable file instead
        #[arg(long)]
        json: bool,
    },
    /// List those in which some words were said
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Give one another title
    Rename {
        id: String,
        #[arg(required = true)]
        title: Vec<String>,
    },
    /// Delete one for good. Its changes to files can still be rewound
    Delete {
        id: String,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Write one as Markdown, or as a portable file that `import` takes
    Export {
        #[arg(default_value = "latest")]
        id: String,
        /// A new file to write, in place of standard output
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// By default portable for a file that does not end in .md, and otherwise Markdown
        #[arg(long)]
        format: Option<Format>,
    },
    /// Take in a portable file, to resume in this project
    Import { file: PathBuf },
}

// The flags that `list` and `search` share.
#[derive(Debug, Default, clap::Args)]
pub struct Listing {
    /// Those of every project
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

// The format of an exported conversation.
#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Markdown,
    #[value(alias = "json")]
    Portable,
}

pub async fn run(environment: &Environment, command: Option<Command>) -> Result<()> {
    let history = environment.history(None, None)?;
    let (store, root) = (&history.store, environment.project.root());
    let document = |id: &str, format| {
        let id = store.find(id, root)?.id;
        store.damage(&id)?.iter().for_each(|damage| errln!("{damage}"));
        match format {
            Format::Markdown => export::markdown(store, &id),
            Format::Portable => Ok(escape_controls(&store.export(&id)?) + "\n"),
        }
    };
    let find_to_change = |name: &str| {
        let found = store.find(name, root)?;
        let Summary { id, project, .. } = &found;
        ensure!(
            root == Path::new(project) || id == name,
            "`{name}` begins the id of a conversation of {project}. If you mean that one, give all of it: {id}"
        );
        Ok(found)
    };
    match command.unwrap_or(Command::List(Listing::default())) {
        Command::List(listing) => {
            let found = store.list((!listing.all).then_some(root))?.into_iter();
            list(&found.map(|summary| (summary, String::new())).collect::<Vec<_>>(), &listing);
        }
        Command::Search { words, listing } => {
            for summary in store.list((!listing.all).then_some(root))? {
                store.damage(&summary.id)?.iter().for_each(|damage| errln!("{damage}"));
            }
            list(&store.search(&words.join(" "), (!listing.all).then_some(root))?, &listing)
        }
        Command::Show { id, json } => {
            out(&document(&id, if json { Format::Portable } else { Format::Markdown })?)
        }
        Command::Rename { id, title } => {
            let (id, title) = (find_to_change(&id)?.id, title.join(" "));
            store.rename(&id, &title)?;
            hosts::tell(&environment.folders, &id, Op::Rename(title)).await;
        }
        Command::Delete { id, yes } => {
            let Summary { id, title, .. } = find_to_change(&id)?;
            terminal::confirm(&format!("Delete “{title}” for good?"), yes).await?;
            store.delete(&id)?;
        }
        Command::Export { id, output: None, format } => {
            out(&document(&id, format.unwrap_or(Format::Markdown))?)
        }
        Command::Export { id, output: Some(path), format } => {
            let by_name = if path.extension().is_some_and(|end| end == "md") {
                Format::Markdown
            } else {
                Format::Portable
            };
            write_new(&path, document(&id, format.unwrap_or(by_name))?.as_bytes())?;
        }
        Command::Import { file } => {
            let (system, mark) = (environment.system_prompt()?, history.journal.mark()?);
            let redactor = environment.redactor()?;
            redactor.refresh();
            let imported =
                read(&file).and_then(|json| store.import(&json, root, &system, mark, &redactor));
            let id = imported.with_context(|| format!("cannot import {}", file.display()))?;
            outln!("{id}");
            errln!("Go on with: belay --resume {id}");
        }
    }
    Ok(())
}

fn read(file: &Path) -> Result<String> {
    ensure!(file.exists(), "it does not exist");
    crate::config::read_text_up_to(file, MAX_IMPORT)
}

/// Prints conversations as a table or as JSON. Each is paired with the line that a search matched
/// in it, which is empty if there was no search.
fn list(found: &[(Summary, String)], listing: &Listing) {
    if listing.json {
        let describe = |(summary, line): &(Summary, String)| {
            let mut fields = json!(summary);
            fields["match"] = Some(line.as_str()).filter(|line| !line.is_empty()).into();
            fields
        };
        return json::print(&found.iter().map(describe).collect::<Vec<_>>());
    }
    let row = |(summary, line): &(Summary, String)| {
        let place = if listing.all { summary.project.clone() } else { String::new() };
        [
            summary.id.clone(),
            text::age(conversation::now() - summary.updated),
            text::one_line(&summary.title, 50),
            place,
            line.clone(),
        ]
    };
    print_table(&found.iter().map(row).collect::<Vec<_>>());
    if found.is_empty() {
        errln!(
            "None{}.",
            if listing.all { "" } else { " in this project. --all looks in every one" }
        );
    }
}
