//! Converting the result of an MCP call into the text and images that a model can read.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::protocol::Image;

/// The result of a call to an MCP tool. Content that is neither text nor an image is replaced by a
/// placeholder in `text`.
#[derive(Debug, Default)]
pub struct CallResult {
    pub ok: bool,
    pub text: String,
    /// The images as the server sent them. Their format and size have not been checked.
    pub images: Vec<Image>,
}

impl From<CallToolResult> for CallResult {
    fn from(result: CallToolResult) -> Self {
        let mut images = Vec::new();
        let describe = |block| match block {
            ContentBlock::Text(text) => text.text,
            ContentBlock::Image(image) => {
                images.push(Image { media_type: image.mime_type, base64: image.data });
                "[an image]".to_owned()
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    format!("{uri}:\n{text}")
                }
                _ => "[binary content, left out]".to_owned(),
            },
            ContentBlock::ResourceLink(link) => format!("[a link to {}: {}]", link.name, link.uri),
            _ => "[content of a kind that is left out]".to_owned(),
        };
        let mut parts: Vec<_> = result.content.into_iter().map(describe).collect();
        // Structured content often repeats the text, and is added only if it says something else.
        let is_new = |structure: &Value| {
            let said = parts.join("\n");
            // Some servers wrap their text in an object with one field, such as `{"result": …}`.
            let only = structure.as_object().filter(|fields| fields.len() == 1);
            let wrapped = only.and_then(|fields| fields.values().next());
            let parsed = serde_json::from_str(&said).unwrap_or(Value::String(said));
            *structure != parsed && wrapped != Some(&parsed)
        };
        let structure = result.structured_content.filter(is_new);
        parts.extend(structure.map(|value| value.to_string()));
        Self { ok: result.is_error != Some(true), text: parts.join("\n"), images }
    }
}
