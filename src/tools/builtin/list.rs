//! The tools that list a folder, and find files by a glob or by a rough name.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use globset::{GlobBuilder, GlobSet};
use ignore::DirEntry;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::ToolKind;
use crate::tools::{Action, Context, Outcome, Tool};
use crate::util::text;

const MAX_ENTRIES: usize = 500;
const MAX_FUZZY_MATCHES: usize = 20;

/// List a folder. Folders end in a slash; ignored files are left out.
#[derive(Deserialize, JsonSchema)]
pub struct ListFiles {
    path: Option<String>,
    recursive: Option<bool>,
}

impl Tool for ListFiles {
    const NAME: &str = "list_files";
    const KIND: ToolKind = ToolKind::Read;

    fn title(&self) -> String {
        format!("List {}", self.path.as_deref().unwrap_or("."))
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let name = self.path.as_deref().unwrap_or(".");
        let folder = context.readable(name)?;
        ensure!(folder.is_dir(), "{name} is a file. Use read_file");
        Ok(Action::Done(list(&folder, self.recursive == Some(true), context, context.budget)))
    }
}

/// Lists `folder` in about `budget` bytes.
pub(super) fn list(folder: &Path, recursive: bool, context: &Context, budget: usize) -> Outcome {
    let project = &context.project;
    let (mut entries, more) = project.outline(folder, recursive.then_some(MAX_ENTRIES));
    if entries.is_empty() {
        return Outcome::ok("[The folder is empty]", "empty");
    }
    entries.sort();
    let row = |(path, is_folder): &(PathBuf, bool)| {
        project.display(path) + if *is_folder { "/" } else { "" }
    };
    let rows: Vec<_> = entries.iter().map(row).collect();
    let advice = "List a subfolder, or use glob_search";
    let outcome = Outcome::listing(&rows, budget, text::count(rows.len(), "item"), advice);
    match outcome.truncated {
        None if more => outcome.cut(format!("Deeper entries are left out. {advice}")),
        _ => outcome,
    }
}

/// Find files by a glob, such as `*.rs` or `src/**/test_*.py`.
#[derive(Deserialize, JsonSchema)]
pub struct GlobSearch {
    pattern: String,
    /// Folder to search
    path: Option<String>,
    #[serde(default)]
    no_ignore: bool,
}

impl Tool for GlobSearch {
    const NAME: &str = "glob_search";
    const KIND: ToolKind = ToolKind::Search;
    const UNLISTED: &[&str] = &["no_ignore"];

    fn title(&self) -> String {
        format!("Find {}", self.pattern)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let rows = self.files(context)?;
        let summary = text::count(rows.len(), "file");
        Ok(Action::Done(match rows.len() {
            0 => Outcome::ok("No file matches. Ignored files are not searched.", summary),
            _ => Outcome::listing(&rows, context.budget / 2, summary, "Narrow the pattern"),
        }))
    }
}

impl GlobSearch {
    pub(super) fn of(pattern: &str) -> Self {
        Self { pattern: pattern.to_owned(), path: None, no_ignore: false }
    }

    /// The names of the files that match, in order. Case is ignored if nothing matches otherwise.
    pub(super) fn files(&self, context: &Context) -> Result<Vec<String>> {
        let (start, project) =
            (search_start(self.path.as_deref(), Some(&self.pattern), context)?, &context.project);
        let (exact, loose) = (Glob::new(&self.pattern, false)?, Glob::new(&self.pattern, true)?);
        let walk = project.walk_named(&start, self.no_ignore);
        let entries = walk.build().flatten().take_while(|_| !context.cancel.is_cancelled());
        let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
        let matches =
            |glob: &Glob, file: &DirEntry| glob.matches(file.path(), &start, project.cwd());
        let (same, alike): (Vec<_>, _) =
            files.filter(|it| matches(&loose, it)).partition(|it| matches(&exact, it));
        let found = if same.is_empty() { alike } else { same };
        let mut names = Vec::from_iter(found.iter().map(|file| project.display(file.path())));
        names.sort();
        Ok(names)
    }
}

