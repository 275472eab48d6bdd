//! Making and changing images, at OpenAI or Gemini.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};

use super::api::Api;
use super::wire;
use crate::config::{Endpoint, ProviderKind};
use crate::protocol::{Failure, FailureKind};
use crate::util::json::Lenient;

/// An image to start from.
#[derive(Debug)]
pub struct SourceImage {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

/// The bytes of the image that the endpoint's model makes for `prompt`.
pub async fn generate_image(
    endpoint: Endpoint,
    prompt: &str,
    canvas: Option<SourceImage>,
) -> Result<Vec<u8>, Failure> {
    let provider = wire::provider(&endpoint).ok_or_else(|| unable(&endpoint))?;
    let api = Api::new(endpoint, provider)?;
    let (encoded, remark) = match api.endpoint.kind {
        ProviderKind::Google => at_gemini(&api, prompt, canvas).await?,
        ProviderKind::Openai | ProviderKind::OpenaiResponses => {
            (at_openai(&api, prompt, canvas).await?, String::new())
        }
        _ => return Err(unable(&api.endpoint)),
    };
    BASE64_STANDARD.decode(encoded.text()).ok().filter(|bytes| !bytes.is_empty()).ok_or_else(|| {
        let message = format!("`{}` made no image. {}", api.endpoint.model, api.quote(&remark));
        Failure::permanent(FailureKind::EmptyReply, message.trim_end())
    })
}

fn unable(endpoint: &Endpoint) -> Failure {
    let kind = endpoint.kind.name();
    let message = format!("The type {kind} makes no images. Pass --provider openai or google.");
    Failure::permanent(FailureKind::Config, message)
}

async fn at_openai(api: &Api, prompt: &str, canvas: Option<SourceImage>) -> Result<Value, Failure> {
    let model = api.endpoint.model.clone();
    let request = match canvas {
        None => api.post("images/generations")?.json(&json!({ "model": model, "prompt": prompt })),
        Some(SourceImage { media_type, bytes }) => {
            let image = Part::bytes(bytes).file_name(media_type.replace('/', "."));
            let image = image.mime_str(media_type).map_err(|error| api.unreachable(error))?;
            let form = Form::new().text("model", model).text("prompt", prompt.to_owned());
            api.post("images/edits")?.multipart(form.part("image", image))
        }
    };
    Ok(api.work(request).await?["data"][0]["b64_json"].clone())
}

/// Also gives what the model said, which explains a missing image.
async fn at_gemini(
    api: &Api,
    prompt: &str,
    canvas: Option<SourceImage>,
) -> Result<(Value, String), Failure> {
    let mut parts = vec![json!({ "text": prompt })];
    parts.extend(canvas.map(|SourceImage { media_type, bytes }| {
        json!({ "inlineData": { "mimeType": media_type, "data": BASE64_STANDARD.encode(bytes) } })
    }));
    let body = json!({
        "contents": [{ "role": "user", "parts": parts }],
        "generationConfig": { "responseModalities": ["TEXT", "IMAGE"] },
    });
    let path = format!("models/{}:generateContent", api.endpoint.model);
    let reply = api.work(api.post(&path)?.json(&body)).await?;
    let candidate = &reply["candidates"][0];
    let parts = candidate["content"]["parts"].items();
    // Drafts come before the final image.
    let image = parts.iter().map(|part| &part["inlineData"]["data"]).rfind(|data| data.is_string());
    let reasons = [&candidate["finishReason"], &reply["promptFeedback"]["blockReason"]];
    let said: Vec<_> =
        parts.iter().map(|part| &part["text"]).chain(reasons).map(Lenient::text).collect();
    Ok((image.cloned().unwrap_or_default(), said.join(" ")))
}
