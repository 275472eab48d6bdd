//! The commands that print facts about Belay itself: `completion`, `man`, `schema`, `system-prompt` and
//! `version`.

use anyhow::Result;
use serde_json::json;

use super::args::Args;
use crate::config::Settings;
use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{errln, out, outln};
use crate::host::Environment;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

const SYNOPSIS: &str =
    ".SH SYNOPSIS\n.nf\nbelay [OPTIONS] [PROMPT]\nbelay COMMAND [OPTIONS]\n.fi\n";
/// The sections of the manual page that follow the commands.
const LAST_SECTIONS: &str = include_str!("../../assets/manual.roff");

// Which schema `belay schema` prints.
#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Subject {
    Config,
    Events,
}

pub fn completion(shell: clap_complete::Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::definition(), "belay", &mut script);
    out(&String::from_utf8_lossy(&script));
}

pub fn schema(of: Option<Subject>) {
    let (config, events) = (json!(schemars::schema_for!(Settings)), json!(json::schema()));
    let shown = match of {
        Some(Subject::Config) => config,
        Some(Subject::Events) => events,
        None => json!({ "config": config, "events": events }),
    };
    outln!("{shown:#}");
}

pub fn version(as_json: bool) {
    match as_json {
        true => json::print(&json!({ "version": VERSION })),
        false => outln!("belay {VERSION}"),
    }
}

pub fn system_prompt(environment: &Environment) -> Result<()> {
    outln!("{}", environment.system_prompt()?);
    errln!(
        "\nWhat you write in {} replaces Belay's rules.",
        environment.folders.system_prompt_file().display()
    );
    Ok(())
}

/// Prints a single manual page: the options of `belay` itself, and then each subcommand's help.
pub fn manual() -> Result<()> {
    let page = &mut Vec::new();
    let mut belay = Args::definition().disable_help_subcommand(true);
    belay.build();
    let own = clap_mangen::Man::new(belay.clone());
    own.render_title(page)?;
    own.render_name_section(page)?;
    page.extend(SYNOPSIS.bytes());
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
    page.extend(LAST_SECTIONS.bytes());
    out(&String::from_utf8_lossy(page));
    Ok(())
}
