//! Parsing one file with tree-sitter, for its definitions, its uses of a name and its syntax
//! errors.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tree_sitter::{
    Node, ParseOptions, ParseState, Parser, QueryCursor, QueryCursorOptions, QueryCursorState,
    StreamingIterator, Tree,
};

use super::index::{MAX_SOURCE, is_minified};
use super::language::Language;
use super::problems::SYNTAX_ERROR;
use super::{LANGUAGE_NAMES, occurrences};
use crate::protocol::{Problem, Severity};
use crate::util::text;

/// The limit on one parse or query, as tree-sitter's error recovery can take quadratic time.
const PARSE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ERRORS: usize = 20;
/// The depth in the syntax tree below which definitions are not looked for.
const MAX_DEPTH: u32 = 64;

/// The syntax tree of one file, with the text that it was parsed from.
pub struct Syntax<'a> {
    path: &'a Path,
    source: &'a str,
    language: &'static Language,
    tree: Tree,
}

/// A definition in a file, such as a function, a type or a field.
#[derive(Debug, Clone)]
pub struct Symbol {
    pub name: String,
    /// The name of the capture in `assets/queries`: "function", "class", "field" and so on.
    pub kind: &'static str,
    /// The line that the name is on, counted from 1.
    pub line: usize,
    pub last_line: usize,
    /// The text of the definition up to its body, joined into one line.
    pub signature: String,
    /// The index of the enclosing symbol in the list that [`Syntax::symbols`] returns.
    pub parent: Option<usize>,
    /// The number of symbols that enclose this one.
    pub depth: usize,
}

impl<'a> Syntax<'a> {
    /// Whether Belay has a grammar for this kind of file.
    pub fn knows(path: &Path) -> bool {
        Language::of(path).is_some()
    }

    /// Parses `source` in the language of `path`. The error says why the file is refused; syntax
    /// errors do not make this fail.
    pub fn parse(path: &'a Path, source: &'a str) -> Result<Self> {
        let language =
            Language::of(path).with_context(|| format!("only {LANGUAGE_NAMES} are parsed"))?;
        ensure!(source.len() as u64 <= MAX_SOURCE, "it is over {}", text::bytes(MAX_SOURCE));
        ensure!(!is_minified(source), "it is minified");
        let mut parser = Parser::new();
        parser.set_language(&(language.grammar)())?;
        let started = Instant::now();
        let mut progress = |_: &ParseState| stop_after_timeout(started);
        let options = ParseOptions::new().progress_callback(&mut progress);
        let mut read = |at: usize, _| source.as_bytes().get(at..).unwrap_or_default();
        let tree = parser.parse_with_options(&mut read, None, Some(options));
        Ok(Self { path, source, language, tree: tree.context("parsing it takes too long")? })
    }

