//! What a provider's own web search used, as its reply reports it.

use serde_json::Value;

use super::{anthropic, chat, google, responses};
use crate::config::ProviderKind;
use crate::model::reply::ReplyBuilder;
use crate::util::json::Lenient;

/// Puts the tokens in `builder`, and gives the number of searches that have a fee of their own.
pub fn read_usage(kind: ProviderKind, reply: &Value, builder: &mut ReplyBuilder) -> u64 {
    match kind {
        ProviderKind::Anthropic => {
            anthropic::read_usage(&reply["usage"], builder);
            reply["usage"]["server_tool_use"]["web_search_requests"].count()
        }
        ProviderKind::Openai | ProviderKind::OpenaiResponses => {
            responses::read_usage(&reply["usage"], builder);
            // Opening a page that was found costs only its tokens.
            let is_search = |item: &&Value| {
                item["type"] == "web_search_call"
                    && matches!(item["action"]["type"].text(), "search" | "")
            };
            reply["output"].items().iter().filter(is_search).count() as u64
        }
        ProviderKind::Google => {
            google::read_usage(&reply["usageMetadata"], builder);
            reply["candidates"][0]["groundingMetadata"]["webSearchQueries"].items().len() as u64
        }
        // Its fee is part of the cost that it reports.
        ProviderKind::Openrouter => {
            chat::read_usage(&reply["usage"], builder);
            1
        }
        ProviderKind::Ollama | ProviderKind::Mock => 0,
    }
}
