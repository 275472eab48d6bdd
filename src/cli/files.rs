//! `belay files`: listing, saving and removing the attachments kept with conversations.

use std::path::PathBuf;

use anyhow::Result;

use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{errln, outln, print_table, write_new};
use crate::history::conversation::{self, KeptFile, Store};
use crate::host::Environment;
use crate::util::text;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show the attachments of this project's conversations
    List {
        /// Those of every project
        #[arg(long)]
        all: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write one to a new file, as the model was sent it
    Save {
        id: String,
        /// A file or a folder; by default, its own name in the working folder
        path: Option<PathBuf>,
    },
    /// Erase one from its conversation
    Remove { id: String },
}

pub fn run(Environment { folders, project, .. }: &Environment, command: Command) -> Result<()> {
    let store = Store::open(&folders.data)?;
    match command {
        Command::List { all, json } => match store.files((!all).then(|| project.root()))? {
            files if json => json::print(&files),
            files if files.is_empty() => errln!("No attachments are kept here."),
            files => print_table(&Vec::from_iter(files.into_iter().map(row))),
        },
        Command::Save { id, path } => {
            let (name, bytes) = store.file(&id)?;
            let given = project.cwd().join(path.unwrap_or_default());
            let path = if given.is_dir() { given.join(name) } else { given };
            write_new(&path, &bytes)?;
            outln!("{}", project.display(&path));
        }
        Command::Remove { id } => outln!("Removed {}.", store.remove_file(&id)?),
    }
    Ok(())
}

fn row(KeptFile { id, conversation, name, size, time, .. }: KeptFile) -> [String; 5] {
    let age = text::age(conversation::now() - time);
    [id, text::file_name(&name), text::bytes(size as u64), age, format!("in {conversation}")]
}
