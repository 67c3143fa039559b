//! OAuth for backends, built on rmcp's client. Tokens are renewed silently, and only `mcp login`
//! ever involves a person.

use std::sync::{Arc, Mutex};

use rmcp::transport::auth::{AuthorizationCallback, AuthorizationMetadata, OAuthClientConfig};
use rmcp::transport::{
    AuthError, AuthorizationManager, ClientCredentialsConfig, CredentialStore,
    InMemoryCredentialStore, StoredCredentials, WWWAuthenticateParams,
};
use serde_json::Value;
use url::Url;

use super::credentials::{Credentials, Grant, Record, now};
use crate::api::{Error, Result};
use crate::config::store::Stored;
use crate::config::{OAuth, Paths, Web, is_loopback};
use crate::id;
use crate::os::{Stamps, files};
use crate::sync::{in_background, lock};

/// Why there is no token.
pub enum Denied {
    /// A person must log in.
    NeedsLogin,
    /// Something else went wrong. The stored tokens are kept, since the next try may work.
    Failed(String),
}

impl From<AuthError> for Denied {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_) => {
                Self::NeedsLogin
            }
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<Error> for Denied {
    fn from(error: Error) -> Self {
        Self::Failed(error.message)
    }
}

impl From<serde_json::Error> for Denied {
    fn from(_: serde_json::Error) -> Self {
        Self::NeedsLogin
    }
}

/// Holds the tokens for one backend.
pub struct Authorizer {
    url: Url,
    settings: OAuth,
    paths: Paths,
    /// The client for the backend itself.
    client: reqwest::Client,
    /// The grant as it was last read, so that a call need not wait for the file.
    held: Mutex<Option<Held>>,
}

/// A grant, and the state of the credentials file when it was read.
struct Held {
    grant: Option<Grant>,
    file: Stamps,
}

/// A login that has begun, and waits for the browser's redirect.
pub struct Login {
    /// The address that the person must visit.
    pub url: String,
    flow: Flow,
    client_secret: Option<String>,
}

/// rmcp's state for one exchange with the authorization server.
struct Flow {
    manager: AuthorizationManager,
    store: InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
}

impl Authorizer {
    pub fn new(web: &Web, paths: &Paths, client: reqwest::Client) -> Self {
        Self {
            url: web.url.clone(),
            settings: web.oauth.clone(),
            paths: paths.clone(),
            client,
            held: Mutex::default(),
        }
    }

    /// Returns the token that was last read, if there is one.
    pub fn held_token(&self) -> Option<String> {
        let held = lock(&self.held);
        let grant = held.as_ref()?.grant.as_ref()?;
        Some(grant.access_token())
    }

    /// Returns whether the held grant is unexpired, and the file has not changed since it was read.
    pub fn is_current(&self) -> bool {
        let held = lock(&self.held);
        held.as_ref().is_some_and(|held| {
            held.grant.as_ref().is_none_or(Grant::is_fresh) && held.file.are_current()
        })
    }

    /// Returns the token to send, if there is one. It is renewed first if it has expired.
    pub async fn token(self: &Arc<Self>) -> Result<Option<String>, Denied> {
        if self.is_current() {
            return Ok(self.held_token());
        }
        let Some(grant) = self.load().await? else {
            return Ok(None);
        };
        if grant.is_fresh() {
            return Ok(Some(grant.access_token()));
        }
        match self.renew(Some(grant.access_token()), None).await {
            // There is no refresh token, so let the server say whether this one still works.
            Err(Denied::NeedsLogin) => Ok(Some(grant.access_token())),
            renewed => renewed.map(Some),
        }
    }

    /// Gets a new token to replace `spent`. The work runs in a task of its own, so that it finishes
    /// even if the caller leaves: a rotated refresh token that is not saved is lost.
    pub async fn renew(
        self: &Arc<Self>,
        spent: Option<String>,
        challenge: Option<String>,
    ) -> Result<String, Denied> {
        match tokio::spawn(self.clone().renew_under_lock(spent, challenge)).await {
            Ok(outcome) => outcome,
            Err(error) => Err(Denied::Failed(error.to_string())),
        }
    }

    async fn renew_under_lock(
        self: Arc<Self>,
        spent: Option<String>,
        challenge: Option<String>,
    ) -> Result<String, Denied> {
        let activity = format!("refresh-{}", &self.key()[..16]);
        let file = Credentials::path(&self.paths);
        let _lock = in_background(move || files::lock(&activity, &file)).await?;
        let stored = self.load().await?;
        // Another call or process may have renewed it while we waited for the lock.
        if let Some(token) = self.held_token()
            && Some(&token) != spent.as_ref()
        {
            return Ok(token);
        }
        let grant = if self.settings.needs_no_person() {
            self.exchange_client_credentials(challenge).await?
        } else {
            let old = stored.ok_or(Denied::NeedsLogin)?;
            // A refresh token may work only once, so first make sure that its successor can be
            // kept.
            let this = self.clone();
            in_background(move || this.change(|_| {})).await?;
            self.refresh(old).await?
        };
        let token = grant.access_token();
        let this = self.clone();
        in_background(move || this.save(grant)).await?;
        self.load().await?;
        Ok(token)
    }

