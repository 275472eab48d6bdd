//! What the clouds demand beyond the API that they serve: their paths, keys and fields.

use serde_json::{Value, json};

use super::Received;

/// The fields of Anthropic's Messages API that every cloud takes.
const MESSAGES: [&str; 9] = [
    "max_tokens",
    "messages",
    "metadata",
    "output_config",
    "stream",
    "system",
    "thinking",
    "tool_choice",
    "tools",
];
const GENERATE_CONTENT: [&str; 8] = [
    "contents",
    "continuationToken",
    "generationConfig",
    "labels",
    "safetySettings",
    "systemInstruction",
    "toolConfig",
    "tools",
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cloud {
    /// Azure OpenAI's v1 API.
    Azure,
    /// The Messages API at `bedrock-runtime`.
    Bedrock,
    Vertex,
}

/// An error is a status and a body.
type Verdict = Result<(), (u16, Value)>;

fn require(condition: bool, status: u16, message: &str) -> Verdict {
    let error = json!({ "error": { "code": status, "message": message } });
    if condition { Ok(()) } else { Err((status, error)) }
}

fn only_fields(body: &Value, known: &[&str]) -> Verdict {
    body.as_object().into_iter().flatten().try_for_each(|(name, _)| {
        require(known.contains(&&**name), 400, &format!("{name}: Extra inputs are not permitted"))
    })
}

impl Cloud {
    /// Returns the cloud's error, unless `request` is well formed and has `key`.
    pub(super) fn check(self, request: &Received, key: &str) -> Verdict {
        let (path, body) = (request.path.as_str(), &request.body);
        let header = |name| request.headers.get(name).map(String::as_str);
        let has_token = header("authorization") == Some(&format!("Bearer {key}"));
        match self {
            Self::Azure => {
                let route = path.strip_prefix("/openai/v1/").unwrap_or_default();
                let routes = ["responses", "chat/completions", "models"];
                require(routes.contains(&route), 404, "Resource not found")?;
                require(has_token || header("api-key") == Some(key), 401, "Access denied")?;
                let is_new = body["model"].as_str().is_some_and(|model| model.contains("gpt-6"));
                require(
                    !(route == "chat/completions" && is_new && body["tools"].is_array()),
                    400,
                    "Function tools with reasoning_effort are not supported for this model in \
                     /v1/chat/completions. Please use /v1/responses instead.",
                )
            }
            Self::Bedrock => {
                require(path == "/anthropic/v1/messages", 404, "UnknownOperationException")?;
                if !has_token && header("x-api-key") != Some(key) {
                    return Err((403, json!({ "Message": "Bearer Token has expired" })));
                }
                let is_profile =
                    body["model"].as_str().is_some_and(|it| it.contains(".anthropic."));
                require(is_profile, 400, "Retry your request with the ID of an inference profile")?;
                only_fields(body, &[&MESSAGES[..], &["model"]].concat())
            }
            Self::Vertex => {
                let parts = Vec::from_iter(path.split('/'));
                let [
                    "",
                    "v1" | "v1beta1",
                    "projects",
                    _,
                    "locations",
                    _,
                    "publishers",
                    publisher,
                    "models",
                    call,
                ] = parts[..]
                else {
                    return require(false, 404, "Not Found");
                };
                let has_key = header("x-api-key").or(header("x-goog-api-key")).is_some();
                require(has_token && !has_key, 401, "Expected OAuth 2 access token")?;
                match (publisher, call.split_once(':').unwrap_or_default().1) {
                    ("anthropic", "streamRawPredict") => {
                        let version = &body["anthropic_version"];
                        require(
                            version == "vertex-2023-10-16",
                            400,
                            "anthropic_version: Field required",
                        )?;
                        require(body["stream"] == true, 400, "the reply would not be a stream")?;
                        only_fields(body, &[&MESSAGES[..], &["anthropic_version"]].concat())
                    }
                    // Without `alt=sse`, the reply would be one JSON array.
                    ("google", "streamGenerateContent?alt=sse") => {
                        only_fields(body, &GENERATE_CONTENT)
                    }
                    _ => require(false, 404, "Method not found"),
                }
            }
        }
    }
}
