//! Templates: prompts that the user keeps as Markdown files, and sends as `/name`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::slash::{self, Slash};
use crate::project::{Project, read_text_lf};
use crate::util::text;

const MAX_TEMPLATES: usize = 500;

/// The templates in force, by name with its slash.
#[derive(Debug, Clone, Default)]
pub struct Templates {
    usable: BTreeMap<String, Template>,
    /// The names of the project's templates, if the project is not trusted.
    untrusted: BTreeSet<String>,
}

#[derive(Debug, Clone)]
struct Template {
    description: String,
    body: String,
}

impl Templates {
    /// Reads the user's templates from the `config` folder, and a `trusted` project's over them. Also
    /// returns a notice for each that cannot be used.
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
                Ok(_) if !is_free_name(&name) => {
                    problems.push(format!("{} cannot be a command: rename it.", path.display()))
                }
                Ok(source) => _ = templates.insert(name, Template::parse(&source)),
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        (Self { usable: templates, untrusted }, problems)
    }

    /// The name and description of each template.
    pub fn list(&self) -> impl Iterator<Item = (&str, &str)> {
        self.usable.iter().map(|(name, template)| (name.as_str(), template.description.as_str()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.usable.contains_key(name)
    }

    /// The message that `line` stands for, if it starts with the name of a template.
    pub fn expand(&self, line: &str) -> Result<Option<String>> {
        let Some((name, arguments)) = slash::split(line) else { return Ok(None) };
        let template = self.usable.get(name);
        ensure!(
            template.is_some() || !self.untrusted.contains(name),
            "{name} is the project's, which is not trusted. See `belay trust`"
        );
        let message = template.map(|template| template.fill(arguments));
        ensure!(
            message.as_ref().is_none_or(|it| !it.trim().is_empty()),
            "The file of {name} has no text to send"
        );
        Ok(message)
    }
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

    /// Puts `arguments` in place of `$ARGUMENTS`, or after the text if it has no such place.
    fn fill(&self, arguments: &str) -> String {
        match self.body.contains("$ARGUMENTS") || arguments.is_empty() {
            true => self.body.replace("$ARGUMENTS", arguments),
            false => format!("{}\n\n{arguments}", self.body),
        }
    }
}

/// Whether `name` can be typed as a command, and is not that of a built-in one that must stay.
fn is_free_name(name: &str) -> bool {
    slash::split(name) == Some((name, ""))
        && Slash::named(name).is_none_or(Slash::yields_to_template)
}

/// The files with this extension, each with its bare name. A missing folder has none.
pub fn files_in(folder: &Path, extension: &str) -> BTreeMap<String, PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let named = |path: PathBuf| Some((path.file_stem()?.to_str()?.to_owned(), path));
    paths.filter(|path| path.extension() == Some(extension.as_ref())).filter_map(named).collect()
}

/// A text file with plain line feeds, or an error that names it.
pub fn read_text(path: &Path) -> Result<String> {
    read_text_lf(path).with_context(|| format!("Cannot read {}", path.display()))
}
