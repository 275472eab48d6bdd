//! Finding everything that a shell command might run, name or write to.
//!
//! The guard, deny rules and the search for sensitive paths use this analysis, so it errs towards
//! finding too much. For example, `sudo -u bob git push` yields the calls `sudo …`, `bob …` and
//! `git push`, because the analysis does not know whether `-u` takes a value.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use tree_sitter::Node;

use super::heredoc::{self, Split};
use super::syntax::{self, Word, base_name, children, text};
use crate::util::text::among;

const SHELLS: &str = "sh bash dash zsh ksh ash fish";
/// Programs whose arguments, after options, are another command.
const WRAPPERS: &str = "sudo doas su runuser pkexec env command builtin exec eval nohup nice ionice \
    time timeout setsid stdbuf xargs parallel watch busybox flock chroot unshare strace taskset \
    caffeinate script trap coproc";
/// Wrappers that take an operand before the command, as in `flock FILE COMMAND`.
const WITH_OPERAND: &str = "su flock chroot";
/// Programs for which `run` or `exec` is followed by another command.
const RUNNERS: &str = "uv poetry pipenv pdm hatch conda bundle yarn";
/// Programs for which only `exec` is followed by a command. Their `run` takes the name of a script.
const PACKAGE_MANAGERS: &str = "npm pnpm";
const STANDARD_INPUT: &str = "/dev/stdin /dev/fd/0 /proc/self/fd/0";
/// Programs that turn their input into arguments.
const SPREADERS: &str = "xargs parallel";
/// How many words of such an input are followed.
const MAX_SPREAD: usize = 256;
const FIND_EXEC: &str = "-exec -execdir -ok -okdir";
/// The kinds of syntax node whose whole text is read, and so counts towards [`MAX_WORK`].
const READ_WHOLE: &str = "command redirected_statement file_redirect variable_assignment for_statement \
    array heredoc_body herestring_redirect function_definition";
const MAX_NESTING: usize = 8;
/// How many bytes of nested scripts and wrapped calls are followed.
const MAX_WORK: usize = 2 << 20;

/// One program that a command line may run, with its arguments.
#[derive(Debug)]
pub struct Call {
    /// The program, then its arguments. Never empty.
    pub words: Vec<Word>,
    /// The folder in which the call runs, after the `cd`s before it.
    pub folder: PathBuf,
}

/// A redirect of output to a file.
#[derive(Debug)]
pub struct Redirect {
    pub path: PathBuf,
    /// How many of the line's calls come before it, counting the one whose output it takes.
    pub calls_before: usize,
}

impl Call {
    pub fn program(&self) -> &str {
        base_name(&self.words[0].text)
    }

    pub fn arguments(&self) -> impl Iterator<Item = &str> + Clone {
        self.words[1..].iter().map(|word| word.text.as_str())
    }

    pub fn operands(&self) -> impl Iterator<Item = &str> + Clone {
        self.arguments().filter(|argument| !argument.starts_with('-'))
    }

    /// The subcommand of a call of `git`: `push` for `git -C web push`. `None` for other programs.
    pub fn git_verb(&self) -> Option<&str> {
        let mut pairs = self.words.windows(2).map(|pair| (&*pair[0].text, &*pair[1].text));
        let is_verb = |(before, word): &(&str, &str)| {
            !word.starts_with('-') && !among(before, "-C -c --git-dir --work-tree --namespace")
        };
        pairs.find(is_verb).map(|(_, verb)| verb).filter(|_| self.program() == "git")
    }

    /// Whether the call may run, as a script, a here-document or what comes through a pipe.
    fn runs_input(&self) -> bool {
        let is_substituted = |word: &str| {
            ["$(", "<(", "`"].iter().any(|start| word.starts_with(start)) && has_input(word)
        };
        let is_input = |file: &str| among(file, STANDARD_INPUT) || is_substituted(file);
        let script = self.operands().next();
        match self.program() {
            "." | "source" => script.is_some_and(is_input),
            shell if among(shell, SHELLS) => {
                script.is_none_or(is_input) || self.arguments().any(|flag| flag == "-s")
            }
            _ => is_substituted(&self.words[0].text),
        }
    }
}

