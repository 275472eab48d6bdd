//! Finding the paths that a command names: those that are sensitive, those that it may write to,
//! and those that it deletes.

use std::path::{Component, Path, PathBuf};

use globset::Glob;

use super::analysis::{Call, CommandAnalysis, resolve};
use super::syntax::Word;
use crate::config::is_interpreter;
use crate::project::Project;
use crate::util::text::among;

/// Options whose value is a path that the program skips.
const EXCLUDING: &str = "--exclude --exclude-dir --ignore --ignore-dir";
/// Options of `git` and `gh` whose value is prose.
const PROSE: &str = "-m -am --message -t --title -b --body";
/// Programs whose first operand is a pattern, unless one of [`PATTERN_OPTIONS`] is given.
const MATCHERS: &str = "grep rg jq";
const PATTERN_OPTIONS: &str = "-e -f --regexp --file --from-file --files";
/// Programs that write to none of the files they are given.
const READERS: &str = "cat ls cd head tail wc grep rg stat file diff test echo mkdir shellcheck";
const REMOVERS: &str = "rm shred unlink";
const MAX_MATCHES: usize = 5000;

/// The first word that names a sensitive path, in a command that begins in the folder `start`.
pub fn sensitive(analysis: &CommandAnalysis, start: &Path, project: &Project) -> Option<String> {
    let sensitive_paths = SensitivePaths { project };
    let mut other_words = analysis.other_words.iter();
    let interprets = analysis.calls.iter().any(|call| is_interpreter(call.program()));
    let mut code = analysis.inputs.iter().filter(|_| interprets).flat_map(|input| pieces(input));
    let mut opened = analysis.calls.iter().flat_map(|call| {
        let words = call.words.iter().enumerate().filter(|(index, _)| may_open(call, *index));
        words.map(|(_, word)| (word, &call.folder))
    });
    (opened.find_map(|(word, folder)| sensitive_paths.named_in(word, folder)))
        .or_else(|| other_words.find_map(|(word, folder)| sensitive_paths.named_in(word, folder)))
        .or_else(|| code.find(|piece| sensitive_paths.is_named_by(piece, start)).map(Into::into))
}

/// Whether the call may open the path that its word at `index` names. `cat .env` opens `.env`,
/// while `echo .env` and `grep .env notes.txt` only mention it.
pub fn may_open(call: &Call, index: usize) -> bool {
    let at = |index: Option<usize>| index.and_then(|i| call.words.get(i)).map_or("", |w| &w.text);
    let (word, before) = (at(Some(index)), at(index.checked_sub(1)));
    let is_value_of = |options| {
        among(before, options) || word.split_once('=').is_some_and(|(name, _)| among(name, options))
    };
    let is_pattern = || {
        // `-e` and `-f` count anywhere in a group of short options, as in `-ie` or `-efoo`.
        let gives_pattern = |flag: &str| match flag.strip_prefix('-') {
            Some(letters) if !letters.starts_with('-') => letters.contains(['e', 'f']),
            _ => among(flag.split('=').next().unwrap_or(flag), PATTERN_OPTIONS),
        };
        let is_first = call.words.iter().skip(1).position(|w| !w.text.starts_with('-'));
        is_first.map(|first| first + 1) == Some(index)
            && !call.words[index].pattern
            && !call.arguments().any(gives_pattern)
    };
    let is_new = || !call.words[index].pattern && !call.folder.join(word).exists();
    let is_only_mentioned = match call.program() {
        "echo" | "test" => true,
        "printf" => word.contains(' '),
        "git" | "gh" => is_value_of(PROSE) || call.git_verb() == Some("check-ignore"),
        "find" => among(at(index.checked_sub(2)), "-not !") || at(Some(index + 1)) == "-prune",
        "virtualenv" => is_new(),
        program if program == "uv" || is_interpreter(program) => {
            call.operands().next().is_some_and(|module| among(module, "venv virtualenv"))
                && is_new()
        }
        "tree" => before == "-I",
        "rg" if word.starts_with('!') => true,
        program => among(program, MATCHERS) && !among(before, "-g --glob") && is_pattern(),
    };
    !is_only_mentioned && !is_value_of(EXCLUDING)
}

/// Checks the words of a command against the project's sensitive paths.
struct SensitivePaths<'a> {
    project: &'a Project,
}

impl SensitivePaths<'_> {
    /// The sensitive path that `word` names: as a whole, in part, or through its wildcards.
    fn named_in(&self, word: &Word, folder: &Path) -> Option<String> {
        let mut written =
            pieces(&word.text).filter(|piece| *piece != word.text).chain([word.text.as_str()]);
        if let Some(piece) = written.find(|piece| self.is_named_by(piece, folder)) {
            return Some(piece.to_owned());
        }
        let found = expand_wildcards(word, folder).into_iter().find(|path| self.contains(path));
        found.map(|path| self.project.display(&path))
    }

    fn is_named_by(&self, word: &str, folder: &Path) -> bool {
        let path = folder.join(word);
        // `item.key` and `process.env` are far more often code than files.
        let is_code = (word.ends_with(".key") || (word.ends_with(".env") && word != ".env"))
            && !word.contains('/')
            && !path.exists();
        // `.env/bin/pip` is in a Python environment that the same line may be about to make.
        let is_future_program = path.parent().is_some_and(|it| it.ends_with(".env/bin"))
            && path.ancestors().nth(2).is_some_and(|it| !it.exists());
        !word.is_empty() && !is_code && !is_future_program && self.contains(&path)
    }

    fn contains(&self, path: &Path) -> bool {
        (path.starts_with("/proc") && path.ends_with("environ"))
            || self.project.names_secret(path)
            || (path.components().any(|part| part == Component::ParentDir)
                && self.project.is_secret(&resolve(path, ".")))
    }
}

