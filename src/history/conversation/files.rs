//! Listing, reading and removing the attachments and pasted images of conversations.
//!
//! These files have no table of their own: their content is inside the JSON of the entry that
//! brought them.

use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::params;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::store::IN_REPOSITORY;
use super::{Entry, EntryId, Store};
use crate::project::attachment::{Attachment, Content};
use crate::protocol::Image;

/// The description of an attachment or a pasted image, without its content.
#[derive(Debug, Serialize)]
pub struct KeptFile {
    /// The id of the file's entry, as in `12`. A pasted image adds the start of its hash, as in
    /// `14.9f2c`, because one prompt can hold several.
    pub id: String,
    pub conversation: String,
    pub name: String,
    pub media_type: String,
    pub size: usize,
    /// Seconds since 1970.
    pub time: i64,
}

impl Store {
    /// Returns the files of one project or of all projects, oldest first.
    pub fn files(&self, project: Option<&Path>) -> Result<Vec<KeptFile>> {
        let db = self.db();
        let mut query = db.prepare(&format!(
            "SELECT entries.id, conversation, time, entry
             FROM entries JOIN conversations ON conversations.id = conversation
             WHERE (?1 IS NULL OR {IN_REPOSITORY})
                AND iif(json_valid(entry), entry ->> 'type' = 'attachment' OR entry -> 'images' IS NOT NULL, false)
             ORDER BY entries.id",
        ))?;
        let mut rows = query.query([project.map(Path::to_string_lossy)])?;
        let mut files = Vec::new();
        while let Some(row) = rows.next()? {
            let Ok(entry) = super::json::parse(row.get_ref(3)?.as_bytes()?) else { continue };
            for EmbeddedFile { id, name, media_type, bytes } in embedded_files(row.get(0)?, &entry)?
            {
                let (conversation, time, size) = (row.get(1)?, row.get(2)?, bytes.len());
                files.push(KeptFile { id, conversation, name, media_type, size, time });
            }
        }
        Ok(files)
    }

    /// Returns a file's name, and its content as it was sent to the model.
    pub fn file(&self, id: &str) -> Result<(String, Vec<u8>)> {
        let (.., file) = self.find_file(id)?;
        Ok((file.name, file.bytes))
    }

    /// Erases a file's content, and returns its name. In place of an attachment, the model then
    /// reads that it was removed.
    ///
    /// Conversations are otherwise append-only, but this updates the entry in place. The user wants
    /// the bytes gone from the disk, and an appended entry could only hide them. The entry keeps
    /// its id and its parent, so the tree and its checkpoints are unchanged.
    pub fn remove_file(&self, id: &str) -> Result<String> {
        let (entry_id, mut entry, index, file) = self.find_file(id)?;
        match &mut entry {
            Entry::Attachment(attachment) => attachment.content = Content::Removed,
            Entry::Prompt { images, .. } => _ = images.remove(index),
            _ => {}
        }
        let update = "UPDATE entries SET entry = ? WHERE id = ?";
        self.erase(update, params![serde_json::to_string(&entry)?, entry_id])?;
        Ok(file.name)
    }

    /// Returns the id of the entry that holds a file, the entry, the file's index in it, and the
    /// file.
    fn find_file(&self, id: &str) -> Result<(EntryId, Entry, usize, EmbeddedFile)> {
        let missing = || format!("there is no file {id}; `belay files list` shows them");
        let entry_id = id.split('.').next().and_then(|n| n.parse().ok()).with_context(missing)?;
        let conversation = self.conversation_of(entry_id)?.with_context(missing)?;
        let node = self.tree(&conversation)?.into_iter().find(|node| node.id == entry_id);
        let entry = node.with_context(missing)?.entry;
        let found = embedded_files(entry_id, &entry)?
            .into_iter()
            .enumerate()
            .find(|(_, file)| file.id == id);
        let (index, file) = found.with_context(missing)?;
        Ok((entry_id, entry, index, file))
    }
}

/// A file inside an entry, with its content decoded.
struct EmbeddedFile {
    id: String,
    name: String,
    media_type: String,
    bytes: Vec<u8>,
}

fn embedded_files(id: EntryId, entry: &Entry) -> Result<Vec<EmbeddedFile>> {
    let picture = |id, name, image: &Image| -> Result<EmbeddedFile> {
        let bytes = BASE64_STANDARD.decode(&image.base64)?;
        Ok(EmbeddedFile { id, name, media_type: image.media_type.clone(), bytes })
    };
    match entry {
        Entry::Attachment(Attachment { path, content }) => {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let id = id.to_string();
            Ok(match content {
                Content::Text(text) => {
                    vec![EmbeddedFile {
                        id,
                        name,
                        media_type: "text/plain".into(),
                        bytes: text.clone().into(),
                    }]
                }
                Content::Image(image) => vec![picture(id, name, image)?],
                Content::Removed => Vec::new(),
            })
        }
        Entry::Prompt { images, .. } => {
            let pasted = |image: &Image| {
                // The id uses a hash, since an index would change when another image is removed.
                let hash = Sha256::digest(&image.base64);
                let tag = format!("{:02x}{:02x}", hash[0], hash[1]);
                let extension = image.media_type.trim_start_matches("image/");
                picture(format!("{id}.{tag}"), format!("pasted-{id}-{tag}.{extension}"), image)
            };
            images.iter().map(pasted).collect()
        }
        _ => Ok(Vec::new()),
    }
}
