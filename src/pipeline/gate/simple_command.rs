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
const MAX_DEPTH: usize = 100;

/// One call of a plain chain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    /// The program, then its arguments. Never empty.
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
    redirects: bool,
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
                self.redirects = true;
            }
            "command" => {
                let piped = std::mem::take(&mut self.after_pipe);
                let conditional = std::mem::take(&mut self.after_and);
                self.parts.push(Part { words: words(node, line)?, piped, conditional });
            }
            _ => return None,
        }
        Some(())
    }
}

fn words(command: Node, line: &str) -> Option<Vec<String>> {
    let (mut words, mut end) = (Vec::new(), command.start_byte());
    for node in children(command) {
        let gap = line.get(end..node.start_byte())?;
        let word = Word::read(text(node, line), &HashMap::new());
        let is_word =
            among(node.kind(), "command_name word number string raw_string concatenation");
        let is_apart = is_blank(gap, false) && gap.is_empty() == words.is_empty();
        (is_word && is_apart && word.literal).then_some(())?;
        words.push(word.text);
        end = node.end_byte();
    }
    let program = words.first()?;
    let evaluates = among(program, EVALUATING) && words.iter().any(|word| word.contains('['));
    (!evaluates && !program.contains('=') && end == command.end_byte()).then_some(words)
}

fn is_blank(gap: &str, may_break: bool) -> bool {
    gap.chars().all(|c| c == ' ' || c == '\t' || (may_break && c == '\n'))
}

/// The words of a command that is one call and nothing else, and so needs no shell.
pub fn simple_call(line: &str) -> Option<Vec<String>> {
    let Chain { mut parts, redirects, .. } = Chain::read(line)?;
    parts.pop().filter(|_| parts.is_empty() && !redirects).map(|part| part.words)
}

/// Whether `line` is one call, or several that only `&&` joins.
pub fn fails_if_any_part_does(line: &str) -> bool {
    Chain::read(line).is_some_and(|chain| chain.parts[1..].iter().all(|part| part.conditional))
}