/// Splits a word into the pieces that may be paths, such as `a` in `--file=a`, `HEAD:a` or
/// `open('a')`.
pub fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "=:,@'\"`()<>;|&".contains(c))
}

/// The paths to which the shell would expand the wildcards in `word`. Empty if it has none.
pub fn expand_wildcards(word: &Word, folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::from_iter(word.pattern.then(|| folder.to_owned()));
    for part in Path::new(&word.text).iter().filter(|_| word.pattern) {
        let pattern = part.to_str().filter(|part| part.contains(['*', '?', '[', '{']));
        let Some(glob) = pattern.and_then(|pattern| Glob::new(pattern).ok()) else {
            found.iter_mut().for_each(|path| path.push(part));
            continue;
        };
        let (matcher, sees_hidden) = (glob.compile_matcher(), glob.glob().starts_with('.'));
        let entries = found.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let matching = entries.filter(|entry| {
            let name = entry.file_name();
            (sees_hidden || !name.as_encoded_bytes().starts_with(b".")) && matcher.is_match(name)
        });
        found = matching.take(MAX_MATCHES).map(|entry| entry.path()).collect();
    }
    found
}

/// The paths that a command may write to, going by its words.
pub fn possibly_written(analysis: &CommandAnalysis) -> impl Iterator<Item = PathBuf> {
    let reads = |call: &Call| {
        among(call.program(), READERS)
            || call.git_verb().is_some_and(|verb| among(verb, "add diff log status"))
    };
    let named = analysis.calls.iter().filter(move |call| !reads(call)).flat_map(|call| {
        call.words[1..].iter().flat_map(|word| {
            let pieces = pieces(&word.text).filter(|piece| !piece.is_empty());
            pieces
                .map(|piece| resolve(&call.folder, piece))
                .chain(expand_wildcards(word, &call.folder))
        })
    });
    analysis.written_paths().cloned().chain(named)
}

/// The paths in the project at or below which a command, going by its words, deletes something.
///
/// A move counts too if it may lead out of the project, or if a later call may delete what was moved.
pub fn deleted(analysis: &CommandAnalysis, project: &Project) -> Vec<PathBuf> {
    let named = |word: &Word, folder: &Path| {
        // `rm -r link/` reaches the folder behind the link.
        let resolve = |path| match word.text.ends_with('/') {
            true => project.resolve(path),
            false => project.resolve_entry(path),
        };
        let found = meanings(word, folder).filter(|path| path.exists());
        let found = found.filter_map(|path| resolve(path).ok());
        Vec::from_iter(found.filter(|path| !project.is_scratch(path)).map(|it| it.to_path_buf()))
    };
    let last_removal = analysis.calls.iter().rposition(|call| among(call.program(), REMOVERS));
    let deleted_by = |(index, call): (usize, &Call)| {
        let all = |words: &[Word]| words.iter().flat_map(|it| named(it, &call.folder)).collect();
        match (call.program(), &call.words[1..]) {
            (program, words) if among(program, REMOVERS) => all(words),
            ("mv", words) if call.arguments().any(gives_destination) => all(words),
            ("mv", [sources @ .., to]) => {
                let stays = !to.text.starts_with(['$', '`'])
                    && project
                        .resolve(call.folder.join(&to.text))
                        .is_ok_and(|it| !project.is_scratch(&it));
                if stays && last_removal < Some(index) { Vec::new() } else { all(sources) }
            }
            ("find", _)
                if call.arguments().any(|word| among(word, "-delete rm"))
                    && !searches_only_scratch(call, project) =>
            {
                vec![project.root().to_owned()]
            }
            _ if call.git_verb() == Some("clean") => vec![project.root().to_owned()],
            _ => Vec::new(),
        }
    };
    analysis.calls.iter().enumerate().flat_map(deleted_by).collect()
}

/// The paths that `word` may stand for: the matches of its wildcards, and its own text.
fn meanings(word: &Word, folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    expand_wildcards(word, folder).into_iter().chain([folder.join(&word.text)])
}

/// Whether an argument of `mv` is the option after which the destination is not the last word.
fn gives_destination(word: &str) -> bool {
    word.starts_with("--t")
        || (word.starts_with('-') && !word.starts_with("--") && word.contains('t'))
}

fn searches_only_scratch(find: &Call, project: &Project) -> bool {
    let starts = find.words[1..].iter().take_while(|word| !word.text.starts_with('-'));
    let mut starts = starts.flat_map(|word| meanings(word, &find.folder)).peekable();
    starts.peek().is_some()
        && starts.all(|start| project.resolve(start).is_ok_and(|it| project.is_scratch(&it)))
        && !find.arguments().any(|word| word == "-follow")
}

/// The paths that an operand stands for in `folder`, with wildcards expanded.
pub fn expand_operand(word: &Word, folder: &Path) -> Vec<PathBuf> {
    let mut found = expand_wildcards(word, folder);
    found.extend(found.is_empty().then(|| folder.join(&word.text)));
    found.iter().map(|path| with_real_parent(&resolve(path, "."))).collect()
}

/// `path` with the links among its folders resolved.
pub fn with_real_parent(path: &Path) -> PathBuf {
    let resolved = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    resolved().unwrap_or_else(|| path.to_owned())
}
