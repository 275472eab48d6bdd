//! What a provider's own web search used, as its reply reports it.

use serde_json::Value;

use super::{anthropic, chat, google, responses};
use crate::config::ProviderKind;
use crate::model::draft::Draft;
use crate::model::json::Lenient;

/// Puts the tokens in `draft`, and gives the number of searches that have a fee of their own.
pub fn read_usage(kind: ProviderKind, reply: &Value, draft: &mut Draft) -> u64 {
    match kind {
        ProviderKind::Anthropic => {
            anthropic::read_usage(&reply["usage"], draft);
            reply["usage"]["server_tool_use"]["web_search_requests"].count()
        }
        ProviderKind::Openai | ProviderKind::OpenaiResponses => {
            responses::read_usage(&reply["usage"], draft);
            // Opening a page that was found costs only its tokens.
            let is_search = |item: &&Value| {
                item["type"] == "web_search_call"
                    && matches!(item["action"]["type"].text(), "search" | "")
            };
            reply["output"].items().iter().filter(is_search).count() as u64
        }
        ProviderKind::Google => {
            google::read_usage(&reply["usageMetadata"], draft);
            reply["candidates"][0]["groundingMetadata"]["webSearchQueries"].items().len() as u64
        }
        // Its fee is part of the cost that it reports.
        ProviderKind::Openrouter => {
            chat::read_usage(&reply["usage"], draft);
            1
        }
        ProviderKind::Ollama | ProviderKind::Mock => 0,
    }
}
