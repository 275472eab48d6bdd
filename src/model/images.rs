//! Generating and editing images, with the APIs of OpenAI and Gemini.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};

use super::api::Api;
use super::wire;
use crate::config::{Endpoint, ProviderKind};
use crate::protocol::{Failure, FailureKind};
use crate::util::json::Lenient;

/// An existing image for the model to edit.
#[derive(Debug)]
pub struct SourceImage {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

/// Has the endpoint's model make an image for `prompt`, or edit `source`, and returns its bytes.
pub async fn generate_image(
    endpoint: Endpoint,
    prompt: &str,
    source: Option<SourceImage>,
) -> Result<Vec<u8>, Failure> {
    let format = wire::format_of(&endpoint).ok_or_else(|| unsupported(&endpoint))?;
    let api = Api::new(endpoint, format)?;
    let (encoded, remark) = match api.endpoint.kind {
        ProviderKind::Google => generate_at_gemini(&api, prompt, source).await?,
        ProviderKind::Openai | ProviderKind::OpenaiResponses => {
            (generate_at_openai(&api, prompt, source).await?, String::new())
        }
        _ => return Err(unsupported(&api.endpoint)),
    };
    BASE64_STANDARD.decode(encoded.text()).ok().filter(|bytes| !bytes.is_empty()).ok_or_else(|| {
        let message = format!("`{}` made no image. {}", api.endpoint.model, api.quote(&remark));
        Failure::permanent(FailureKind::EmptyReply, message.trim_end())
    })
}

fn unsupported(endpoint: &Endpoint) -> Failure {
    let kind = endpoint.kind.name();
    let message = format!("The type {kind} makes no images. Pass --provider openai or google.");
    Failure::permanent(FailureKind::Config, message)
}

/// Returns the image as a base64 string, or null if there is none.
async fn generate_at_openai(
    api: &Api,
    prompt: &str,
    source: Option<SourceImage>,
) -> Result<Value, Failure> {
    let model = &api.endpoint.model;
    let reply = match source {
        None => {
            let body = json!({ "model": model, "prompt": prompt });
            api.fetch_generated(api.url("images/generations"), |post| post.json(&body)).await
        }
        Some(SourceImage { media_type, bytes }) => {
            let form = || {
                let image = Part::bytes(bytes.clone()).file_name(media_type.replace('/', "."));
                let image = image.mime_str(media_type).expect("an image's media type is valid");
                let form =
                    Form::new().text("model", model.clone()).text("prompt", prompt.to_owned());
                form.part("image", image)
            };
            api.fetch_generated(api.url("images/edits"), |post| post.multipart(form())).await
        }
    };
    Ok(reply?["data"][0]["b64_json"].clone())
}

/// Returns the image as a base64 string or null, and the model's text, which explains a missing
/// image.
async fn generate_at_gemini(
    api: &Api,
    prompt: &str,
    source: Option<SourceImage>,
) -> Result<(Value, String), Failure> {
    let mut parts = vec![json!({ "text": prompt })];
    parts.extend(source.map(|SourceImage { media_type, bytes }| {
        json!({ "inlineData": { "mimeType": media_type, "data": BASE64_STANDARD.encode(bytes) } })
    }));
    let body = json!({
        "contents": [{ "role": "user", "parts": parts }],
        "generationConfig": { "responseModalities": ["TEXT", "IMAGE"] },
    });
    let path = format!("models/{}:generateContent", api.endpoint.model);
    let reply = api.fetch_generated(api.url(&path), |post| post.json(&body)).await?;
    let candidate = &reply["candidates"][0];
    let parts = candidate["content"]["parts"].items();
    // Drafts come before the final image.
    let image = parts.iter().map(|part| &part["inlineData"]["data"]).rfind(|data| data.is_string());
    let reasons = [&candidate["finishReason"], &reply["promptFeedback"]["blockReason"]];
    let remarks: Vec<_> =
        parts.iter().map(|part| &part["text"]).chain(reasons).map(Lenient::text).collect();
    Ok((image.cloned().unwrap_or_default(), remarks.join(" ")))
}