    /// Reads the stored grant off the event loop, and holds it.
    async fn load(self: &Arc<Self>) -> Result<Option<Grant>> {
        let this = self.clone();
        in_background(move || {
            let file = Stamps::of([Credentials::path(&this.paths)]);
            let grant = this.record()?.grant;
            *lock(&this.held) = Some(Held {
                grant: grant.clone(),
                file,
            });
            Ok(grant)
        })
        .await
    }

    /// Stores what the server asked for, which tells the next login which scopes to request.
    pub async fn remember_challenge(self: &Arc<Self>, challenge: Option<String>) {
        let this = self.clone();
        let _ = in_background(move || this.change(|record| record.challenge = challenge)).await;
    }

    /// Trades a grant's refresh token for a new grant.
    async fn refresh(&self, old: Grant) -> Result<Grant, Denied> {
        let metadata = serde_json::from_value(old.metadata)?;
        let mut flow = self.flow(Some(metadata), None).await?;
        let mut client = OAuthClientConfig::new(&old.client_id, self.url.as_str());
        client.client_secret.clone_from(&old.client_secret);
        flow.manager.configure_client(client)?;
        let stored = StoredCredentials::new(
            old.client_id,
            Some(serde_json::from_value(old.token)?),
            old.scopes,
            Some(old.received_at),
        );
        flow.store.save(stored.with_issuer(old.issuer)).await?;
        flow.manager.refresh_token().await?;
        flow.into_grant(old.client_secret).await
    }

    /// Gets a grant with the configured client id and secret, which needs no person.
    async fn exchange_client_credentials(
        &self,
        challenge: Option<String>,
    ) -> Result<Grant, Denied> {
        let OAuth {
            client_id: Some(client_id),
            client_secret: Some(client_secret),
            ..
        } = &self.settings
        else {
            let reason = "client credentials need oauth.clientId and oauth.clientSecret";
            return Err(Denied::Failed(reason.into()));
        };
        let config = ClientCredentialsConfig::ClientSecret {
            client_id: client_id.clone(),
            client_secret: client_secret.clone(),
            scopes: self.settings.scopes.clone(),
            resource: Some(self.url.to_string()),
        };
        let mut flow = self.flow(None, challenge.as_deref()).await?;
        flow.manager.validate_client_credentials_metadata(&config)?;
        flow.manager.configure_client_credentials(&config)?;
        flow.manager.exchange_client_credentials(&config).await?;
        flow.into_grant(None).await
    }

    /// Discovers the authorization server, registers with it if need be, and builds the URL that
    /// the person must visit.
    pub async fn begin_login(&self, redirect: &str) -> Result<Login, Denied> {
        let record = self.record()?;
        let mut flow = self.flow(None, record.challenge.as_deref()).await?;
        let scopes = self.scopes_to_request(record, &flow);
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let mut client = match self.known_client_id(&flow.metadata) {
            Some(client_id) => OAuthClientConfig::new(client_id, redirect),
            None => {
                flow.manager
                    .register_client("toolspan", redirect, &scopes)
                    .await?
            }
        };
        client.client_secret = client.client_secret.or(self.settings.client_secret.clone());
        let client_secret = client.client_secret.clone();
        flow.manager.configure_client(client)?;
        Ok(Login {
            url: flow.manager.get_authorization_url(&scopes).await?,
            flow,
            client_secret,
        })
    }

    /// Returns the configured scopes, together with those that the server's last challenge
    /// demanded. If there are neither, rmcp chooses from the server's metadata.
    fn scopes_to_request(&self, record: Record, flow: &Flow) -> Vec<String> {
        let demanded = record
            .challenge
            .and_then(|challenge| WWWAuthenticateParams::parse(&challenge, &self.url).scope);
        let mut scopes = self.settings.scopes.clone();
        // Asking for one more scope must not give up those already granted.
        if demanded.is_some()
            && let Some(grant) = record.grant
        {
            scopes.extend(grant.scopes);
        }
        if self.settings.scopes.is_empty() || demanded.is_some() {
            scopes.extend(flow.manager.select_scopes(demanded.as_deref(), &[]));
        }
        scopes.sort();
        scopes.dedup();
        scopes
    }

