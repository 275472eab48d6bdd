//! The providers that the user has set up, and the names by which their models are chosen.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Url;

use super::routing::{model_for, settle};
use super::{Model, ModelInfo};
use crate::config::{Endpoint, Folders, ModelChoice, ProviderKind, Role, Settings, parse_url};
use crate::protocol::{ModelOption, Recipient};
use crate::secrets;

/// How long one provider may hold up the list of all.
const LIST_TIMEOUT: Duration = Duration::from_secs(8);

/// Turns the names that users give models into endpoints, going by the settings and this run's flags.
#[derive(Debug, Clone)]
pub struct Providers {
    pub settings: Settings,
    pub folders: Folders,
    /// The provider and model that flags and variables chose for this run.
    pub choice: ModelChoice,
}

impl Providers {
    /// The endpoint that this run starts with. Its model is empty if nothing implies one.
    pub fn first(&self) -> Result<Option<Endpoint>> {
        Ok(self.settings.endpoint(&self.choice, &self.folders)?.map(settle))
    }

    /// What a conversation stores of `endpoint`, to find it again.
    pub fn recipient(&self, endpoint: &Endpoint) -> Recipient {
        let Endpoint { profile, model, base_url, .. } = endpoint;
        let own = self.settings.profile(profile).ok().and_then(|profile| profile.base_url);
        let own = own.map_or_else(|| endpoint.kind.usual_url(), |url| parse_url(&url)).ok();
        Recipient {
            profile: profile.clone(),
            model: model.clone(),
            server: (Some(base_url) != own.as_ref()).then(|| without_secrets(base_url)),
            ..Recipient::default()
        }
    }

    /// The endpoint on which a conversation goes on that was last sent to `stored`: the same, as far
    /// as `given` says nothing else. `None` if there is none, and nothing chooses one.
    pub fn recall(&self, stored: &Recipient, given: &ModelChoice) -> Result<Option<Endpoint>> {
        let Self { settings, folders, choice: _ } = self;
        let usual = settings.chosen_provider(&self.choice);
        let names_server = given.provider.is_some() || given.base_url.is_some();
        // A scripted model sends nothing anywhere, so a resumed conversation may use another script.
        let is_script = usual == Some(ProviderKind::Mock.name()) && usual == Some(&stored.profile);
        if stored.profile.is_empty()
            || is_script
            || (names_server && usual != Some(&stored.profile))
        {
            return self.first();
        }
        let is_usual = usual == Some(&stored.profile);
        // The user may have moved their default server since.
        let follows_default = is_usual && !stored.is_own_choice && settings.base_url.is_some();
        // The settings have the secrets that the stored address lacks.
        let configured = settings.address_of(&stored.profile, &ModelChoice::default());
        let is_configured =
            configured.ok().map(|it| without_secrets(&it.base_url)) == stored.server;
        let flagged = self
            .choice
            .base_url
            .clone()
            .filter(|_| is_usual && (names_server || stored.server.is_some()));
        let choice = ModelChoice {
            provider: Some(stored.profile.clone()),
            base_url: flagged
                .or(stored.server.clone().filter(|_| !follows_default && !is_configured)),
            model: given.model.clone(),
            effort: self.choice.effort,
        };
        let context = || {
            format!(
                "the conversation was sent to `{}`, which cannot be used. To send it elsewhere, \
                 pass --provider and --model with --resume",
                stored.profile
            )
        };
        let own = settings.endpoint_of(&stored.profile, &choice, folders).with_context(context)?;
        let own = settle(own);
        Ok(Some(match given.model.is_some() || own.model == stored.model {
            true => own,
            false => Endpoint { model: stored.model.clone(), role: None, ..own },
        }))
    }

    /// A profile as it is configured, with the flags that this run was given for it.
    fn endpoint(&self, profile: &str) -> Result<Endpoint> {
        let is_first = self.settings.chosen_provider(&self.choice) == Some(profile);
        let choice = if is_first { self.choice.clone() } else { ModelChoice::default() };
        self.settings.endpoint_of(profile, &choice, &self.folders)
    }

