//! Predicting from a command's text which files it will change or destroy.
//!
//! The gate uses the prediction to ask before a loss that rewind cannot undo. The journal uses it
//! to tell the command's changes from the user's.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::analysis::{Call, CommandAnalysis, resolve};
use super::archives;
use super::paths::{expand_operand, expand_wildcards, with_real_parent};
use super::syntax::Word;
use crate::config::{MAX_SETTINGS, read_bytes};
use crate::history::journal::{Evidence, Reach, Source, Tracking, Uncovered};
use crate::process::PROGRAMS;
use crate::util::text::among;

/// Programs that destroy the content of their operands in place.
const ERASERS: &str = "shred truncate";
/// Programs that change their operands and keep the content.
const TOUCHERS: &str = "mkdir rmdir touch chmod";
/// Programs whose last operand is the destination of the other operands.
const COPIERS: &str = "cp mv ln install rsync";
/// Programs that make new files from those of their operands that exist.
const PACKERS: &str = "cat tar zip unzip gzip bzip2 xz zstd gunzip";
/// Programs that start a process which the shell does not wait for.
const DETACHERS: &str = "nohup setsid disown coproc daemonize";

const MAX_SCRIPT_DEPTH: u8 = 4;

/// The paths that a command names, sorted by what the command does to them. Compute this just
/// before the command runs, because the result depends on which paths exist.
pub struct Effects {
    evidence: Evidence,
    /// The paths that lose their content, each with the kinds of file below it that are affected.
    /// For example, `git clean -f` destroys only untracked files.
    destroyed: Vec<(PathBuf, &'static [Tracking])>,
    /// Whether the command makes git delete unreachable commits.
    prunes: bool,
}

const ALL: &[Tracking] = &[Tracking::Tracked, Tracking::Untracked, Tracking::Ignored];

impl Effects {
    pub fn of(line: &str, folder: &Path, home: Option<&Path>) -> Self {
        let analysis = CommandAnalysis::of(line, folder, home);
        let mut effects =
            Self { evidence: Evidence::default(), destroyed: Vec::new(), prunes: false };
        let redirected = redirected(&analysis, line);
        redirected.iter().for_each(|path| effects.overwrite(path.clone()));
        analysis.calls.iter().for_each(|call| effects.read_call(call));
        if erases_indirectly(&analysis, line) {
            effects.destroyed.extend(mentioned(line, folder).map(|path| (path, ALL)));
        }

        let evidence = &mut effects.evidence;
        evidence.sources.retain(|source| !is_written_first(&source.path, &analysis));
        let copies =
            HashSet::<_>::from_iter(evidence.sources.iter().flat_map(|it| &it.destination));
        let is_creation = |path: &&PathBuf| !copies.contains(path) && !path.exists();
        evidence.creations = evidence.targets.iter().filter(is_creation).cloned().collect();
        evidence.archives = archives::written_by(&analysis);
        evidence.reach = reach_of_line(&analysis, line, MAX_SCRIPT_DEPTH);
        evidence.evades_meter = analysis.calls.iter().any(|call| {
            PROGRAMS.clients.contains(call.program(), &[]) || among(call.program(), DETACHERS)
        }) || detaches_in_subshell(line);
        effects
    }

    /// The evidence for the journal. The caller adds the log of writes once the command has run.
    pub fn into_evidence(self) -> Evidence {
        self.evidence
    }

    /// Whether the command would destroy anything that exists.
    pub fn destroys_something(&self) -> bool {
        self.destroyed.iter().any(|(path, _)| path.exists())
    }

    /// Whether the command would destroy `file` or, if `file` is a folder, something in it.
    pub fn destroys(&self, file: &Uncovered) -> bool {
        self.destroyed.iter().any(|(path, kinds)| {
            let is_inside = path.starts_with(&file.path) && path.exists();
            kinds.contains(&file.tracking) && (file.path.starts_with(path) || is_inside)
        })
    }

    /// Whether the command would delete commits for good.
    pub fn destroys_history(&self) -> bool {
        self.prunes
            || self.destroyed.iter().any(|(path, _)| path.ends_with(".git") && path.is_dir())
    }

    fn destroy(&mut self, path: PathBuf) {
        self.evidence.targets.insert(path.clone());
        self.destroyed.push((path, ALL));
    }

    /// Like [`Self::destroy`], for a write that follows a link.
    fn overwrite(&mut self, path: PathBuf) {
        if let Some(target) = path.canonicalize().ok().filter(|target| *target != path) {
            self.destroy(target);
        }
        self.destroy(path);
    }

