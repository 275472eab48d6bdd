//! Skills: folders of instructions, each with a `SKILL.md`.
//!
//! The model is given only the name and the description of each skill. It loads the instructions,
//! and the files beside them, when it needs them.

mod catalogue;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::catalogue::{add_catalogue, update_catalogues};
use crate::config::Folders;
use crate::project::{Project, is_sensitive_name, read_text_lf};
use crate::util::text;

/// The folders that hold skills, below the project's root and below the user's home.
const SKILL_FOLDERS: [&str; 3] = [".belay/skills", ".agents/skills", ".claude/skills"];
const MAX_SKILLS: usize = 200;
const MAX_DESCRIPTION: usize = 400;

/// A skill's name and description, each one line long. The rest is read from `folder` on demand.
#[derive(Debug, Clone, Serialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub folder: PathBuf,
}

/// The skills that are available in a project.
#[derive(Debug, Clone, Default)]
pub struct Skills {
    /// The skills, with no name twice. A project's skill hides a user's of the same name.
    pub found: Vec<Skill>,
    /// A sentence for each `SKILL.md` that could not be read, with the reason.
    pub problems: Vec<String>,
}

#[derive(Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: String,
}

impl Skills {
    /// Finds the skills of the project, then the user's, and then those of catalogues.
    pub fn discover(project: &Project, folders: &Folders, home: Option<&Path>) -> Self {
        let below = |base: &Path| SKILL_FOLDERS.map(|place| base.join(place));
        // A link in a repository must not lead the model to a file outside the project.
        let own = below(project.root()).into_iter().flat_map(|place| skill_files(&place, 2));
        let own = own.filter(|file| project.resolve(file).is_ok());
        let users =
            [folders.config.join("skills")].into_iter().chain(home.into_iter().flat_map(below));
        let synced = skill_files(&catalogue::folder(folders), 5);

        let mut skills = Self::default();
        for file in
            own.chain(users.flat_map(|place| skill_files(&place, 2))).chain(synced).take(MAX_SKILLS)
        {
            match Skill::read(&file) {
                Ok(skill) if skills.get(&skill.name).is_some() => {}
                Ok(skill) => skills.found.push(skill),
                Err(error) => skills
                    .problems
                    .push(format!("The skill {} is left out: {error:#}", file.display())),
            }
        }
        skills
    }

    pub fn get(&self, name: &str) -> Option<&Skill> {
        self.found.iter().find(|skill| skill.name == name)
    }

    /// Returns a Markdown list of the names and descriptions.
    pub fn list(&self) -> String {
        self.found
            .iter()
            .map(|skill| format!("- {}: {}\n", skill.name, skill.description))
            .collect()
    }
}

/// Finds each `SKILL.md` at most `depth` levels below `place`. Links are not followed in the deep
/// search of catalogues.
fn skill_files(place: &Path, depth: usize) -> Vec<PathBuf> {
    if !place.is_dir() {
        return Vec::new();
    }
    let mut walk = ignore::WalkBuilder::new(place);
    walk.standard_filters(false)
        .max_depth(Some(depth))
        .follow_links(depth <= 2)
        .sort_by_file_name(Ord::cmp);
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().flatten();
    let is_skill = |entry: &ignore::DirEntry| {
        entry.file_name() == "SKILL.md" && entry.file_type().is_some_and(|t| t.is_file())
    };
    entries.filter(is_skill).map(ignore::DirEntry::into_path).collect()
}

impl Skill {
    fn read(file: &Path) -> Result<Self> {
        Self::parse(&read_text_lf(file)?, file.parent().unwrap_or(file))
    }

    pub fn parse(source: &str, folder: &Path) -> Result<Self> {
        let (front, _) = split(source)
            .context("it does not start with a `---` block of name and description")?;
        let FrontMatter { name, description } =
            serde_yaml_ng::from_str(front).or_else(|error| {
                // `description: Use when: …` is no YAML, but other agents read it.
                let field = |key| {
                    front.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
                };
                let description =
                    field("description:").filter(|text| text.contains(": ")).ok_or(error)?;
                anyhow::Ok(FrontMatter { name: field("name:"), description })
            })?;
        let name = name.unwrap_or_else(|| {
            folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
        });
        Ok(Self {
            name: text::one_line(&name, 64),
            description: text::one_line(&description, MAX_DESCRIPTION),
            folder: folder.to_owned(),
        })
    }

    /// Returns the body of `SKILL.md`, followed by the names of the skill's other files.
    pub fn instructions(&self) -> Result<String> {
        let source = read_text_lf(&self.folder.join("SKILL.md"))?;
        let mut text = split(&source).map_or(&*source, |(_, body)| body).trim().to_owned();
        let entries = ignore::WalkBuilder::new(&self.folder)
            .parents(false)
            .sort_by_file_name(Ord::cmp)
            .build()
            .flatten();
        let files = entries
            .filter(|entry| entry.path().is_file() && entry.file_name() != "SKILL.md")
            .take(50);
        let names: Vec<_> = files
            .filter_map(|file| {
                Some(file.path().strip_prefix(&self.folder).ok()?.display().to_string())
            })
            .collect();
        if !names.is_empty() {
            text += &format!("\n\n[Its files, in {}: {}]", self.folder.display(), names.join(", "));
        }
        Ok(text)
    }

    /// Reads one of the skill's files. A sensitive file, or one outside its folder, is refused.
    pub fn file(&self, name: &str) -> Result<String> {
        let path = self
            .folder
            .join(name)
            .canonicalize()
            .with_context(|| format!("the skill has no file {name}"))?;
        let inside = path.strip_prefix(self.folder.canonicalize()?).ok();
        ensure!(
            inside.is_some_and(|rest| !rest.iter().any(is_sensitive_name)),
            "{name} is not part of the skill"
        );
        read_text_lf(&path)
    }
}

/// The front matter, with its opening line so that line numbers in errors are right, and the body.
fn split(source: &str) -> Option<(&str, &str)> {
    source.trim_start().split_once("\n---").filter(|(front, _)| front.starts_with("---"))
}
