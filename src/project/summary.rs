//! A few lines that tell a model, or a person, what kind of project this is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::path::{Path, PathBuf};

use super::Project;
use crate::util::text;

const MAX_SAMPLED: usize = 3000;
/// The most bytes in the names that the layout lists.
const MAX_LAYOUT: usize = 420;

const LANGUAGES: &[(&str, &[&str])] = &[
    ("C", &["c", "h"]),
    ("C#", &["cs"]),
    ("C++", &["cc", "cpp", "cxx", "hpp"]),
    ("Dart", &["dart"]),
    ("Elixir", &["ex", "exs"]),
    ("Go", &["go"]),
    ("Haskell", &["hs"]),
    ("Java", &["java"]),
    ("JavaScript", &["js", "jsx", "mjs", "cjs"]),
    ("Kotlin", &["kt"]),
    ("Lua", &["lua"]),
    ("PHP", &["php"]),
    ("Python", &["py"]),
    ("Ruby", &["rb"]),
    ("Rust", &["rs"]),
    ("Scala", &["scala"]),
    ("Shell", &["sh", "bash"]),
    ("Swift", &["swift"]),
    ("TypeScript", &["ts", "tsx"]),
    ("Zig", &["zig"]),
];

impl Project {
    /// The languages, test command and layout of the working folder, as Markdown of under 1 KB.
    pub fn summary(&self, test_command: Option<&str>) -> String {
        let facts = [
            self.languages().map(|languages| format!("Languages: {languages}.")),
            test_command.map(|command| format!("Test command: `{command}`")),
            Some(self.layout()),
        ];
        let added = self.roots()[1..].iter();
        let added = added.map(|root| format!("You may also work in {}", root.display()));
        facts.into_iter().flatten().chain(added).collect::<Vec<_>>().join("\n\n")
    }

    /// The four most common languages in a sample of the files.
    fn languages(&self) -> Option<String> {
        let mut files = BTreeMap::<&str, usize>::new();
        for entry in self.walk(self.cwd()).max_depth(Some(8)).build().take(MAX_SAMPLED).flatten() {
            if let Some(name) = language_of(entry.path()) {
                *files.entry(name).or_default() += 1;
            }
        }
        let mut ranked = Vec::from_iter(files);
        ranked.sort_by_key(|&(_, count)| Reverse(count));
        let names: Vec<_> = ranked.into_iter().take(4).map(|(name, _)| name).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }

    /// A short list of the working folder's files. Naming real files keeps a weak model from
    /// inventing some, and saves a strong one a call.
    fn layout(&self) -> String {
        let entry = |depth, (path, is_folder): (PathBuf, bool)| {
            let name = self.printable(&path) + if is_folder { "/" } else { "" };
            Reverse((Importance::of(&name, depth), depth, name, path, is_folder))
        };
        let mut queue =
            BinaryHeap::from_iter(self.children(self.cwd()).into_iter().map(|it| entry(0, it)));
        if queue.is_empty() {
            return "The working folder is empty.".to_owned();
        }
        let (mut names, mut size, mut is_whole) = (BTreeSet::<String>::new(), 0, true);
        while let Some(Reverse((importance, depth, name, path, is_folder))) = queue.pop() {
            // What is in docs and tests is listed only in a small project.
            let is_minor = depth > 0 && importance > Importance::Source;
            if size + name.len() > MAX_LAYOUT / if is_minor { 3 } else { 1 } {
                is_whole = false;
                continue;
            }
            size += name.len() + 1;
            // An entry shows that its folder is there.
            names.retain(|folder| !(folder.ends_with('/') && name.starts_with(folder)));
            names.insert(name);
            let children = if is_folder { self.children(&path) } else { Vec::new() };
            queue.extend(children.into_iter().map(|it| entry(depth + 1, it)));
        }
        let more = if is_whole { "" } else { ", among others" };
        format!(
            "In the working folder{more}:{}",
            String::from_iter(names.iter().map(|name| format!("\n- {name}")))
        )
    }
}

/// The order in which entries get a place in the layout.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Importance {
    TopFolder,
    /// The project's own code, and the folders that may hold some.
    Source,
    Other,
    Hidden,
}

impl Importance {
    /// `name` is a path from the working folder, and ends in a slash if it is a folder's.
    fn of(name: &str, depth: usize) -> Self {
        let (is_folder, path) = (name.ends_with('/'), Path::new(name));
        let is_prose = || name.split('/').any(|part| text::among(part, "doc docs"));
        match name {
            _ if name.split('/').any(|part| part.starts_with('.')) => Self::Hidden,
            _ if is_folder && depth == 0 => Self::TopFolder,
            _ if is_supporting(path) || is_prose() => Self::Other,
            _ if is_folder || language_of(path).is_some() => Self::Source,
            _ => Self::Other,
        }
    }
}

/// Whether a path in the project is that of a test, an example or vendored code.
pub fn is_supporting(relative: &Path) -> bool {
    const WORDS: &str =
        "test tests spec testdata fixtures example examples benches benchmarks vendor";
    let path = relative.to_string_lossy().to_ascii_lowercase();
    path.split(['/', '.', '_', '-']).any(|word| text::among(word, WORDS))
}

fn language_of(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?.to_str()?;
    LANGUAGES.iter().find(|(_, known)| known.contains(&extension)).map(|&(name, _)| name)
}
