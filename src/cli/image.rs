//! `belay image`: making or editing an image with a provider's image model.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::flags::ModelArgs;
use super::target::NO_PROVIDER;
use crate::config::{Endpoint, Key, ProviderKind};
use crate::frontend::lines::terminal::{errln, outln, write_new};
use crate::history::conversation::{CostLimit, Spender, Store};
use crate::host::{Environment, UsageError};
use crate::model::{self, SourceImage, default_model};
use crate::project::attachment::{format_of, read_bytes};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Make an image from a description
    Generate(ImageArgs),
    /// Make a changed copy of an image
    Edit {
        path: PathBuf,
        #[command(flatten)]
        args: ImageArgs,
    },
}

// The flags that `generate` and `edit` share.
#[derive(Debug, clap::Args)]
pub struct ImageArgs {
    /// What to make or change
    #[arg(short, long)]
    prompt: String,
    /// The file to write, which must not exist
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
}

pub async fn run(environment: &Environment, command: Command) -> Result<()> {
    let (input, ImageArgs { prompt, output, model }) = match command {
        Command::Generate(args) => (None, args),
        Command::Edit { path, args } => (Some(path), args),
    };
    let project = &environment.project;
    ensure!(!prompt.trim().is_empty(), UsageError("the prompt is empty".into()));
    let output = output.map(|path| project.cwd().join(path));
    // The output path is checked before the request, since the image has to be paid for.
    if let Some(path) = &output {
        ensure!(path.symlink_metadata().is_err(), "{} exists: name a new file", path.display());
        ensure!(
            path.parent().is_some_and(Path::is_dir),
            "{} is in no folder that exists",
            path.display()
        );
    }
    let source = |path: &PathBuf| {
        let read = read_bytes(project, path).and_then(|bytes| {
            let format = format_of(&bytes).context("it is not a PNG, JPEG, GIF or WebP image")?;
            Ok(SourceImage { media_type: format.to_mime_type(), bytes })
        });
        read.with_context(|| format!("cannot edit {}", path.display()))
    };
    let source = input.as_ref().map(source).transpose()?;

    let (endpoint, store) =
        (image_endpoint(environment, model)?, Store::open(&environment.folders.data)?);
    if CostLimit::cap_in(&environment.settings.usage).is_some() {
        bail!("what an image costs is unknown, so your cap on cost could not count it");
    }
    environment.usage_tracker()?.check_caps(Spender::Model(&endpoint.model, None)).await?;
    let bytes = model::generate_image(endpoint.clone(), &prompt, source).await?;
    store.record_usage(&endpoint, Default::default(), None)?;
    let format = format_of(&bytes).context("what the server sent is not an image")?;
    let stem = input.as_deref().and_then(Path::file_stem);
    let stem = stem.map_or("image".to_owned(), |stem| format!("{}-edited", stem.display()));
    let name = |number: u32| {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        project.cwd().join(format!("{stem}{suffix}.{}", format.extensions_str()[0]))
    };
    let path =
        output.or_else(|| (1..u32::MAX).map(name).find(|path| path.symlink_metadata().is_err()));
    let path = path.context("no name is free: pass --output")?;
    write_new(&path, &bytes)?;
    if image::ImageFormat::from_path(&path).ok() != Some(format) {
        errln!("The server sent {}, whatever the name says.", format.to_mime_type());
    }
    outln!("{}", project.display(&path));
    Ok(())
}

/// Returns the endpoint of the provider in use, with an image model. If no provider is chosen, uses
/// OpenAI or else Google, if its key is in the environment.
fn image_endpoint(environment: &Environment, mut args: ModelArgs) -> Result<Endpoint> {
    if environment.settings.chosen_provider(&args.choice()).is_none() {
        let has_key =
            |kind: &ProviderKind| kind.key_variable().and_then(Key::from_environment).is_some();
        let vendor = [ProviderKind::Openai, ProviderKind::Google].into_iter().find(has_key);
        args.provider = vendor.map(|kind| kind.name().to_owned());
    }
    let endpoint = environment.providers(args.choice()).first()?.context(NO_PROVIDER)?;
    let default = default_model(endpoint.kind, "image").unwrap_or_default();
    // `BELAY_MODEL` names a chat model, which cannot make images.
    args.model.take_if(|model| std::env::var("BELAY_MODEL").as_ref() == Ok(model));
    Ok(Endpoint { model: args.model.unwrap_or(default.to_owned()), ..endpoint })
}
