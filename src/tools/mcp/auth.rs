//! OAuth for remote MCP servers: logging in, and storing the tokens.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    CredentialRefreshGuard, CredentialStore, OAuthClientConfig, StoredCredentials,
};
use sha2::{Digest, Sha256};

use super::ServerConfig;
use crate::config::mcp::{OauthClient, expand};
use crate::config::{self, Folders};
use crate::project::{read_file, read_text};

/// One server's tokens, in a file that only the user can read. Belay's processes refresh them under
/// a lock, since a refresh token may work only once.
struct TokenFile(PathBuf);

impl TokenFile {
    /// The file is named after the server's address, so that a project cannot use the user's login
    /// by giving its own server the same name.
    fn of(url: &Url, folders: &Folders) -> Self {
        Self(folders.data.join("mcp").join(format!("{:.32x}.tokens", Sha256::digest(url.as_str()))))
    }

    /// Returns the path of the file that [`save_challenge`] writes.
    fn challenge(&self) -> PathBuf {
        self.0.with_extension("challenge")
    }
}

fn storage_error(error: impl std::fmt::Display) -> AuthError {
    AuthError::InternalError(format!("cannot keep the login: {error}"))
}

#[async_trait::async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(read_file(&self.0).ok().flatten().and_then(|json| serde_json::from_slice(&json).ok()))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        config::write_private(&self.0, &serde_json::to_vec(&credentials).map_err(storage_error)?)
            .map_err(storage_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        _ = std::fs::remove_file(&self.0);
        Ok(())
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let lock = File::create(self.0.with_extension("lock")).map_err(storage_error)?;
        let held = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await;
        Ok(Some(CredentialRefreshGuard::new(held.map_err(storage_error)?.map_err(storage_error)?)))
    }
}

async fn manager(url: &Url, folders: &Folders) -> Result<AuthorizationManager> {
    let mut manager = AuthorizationManager::new(url.clone()).await?;
    manager.set_credential_store(TokenFile::of(url, folders));
    Ok(manager)
}

/// Saves the challenge with which a server refused a request, so that the next login can meet it,
/// for example by asking for a wider scope.
pub fn save_challenge(config: &ServerConfig, challenge: &str, folders: &Folders) {
    if let Ok(Some(url)) = config.remote_url() {
        // If this write fails, the login asks for what the server advertises.
        _ = config::write_private(&TokenFile::of(&url, folders).challenge(), challenge.as_bytes());
    }
}

/// Returns the tokens of the user's login to this server, for redacting the server's output.
pub fn tokens(config: &ServerConfig, folders: &Folders) -> Vec<String> {
    let read = |url| read_file(&TokenFile::of(&url, folders).0).ok()?;
    let stored = config.remote_url().ok().flatten().and_then(read).unwrap_or_default();
    let stored: serde_json::Value = serde_json::from_slice(&stored).unwrap_or_default();
    let token = |name| Some(stored["token_response"][name].as_str()?.to_owned());
    ["access_token", "refresh_token"].into_iter().filter_map(token).collect()
}

/// Returns the manager that authorises requests to this server, if the user has logged in to it.
pub async fn saved_login(
    config: &ServerConfig,
    url: &Url,
    folders: &Folders,
) -> Result<Option<AuthorizationManager>> {
    if !TokenFile::of(url, folders).0.exists() {
        return Ok(None);
    }
    let mut manager = manager(url, folders).await?;
    if !manager.initialize_from_store().await? {
        return Ok(None);
    }
    if let Some(OauthClient { client_id: Some(id), client_secret: Some(secret), .. }) =
        &config.oauth
    {
        let confidential =
            OAuthClientConfig::new(expand(id)?, url.as_str()).with_client_secret(expand(secret)?);
        manager.configure_client(confidential)?;
    }
    Ok(Some(manager))
}

/// A login that has begun, and waits for the user to approve it in a browser.
pub struct Login(AuthorizationSession);

impl Login {
    /// Begins a login. Unless the config names a client, Belay registers anew each time, so it does
    /// not matter if the server has dropped an earlier registration.
    pub async fn begin(config: &ServerConfig, redirect: &str, folders: &Folders) -> Result<Self> {
        let url = config.remote_url()?.context("a local server needs no login")?;
        let mut manager = manager(&url, folders).await?;
        let challenge = read_text(&TokenFile::of(&url, folders).challenge()).ok();
        let found = manager
            .resolve_metadata_from_challenge(challenge.as_deref())
            .await
            .context("cannot find its authoriser")?;
        manager.set_metadata(found.metadata);
        let mut request = AuthorizationRequest::new(redirect).with_client_name("Belay");
        if let Some(client) = &config.oauth {
            if let Some(id) = &client.client_id {
                request = request.with_preregistered_client(expand(id)?);
            }
            if !client.scopes.is_empty() {
                request = request.with_scopes(client.scopes.clone());
            }
            if let Some(secret) = &client.client_secret {
                request = request.with_client_secret(expand(secret)?);
            }
        }
        match AuthorizationSession::new(manager, request).await {
            Ok(session) => Ok(Self(session)),
            Err((_, error @ AuthError::RegistrationFailed(_))) => Err(error)
                .context("Belay cannot register there. Add the server again with --client-id"),
            Err((_, error)) => Err(error.into()),
        }
    }

    /// Returns the address that the user must open in a browser.
    pub fn address(&self) -> &str {
        self.0.get_authorization_url()
    }

    /// Completes the login and stores its tokens. `callback` is the address that the browser was
    /// redirected to.
    pub async fn finish(self, callback: &str) -> Result<()> {
        Ok(self.0.handle_callback_url(callback).await.map(drop)?)
    }

    /// Deletes the stored login to this server.
    pub fn forget(config: &ServerConfig, folders: &Folders) {
        if let Ok(Some(url)) = config.remote_url() {
            let file = TokenFile::of(&url, folders);
            [file.challenge(), file.0].into_iter().for_each(|path| _ = std::fs::remove_file(path));
        }
    }
}