    fn read_call(&mut self, call: &Call) {
        let (program, mut operands) = (call.program(), operands(call));
        let has = |list: &str| call.arguments().any(|word| among(word, list));
        if among(program, "rm unlink") {
            operands.into_iter().for_each(|path| self.destroy(path));
        } else if among(program, ERASERS) || (program == "tee" && !has("-a --append")) {
            operands.into_iter().for_each(|path| self.overwrite(path));
        } else if among(program, TOUCHERS) || program == "tee" {
            self.evidence.targets.extend(operands);
        } else if among(program, "sed perl") && (has_letter(call, 'i') || has("--in-place")) {
            operands.iter().filter(|path| path.is_file()).for_each(|it| self.destroy(it.clone()));
        } else if among(program, COPIERS) && operands.len() > 1 {
            let last = operands.remove(if has("-t") { 0 } else { operands.len() - 1 });
            if call.arguments().any(|word| word.starts_with("--del")) {
                self.destroyed.push((last.clone(), ALL));
            }
            for source in operands {
                let name = source.file_name().filter(|_| last.is_dir() && !has_letter(call, 'T'));
                let destination = name.map_or(last.clone(), |name| last.join(name));
                match program == "cp" && destination.is_file() {
                    true => self.overwrite(destination.clone()),
                    false => self.destroy(destination.clone()),
                }
                if source.exists() {
                    self.evidence.targets.extend((program == "mv").then(|| source.clone()));
                    self.evidence.sources.push(Source::new(source, Some(destination)));
                }
            }
        } else if among(program, PACKERS) {
            let (old, new): (Vec<_>, _) = operands.into_iter().partition(|path| path.exists());
            self.evidence.sources.extend(old.into_iter().map(|path| Source::new(path, None)));
            self.evidence.targets.extend(new.into_iter().filter(|_| among(program, "tar zip")));
        } else if program == "dd" {
            let outputs = call.arguments().filter_map(|word| word.strip_prefix("of="));
            outputs.for_each(|path| self.overwrite(with_real_parent(&resolve(&call.folder, path))));
        } else if program == "find" && has("-delete rm shred") {
            let starts = call.arguments().take_while(|word| !word.starts_with('-')).count();
            operands.truncate(starts);
            operands.extend((starts == 0).then(|| call.folder.clone()));
            self.destroyed.extend(operands.into_iter().map(|start| (start, ALL)));
        } else if let Some(verb) = call.git_verb() {
            self.read_git(call, verb, operands);
        } else if reach_of_program(call) != Reach::Nothing {
            let words = Vec::from_iter(call.arguments());
            let outputs = words.windows(2).filter(|pair| among(pair[0], "-o --output"));
            let outputs = outputs.map(|pair| with_real_parent(&resolve(&call.folder, pair[1])));
            self.destroyed.extend(outputs.filter(|path| path.is_file()).map(|path| (path, ALL)));
        }
    }

    fn read_git(&mut self, call: &Call, verb: &str, operands: Vec<PathBuf>) {
        self.evidence.runs_git |= !PROGRAMS.read_only.contains("git", &[verb]);
        let has = |list: &str| call.arguments().any(|word| among(word, list));
        self.prunes |= verb == "prune" || (verb == "gc" && has("--prune=now --prune=all"));
        let named = Vec::from_iter(operands.into_iter().filter(|path| path.exists()));
        let (kinds, everywhere): (&[_], _) = match verb {
            "clean" if has_letter(call, 'n') || has("--dry-run") => return,
            "clean" if has_letter(call, 'x') => (&ALL[1..], true),
            "clean" if has_letter(call, 'X') => (&[Tracking::Ignored], true),
            "clean" => (&[Tracking::Untracked], true),
            "reset" if has("--hard") => (&[Tracking::Tracked], true),
            "checkout" | "restore" | "rm" => (&[Tracking::Tracked], false),
            _ => return,
        };
        let here = (named.is_empty() && everywhere).then(|| call.folder.clone());
        self.destroyed.extend(named.into_iter().chain(here).map(|path| (path, kinds)));
    }
}

/// Whether the line deletes files that are not plain operands: in a loop, by `xargs`, or in code.
fn erases_indirectly(analysis: &CommandAnalysis, line: &str) -> bool {
    let has_word =
        |list: &str| line.split(|c: char| !c.is_alphanumeric()).any(|word| among(word, list));
    let is_eraser = |call: &Call| among(call.program(), "rm unlink shred truncate");
    let has_code = |call: &Call| call.arguments().any(|word| among(word, "-c -e"));
    (line.contains(['$', '`']) && analysis.calls.iter().any(is_eraser))
        || (has_word("xargs") && has_word("rm unlink shred truncate"))
        || (analysis.calls.iter().any(has_code)
            && has_word("remove rmSync rmtree unlink unlinkSync"))
}

/// The existing paths that any word of the line could name, including the words inside quotes.
fn mentioned(line: &str, folder: &Path) -> impl Iterator<Item = PathBuf> {
    let words = line.split(|c: char| c.is_whitespace() || "\"'`(),;|&<>=".contains(c));
    let words = words.filter(|text| !text.is_empty());
    let words = words.map(|text| Word { text: text.to_owned(), literal: true, pattern: true });
    words
        .flat_map(|word| expand_wildcards(&word, folder))
        .map(|path| with_real_parent(&resolve(&path, ".")))
        .filter(|path| path.exists() && path.parent().is_some())
}

/// The files to which the line redirects output.
fn redirected(analysis: &CommandAnalysis, line: &str) -> Vec<PathBuf> {
    // In `2>&1` the parser takes the number for a file's name.
    let is_file = |path: &&PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_stream = among(&name, "1 2 -") && line.contains(&format!(">&{name}"));
        !path.starts_with("/dev") && !is_stream
    };
    analysis.written_paths().filter(is_file).map(|path| with_real_parent(path)).collect()
}

