//! Tracking the folders in which each part of a plain chain may run.

use std::path::{Path, PathBuf};

use super::analysis::resolve;
use super::paths::pieces;
use super::simple_command::Part;
use crate::project::{PathError, Project};

const MAX_FOLDERS: usize = 64;
/// In a word such as `-xvfFILE`, an attached value is looked for after at most this many letters.
const MAX_OPTIONS: usize = 64;

/// The possible working folders of the current part of a chain.
///
/// In `cd a && ls`, `ls` runs only if `cd` succeeded, so it certainly runs in `a`. In `cd a; ls`,
/// it runs either in `a` or in the starting folder.
pub struct Folders<'a> {
    project: &'a Project,
    /// Every folder that the chain may have reached, since a `cd` may fail or be skipped. The first
    /// is the starting folder. The last is the one reached if every `cd` succeeds.
    possible: Vec<PathBuf>,
    /// Whether the current part runs only if every `cd` before it succeeded, as in
    /// `cd a && ls | head`.
    is_certain: bool,
    /// Whether the part before was a `cd`. `None` before the first part.
    follows_cd: Option<bool>,
}

impl<'a> Folders<'a> {
    pub fn new(start: &Path, project: &'a Project) -> Self {
        Self { project, possible: vec![start.to_owned()], is_certain: true, follows_cd: None }
    }

    /// Makes `part` the current part. Call this for each part of the chain, in order.
    pub fn advance_to(&mut self, part: &Part) {
        let is_cd = part.words[0] == "cd";
        // A `cd` in a pipeline changes the folder of its own subshell only.
        self.is_certain &= self
            .follows_cd
            .replace(is_cd)
            .is_none_or(|follows_cd| part.conditional || (part.piped && !follows_cd && !is_cd));
    }

    /// The name of the folder in which the current part runs, or `None` if several are possible.
    /// The working folder is named `.`.
    pub fn certain(&self) -> Option<String> {
        let [folder] = self.current() else { return None };
        let folder = resolve(folder, ".");
        Some(if folder == self.project.cwd() { ".".into() } else { self.project.display(&folder) })
    }

    fn current(&self) -> &[PathBuf] {
        &self.possible[if self.is_certain { self.possible.len() - 1 } else { 0 }..]
    }

    /// Whether `word`, read as a path from each possible folder, stays inside the project. In a
    /// word such as `--file=a`, the value is checked too.
    pub fn is_inside_project(&self, word: &str) -> bool {
        let leaves = |path| matches!(self.project.resolve(path), Err(PathError::Outside(_)));
        word.split('=').all(|name| !self.current().iter().any(|folder| leaves(folder.join(name))))
    }

    /// Whether a call with these `words` may run in the scratch folder, or names something in it.
    pub fn reach_scratch(&self, words: &[String]) -> bool {
        // A program may start a path from any folder, as `make -C` does. Unless the path goes through
        // a link, it still has the scratch folder's unique name in it.
        let Some(name) = self.project.scratch().and_then(Path::file_name) else { return false };
        let names = words.iter().flat_map(|word| pieces(word).chain([word.as_str()]));
        let mut paths = (names.flat_map(attached_values).chain(["."]))
            .flat_map(|name| self.current().iter().map(move |it| it.join(name)));
        words.iter().any(|word| word.to_lowercase().contains(&*name.to_string_lossy()))
            || paths.any(|path| self.project.leads_to_scratch(&path))
    }

    /// Whether a call that a default rule matches stays inside the project. If the call is such a
    /// `cd`, its target is added to the possible folders.
    pub fn check_default_call(&mut self, words: &[String]) -> bool {
        match words {
            [cd, target] if cd == "cd" && !target.starts_with('-') => {
                let is_inside = self.possible.len() < MAX_FOLDERS && self.is_inside_project(target);
                let reached = self.current().iter().take(MAX_FOLDERS).map(|it| it.join(target));
                self.possible.extend(Vec::from_iter(reached).into_iter().filter(|_| is_inside));
                is_inside
            }
            [cd, ..] if cd == "cd" => false,
            // `ls -RL` goes wherever links lead.
            _ => words[1..].iter().all(|word| match word.strip_prefix('-') {
                Some(option) if option.contains('L') || option.starts_with("-de") => false,
                _ => self.is_inside_project(word),
            }),
        }
    }
}

/// `word`, and each value that may be attached to a short option in it: `-kfa` gives `fa` and `a`.
fn attached_values(word: &str) -> impl Iterator<Item = &str> {
    let letters = word.strip_prefix('-').unwrap_or_default().bytes();
    let count = letters.take_while(u8::is_ascii_alphanumeric).take(MAX_OPTIONS).count();
    (2..count + 2).filter_map(|start| word.get(start..)).chain([word])
}
