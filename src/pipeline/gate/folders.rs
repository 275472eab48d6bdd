//! The folders in which a part of a plain chain may run, after the `cd`s before it.

use std::path::PathBuf;

use super::analysis::resolve;
use super::simple_command::Part;
use crate::project::{PathError, Project};

const MAX_FOLDERS: usize = 64;

pub struct Folders<'a> {
    project: &'a Project,
    /// A `cd` may fail or be skipped, so each adds to these. The first is the working folder, and
    /// the last is where they lead if all succeed.
    possible: Vec<PathBuf>,
    /// Whether the part runs only if all have succeeded, as in `cd a && ls | head`.
    is_certain: bool,
    /// Whether the part before was a `cd`. `None` before the first part.
    follows_cd: Option<bool>,
}

impl<'a> Folders<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self {
            project,
            possible: vec![project.cwd().to_owned()],
            is_certain: true,
            follows_cd: None,
        }
    }

    /// Call it for each part in turn.
    pub fn go_on_to(&mut self, part: &Part) {
        let is_cd = part.words[0] == "cd";
        // A `cd` in a pipe moves only a shell of its own.
        self.is_certain &= self
            .follows_cd
            .replace(is_cd)
            .is_none_or(|follows_cd| part.conditional || (part.piped && !follows_cd && !is_cd));
    }

    /// The name of the folder in which the part runs, unless it may run in several. The working
    /// folder is `.`.
    pub fn certain(&self) -> Option<String> {
        let [folder] = self.current() else { return None };
        let folder = resolve(folder, ".");
        Some(if folder == self.project.cwd() { ".".into() } else { self.project.display(&folder) })
    }

    fn current(&self) -> &[PathBuf] {
        &self.possible[if self.is_certain { self.possible.len() - 1 } else { 0 }..]
    }

    /// Whether a word, and the value in it if it is like `--file=a`, names nothing outside the project.
    pub fn hold(&self, word: &str) -> bool {
        let leaves = |path| matches!(self.project.resolve(path), Err(PathError::Outside(_)));
        word.split('=').all(|name| !self.current().iter().any(|folder| leaves(folder.join(name))))
    }

    /// Whether a call that a default rule is for keeps to the project. A `cd` is followed.
    pub fn stay_inside(&mut self, words: &[String]) -> bool {
        match words {
            [cd, target] if cd == "cd" && !target.starts_with('-') => {
                let is_inside = self.possible.len() < MAX_FOLDERS && self.hold(target);
                let reached = self.current().iter().take(MAX_FOLDERS).map(|it| it.join(target));
                self.possible.extend(Vec::from_iter(reached).into_iter().filter(|_| is_inside));
                is_inside
            }
            [cd, ..] if cd == "cd" => false,
            // `ls -RL` goes wherever links lead.
            _ => words[1..].iter().all(|word| match word.strip_prefix('-') {
                Some(option) if option.contains('L') || option.starts_with("-de") => false,
                _ => self.hold(word),
            }),
        }
    }
}
