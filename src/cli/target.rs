//! The arguments with which a command names a provider's profile.

use anyhow::{Context, Result};

use super::flags::ModelArgs;
use crate::config::{Endpoint, ModelChoice};
use crate::host::Environment;

pub const NO_PROVIDER: &str = "no provider is chosen. Pass --provider, or run `belay provider add`";

// The profile that a command is about.
#[derive(Debug, clap::Args)]
pub struct Target {
    /// A profile or a type; by default, the one in use
    profile: Option<String>,
    #[command(flatten)]
    model: ModelArgs,
}

// The arguments of a command that reports on one profile, as text or as JSON.
#[derive(Debug, clap::Args)]
pub struct Query {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub target: Target,
}

impl Target {
    fn choice(&self) -> ModelChoice {
        let choice = self.model.choice();
        ModelChoice { provider: self.profile.clone().or(choice.provider), ..choice }
    }

    pub fn endpoint(&self, environment: &Environment) -> Result<Endpoint> {
        let with = environment.settings.with.as_ref();
        let instead = with.map(|agent| {
            format!("{agent} does the work, with its own login: see `belay providers`")
        });
        environment.providers(self.choice()).first()?.context(instead.unwrap_or(NO_PROVIDER.into()))
    }

    /// Returns the profile's endpoint without looking up its key, as the key may not exist yet.
    pub fn address(&self, environment: &Environment) -> Result<Endpoint> {
        let (settings, choice) = (&environment.settings, self.choice());
        settings.address_of(settings.chosen_provider(&choice).context(NO_PROVIDER)?, &choice)
    }
}
