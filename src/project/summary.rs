//! A few lines that tell a model, or a person, what kind of project this is.

use std::collections::BTreeMap;
use std::path::Path;

use super::Project;
use crate::util::text;

const MAX_SAMPLED: usize = 3000;
const MAX_LISTED: usize = 40;
const MAX_LAYOUT: usize = 700;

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
            let extension = entry.path().extension().and_then(|e| e.to_str()).unwrap_or_default();
            if let Some((name, _)) = LANGUAGES.iter().find(|(_, known)| known.contains(&extension))
            {
                *files.entry(name).or_default() += 1;
            }
        }
        let mut ranked = Vec::from_iter(files);
        ranked.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let names: Vec<_> = ranked.into_iter().take(4).map(|(name, _)| name).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }

    /// A short list of the working folder's files. Naming real files keeps a weak model from
    /// inventing some.
    fn layout(&self) -> String {
        let (mut entries, mut more) = self.outline(self.cwd(), MAX_LISTED);
        if entries.is_empty() {
            return "The working folder is empty.".to_owned();
        }
        let name = |(path, is_folder): &(std::path::PathBuf, bool)| {
            format!(
                "\n- {}{}",
                text::file_name(&self.display(path)),
                if *is_folder { "/" } else { "" }
            )
        };
        let mut size = 0;
        entries.retain(|entry| {
            size += name(entry).len();
            size <= MAX_LAYOUT
        });
        more |= size > MAX_LAYOUT;
        entries.sort();
        let has_listed_child =
            |folder: &Path| entries.iter().any(|(path, _)| path.parent() == Some(folder));
        let names: String =
            entries.iter().filter(|(path, _)| !has_listed_child(path)).map(name).collect();
        format!("In the working folder{}:{names}", if more { ", among others" } else { "" })
    }
}