/// Where a search begins: at `path`, or else in an ignored folder with which `glob` starts, as in
/// `node_modules/x/**`, or else in the working folder.
pub(super) fn search_start(
    path: Option<&str>,
    glob: Option<&str>,
    context: &Context,
) -> Result<PathBuf> {
    let fixed =
        glob.and_then(|glob| Some(glob.split(['*', '?', '[', '{']).next()?.rsplit_once('/')?.0));
    let folder =
        fixed.filter(|_| path.is_none()).and_then(|it| context.project.resolve_readable(it).ok());
    let folder = folder.filter(|it| it.is_dir() && context.project.is_passed_over(it));
    folder.map_or_else(|| context.readable(path.unwrap_or(".")), Ok)
}

/// Find files by a rough name, best first: `usr ctrl` finds UserController.java.
#[derive(Deserialize, JsonSchema)]
pub struct SearchFiles {
    query: String,
}

impl Tool for SearchFiles {
    const NAME: &str = "search_files";
    const KIND: ToolKind = ToolKind::Search;

    fn title(&self) -> String {
        format!("Find {}", self.query)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        ensure!((1..=200).contains(&self.query.trim().len()), "give a part of a file's name");
        let project = &context.project;
        let entries = project.roots().iter().flat_map(|root| project.walk(root).build().flatten());
        let paths = entries
            .take_while(|_| !context.cancel.is_cancelled())
            .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
            .map(|entry| project.display(entry.path()));
        let pattern =
            Pattern::new(&self.query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let mut found = pattern.match_list(paths, &mut Matcher::new(Config::DEFAULT.match_paths()));
        found.sort_by(|a, b| (b.1, a.0.len(), &a.0).cmp(&(a.1, b.0.len(), &b.0)));
        let best: Vec<_> =
            found.iter().take(MAX_FUZZY_MATCHES).map(|(path, _)| path.as_str()).collect();
        let outcome = Outcome::ok(best.join("\n"), text::count(found.len(), "file"));
        Ok(Action::Done(match found.len() {
            0 => Outcome::ok("No file matches. Ignored files are not searched.", "no match"),
            1..=MAX_FUZZY_MATCHES => outcome,
            all => {
                outcome.cut(format!("The best {MAX_FUZZY_MATCHES} of {all}. Give more of the name"))
            }
        }))
    }
}

/// A glob read as in `.gitignore`: one without a slash matches at any depth. Square brackets also
/// match themselves, as web frameworks put them in names: `app/[id]/*.tsx`. A pattern such as
/// `*.py,*.md` is also read as a list.
pub struct Glob {
    readings: GlobSet,
    is_absolute: bool,
}

impl Glob {
    pub fn new(pattern: &str, ignores_case: bool) -> Result<Self> {
        let build = |pattern: &str| {
            let anchored = match pattern.strip_prefix("./") {
                Some(rest) => rest.to_owned(),
                None if pattern.contains('/') => pattern.to_owned(),
                None => format!("**/{pattern}"),
            };
            GlobBuilder::new(&anchored)
                .literal_separator(true)
                .case_insensitive(ignores_case)
                .build()
        };
        let whole = match (build(pattern), build(&pattern.replace('[', "\\["))) {
            (Err(error), Err(_)) => return Err(error).context("the glob is not valid"),
            (with_classes, literal) => with_classes.into_iter().chain(literal),
        };
        let items = Vec::from_iter(pattern.split([',', ' ']).filter(|item| !item.is_empty()));
        let is_list = !pattern.contains('{') && items.iter().all(|item| item.contains('*'));
        let items = items.into_iter().filter(|_| is_list).flat_map(build);
        Ok(Self {
            readings: GlobSet::new(whole.chain(items))?,
            is_absolute: pattern.starts_with('/'),
        })
    }

    /// Whether `path` matches. A relative pattern is tried from `start`, where the search began,
    /// and from the working folder `cwd`.
    pub fn matches(&self, path: &Path, start: &Path, cwd: &Path) -> bool {
        let from = |base| path.strip_prefix(base).is_ok_and(|rest| self.readings.is_match(rest));
        match self.is_absolute {
            true => self.readings.is_match(path),
            // If `start` is itself the file, the pattern is also tried from the file's folder.
            false => {
                from(start) || from(cwd) || (path == start && start.parent().is_some_and(from))
            }
        }
    }
}
