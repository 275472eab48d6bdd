//! A conversation as a document.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Entry, Store};
use crate::text;

/// The branch in use, with all that compaction has left out of the model's view.
pub fn markdown(store: &Store, id: &str) -> Result<String> {
    let summary = store.summary(id)?.context("Nothing has been said yet")?;
    let branch = store.branch(id)?;
    let said = branch.iter().filter_map(|node| section(&node.entry)).filter(|it| !it.is_empty());
    let sections: Vec<_> = [format!("# {}", summary.title)].into_iter().chain(said).collect();
    Ok(text::strip_controls(&sections.join("\n\n")) + "\n")
}

fn section(entry: &Entry) -> Option<String> {
    Some(match entry {
        Entry::Prompt { text, images, .. } => {
            let pictures = images.iter().map(|_| "(an image)");
            let quoted: Vec<_> =
                text.lines().chain(pictures).map(|line| format!("> {line}")).collect();
            format!("## You\n\n{}\n\n## Belay", quoted.join("\n"))
        }
        Entry::Reply { reply, .. } => {
            let calls = reply.calls.iter().map(|call| {
                format!("Called `{}`:\n\n{}", call.name, fenced(&call.arguments.to_string()))
            });
            let said = Some(reply.text.trim().to_owned()).filter(|text| !text.is_empty());
            said.into_iter().chain(calls).collect::<Vec<_>>().join("\n\n")
        }
        Entry::Result { result, .. } => {
            format!(
                "{}:\n\n{}",
                if result.ok { "Result" } else { "Failed" },
                fenced(&result.output)
            )
        }
        Entry::Answer { text } => text.trim().to_owned(),
        Entry::Attachment(attached) => format!("(Attached: {})", attached.path.display()),
        Entry::Damaged { id } => format!("(Entry {id} is damaged.)"),
        _ => return None,
    })
}

/// A code block that nothing in `text` can close.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

/// Writes [`markdown`] to a new file in `folder`. An empty `name` stands for one made from the id.
pub fn save(store: &Store, id: &str, folder: &Path, name: &str) -> Result<PathBuf> {
    let name =
        if name.is_empty() { format!("belay-{id}.md").into() } else { text::typed_path(name) };
    let (path, document) = (folder.join(&name), markdown(store, id)?);
    let written = File::create_new(&path).and_then(|mut file| file.write_all(document.as_bytes()));
    written.with_context(|| format!("Give /export another name than {}", name.display()))?;
    Ok(path)
}
