//! The commands about Belay itself.

mod config;
mod doctor;
mod update;

use anyhow::Result;
use serde_json::json;

use super::args::{Args, ProjectArgs};
use super::json;
use super::terminal::{out, outln};
use crate::config::Settings;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, clap::Subcommand)]
pub enum UpkeepCommand {
    /// Read and change your settings
    #[command(subcommand)]
    Config(config::Command),
    /// Check the set-up, and name each fix
    Doctor(doctor::Doctor),
    /// Print completions for a shell
    Completion { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    /// Print the JSON Schemas of the config and of --json events
    Schema {
        /// Only this one
        of: Option<Subject>,
    },
    /// Install the latest version from where this one came, through cargo
    Update {
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Print the version
    Version {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Subject {
    Config,
    Events,
}

pub async fn run(place: &ProjectArgs, command: UpkeepCommand) -> Result<()> {
    let mut page = Vec::new();
    match command {
        UpkeepCommand::Config(command) => config::run(command)?,
        UpkeepCommand::Doctor(doctor) => doctor.run(place).await?,
        UpkeepCommand::Completion { shell } => {
            clap_complete::generate(shell, &mut Args::definition(), "belay", &mut page)
        }
        UpkeepCommand::Man => manual(&mut page)?,
        UpkeepCommand::Schema { of } => {
            let (config, events) = (json!(schemars::schema_for!(Settings)), json!(json::schema()));
            let shown = match of {
                Some(Subject::Config) => config,
                Some(Subject::Events) => events,
                None => json!({ "config": config, "events": events }),
            };
            outln!("{shown:#}");
        }
        UpkeepCommand::Update { yes } => update::run(yes).await?,
        UpkeepCommand::Version { json: true } => json::print(&json!({ "version": VERSION })),
        UpkeepCommand::Version { json: false } => outln!("belay {VERSION}"),
    }
    out(&String::from_utf8_lossy(&page));
    Ok(())
}

/// One page for everything: the command's own, and then each subcommand's help.
fn manual(page: &mut Vec<u8>) -> Result<()> {
    let mut belay = Args::definition().disable_help_subcommand(true);
    belay.build();
    let own = clap_mangen::Man::new(belay.clone());
    own.render_title(page)?;
    own.render_name_section(page)?;
    own.render_synopsis_section(page)?;
    own.render_options_section(page)?;
    page.extend(b".SH COMMANDS\n");
    let mut pending: Vec<_> = belay.get_subcommands().cloned().collect();
    pending.reverse();
    while let Some(command) = pending.pop() {
        let (name, help) = (
            command.get_bin_name().unwrap_or_default(),
            command.clone().term_width(70).render_help().to_string(),
        );
        let lines: String = help
            .lines()
            .map(|line| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-")))
            .collect();
        page.extend(format!(".SS {name}\n.nf\n{lines}.fi\n").bytes());
        pending.extend(command.get_subcommands().cloned().collect::<Vec<_>>().into_iter().rev());
    }
    Ok(())
}
