//! The strict parser of commands, against which allow rules are matched.
//!
//! It accepts only a plain chain: calls made of literal words, joined by `&&`, `||`, `;`, `|` or
//! line breaks. Every byte of the line must be accounted for, so that no rule matches where the
//! parser and the shell might disagree. `cargo test 2>&1 | tail -5` is a plain chain.
//! `cargo test $FLAGS` and `cargo test >log` are not.

use std::collections::HashMap;

use tree_sitter::Node;

use super::syntax::{self, Word, children, text};
use crate::util::text::among;

/// Redirects that write to no file.
const HARMLESS: &str = "2>&1 1>&2 >&2 >/dev/null 1>/dev/null 2>/dev/null &>/dev/null </dev/null";
/// Built-ins that evaluate an array's subscript, even in quotes.
const EVALUATING: &str = "printf test read let wait getopts mapfile readarray";
/// Built-ins that change the shell's state, or run another built-in.
const STATEFUL: &str =
    "cd pushd popd eval source . exec export set shopt alias trap builtin command";
const MAX_DEPTH: usize = 100;

/// One call of a plain chain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    /// The program, then its arguments. Never empty. `A=b c` has the words `env A=b c`.
    pub words: Vec<String>,
    /// Whether the call reads its input from a pipe.
    pub piped: bool,
    /// Whether the call follows `&&`, and so runs only if the command before it succeeded.
    pub conditional: bool,
}

/// A plain chain of calls. One that [`Chain::read`] returns has at least one part.
#[derive(Debug, Default)]
pub struct Chain {
    pub parts: Vec<Part>,
    /// Whether the words alone do not say all that the shell would do.
    needs_shell: bool,
    after_pipe: bool,
    after_and: bool,
}

impl Chain {
    /// Parses `line`, or returns `None` if it is not a plain chain.
    pub fn read(line: &str) -> Option<Self> {
        let tree = syntax::parse(line)?;
        let (root, mut chain) = (tree.root_node(), Self::default());
        let around = [line.get(..root.start_byte())?, line.get(root.end_byte()..)?];
        if root.has_error() || !around.into_iter().all(|gap| is_blank(gap, true)) {
            return None;
        }
        chain.add_node(root, line, 0)?;
        (!chain.parts.is_empty()).then_some(chain)
    }

    /// Adds the calls in `node` to the chain. `None` if the node holds anything that is not plain.
    fn add_node(&mut self, node: Node, line: &str, depth: usize) -> Option<()> {
        match node.kind() {
            "program" | "list" | "pipeline" | "redirected_statement" if depth < MAX_DEPTH => {
                let (mut end, mut may_break) = (node.start_byte(), true);
                for child in children(node) {
                    let gap = line.get(end..child.start_byte())?;
                    let is_apart = may_break || !child.is_named() || !gap.is_empty();
                    (is_apart && is_blank(gap, may_break || depth == 0)).then_some(())?;
                    self.add_node(child, line, depth + 1)?;
                    (end, may_break) = (child.end_byte(), !child.is_named());
                }
                is_blank(line.get(end..node.end_byte())?, true).then_some(())?;
            }
            "||" | ";" => {}
            "&&" => self.after_and = true,
            "|" | "|&" => self.after_pipe = true,
            "file_redirect" => {
                let targets = node.children_by_field_name("destination", &mut node.walk()).count();
                let written = text(node, line).replace("> ", ">").replace("< ", "<");
                (targets == 1 && among(&written, HARMLESS)).then_some(())?;
                self.needs_shell = true;
            }
            "command" => {
                let piped = std::mem::take(&mut self.after_pipe);
                let conditional = std::mem::take(&mut self.after_and);
                let (variables, mut words) = words(node, line)?;
                if !variables.is_empty() {
                    words = [vec!["env".to_owned()], variables, words].concat();
                    self.needs_shell = true;
                }
                self.parts.push(Part { words, piped, conditional });
            }
            _ => return None,
        }
        Some(())
    }
}

/// The variables that a call sets, each as `NAME=value`, and then its program and arguments.
fn words(command: Node, line: &str) -> Option<(Vec<String>, Vec<String>)> {
    let (mut variables, mut words, mut end) = (Vec::new(), Vec::new(), command.start_byte());
    for node in children(command) {
        let gap = line.get(end..node.start_byte())?;
        let word = Word::read(text(node, line), &HashMap::new());
        let is_apart = is_blank(gap, false) && gap.is_empty() == (end == command.start_byte());
        (is_apart && word.literal).then_some(())?;
        match node.kind() {
            "variable_assignment" if is_plain_assignment(text(node, line)) => {
                variables.push(word.text)
            }
            "command_name" | "word" | "number" | "string" | "raw_string" | "concatenation" => {
                words.push(word.text)
            }
            _ => return None,
        }
        end = node.end_byte();
    }
    let program = words.first()?;
    let evaluates = among(program, EVALUATING) && words.iter().any(|word| word.contains('['));
    // A built-in is not the program that `env` would run, and may change what later calls do.
    let is_hidden = !variables.is_empty() && among(program, STATEFUL);
    let is_plain = !evaluates && !is_hidden && !program.contains('=') && end == command.end_byte();
    is_plain.then_some((variables, words))
}

/// Whether `text` is `NAME=value`, with no array, and no `~` for the shell to expand.
pub fn is_plain_assignment(text: &str) -> bool {
    text.split_once('=').is_some_and(|(name, value)| {
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !value.contains(['~', '('])
    })
}

fn is_blank(gap: &str, may_break: bool) -> bool {
    gap.chars().all(|c| c == ' ' || c == '\t' || (may_break && c == '\n'))
}

/// The words of a command that is one call and nothing else, and so needs no shell.
pub fn simple_call(line: &str) -> Option<Vec<String>> {
    let Chain { mut parts, needs_shell, .. } = Chain::read(line)?;
    parts.pop().filter(|_| parts.is_empty() && !needs_shell).map(|part| part.words)
}

/// Whether `line` is one call, or several that only `&&` joins.
pub fn fails_if_any_part_does(line: &str) -> bool {
    Chain::read(line).is_some_and(|chain| chain.parts[1..].iter().all(|part| part.conditional))
}
