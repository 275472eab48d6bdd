//! Skills: folders of instructions, each with a `SKILL.md`.
//!
//! The model is given only the name and the description of each skill. It loads the instructions,
//! and the files beside them, when it needs them. The user runs a skill as `/name`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::{MAX_FILES, Source, Template};
use crate::config::{Inventory, SKILL_DEPTH, SKILL_FOLDERS, Subject};
use crate::project::{IgnoreFiles, Owner, Project, SetupReader, is_sensitive_name, read_text_lf};
use crate::util::front_matter::FrontMatter;
use crate::util::text;
use crate::util::walk::{self, Listing};

/// How many columns of a description the model is given. The format allows 1,024 characters, and
/// Claude Code adds `when_to_use`.
const MAX_DESCRIPTION: usize = 2048;
/// How many of a skill's files the model is told of.
const MAX_LISTED: usize = 50;

/// What is known of a skill before it is used.
#[derive(Debug, Clone, Serialize)]
pub struct Skill {
    pub name: String,
    /// One line.
    pub description: String,
    pub folder: PathBuf,
    /// Whether the model is told of the skill, and may load it.
    pub model_invocable: bool,
    /// Whether the user can run it as `/name`.
    pub user_invocable: bool,
    pub argument_hint: String,
    #[serde(skip)]
    pub(super) source: Source,
}

/// The skills that are available in a project, with no name twice.
#[derive(Debug, Default)]
pub struct Skills(Vec<Skill>);

impl Skills {
    /// Finds the skills of the project, then the user's, and then those of catalogues.
    pub(super) fn find(reader: &SetupReader, inventory: &mut Inventory) -> Self {
        let own = SKILL_FOLDERS.map(|folder| (reader.project.root().join(folder), Owner::Project));
        let users = reader.user.skills().map(|folder| (folder, Owner::User));
        let mut skills = Self::default();
        for (folder, owner) in own.into_iter().chain(users) {
            let is_catalogue = folder == reader.user.catalogues;
            let depth = if is_catalogue { walk::USUAL_DEPTH } else { SKILL_DEPTH };
            let listing = reader.list(&folder, depth, owner, Subject::Skills, inventory);
            let mut paths = skill_files(&folder, listing, inventory);
            // Somebody else has written a catalogue, so its links must not lead out of it.
            let real = folder.canonicalize().unwrap_or_default();
            paths.retain(|it| {
                !is_catalogue || it.canonicalize().is_ok_and(|it| it.starts_with(&real))
            });
            for path in paths {
                let source = Source { path: path.clone(), owner };
                if let Err(error) = skills.add(source, reader, inventory) {
                    inventory.broken(Subject::Skills, &path, error);
                }
            }
        }
        skills
    }

    fn add(
        &mut self,
        source: Source,
        reader: &SetupReader,
        inventory: &mut Inventory,
    ) -> Result<()> {
        // The home folder may be the project, and the same file then comes twice.
        if self.0.iter().any(|skill| skill.source.path == source.path) {
            return Ok(());
        }
        ensure!(self.0.len() < MAX_FILES, "there are over {MAX_FILES} skills");
        let path = &source.path.clone();
        let (template, mut front) = Template::read(&source, reader)?;
        let skill = Skill::new(source, &template, &mut front)?;
        if let Some(first) = self.get(&skill.name) {
            let reason = format!("{} has the same name", reader.name(&first.source.path));
            inventory.unused(Subject::Skills, path, reason);
            return Ok(());
        }
        inventory.used(Subject::Skills, path, format!("{}{}", skill.name, skill.audience()));
        for reason in front.unread().into_iter().chain(template.allowed.withheld()) {
            inventory.unused(Subject::Skills, path, reason);
        }
        self.0.push(skill);
        Ok(())
    }

    pub fn all(&self) -> &[Skill] {
        &self.0
    }

    /// The skill with this name, or else the one whose folder has it.
    pub fn find_named(&self, name: &str) -> Option<&Skill> {
        let name = name.trim_start_matches('/');
        self.get(name).or_else(|| self.0.iter().find(|skill| skill.folder_name() == name))
    }

    /// The skill that the model means by `name`. Fails unless it may load that.
    pub fn for_model(&self, name: &str) -> Result<&Skill> {
        let skill = self.find_named(name);
        let known = || format!("there is no such skill. These are:\n{}", self.list_for_model());
        let skill = skill.with_context(known)?;
        ensure!(skill.model_invocable, "only the user can run that skill");
        Ok(skill)
    }

    fn get(&self, name: &str) -> Option<&Skill> {
        self.0.iter().find(|skill| skill.name == name)
    }

    /// A Markdown list of the skills that the model may load, with their descriptions.
    pub fn list_for_model(&self) -> String {
        let offered = self.0.iter().filter(|skill| skill.model_invocable);
        super::described_list(offered.map(|skill| (&*skill.name, &*skill.description)))
    }
}

