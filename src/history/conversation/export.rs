//! Rendering a conversation as a Markdown document for people to read.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pulldown_cmark::{Event, Parser, TagEnd};

use super::{Entry, Node, Store};
use crate::util::text::{self, fenced};

/// The start and the end of each kind of HTML block that a blank line does not end.
const HTML_BLOCKS: [(&str, &str); 8] = [
    ("<!--", "-->"),
    ("<?", "?>"),
    ("<![", "]]>"),
    ("<!", ">"),
    ("<pre", "</pre>"),
    ("<script", "</script>"),
    ("<style", "</style>"),
    ("<textarea", "</textarea>"),
];

/// Renders the branch in use, including the entries that compaction has hidden from the model.
pub fn markdown(store: &Store, id: &str) -> Result<String> {
    let summary = store.summary(id)?.context("Nothing has been said yet")?;
    let entries = with_replies_joined(store.branch(id)?);
    let said = entries.iter().filter_map(section).filter(|it| !it.is_empty());
    let sections: Vec<_> = [format!("# {}", summary.title)].into_iter().chain(said).collect();
    Ok(text::strip_controls(&sections.join("\n\n")) + "\n")
}

/// Like [`markdown`], with only what was said, and the names of the files that each turn changed.
pub fn outline(store: &Store, id: &str) -> Result<String> {
    let (entries, mut sections) = (with_replies_joined(store.branch(id)?), Vec::new());
    for turn in entries.chunk_by(|_, next| !next.starts_turn()) {
        let mut files = BTreeSet::new();
        for entry in turn {
            match entry {
                Entry::Prompt { text, .. } => {
                    sections.push(format!("> {}", text::one_line(text, 400)))
                }
                Entry::Reply { reply, .. } => sections.push(with_blocks_closed(&reply.text)),
                Entry::Answer { text } => sections.push(with_blocks_closed(text)),
                Entry::Result { changed, .. } | Entry::Delegated { changed, .. } => {
                    files.extend(changed)
                }
                _ => {}
            }
        }
        let names = text::some_of(files.iter().map(|name| format!("`{name}`")), 8);
        sections.extend((!files.is_empty()).then(|| format!("Changed {names}")));
    }
    sections.retain(|section| !section.is_empty());
    Ok(text::strip_controls(&sections.join("\n\n")))
}

/// Returns the entries, with the text of each reply that the output limit cut moved to the front of
/// its continuation.
fn with_replies_joined(branch: Vec<Node>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for Node { mut entry, .. } in branch {
        if let Entry::Reply { reply, .. } = &mut entry
            && let [.., Entry::Reply { reply: cut, .. }, Entry::Note { text }] = &mut entries[..]
            && text == Entry::CONTINUE
        {
            reply.text.insert_str(0, &std::mem::take(&mut cut.text));
        }
        entries.push(entry);
    }
    entries
}

/// Closes a code block or an HTML block that a model left open, which would otherwise swallow the
/// rest of the document.
fn with_blocks_closed(markdown: &str) -> String {
    let markdown = markdown.trim();
    // A block is open if it swallows a heading that is put after the text.
    let followed = format!("{markdown}\n\n# Next");
    let open = Parser::new(&followed).into_offset_iter().last().and_then(|(event, range)| {
        let block = followed.get(range)?.trim_start();
        let starts = |start: &str| text::head(block, start.len()).eq_ignore_ascii_case(start);
        match event {
            Event::End(TagEnd::CodeBlock) => block.split(|c| !block.starts_with(c)).next(),
            Event::End(TagEnd::HtmlBlock) => {
                HTML_BLOCKS.iter().find(|it| starts(it.0)).map(|it| it.1)
            }
            _ => None,
        }
    });
    open.map_or(markdown.to_owned(), |closing| format!("{markdown}\n{closing}"))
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
            let said = Some(with_blocks_closed(&reply.text)).filter(|text| !text.is_empty());
            said.into_iter().chain(calls).collect::<Vec<_>>().join("\n\n")
        }
        Entry::Result { result, .. } => {
            format!(
                "{}:\n\n{}",
                if result.is_ok() { "Result" } else { "Failed" },
                fenced(&result.output)
            )
        }
        Entry::Answer { text } => with_blocks_closed(text),
        Entry::Attachment(attached) => format!("(Attached: {})", attached.path.display()),
        Entry::Damaged { id } => format!("(Entry {id} is damaged.)"),
        _ => return None,
    })
}

/// Writes [`markdown`] to a new file in `folder`, and returns its path. If `name` is empty, the
/// file is named after the conversation's id.
pub fn save(store: &Store, id: &str, folder: &Path, name: &str) -> Result<PathBuf> {
    let name =
        if name.is_empty() { format!("belay-{id}.md").into() } else { text::typed_path(name) };
    let (path, document) = (folder.join(&name), markdown(store, id)?);
    let written = File::create_new(&path).and_then(|mut file| file.write_all(document.as_bytes()));
    written.with_context(|| format!("Give /export another name than {}", name.display()))?;
    Ok(path)
}