/// Everything that one command line might do, going by its text.
#[derive(Debug, Default)]
pub struct CommandAnalysis {
    /// Every possible call. A wrapper such as `sudo` is listed, and so is the call that it wraps.
    pub calls: Vec<Call>,
    /// The words outside calls, in redirects, assignments, loops and arrays. Each comes with the
    /// folder that is current there.
    pub other_words: Vec<(Word, PathBuf)>,
    /// The redirects of output to files.
    pub written: Vec<Redirect>,
    /// Here-documents and here-strings.
    pub inputs: Vec<String>,
    pub fork_bomb: bool,
    /// Whether part of the line could not be parsed, or was too long or too deeply nested to
    /// follow.
    pub incomplete: bool,
    pub home: Option<PathBuf>,
    variables: HashMap<String, String>,
    folder: PathBuf,
    /// What `echo` and `printf` print, which a pipe may make into arguments or a script.
    printed: Vec<Word>,
    /// The bytes read so far, which [`MAX_WORK`] limits.
    work: usize,
}

/// An item on the stack with which the syntax tree is walked.
enum Step<'tree> {
    Visit(Node<'tree>),
    /// Go back to this folder, because a subshell has ended.
    RestoreFolder(PathBuf),
}

impl CommandAnalysis {
    /// The paths to which output is redirected.
    pub fn written_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.written.iter().map(|redirect| &redirect.path)
    }

    /// Analyses `line` as if it were run in `folder`.
    pub fn of(line: &str, folder: &Path, home: Option<&Path>) -> Self {
        Self::with_temp(line, folder, home, None)
    }

    /// Like [`Self::of`], for a command whose `$TMPDIR` is known to be `temp`.
    pub fn with_temp(line: &str, folder: &Path, home: Option<&Path>, temp: Option<&Path>) -> Self {
        let mut analysis =
            Self { folder: folder.to_owned(), home: home.map(Path::to_owned), ..Self::default() };
        for (name, path) in [("HOME", home), ("TMPDIR", temp)] {
            analysis.variables.extend(path.map(|it| (name.to_owned(), it.display().to_string())));
        }
        analysis.change_folder(folder.to_owned());
        analysis.read_script(line, 0);
        analysis.read_inputs();
        analysis
    }

    /// Reads the inputs and the printed text as scripts, if a call may run them. Those scripts may
    /// have inputs of their own.
    fn read_inputs(&mut self) {
        let (mut calls, mut inputs, mut printed, mut nesting) = (0, 0, 0, 0);
        while self.calls[calls..].iter().any(Call::runs_input) {
            let mut scripts = self.inputs[inputs..].to_vec();
            scripts.push(joined(&self.printed[printed..]).replace("\\n", "\n"));
            (calls, inputs, printed) = (self.calls.len(), self.inputs.len(), self.printed.len());
            nesting += 1;
            scripts.iter().for_each(|script| self.read_script(script, nesting));
        }
    }

    /// Counts `bytes` towards [`MAX_WORK`], and returns whether the analysis may go on. Past a
    /// limit, the analysis is marked as incomplete.
    fn within_budget(&mut self, bytes: usize, nesting: usize) -> bool {
        self.work += bytes + self.folder.as_os_str().len();
        let within_budget = self.work <= MAX_WORK && nesting <= MAX_NESTING;
        self.incomplete |= !within_budget;
        within_budget
    }

    fn read_script(&mut self, source: &str, nesting: usize) {
        if !self.within_budget(source.len(), nesting) {
            return;
        }
        let split = Split::of(source);
        let source = split.as_ref().map_or(source, |split| &split.script);
        self.inputs.extend(split.iter().flat_map(|split| split.documents.clone()));
        // The shell drops a backslash with its line break, but the parser would read a space.
        let (source, tree) = &syntax::parse_leniently(source.replace("\\\n", ""));
        let mut steps = Vec::from_iter(tree.as_ref().map(|tree| Step::Visit(tree.root_node())));
        while let Some(step) = steps.pop() {
            match step {
                Step::RestoreFolder(folder) => self.change_folder(folder),
                Step::Visit(node) => {
                    if among(node.kind(), "subshell command_substitution") {
                        steps.push(Step::RestoreFolder(self.folder.clone()));
                    }
                    // Each level of `$(…)` reads all the text within it.
                    if among(node.kind(), READ_WHOLE)
                        && !self.within_budget(node.byte_range().len(), 0)
                    {
                        return;
                    }
                    self.visit(node, source, nesting);
                    steps.extend(children(node).into_iter().rev().map(Step::Visit));
                }
            }
        }
        if tree.as_ref().is_none_or(|tree| tree.root_node().has_error()) {
            self.incomplete = true;
            // The shell still runs the lines before a syntax error, so look for calls without the
            // parser.
            for piece in source.split(|c| ";&|()`\n".contains(c)) {
                let words = piece.split_whitespace().map(|word| Word::read(word, &self.variables));
                self.record_command(words.collect(), nesting + 1);
            }
        }
    }

    fn visit(&mut self, node: Node, source: &str, nesting: usize) {
        let field = |node: Node, name: &str| -> Vec<Word> {
            let mut cursor = node.walk();
            let nodes = node.children_by_field_name(name, &mut cursor);
            let words = nodes.map(|node| Word::read(text(node, source), &self.variables));
            words.flat_map(Word::alternatives).collect()
        };
        match node.kind() {
            "command" => {
                let mut words = [field(node, "name"), field(node, "argument")].concat();
                if has_spreader(&words) {
                    words.extend(self.input_words(node, source));
                }
                self.record_command(words, nesting);
            }
            "redirected_statement" => {
                // In `git >log push` the parser gives `push` to the redirect.
                let redirects = children(node).into_iter();
                let extra_words =
                    redirects.flat_map(|r| field(r, "destination").into_iter().skip(1));
                let extra_words: Vec<_> = extra_words.collect();
                let ends = std::iter::successors(node.child(0), |&body| {
                    children(body).pop().filter(|_| body.kind() != "command")
                });
                if let Some(last) = ends.last().filter(|_| !extra_words.is_empty()) {
                    let words =
                        [field(last, "name"), field(last, "argument"), extra_words].concat();
                    self.record_command(words, nesting);
                }
            }
            "file_redirect" => {
                let Some(target) = field(node, "destination").into_iter().next() else { return };
                let redirect = text(node, source);
                let is_duplication = redirect.contains(">&") && target.text.parse::<u8>().is_ok();
                if redirect.contains('>') && !is_duplication {
                    let path = resolve(&self.folder, &target.text);
                    self.written.push(Redirect { path, calls_before: self.calls.len() });
                }
                self.record_words([target]);
            }
            "variable_assignment" | "for_statement" => {
                let name = [field(node, "name"), field(node, "variable")].concat().pop();
                let values = field(node, "value");
                if let Some((name, value)) = name.zip(values.first()) {
                    self.variables.insert(name.text, value.text.clone());
                }
                self.record_words(values);
            }
            "array" => {
                let items = children(node).into_iter();
                let items = items.map(|item| Word::read(text(item, source), &self.variables));
                self.record_words(items.collect::<Vec<_>>());
            }
            // This document could not be split off, and the parser misses some of its substitutions.
            "heredoc_body" => {
                let mut before = std::iter::successors(Some(node), Node::prev_sibling);
                let word = before.find(|it| it.kind() == "heredoc_start");
                if word.is_none_or(|word| !text(word, source).contains(['\'', '"', '\\'])) {
                    match heredoc::substitutions(text(node, source)) {
                        Some(found) => self.read_script(&format!(": {found}"), nesting + 1),
                        None => self.incomplete = true,
                    }
                }
                self.inputs.push(heredoc::unescaped(text(node, source)));
            }
            "herestring_redirect" => {
                let input = children(node).pop().map_or("", |input| text(input, source));
                self.inputs.push(Word::read(input, &self.variables).text);
            }
            "function_definition" => {
                let name = joined(&field(node, "name"));
                let body: String = text(node, source).split_whitespace().collect();
                self.fork_bomb |=
                    ["|", "&"].iter().any(|op| body.contains(&format!("{name}{op}{name}")));
            }
            _ => {}
        }
    }

    /// The words of the here-documents and here-strings that `command` may read.
    fn input_words(&self, command: Node, source: &str) -> Vec<Word> {
        let is_statement = |node: &Node| among(node.kind(), "list pipeline redirected_statement");
        let around = std::iter::successors(Some(command), |it| it.parent().filter(is_statement));
        let statement = text(around.take(4).last().unwrap_or(command), source);
        let documents = self.inputs.iter().filter(|_| has_input(statement)).map(String::as_str);
        let inline = statement.split("<<").skip(1).map(|rest| rest.trim_start_matches('<'));
        let words = inline.chain(documents).flat_map(str::split_whitespace);
        words.take(MAX_SPREAD).map(|word| Word::read(word, &self.variables)).collect()
    }

    fn record_words(&mut self, words: impl IntoIterator<Item = Word>) {
        for word in words {
            if self.within_budget(word.text.len(), 0) {
                self.other_words.push((word, self.folder.clone()));
            }
        }
    }

    /// Records a call, and each call that its wrappers may make. The options of wrappers are not
    /// known, so a word after an option is taken both as the option's value and as the program.
    fn record_command(&mut self, mut words: Vec<Word>, nesting: usize) {
        if has_spreader(&words) {
            words.extend(self.printed.iter().take(MAX_SPREAD).cloned());
        }
        let (mut expects_program, mut previous) = (true, "");
        for (at, Word { text, .. }) in words.iter().enumerate() {
            let before = std::mem::replace(&mut previous, base_name(text));
            let is_assignment = text.split_once('=').is_some_and(|(name, _)| !name.contains(' '));
            let is_setting = is_assignment && !before.starts_with('-') && before != "eval";
            if !expects_program || is_setting || text.starts_with('-') {
                expects_program &= !(before == "command" && among(text, "-v -V"));
                expects_program |= among(text, FIND_EXEC)
                    || (among(before, RUNNERS) && among(text, "run exec"))
                    || (among(before, PACKAGE_MANAGERS) && text == "exec");
                continue;
            }
            let rest = &words[at..];
            if !self.within_budget(rest.iter().map(|word| word.text.len() + 1).sum(), nesting) {
                return;
            }
            self.record_call(Call { words: rest.to_vec(), folder: self.folder.clone() });
            let is_script = text.contains(|c: char| c.is_whitespace() || ";&|<>(`".contains(c));
            if before == "eval" {
                self.read_script(&joined(rest), nesting + 1);
            } else if is_script && !text.starts_with(['$', '`']) {
                let folder = self.folder.clone();
                self.read_script(text, nesting + 1);
                self.change_folder(folder);
            }
            expects_program = among(previous, WRAPPERS)
                || among(previous, SHELLS)
                || text.starts_with(|c: char| c.is_ascii_digit())
                || (may_take_value(before) && !is_script)
                || among(before, WITH_OPERAND);
        }
    }

    fn record_call(&mut self, call: Call) {
        match call.program() {
            "cd" | "pushd" => {
                let known = |name| self.variables.get(name).map(String::as_str);
                let back = call.arguments().any(|argument| argument == "-");
                let target = call.operands().next().or(known(if back { "OLDPWD" } else { "HOME" }));
                self.change_folder(resolve(&self.folder, target.unwrap_or(".")));
            }
            "echo" | "printf" => {
                let is_flag = |word: &&Word| word.text.starts_with('-');
                self.printed.extend(call.words[1..].iter().skip_while(is_flag).cloned());
                self.printed.push(Word { text: "\n".to_owned(), ..Word::default() });
            }
            _ => {}
        }
        self.calls.push(call);
    }

    fn change_folder(&mut self, folder: PathBuf) {
        self.variables.insert("OLDPWD".to_owned(), self.folder.display().to_string());
        self.variables.insert("PWD".to_owned(), folder.display().to_string());
        self.folder = folder;
    }
}

/// Whether a command's `words` name one of the [`SPREADERS`].
fn has_spreader(words: &[Word]) -> bool {
    words.iter().any(|word| among(base_name(&word.text), SPREADERS))
}

/// Whether `source` has a here-string or a here-document, which may have been split off.
fn has_input(source: &str) -> bool {
    source.contains("<<") || source.contains(heredoc::REDIRECT)
}

fn may_take_value(option: &str) -> bool {
    option.starts_with('-')
        && !option.contains(['=', '{'])
        && !among(option, FIND_EXEC)
        && !among(option, "-- -0 -r -r0 -0r -n1")
}

fn joined(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}

/// Joins `path` to `folder` and removes each `..`, without looking at the disk.
pub fn resolve(folder: &Path, path: &str) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in folder.join(path).components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            other => resolved.push(other),
        }
    }
    resolved
}