    /// Returns the definitions in the order of the file, so each comes after its parent.
    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols: Vec<Symbol> = Vec::new();
        let mut around: Vec<(usize, Node)> = Vec::new();
        for (node, name, kind) in self.definitions() {
            while around.pop_if(|(_, outer)| !encloses(*outer, node)).is_some() {}
            let end = node.end_position();
            symbols.push(Symbol {
                // C++ defines a method as `Class::name`.
                name: self.text(name).rsplit("::").next().unwrap_or_default().to_owned(),
                kind,
                line: name.start_position().row + 1,
                last_line: end.row + usize::from(end.column > 0),
                signature: self.signature(node, name),
                parent: around.last().map(|&(index, _)| index),
                depth: around.len(),
            });
            around.push((symbols.len() - 1, node));
        }
        symbols
    }

    /// Returns each definition's node, the node of its name, and its kind, outer definitions first.
    fn definitions(&self) -> Vec<(Node<'_>, Node<'_>, &'static str)> {
        let (query, mut cursor) = (self.language.query(), QueryCursor::new());
        cursor.set_max_start_depth(Some(MAX_DEPTH));
        let started = Instant::now();
        let mut progress = |_: &QueryCursorState| stop_after_timeout(started);
        let options = QueryCursorOptions::new().progress_callback(&mut progress);
        let (root, source) = (self.tree.root_node(), self.source.as_bytes());
        let mut matches = cursor.matches_with_options(query, root, source, options);
        let mut found = Vec::new();
        while let Some(matched) = matches.next() {
            let captures = matched.captures().iter();
            let captures = captures.map(|it| (query.capture_names()[it.index as usize], it.node));
            let name = captures.clone().find(|&(label, _)| label == "name");
            let whole = captures.clone().find(|&(label, _)| label != "name");
            let (Some((_, name)), Some((kind, node))) = (name, whole) else { continue };
            let (kind, node) =
                if kind == "declarator" { ("function", declaration(node)) } else { (kind, node) };
            found.push((matched.pattern_index, (node, name, kind)));
        }
        // Of the patterns that captured one name, only the first is kept.
        found.sort_by_key(|&(pattern, (_, name, _))| (name.start_byte(), pattern));
        found.dedup_by_key(|(_, (_, name, _))| name.start_byte());
        found.sort_by_key(|(_, (node, ..))| (node.start_byte(), usize::MAX - node.end_byte()));
        found.into_iter().map(|(_, definition)| definition).collect()
    }

    fn signature(&self, node: Node, name: Node) -> String {
        // Annotations on lines of their own are left out.
        let line_start = name.start_byte() - name.start_position().column;
        let start = node.start_byte().max(line_start);
        let body = node.child_by_field_name("body").map(|body| body.start_byte());
        let body = body.filter(|&body| body >= name.end_byte());
        let head = self.source.get(start..body.unwrap_or(node.end_byte())).unwrap_or_default();
        let lines = head.lines().take(if body.is_some() { 12 } else { 1 }).map(str::trim);
        let code: Vec<_> = lines.take_while(|line| !line.starts_with("# ")).collect();
        let joined = code.join(" ").replace("( ", "(").replace(", )", ")");
        text::one_line(joined.trim_end_matches([' ', '{', ':', ';']), 160)
    }

    /// Returns the lines on which `name` occurs as code, and not in a comment or a string.
    pub fn uses(&self, name: &str) -> Vec<usize> {
        let root = self.tree.root_node();
        let nodes = occurrences(self.source, name)
            .filter_map(|at| root.descendant_for_byte_range(at, at + name.len()));
        let is_code = |node: &Node| {
            ["identifier", "word", "variable_name"].iter().any(|kind| node.kind().ends_with(kind))
        };
        let mut lines: Vec<_> =
            nodes.filter(is_code).map(|node| node.start_position().row + 1).collect();
        lines.dedup();
        lines
    }

    /// Returns the file's first syntax errors, in order.
    pub fn errors(&self) -> Vec<Problem> {
        let (mut errors, mut pending) = (Vec::new(), vec![self.tree.root_node()]);
        while let Some(node) = pending.pop().filter(|_| errors.len() < MAX_ERRORS) {
            let before = pending.len();
            pending.extend(node.children(&mut node.walk()).filter(Node::has_error));
            pending[before..].reverse();
            // Only the innermost errors are reported, as they are the nearest to the cause.
            if pending.len() > before || !node.has_error() {
                continue;
            }
            let message = if node.is_missing() {
                format!("{SYNTAX_ERROR}: missing `{}`", node.kind())
            } else {
                let near = self.text(node).lines().next().unwrap_or_default();
                format!("{SYNTAX_ERROR} near `{}`", text::one_line(near, 40))
            };
            let (path, line) = (self.path.to_owned(), node.start_position().row + 1);
            errors.push(Problem { path, line, severity: Severity::Error, message });
        }
        errors
    }

    fn text(&self, node: Node) -> &str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }
}

fn stop_after_timeout(started: Instant) -> ControlFlow<()> {
    if started.elapsed() < PARSE_TIMEOUT {
        ControlFlow::Continue(())
    } else {
        ControlFlow::Break(())
    }
}

/// Whether `inner`, which starts no earlier than `outer`, lies inside it. A node does not enclose
/// itself: `int a, b;` is one node with two names, and neither is the other's parent.
fn encloses(outer: Node, inner: Node) -> bool {
    outer != inner && inner.end_byte() <= outer.end_byte()
}

/// Returns the whole C or C++ declaration that a function's declarator is part of.
fn declaration(declarator: Node) -> Node {
    let mut outwards = std::iter::successors(Some(declarator), Node::parent);
    outwards.find(|node| !node.kind().ends_with("declarator")).unwrap_or(declarator)
}
