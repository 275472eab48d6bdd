//! `belay image`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{NO_PROVIDER, write_new};
use crate::cli::Usage;
use crate::cli::args::ModelArgs;
use crate::cli::launch::Environment;
use crate::cli::terminal::{errln, outln};
use crate::config::{Endpoint, Key, ProviderKind};
use crate::history::conversation::{CostLimit, Spender, Store};
use crate::model::{self, SourceImage, default_model};
use crate::project::attachment::{format_of, read_bytes};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Make an image from a description
    Generate(Order),
    /// Make a changed copy of an image
    Edit {
        path: PathBuf,
        #[command(flatten)]
        order: Order,
    },
}

#[derive(Debug, clap::Args)]
pub struct Order {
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
    let (input, Order { prompt, output, model }) = match command {
        Command::Generate(order) => (None, order),
        Command::Edit { path, order } => (Some(path), order),
    };
    let project = &environment.project;
    ensure!(!prompt.trim().is_empty(), Usage("the prompt is empty".into()));
    let output = output.map(|path| project.cwd().join(path));
    // Checked first, since the image has to be paid for.
    if let Some(path) = &output {
        ensure!(path.symlink_metadata().is_err(), "{} exists: name a new file", path.display());
        ensure!(
            path.parent().is_some_and(Path::is_dir),
            "{} is in no folder that exists",
            path.display()
        );
    }
    let canvas = |path: &PathBuf| {
        let read = read_bytes(project, path).and_then(|bytes| {
            let format = format_of(&bytes).context("it is not a PNG, JPEG, GIF or WebP image")?;
            Ok(SourceImage { media_type: format.to_mime_type(), bytes })
        });
        read.with_context(|| format!("cannot edit {}", path.display()))
    };
    let canvas = input.as_ref().map(canvas).transpose()?;

    let (endpoint, store) = (painter(environment, model)?, Store::open(&environment.folders.data)?);
    if CostLimit::cap_in(&environment.settings.usage).is_some() {
        bail!("what an image costs is unknown, so your cap on cost could not count it");
    }
    store.check_caps(&environment.settings.usage, Spender::Model(&endpoint.model, None))?;
    let bytes = model::generate_image(endpoint.clone(), &prompt, canvas).await?;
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

/// The provider in use with its image model; with none chosen, a vendor whose key is set.
fn painter(environment: &Environment, mut args: ModelArgs) -> Result<Endpoint> {
    if environment.settings.chosen_provider(&environment.providers(&args).choice).is_none() {
        let has_key =
            |kind: &ProviderKind| kind.key_variable().and_then(Key::from_environment).is_some();
        let vendor = [ProviderKind::Openai, ProviderKind::Google].into_iter().find(has_key);
        args.provider = vendor.map(|kind| kind.name().to_owned());
    }
    let endpoint = environment.providers(&args).first()?.context(NO_PROVIDER)?;
    let default = default_model(endpoint.kind, "image").unwrap_or_default();
    // The variable names a model that talks.
    args.model.take_if(|model| std::env::var("BELAY_MODEL").as_ref() == Ok(model));
    Ok(Endpoint { model: args.model.unwrap_or(default.to_owned()), ..endpoint })
}
