//! The commands about models: profiles, keys, usage, attachments and images.

mod files;
mod image;
mod keys;
mod profiles;

use anyhow::{Context, Result};

pub use self::keys::keep as keep_key;
pub use self::profiles::{choose, save_profile};
use super::args::ModelArgs;
use super::json;
use super::launch::Environment;
use super::terminal::{errln, outln, print_table, write_new};
use crate::config::Endpoint;
use crate::history::conversation::Store;

const NO_PROVIDER: &str = "no provider is chosen. Pass --provider, or run `belay provider add`";

#[derive(Debug, clap::Subcommand)]
pub enum ModelCommand {
    /// Add, choose and remove profiles, and list their models
    #[command(subcommand)]
    Provider(profiles::Command),
    /// Keep a profile's key, typed or piped in, in the system keyring
    Login(keys::Login),
    /// Remove a profile's saved key
    Logout(Target),
    /// Show the profile in use, and where its key comes from
    Whoami(Query),
    /// Send the model one short request
    Ping(Query),
    /// Tokens and cost by model, against your caps
    Usage {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List, save and remove the attachments kept with conversations
    #[command(subcommand)]
    Files(files::Command),
    /// Make or change an image, through OpenAI or Gemini
    #[command(subcommand)]
    Image(image::Command),
    /// Show the system prompt that a new conversation here would get
    SystemPrompt,
}

/// The profile that a command is about.
#[derive(Debug, clap::Args)]
pub struct Target {
    /// A profile or a type; by default, the one in use
    profile: Option<String>,
    #[command(flatten)]
    model: ModelArgs,
}

#[derive(Debug, clap::Args)]
pub struct Query {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Target {
    fn args(&self) -> ModelArgs {
        ModelArgs {
            provider: self.profile.clone().or(self.model.provider.clone()),
            ..self.model.clone()
        }
    }

    fn endpoint(&self, environment: &Environment) -> Result<Endpoint> {
        let with = environment.settings.with.as_ref();
        let instead = with.map(|agent| {
            format!("{agent} does the work, with its own login: see `belay providers`")
        });
        environment.providers(&self.args()).first()?.context(instead.unwrap_or(NO_PROVIDER.into()))
    }

    /// Its endpoint without a key, which may not exist yet.
    fn address(&self, environment: &Environment) -> Result<Endpoint> {
        let (settings, choice) =
            (&environment.settings, environment.providers(&self.args()).choice);
        settings.address_of(settings.chosen_provider(&choice).context(NO_PROVIDER)?, &choice)
    }
}

pub async fn run(environment: &Environment, command: ModelCommand) -> Result<()> {
    match command {
        ModelCommand::Provider(command) => profiles::run(environment, command).await,
        ModelCommand::Login(login) => keys::login(environment, login).await,
        ModelCommand::Logout(target) => keys::logout(environment, &target),
        ModelCommand::Whoami(query) => keys::whoami(environment, &query),
        ModelCommand::Ping(query) => keys::ping(environment, &query).await,
        ModelCommand::Usage { json } => usage(environment, json),
        ModelCommand::Files(command) => files::run(environment, command),
        ModelCommand::Image(command) => image::run(environment, command).await,
        ModelCommand::SystemPrompt => show_system_prompt(environment),
    }
}

fn usage(environment: &Environment, as_json: bool) -> Result<()> {
    let tallies = Store::open(&environment.folders.data)?.tallies(&environment.settings.usage)?;
    match as_json {
        true => json::print(&tallies),
        false => {
            outln!("{}", tallies.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"))
        }
    }
    Ok(())
}

fn show_system_prompt(environment: &Environment) -> Result<()> {
    outln!("{}", environment.system_prompt()?);
    errln!(
        "\nWhat you write in {} replaces Belay's rules.",
        environment.folders.system_prompt_file().display()
    );
    Ok(())
}