    /// The model that `name` means to somebody using `current`: a role or an id there, a profile,
    /// or `MODEL@PROFILE`. Nobody is contacted.
    pub fn resolve(&self, current: Option<&Endpoint>, name: &str) -> Result<Model> {
        let name = name.trim();
        ensure!(!name.is_empty(), "name a model, a role or a profile");
        let is_profile = |name| self.settings.profile(name).is_ok();
        let is_role = Role::ALL.iter().any(|role| role.name() == name);
        let (model, profile) = match name.rsplit_once('@') {
            Some((model, profile)) if is_profile(profile) => (model, profile),
            _ if is_profile(name) && !is_role => ("", name),
            _ => {
                let problem = || {
                    format!(
                        "`{name}` is no profile, and no provider is chosen: name it as MODEL@PROFILE"
                    )
                };
                (name, current.with_context(problem)?.profile.as_str())
            }
        };
        let mut endpoint = match current {
            Some(current) if profile == current.profile && !model.is_empty() => {
                Endpoint { role: None, ..current.clone() }
            }
            Some(current) => Endpoint { effort: current.effort, ..self.endpoint(profile)? },
            None => self.endpoint(profile)?,
        };
        if !model.is_empty() {
            model.clone_into(&mut endpoint.model);
        }
        let endpoint = Endpoint { pinned: true, ..settle(endpoint) };
        ensure!(!endpoint.model.is_empty(), "`{profile}` names no model: choose MODEL@{profile}");
        Ok(Model::new(endpoint)?)
    }

    /// What could be chosen in place of `current`, and why some profiles have nothing to offer.
    pub async fn options(&self, current: &Model) -> (Vec<ModelOption>, Vec<String>) {
        let here = current.endpoint();
        let role = |role: Role| {
            let detail = model_for(here, role)?.to_owned();
            Some(ModelOption { name: role.name().to_owned(), detail })
        };
        let mut options: Vec<_> = Role::ALL.into_iter().filter_map(role).collect();
        let mut problems = Vec::new();
        for (profile, listed) in self.lists(Some(current)).await {
            let is_here = profile == here.profile;
            let models = listed.unwrap_or_else(|error| {
                problems.push(format!("`{profile}` lists no models: {error:#}"));
                let own = self.settings.profile(&profile).ok().and_then(|profile| profile.model);
                let known = if is_here { Some(here.model.clone()) } else { own };
                Vec::from_iter(known.map(|id| ModelInfo { id, window: None }))
            });
            options.extend(models.into_iter().map(|ModelInfo { id, window }| {
                let in_use = (is_here && id == here.model).then(|| "in use".to_owned());
                let window = window.map(|window| format!("{} tokens", crate::util::tokens(window)));
                let is_plain = is_here && self.settings.profile(&id).is_err();
                ModelOption {
                    name: if is_plain { id } else { format!("{id}@{profile}") },
                    detail: window.into_iter().chain(in_use).collect::<Vec<_>>().join(" · "),
                }
            }));
        }
        (options, problems)
    }

    /// Asks the provider of `current` and every profile, all at once, for their models.
    pub async fn lists(&self, current: Option<&Model>) -> Vec<(String, Result<Vec<ModelInfo>>)> {
        let here = current.map(|model| &model.endpoint().profile);
        let others = self.settings.providers.keys().filter(|&name| Some(name) != here);
        let open =
            |name: &String| (name.clone(), self.endpoint(name).and_then(|e| Ok(Model::new(e)?)));
        let in_use = here.cloned().zip(current.cloned().map(Ok));
        let mut asked = Vec::new();
        for (name, model) in in_use.into_iter().chain(others.map(open)) {
            asked.push(async { (name, list(model).await) });
        }
        futures::future::join_all(asked).await
    }
}

/// Returns `url` without its password and the secrets in its query.
fn without_secrets(url: &Url) -> String {
    let mut public = url.clone();
    _ = public.set_password(None);
    if url.query().is_some() {
        let pairs = url.query_pairs().filter(|(name, value)| !secrets::is_secret(name, value));
        public.query_pairs_mut().clear().extend_pairs(pairs);
    }
    public.as_str().trim_end_matches('?').to_owned()
}

async fn list(model: Result<Model>) -> Result<Vec<ModelInfo>> {
    let listed = tokio::time::timeout(LIST_TIMEOUT, model?.list()).await;
    Ok(listed.map_err(|_| anyhow::anyhow!("no answer within {LIST_TIMEOUT:?}"))??)
}
