//! Reading and writing text so that an edit keeps the file's encoding and all its other bytes.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs::{Encoding, UTF_8, UTF_16LE};

use super::read_file;

/// The content of a text file. Encoding it gives back exactly the bytes that were decoded, even if
/// they are not valid UTF-8.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TextFile {
    /// The encoding that a byte order mark named.
    bom: Option<&'static Encoding>,
    /// The content after the byte order mark. UTF-16 is converted to UTF-8, and anything else is
    /// kept as it is on disk.
    body: Vec<u8>,
}

impl TextFile {
    /// Decodes the bytes of a file, or returns `None` if the file is binary.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (bom, body) = match Encoding::for_bom(bytes) {
            None => (None, bytes.to_vec()),
            Some((encoding, mark)) if encoding == UTF_8 => (Some(UTF_8), bytes[mark..].to_vec()),
            Some((encoding, mark)) => {
                let text =
                    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
                (Some(encoding), text?.into_owned().into_bytes())
            }
        };
        (!body.contains(&0)).then_some(Self { bom, body })
    }

    /// The inverse of [`Self::decode`].
    pub fn encode(&self) -> Vec<u8> {
        match self.bom {
            None => self.body.clone(),
            Some(encoding) if encoding == UTF_8 => ["\u{feff}".as_bytes(), &self.body].concat(),
            Some(encoding) => {
                let order = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
                format!("\u{feff}{}", self.text()).encode_utf16().flat_map(order).collect()
            }
        }
    }

    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// A file in the same encoding with other content.
    pub fn with_body(&self, body: Vec<u8>) -> Self {
        Self { bom: self.bom, body }
    }

    /// For showing. Bytes that are not UTF-8 become U+FFFD, so never write this back.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    pub fn is_unicode(&self) -> bool {
        str::from_utf8(&self.body).is_ok()
    }

    /// The name of the encoding that the file's byte order mark gives, if the file has one.
    pub fn bom(&self) -> Option<&'static str> {
        self.bom.map(Encoding::name)
    }
}

/// Reads a text file, without its byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_file(path)?.context("it does not exist")?;
    Ok(TextFile::decode(&bytes).context("it is a binary file")?.text().into_owned())
}

/// Like [`read_text`], but turns CRLF into LF. Use it only for text that is never written back.
pub fn read_text_lf(path: &Path) -> Result<String> {
    Ok(read_text(path)?.replace("\r\n", "\n"))
}

/// The lines of `bytes`, each with its ending.
pub fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

pub fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}