/// Whether the line redirects output to `path` before any of its calls could copy that file.
fn is_written_first(path: &Path, analysis: &CommandAnalysis) -> bool {
    let redirect = analysis.written.iter().find(|it| with_real_parent(&it.path) == path);
    let names = |call: &Call| {
        call.operands().any(|word| with_real_parent(&resolve(&call.folder, word)) == path)
    };
    redirect.is_some_and(|it| !analysis.calls[..it.calls_before].iter().any(names))
}

/// What the line can change apart from the paths that it names. One script of a `package.json` may
/// run another, and `depth` is how many more levels are followed.
fn reach_of_line(analysis: &CommandAnalysis, line: &str, depth: u8) -> Reach {
    let redirected = redirected(analysis, line);
    // A redirect may write to a source file if its target is computed, or is a symbolic or hard
    // link.
    let is_unclear = |path: &PathBuf| {
        let has_other_name = |it: Metadata| it.is_symlink() || it.nlink() > 1;
        line.contains(['$', '`']) || path.symlink_metadata().is_ok_and(has_other_name)
    };
    let asks_for_edits = line.split_whitespace().any(|word| PROGRAMS.asks_for_edits(word));
    if analysis.incomplete || asks_for_edits || redirected.iter().any(is_unclear) {
        return Reach::Anything;
    }
    let least = if redirected.is_empty() { Reach::Nothing } else { Reach::NoSources };
    let reach = |call| reach_of_scripts(call, depth).unwrap_or_else(|| reach_of_program(call));
    analysis.calls.iter().map(reach).fold(least, Reach::max)
}

/// For a call such as `npm test`, the reach of the script `test` together with `pretest` and
/// `posttest`. `None` for any other call.
fn reach_of_scripts(call: &Call, depth: u8) -> Option<Reach> {
    let depth = depth.checked_sub(1)?;
    PROGRAMS.script_runners.iter().find(|runner| *runner == call.program())?;
    let mut words = call.arguments().skip_while(|&word| word == "run");
    // An option before `--` may choose another package.
    let name = words.next().filter(|_| words.next().is_none_or(|word| word == "--"))?;
    let folder = call.folder.ancestors().find(|it| it.join("package.json").is_file())?;
    let package: Value =
        serde_json::from_slice(&read_bytes(&folder.join("package.json"), MAX_SETTINGS).ok()??)
            .ok()?;
    let script = |prefix: &str| package["scripts"][format!("{prefix}{name}")].as_str();
    let lines = [script("pre"), Some(script("")?), script("post")].into_iter().flatten();
    let reach = |line| reach_of_line(&CommandAnalysis::of(line, folder, None), line, depth);
    Some(lines.map(reach).fold(Reach::NoSources, Reach::max))
}

fn reach_of_program(call: &Call) -> Reach {
    let (program, arguments) = (call.program(), Vec::from_iter(call.arguments()));
    // The analysis also reports the `5` of `timeout 5 ls` as a program.
    let is_number = program.trim_end_matches(['s', 'm']).parse::<f64>().is_ok();
    let is_from_path = !call.words[0].text.contains('/');
    if is_number || (is_from_path && PROGRAMS.read_only.contains(program, &arguments)) {
        Reach::Nothing
    } else if PROGRAMS.keep_sources.contains(program, &arguments) {
        Reach::NoSources
    } else {
        Reach::Anything
    }
}

/// Whether the line starts a background process in a subshell, as `(work &)` does. Nothing waits
/// for that process, so it can start and end between two samples of the meter.
fn detaches_in_subshell(line: &str) -> bool {
    let squeezed: String = line.split_whitespace().collect();
    ["&)", "&'", "&\""].iter().any(|ending| squeezed.contains(ending))
}

fn has_letter(call: &Call, letter: char) -> bool {
    call.arguments().any(|it| it.starts_with('-') && !it.starts_with("--") && it.contains(letter))
}

/// The paths that a call's operands stand for, with wildcards expanded.
fn operands(call: &Call) -> Vec<PathBuf> {
    let words =
        call.words[1..].iter().filter(|it| !it.text.is_empty() && !it.text.starts_with('-'));
    words.flat_map(|word| expand_operand(word, &call.folder)).collect()
}
