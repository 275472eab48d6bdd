//! Keeping the model's copy of the instructions the same as the files.
//!
//! The system prompt has the instructions that applied when the conversation began, and never changes.
//! Before each request the files are read again, and whatever differs from what the model can see is
//! told in a message: a changed file, a removed one, or one for a path that the agent has now touched.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use super::env::Env;
use crate::history::conversation::{Conversation, Entry, View};
use crate::project::{Instruction, Instructions};
use crate::util::blocking;

/// Reads the instructions for the working folder and the `touched` paths, redacted. The user is told
/// of each problem that is new since the last reading.
pub async fn read(env: &Env, touched: Vec<PathBuf>) -> Result<Instructions> {
    let reader = env.services.library.reader.clone();
    let mut found = blocking(move || Ok(Instructions::read(&reader, &touched))).await?;
    for file in &mut found.files {
        file.text = env.services.redactor.redact(std::mem::take(&mut file.text));
    }
    let earlier = std::mem::replace(&mut *env.instructions.lock(), found.inventory.clone());
    for notice in found.inventory.notices_since(&earlier) {
        env.notice(notice).await;
    }
    Ok(found)
}

/// Tells the model how the instructions differ from those that it can see.
pub async fn tell_changes(env: &Env, conversation: &mut Conversation) -> Result<()> {
    let Some(system) = conversation.system().cloned() else { return Ok(()) };
    let Instructions { files, left_out, .. } = read(env, touched(env, conversation.view())).await?;
    // For each file, its text in the latest message, or `None` if the system prompt has the latest.
    let mut told = BTreeMap::from_iter(Instruction::names_in(&system).map(|name| (name, None)));
    let view = conversation.view();
    for node in &view.branch[view.start..] {
        if let Entry::Instructions { path, text } = &node.entry {
            told.insert(path, Some(text));
        }
    }
    let (mut entries, mut changed) = (Vec::new(), Vec::new());
    for file in files {
        match told.remove(file.name.as_str()) {
            Some(Some(text)) if *text == file.text => continue,
            Some(None) if system.contains(&file.tagged()) => continue,
            Some(_) => changed.push(file.name.clone()),
            None => {}
        }
        entries.push(Entry::Instructions { path: file.name, text: file.text });
    }
    // A file for which there is no room any more still applies.
    told.retain(|name, _| !left_out.iter().any(|it| it == name));
    // A reviewer starts with the instructions for files that it has not touched.
    told.retain(|_, text| text.is_none_or(|it| !it.is_empty()) && !conversation.is_subagents());
    let gone = told
        .into_keys()
        .map(|name| Entry::Instructions { path: name.to_owned(), text: String::new() });
    for entry in Vec::from_iter(gone.chain(entries)) {
        conversation.append(entry).await?;
    }
    if !changed.is_empty() {
        env.notice(format!("The model is sent the changes to {}.", changed.join(", "))).await;
    }
    Ok(())
}

/// The absolute paths of the files that were read or changed in the part of a branch that the model sees.
fn touched(env: &Env, view: View) -> Vec<PathBuf> {
    let mut names = HashSet::new();
    for node in &view.branch[view.start..] {
        match &node.entry {
            Entry::Result { seen, changed, .. } => {
                names.extend(seen.iter().map(|read| &read.path).chain(changed));
            }
            Entry::Mention { seen, .. } => names.extend(seen.iter().map(|read| &read.path)),
            _ => {}
        }
    }
    BTreeSet::from_iter(names).into_iter().map(|name| env.project().undisplay(name)).collect()
}