    /// Returns a client id that needs no registration: the configured one, or else the URL of our
    /// client metadata, if the server accepts such a URL as an id.
    fn known_client_id(&self, metadata: &AuthorizationMetadata) -> Option<&str> {
        if let Some(client_id) = &self.settings.client_id {
            return Some(client_id);
        }
        let accepts_url = metadata
            .additional_fields
            .get("client_id_metadata_document_supported");
        match accepts_url {
            Some(Value::Bool(true)) => self.settings.client_metadata_url.as_deref(),
            _ => None,
        }
    }

    /// Trades the code for tokens, and stores them. `redirected_to` is where the browser ended.
    pub async fn finish_login(&self, login: Login, redirected_to: &str) -> Result<(), Denied> {
        let callback = AuthorizationCallback::from_redirect_url(redirected_to)?;
        login
            .flow
            .manager
            .exchange_code_for_token_with_issuer(
                &callback.code,
                &callback.csrf_token,
                callback.issuer.as_deref(),
            )
            .await?;
        let grant = login.flow.into_grant(login.client_secret).await?;
        self.save(grant)?;
        Ok(())
    }

    /// Forgets the tokens. Returns whether there were any.
    pub fn log_out(&self) -> Result<bool> {
        Credentials::update(&self.paths, |all| {
            let removed = all.servers.remove(&self.key());
            Ok(removed.is_some_and(|record| record.grant.is_some()))
        })
    }

    /// Prepares an exchange with the authorization server, which is discovered unless it is
    /// `known`.
    async fn flow(
        &self,
        known: Option<AuthorizationMetadata>,
        challenge: Option<&str>,
    ) -> Result<Flow, Denied> {
        if self.url.scheme() != "https" && !is_loopback(&self.url) {
            return Err(Denied::Failed(
                "a token would cross the network unencrypted; use https".into(),
            ));
        }
        // A company's identity provider is often at a private address.
        let mut manager =
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
        let store = InMemoryCredentialStore::new();
        manager.set_credential_store(store.clone());
        if is_loopback(&self.url) {
            // rmcp's own client would go through a proxy.
            manager.with_client(self.client.clone())?;
        }
        let metadata = match known {
            Some(metadata) => metadata,
            None => self.discover(&manager, challenge).await?,
        };
        manager.set_metadata(metadata.clone());
        Ok(Flow {
            manager,
            store,
            metadata,
        })
    }

    /// Fetches the authorization server's metadata.
    ///
    /// Under MCP 2025-03-26 it lies at the server's root, even if the issuer has a path. rmcp
    /// refuses that as a mismatch. We accept it as long as the issuer has the server's own origin.
    async fn discover(
        &self,
        manager: &AuthorizationManager,
        challenge: Option<&str>,
    ) -> Result<AuthorizationMetadata, AuthError> {
        let is_own = |issuer: &str| {
            Url::parse(issuer).is_ok_and(|issuer| issuer.origin() == self.url.origin())
        };
        match manager.resolve_metadata_from_challenge(challenge).await {
            Err(AuthError::AuthorizationServerMismatch {
                expected_issuer,
                received_issuer,
            }) if is_own(&expected_issuer) && is_own(&received_issuer) => {
                let at_root = self.url.join("/.well-known/oauth-authorization-server")?;
                let response = self.client.get(at_root).send().await?;
                let metadata: AuthorizationMetadata = response.json().await?;
                let mismatch = AuthError::AuthorizationServerMismatch {
                    expected_issuer,
                    received_issuer,
                };
                if metadata.issuer.as_deref().is_some_and(is_own) {
                    Ok(metadata)
                } else {
                    Err(mismatch)
                }
            }
            resolved => Ok(resolved?.metadata),
        }
    }

    /// Returns the key of this server's record in the credentials file.
    fn key(&self) -> String {
        let client_id = self.settings.client_id.as_deref().unwrap_or_default();
        id::sha256_hex(format!("{} {client_id}", self.url))
    }

    /// Reads this server's record from the file.
    fn record(&self) -> Result<Record> {
        let mut all = Credentials::read(&self.paths)?;
        Ok(all.servers.remove(&self.key()).unwrap_or_default())
    }

    fn save(&self, grant: Grant) -> Result<()> {
        self.change(|record| record.grant = Some(grant))
    }

    /// Edits this server's record in the file.
    fn change(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        Credentials::update(&self.paths, |all| {
            change(all.servers.entry(self.key()).or_default());
            Ok(())
        })
    }
}

impl Flow {
    /// Takes the tokens that the exchange produced.
    async fn into_grant(self, client_secret: Option<String>) -> Result<Grant, Denied> {
        let stored = self.store.load().await?.ok_or(Denied::NeedsLogin)?;
        Ok(Grant {
            client_id: stored.client_id,
            client_secret,
            issuer: stored.issuer,
            metadata: serde_json::to_value(self.metadata)?,
            token: serde_json::to_value(stored.token_response)?,
            scopes: stored.granted_scopes,
            received_at: now(),
        })
    }
}