/// Picks the skills' `SKILL.md` files from the `listing` of `folder`. One that lies inside another
/// skill's folder is only a file of that skill, and is left out.
fn skill_files(folder: &Path, listing: Listing, inventory: &mut Inventory) -> Vec<PathBuf> {
    let Listing { files, mut too_deep, .. } = listing;
    let is_skill =
        |path: &&PathBuf| path.file_name().is_some_and(|it| it.eq_ignore_ascii_case("SKILL.md"));
    let all = Vec::from_iter(files.iter().filter(is_skill).filter_map(|path| path.parent()));
    let is_inside_one =
        |path: &Path| all.iter().any(|skill| path.starts_with(skill) && *skill != folder);
    // Codex keeps the skills that it ships with in `.system`, and those need its own tools.
    let is_own = |path: &&PathBuf| {
        !path.starts_with(folder.join(".system"))
            && path.parent().and_then(Path::parent).is_none_or(|above| !is_inside_one(above))
    };
    for stray in files.iter().filter(|path| path.parent() == Some(folder)) {
        if !stray.exists() {
            inventory.broken(Subject::Skills, stray, "it is a link that leads nowhere");
        } else if walk::has_extension(stray, &["md"]) && !is_skill(&stray) {
            inventory.unused(Subject::Skills, stray, "a skill is a folder with a SKILL.md");
        }
    }
    too_deep.retain(|path| !is_inside_one(path) && path.join("SKILL.md").exists());
    inventory.all_unused(Subject::Skills, folder, &too_deep, "it is too many folders deep");
    files.iter().filter(is_skill).filter(is_own).cloned().collect()
}

impl Skill {
    fn new(source: Source, template: &Template, front: &mut FrontMatter) -> Result<Self> {
        let folder = source.path.parent().unwrap_or(&source.path).to_owned();
        let of_folder = || folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let name = front.text("name").unwrap_or_else(of_folder);
        let is_for_model = front.flag("disable-model-invocation")? != Some(true);
        let description = front.text("description").unwrap_or(template.first_line().to_owned());
        ensure!(!description.is_empty(), "it has no description and no text");
        let when = front.text("when_to_use").unwrap_or_default();
        Ok(Self {
            name: text::one_line(&name, 64),
            description: text::one_line(&format!("{description} {when}"), MAX_DESCRIPTION),
            model_invocable: is_for_model && codex_allows_model(&folder),
            user_invocable: front.flag("user-invocable")? != Some(false),
            argument_hint: template.hint.clone(),
            folder,
            source,
        })
    }

    pub fn folder_name(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// A remark to put after the name, unless both the user and the model may use the skill.
    pub fn audience(&self) -> &'static str {
        match (self.model_invocable, self.user_invocable) {
            (true, true) => "",
            (true, false) => " (for the model alone)",
            (false, true) => " (for you alone)",
            (false, false) => " (for nobody)",
        }
    }

    /// Reads the skill's instructions. This blocks.
    pub fn template(&self, reader: &SetupReader) -> Result<Template> {
        Ok(Template::read(&self.source, reader)?.0)
    }

    /// What follows the instructions: the names of the skill's other files, if it has any.
    pub fn appendix(&self) -> String {
        let folder = self.folder.canonicalize().unwrap_or_else(|_| self.folder.clone());
        let mut walk = ignore::WalkBuilder::new(&folder);
        let ignore_files = IgnoreFiles::default();
        walk.standard_filters(ignore_files.accepts_down_to(&folder)).hidden(true);
        walk.filter_entry(move |entry| ignore_files.accepts_in(entry.path()));
        let entries = walk.parents(false).sort_by_file_name(Ord::cmp).build().flatten();
        let files = entries.filter(|it| it.path().is_file() && it.file_name() != "SKILL.md");
        let name = |file: ignore::DirEntry| {
            Some(file.path().strip_prefix(&folder).ok()?.display().to_string())
        };
        match Vec::from_iter(files.take(MAX_LISTED).filter_map(name)).join(", ") {
            names if names.is_empty() => names,
            names => format!("\n\n[Its files, in {}: {names}]", folder.display()),
        }
    }

    /// Reads one of the skill's files. One that is outside its folder, or closed to tools, is refused.
    pub fn file(&self, name: &str, reader: &SetupReader) -> Result<String> {
        let path = self.folder.join(name).canonicalize();
        let path = path.with_context(|| format!("the skill has no file {name}"))?;
        let inside = path.strip_prefix(self.folder.canonicalize()?).ok();
        ensure!(
            inside.is_some_and(|rest| !rest.iter().any(is_sensitive_name)),
            "{name} is not part of the skill"
        );
        // The folder may be a link to one that the tools cannot reach.
        Project::clone(&reader.project)
            .with_skills(std::slice::from_ref(&self.folder))
            .resolve_readable(&path)?;
        read_text_lf(&path)
    }
}

/// Codex keeps a skill from its model in a file of its own, `agents/openai.yaml`.
fn codex_allows_model(folder: &Path) -> bool {
    let source = read_text_lf(&folder.join("agents/openai.yaml")).unwrap_or_default();
    let settings: serde_yaml_ng::Value = serde_yaml_ng::from_str(&source).unwrap_or_default();
    settings["policy"]["allow_implicit_invocation"].as_bool() != Some(false)
}
