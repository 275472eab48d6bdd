//! What a line that the user sends means: a message, a shell command, a slash command or a template.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;

use super::command::Command;
use crate::project::{Project, read_prose};
use crate::protocol::{Op, Topic};
use crate::util::text;

const MAX_TEMPLATES: usize = 500;

#[derive(Debug, PartialEq)]
pub enum Typed {
    Message(String),
    /// For the agent, as it is.
    Op(Op),
    /// For the front end, with what followed its name.
    Command(Command, String),
}

/// The prompts that the user keeps as Markdown files, by name with its slash.
#[derive(Debug, Clone, Default)]
pub struct Templates {
    usable: BTreeMap<String, Template>,
    untrusted: BTreeSet<String>,
}

#[derive(Debug, Clone)]
struct Template {
    description: String,
    body: String,
}

impl Templates {
    /// The project's come before the user's, if it is trusted. Also gives what could not be read.
    pub fn load(config: Option<&Path>, project: &Project, trusted: bool) -> (Self, Vec<String>) {
        let own = config.into_iter().flat_map(|config| files_in(&config.join("commands"), "md"));
        let shared = [".claude/commands", ".belay/commands"].into_iter();
        let shared = shared.flat_map(|folder| files_in(&project.root().join(folder), "md"));
        // A link in the project must not lead to a secret.
        let shared = shared.filter(|(_, path)| project.resolve(path).is_ok());
        let (shared, untrusted): (Vec<_>, Vec<_>) = shared.partition(|_| trusted);
        let untrusted = untrusted.into_iter().map(|(name, _)| format!("/{name}")).collect();

        let (mut templates, mut problems) = (BTreeMap::new(), Vec::new());
        for (name, path) in own.chain(shared).take(MAX_TEMPLATES) {
            let name = format!("/{name}");
            match read_text(&path) {
                Ok(_) if !is_name(&name) || Command::named(&name).is_some() => {
                    problems.push(format!("{} cannot be a command: rename it.", path.display()))
                }
                Ok(source) => _ = templates.insert(name, Template::parse(&source)),
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        (Self { usable: templates, untrusted }, problems)
    }

    /// Every slash command, with what it does.
    pub fn commands(&self) -> impl Iterator<Item = (&str, &str)> {
        let builtin = Command::SLASHED.iter().map(|&(name, command)| (name, command.description()));
        builtin.chain(self.own())
    }

    pub fn own(&self) -> impl Iterator<Item = (&str, &str)> {
        self.usable.iter().map(|(name, template)| (name.as_str(), template.description.as_str()))
    }

    /// Only a `!` with nothing before it starts a shell command.
    pub fn interpret(&self, line: &str) -> Result<Typed> {
        if let Some(command) = line.trim_end().strip_prefix('!') {
            let detached = command.strip_suffix('&').filter(|rest| !rest.ends_with(['&', '\\']));
            let (command, background) = (detached.unwrap_or(command).trim(), detached.is_some());
            anyhow::ensure!(!command.is_empty(), "Type a command after the !");
            return Ok(Typed::Op(Op::Shell { command: command.to_owned(), background }));
        }
        let line = line.trim();
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        // `/usr/bin/env is missing` is a message.
        if !is_name(name) {
            return Ok(Typed::Message(line.to_owned()));
        }
        match (Command::named(name), self.usable.get(name)) {
            (Some(command), _) => command.given(argument.trim()),
            (_, Some(template)) => Ok(Typed::Message(template.fill(argument.trim()))),
            _ if self.untrusted.contains(name) => {
                bail!("{name} is the project's, which is not trusted. See `belay trust`")
            }
            _ if name == "/clear" => bail!("There is no /clear. Try /new"),
            _ => {
                let nearest = text::nearest(name, self.commands().map(|(known, _)| known));
                bail!("There is no {name}. Try {}", nearest.unwrap_or("/help"))
            }
        }
    }
}

impl Command {
    pub(super) fn given(self, argument: &str) -> Result<Typed> {
        let some = Some(argument.to_owned()).filter(|argument| !argument.is_empty());
        Ok(Typed::Op(match (self, some) {
            (Self::Compact, focus) => Op::Compact(focus),
            (Self::EditSummary, None) => Op::EditSummary,
            (Self::New, None) => Op::Open(None),
            (Self::Context, None) => Op::Report(Topic::Context),
            (Self::Usage, None) => Op::Report(Topic::Usage),
            (Self::Tools, None) => Op::Report(Topic::Tools),
            (Self::With, Some(name)) => Op::SetAgent(name),
            (Self::Providers | Self::With, None) => Op::Report(Topic::Providers),
            (Self::Commit, None) => Op::Commit,
            (Self::Memory, None) => Op::Report(Topic::Memory),
            (Self::Mcp, None) => Op::Report(Topic::Servers),
            (Self::Mcp, Some(_)) if argument == "restart" => Op::RestartServers,
            (Self::Mcp, Some(_)) => bail!("Type /mcp, or /mcp restart"),
            (Self::Skills, None) => Op::Report(Topic::Skills),
            (Self::Scan, None) => Op::Report(Topic::Repository),
            (Self::NextMode, Some(_)) => Op::SetMode(one_of(argument)?),
            (Self::Approval, Some(_)) => Op::SetApproval(one_of(argument)?),
            (Self::Effort, Some(_)) => Op::SetEffort(one_of(argument)?),
            (Self::Model, Some(name)) => Op::SetModel(name),
            _ => return Ok(Typed::Command(self, argument.to_owned())),
        }))
    }
}

fn one_of<T: ValueEnum>(word: &str) -> Result<T> {
    T::from_str(word, true).map_err(|_| {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
        anyhow!("Choose one of: {}", names.join(", "))
    })
}

fn is_name(word: &str) -> bool {
    let fits = |c: char| c.is_alphanumeric() || ['-', '_'].contains(&c);
    word.strip_prefix('/').is_some_and(|name| name.chars().all(fits))
}

impl Template {
    fn parse(source: &str) -> Self {
        let parts = source.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
        let (front, body) = parts.unwrap_or(("", source));
        let yaml: serde_yaml_ng::Value = serde_yaml_ng::from_str(front).unwrap_or_default();
        // `argument-hint: [a] [b]` is no YAML, but other agents read it.
        let stated = || front.lines().find_map(|line| line.strip_prefix("description:"));
        let description = yaml["description"].as_str().or_else(stated).unwrap_or(body).trim();
        Self { description: text::one_line(description, 100), body: body.trim().to_owned() }
    }

    fn fill(&self, arguments: &str) -> String {
        match self.body.contains("$ARGUMENTS") || arguments.is_empty() {
            true => self.body.replace("$ARGUMENTS", arguments),
            false => format!("{}\n\n{arguments}", self.body),
        }
    }
}

/// The files with this extension, each with its bare name. A missing folder has none.
pub fn files_in(folder: &Path, extension: &str) -> BTreeMap<String, PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let named = |path: PathBuf| Some((path.file_stem()?.to_str()?.to_owned(), path));
    paths.filter(|path| path.extension() == Some(extension.as_ref())).filter_map(named).collect()
}

/// A text file with plain line feeds, or an error that names it.
pub fn read_text(path: &Path) -> Result<String> {
    read_prose(path).with_context(|| format!("Cannot read {}", path.display()))
}
