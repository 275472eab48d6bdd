//! The outline that `repo_map` gives: the definitions that the rest of the project uses most.
//!
//! A definition scores by the number of files whose code contains its name. Names are not resolved,
//! so the score is lowered where a name is likely to mean something else.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::index::{IndexedFile, Role};
use super::language::extension;
use super::words::{self, Term, TermMap};
use super::{Indexed, Symbol};
use crate::util::parallel;

/// The most words of source that are parsed for one map, which is about 12 MB.
const MAX_PARSED: u64 = 2_000_000;

/// For each identifier, the sorted numbers of the files whose code contains it.
struct Mentions(TermMap<Vec<u32>>);

/// An outline of the project, and how much it leaves out.
pub struct Map {
    /// Each file's path, followed by an indented line for each of its chosen definitions.
    pub text: String,
    /// The number of definitions that were chosen, out of the `total` that were ranked.
    pub shown: usize,
    pub total: usize,
    /// The number of source files that were not parsed, because of the limit on one map.
    pub unparsed: usize,
}

impl Indexed<'_> {
    /// Outlines the most used definitions below `folder`, as many as fit in `budget` bytes.
    pub fn map(&self, folder: Option<&Path>, budget: usize) -> Map {
        let mentions = Mentions::new(self.files().map(|(_, file)| file));
        let mut files = self.files_in(folder);
        files.retain(|(_, file)| !file.names.is_empty());
        // The most imported source files come first, in case not all can be parsed.
        files.sort_by_cached_key(|(path, file)| {
            (file.role != Role::Source, Reverse(mentions.of(module_name(path)).len()))
        });
        let mut words = 0;
        let affordable = files.iter().take_while(|(_, file)| {
            words += u64::from(file.length);
            words <= MAX_PARSED
        });
        let parsed = parallel::filter_map(&files[..affordable.count()], |&(path, file)| {
            (!self.cancel.is_cancelled()).then(|| (path, file.role, file.symbols(path)))
        });

        let ranked = rank(&parsed, &mentions);
        let mut chosen = BTreeMap::<&Path, (&[Symbol], BTreeSet<usize>)>::new();
        let (mut size, mut shown) = (0, 0);
        for &(file, index) in &ranked {
            let (path, _, symbols) = parsed[file];
            let have = chosen.get(path).map(|(_, have)| have);
            // A definition is shown below those that enclose it, so they count towards the budget.
            let new: Vec<_> = std::iter::successors(Some(index), |&index| symbols[index].parent)
                .filter(|index| have.is_none_or(|have| !have.contains(index)))
                .collect();
            size += new.iter().map(|&index| row(&symbols[index]).len()).sum::<usize>();
            size += if have.is_none() { self.project.display(path).len() + 1 } else { 0 };
            if size > budget {
                break;
            }
            chosen.entry(path).or_insert((symbols, BTreeSet::new())).1.extend(new);
            shown += 1;
        }
        let mut text = String::new();
        for (path, (symbols, indices)) in chosen {
            text += &(self.project.display(path) + "\n");
            text.extend(indices.into_iter().map(|index| row(&symbols[index])));
        }
        text.pop();
        Map { text, shown, total: ranked.len(), unparsed: files.len() - parsed.len() }
    }
}

/// Returns the definitions, most used first, each as an index into `parsed` and an index into that
/// file's symbols.
fn rank(parsed: &[(&Path, Role, &[Symbol])], mentions: &Mentions) -> Vec<(usize, usize)> {
    let mut definers = TermMap::<f32>::default();
    for symbol in parsed.iter().flat_map(|(.., symbols)| *symbols).filter(|it| it.kind != "impl") {
        *definers.entry(term(&symbol.name)).or_default() += 1.0;
    }
    let mut ranked = Vec::new();
    for (file, &(path, role, symbols)) in parsed.iter().enumerate() {
        let mut scores = Vec::new();
        for (index, symbol) in symbols.iter().enumerate() {
            let parent = symbol.parent.map(|parent| &symbols[parent]);
            let is_local = parent.is_some_and(|it| it.kind == "function" || it.name == "tests");
            if is_local || ["impl", "field", "module"].contains(&symbol.kind) {
                continue;
            }
            // A name such as `len` or `path` may mean anything. A file counts as using a member, or
            // such a name, only if it also names the type or the module that owns it.
            let is_common_word = symbol.name.chars().all(char::is_lowercase);
            let owner = parent.map(|parent| term(&parent.name));
            let owner = owner.or_else(|| is_common_word.then(|| module_name(path)));
            let users = mentions.of(term(&symbol.name)).iter().filter(|file| {
                owner.is_none_or(|owner| mentions.of(owner).binary_search(file).is_ok())
            });
            let is_shared = role == Role::Source && !is_private(symbol, parent, path);
            let weight = if is_shared { 1.0 } else { 0.1 };
            let ambiguity = definers[&term(&symbol.name)] * if is_common_word { 3.0 } else { 1.0 };
            scores.push((weight * users.count() as f32 / ambiguity, index));
        }
        // Each further definition from one file is worth less, so that the map covers more files.
        scores.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (place, (score, index)) in scores.into_iter().enumerate() {
            ranked.push((score / (place as f32 + 1.0).sqrt(), file, index));
        }
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().map(|(_, file, index)| (file, index)).collect()
}

impl Mentions {
    fn new<'a>(files: impl Iterator<Item = &'a IndexedFile>) -> Self {
        let mut mentions = TermMap::<Vec<u32>>::default();
        for (number, file) in (0..).zip(files) {
            file.names.iter().for_each(|&name| mentions.entry(name).or_default().push(number));
        }
        Self(mentions)
    }

    fn of(&self, name: Term) -> &[u32] {
        self.0.get(&name).map_or(&[], Vec::as_slice)
    }
}

/// Guesses whether a definition is private. Other files cannot mean a private definition, however
/// often they use its name.
fn is_private(symbol: &Symbol, parent: Option<&Symbol>, path: &Path) -> bool {
    let starts = |word| symbol.signature.starts_with(word);
    match extension(path) {
        "rs" => {
            !starts("pub")
                && symbol.kind != "macro"
                && parent.is_none_or(|it| it.kind != "interface")
        }
        "c" | "cc" | "cpp" => starts("static "),
        _ => starts("private ") || symbol.name.starts_with('_'),
    }
}

fn term(name: &str) -> Term {
    words::hash(name.as_bytes())
}

/// Returns the name by which other files import `path`: its stem, or the name of its folder for
/// `mod.rs`, `index.js`, `__init__.py` and Go.
fn module_name(path: &Path) -> Term {
    let stem = path.file_stem().unwrap_or_default();
    let is_folder =
        ["mod", "index", "__init__"].iter().any(|name| stem == *name) || extension(path) == "go";
    let folder = path.parent().and_then(Path::file_name).filter(|_| is_folder);
    words::hash(folder.unwrap_or(stem).as_encoded_bytes())
}

fn row(symbol: &Symbol) -> String {
    format!("{}{} {}\n", "  ".repeat(symbol.depth + 1), symbol.line, symbol.signature)
}
