//! What a call gave, as text and images.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::protocol::Image;

#[derive(Debug, Default)]
pub struct CallResult {
    pub ok: bool,
    pub text: String,
    /// Not checked yet.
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
        let is_new = |structure: &Value| {
            let said = parts.join("\n");
            // A lone field is how some servers wrap their text.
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
