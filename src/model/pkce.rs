//! Getting a key from OpenRouter through the browser, by OAuth with PKCE (RFC 7636).
//!
//! The sign-in page is given the hash of a random verifier, and sends the browser back to a port on
//! loopback with a code. Only the code and the verifier together can be traded for a key.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::Url;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::api::Api;
use super::wire;
use crate::config::{Endpoint, Key, ProviderKind};
use crate::http::browser::Callback;
use crate::util::json::Lenient;

/// A sign-in that is waiting for the user to approve it in the browser.
pub struct SignIn {
    /// The page for the user to open.
    pub url: Url,
    api: Api,
    /// The listener for the browser's return. Its path is random and is given only to OpenRouter,
    /// so no other page can deliver a code.
    callback: Callback,
    verifier: String,
}

impl SignIn {
    /// Starts listening for the browser. The caller then opens [`Self::url`].
    pub async fn begin(endpoint: Endpoint) -> Result<Self> {
        let format =
            wire::format_of(&endpoint).filter(|_| endpoint.kind == ProviderKind::Openrouter);
        let format = format.context("only OpenRouter gives keys through the browser")?;
        let (callback, verifier) = (Callback::listen(0, &random_token()?).await?, random_token()?);
        let mut url = endpoint.base_url.join("/auth")?;
        url.query_pairs_mut()
            .append_pair("callback_url", callback.url.as_str())
            .append_pair(
                "code_challenge",
                &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier)),
            )
            .append_pair("code_challenge_method", "S256");
        Ok(Self { url, api: Api::new(endpoint, format)?, callback, verifier })
    }

    /// Waits for the browser to come back, and trades its code for a key.
    pub async fn finish(self) -> Result<Key> {
        let visit = self.callback.visit().await?;
        let code = visit.query_pairs().find(|(name, _)| name == "code").unwrap_or_default().1;
        ensure!(!code.is_empty(), "the sign-in was declined");
        let body = json!({
            "code": code,
            "code_verifier": self.verifier,
            "code_challenge_method": "S256",
        });
        let reply = self.api.fetch(self.api.url("auth/keys"), Some(&body)).await?;
        ensure!(!reply["key"].text().is_empty(), "{} sent no key", self.api.origin());
        Ok(Key::new(reply["key"].text(), "the browser"))
    }
}

fn random_token() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
