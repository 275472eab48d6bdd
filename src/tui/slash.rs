//! What a line that the user sends means: a message, a shell command, a slash command or a template.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;

use super::command::Command;
use crate::project::{Project, TextFile, read_file};
use crate::protocol::{Op, Topic};
use crate::text;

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
pub struct Templates(BTreeMap<String, Template>);

#[derive(Debug, Clone)]
struct Template {
    description: String,
    body: String,
}

impl Templates {
    /// The project's come before the user's, if it is trusted. Also gives what could not be read.
    pub fn load(config: Option<&Path>, project: &Project, trusted: bool) -> (Self, Vec<String>) {
        let own = config.into_iter().flat_map(|config| files_in(&config.join("commands"), "md"));
        let shared = [".claude/commands", ".belay/commands"].into_iter().filter(|_| trusted);
        let shared = shared.flat_map(|folder| files_in(&project.root().join(folder), "md"));
        // A link in the project must not lead to a secret.
        let shared = shared.filter(|(_, path)| project.resolve(path).is_ok());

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
        (Self(templates), problems)
    }

    /// Every slash command, with what it does.
    pub fn commands(&self) -> impl Iterator<Item = (&str, &str)> {
        let builtin = Command::SLASHED.iter().map(|&(name, command)| (name, command.description()));
        builtin.chain(self.own())
    }

    pub fn own(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, template)| (name.as_str(), template.description.as_str()))
    }

    pub fn interpret(&self, line: &str) -> Result<Typed> {
        if let Some(command) = line.strip_prefix('!') {
            let detached = command.strip_suffix('&').filter(|rest| !rest.ends_with(['&', '\\']));
            let (command, background) = (detached.unwrap_or(command).trim(), detached.is_some());
            anyhow::ensure!(!command.is_empty(), "Type a command after the !");
            return Ok(Typed::Op(Op::Shell { command: command.to_owned(), background }));
        }
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        // `/usr/bin/env is missing` is a message.
        if !is_name(name) {
            return Ok(Typed::Message(line.to_owned()));
        }
        match (Command::named(name), self.0.get(name)) {
            (Some(command), _) => command.given(argument.trim()),
            (_, Some(template)) => Ok(Typed::Message(template.fill(argument.trim()))),
            _ if name == "/clear" => bail!("There is no /clear. Try /new"),
            _ => {
                let nearest = text::nearest(name, self.commands().map(|(known, _)| known));
                bail!("There is no {name}. Try {}", nearest.unwrap_or("/help"))
            }
        }
    }
}

/// Whether the agent is busy with `op` until its `Done`. The others take effect even in mid-turn.
pub fn is_work(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Prompt(_)
            | Shell { .. }
            | With(_)
            | Open(_)
            | Compact(_)
            | EditSummary
            | Commit
            | Rewind(_)
            | Rewrite(_)
    )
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
            (Self::With, Some(name)) => Op::With(name),
            (Self::Providers | Self::With, None) => Op::Report(Topic::Providers),
            (Self::Commit, None) => Op::Commit,
            (Self::Memory, None) => Op::Report(Topic::Memory),
            (Self::Mcp, None) => Op::Report(Topic::Servers),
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
        let stated = front.lines().find_map(|line| line.strip_prefix("description:"));
        let description = stated.unwrap_or(body).trim().trim_matches(['"', '\'']);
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

/// A text file with plain line feeds.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let bytes = read_file(path)?.context("it is not there")?;
        let file = TextFile::decode(&bytes).context("it is not text")?;
        anyhow::Ok(file.text().replace("\r\n", "\n"))
    };
    read().with_context(|| format!("Cannot read {}", path.display()))
}
