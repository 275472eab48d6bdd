//! Parsing shell source into a tree, and working out the value of one word.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

use tree_sitter::{Node, Parser, Tree};

pub fn parse(source: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    parser.parse(source, None)
}

pub fn is_valid(source: &str) -> bool {
    parse(source).is_some_and(|tree| !tree.root_node().has_error())
}

/// Valid bash that the parser fails on, each with a spelling that names the same commands and files.
const RESPELLINGS: [(&str, &str); 5] =
    [("<>", ">"), (";;&", ";;"), (";&", ";;"), ("$()", "$(:)"), ("[ ", "test ")];

/// Parses `source`, or else a spelling of it that the parser knows. Returns the text that was parsed.
pub fn parse_leniently(source: String) -> (String, Option<Tree>) {
    // The parser joins two substitutions in backticks that have only a space between them.
    let source = source.replace("` `", "` '' `");
    let tree = parse(&source);
    if tree.as_ref().is_some_and(|tree| tree.root_node().has_error()) {
        let mut respelled = source.clone();
        for (old, new) in RESPELLINGS.into_iter().filter(|(old, _)| source.contains(old)) {
            respelled = respelled.replace(old, new);
            if let Some(tree) = parse(&respelled).filter(|tree| !tree.root_node().has_error()) {
                return (respelled, Some(tree));
            }
        }
    }
    (source, tree)
}

pub fn text<'a>(node: Node, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

pub fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

/// Whether `source` starts something with `&`, and has no `wait` after that.
pub fn leaves_process(source: &str) -> bool {
    let (source, Some(tree)) = parse_leniently(source.to_owned()) else { return false };
    let (mut nodes, mut leaves) = (vec![tree.root_node()], false);
    while let Some(node) = nodes.pop() {
        if node.kind() == "command" {
            let word = |part| Word::read(text(part, &source), &HashMap::new()).text;
            let words = Vec::from_iter(children(node).into_iter().map(word));
            let is_shell = |name| ["sh", "bash", "zsh"].contains(&base_name(name));
            leaves &= words != ["wait"];
            leaves |= words.windows(3).any(|it| {
                is_shell(&it[0])
                    && ["-c", "-lc"].contains(&it[1].as_str())
                    && leaves_process(&it[2])
            });
        }
        // In arithmetic, `&` is an operator.
        if node.kind() != "binary_expression" {
            nodes.extend(children(node).into_iter().rev());
        }
        leaves |= node.kind() == "&";
    }
    leaves
}

/// A program's name without its folder.
pub fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// One word of a command, with the value that the shell would give it, as far as that is known.
#[derive(Debug, Clone, Default)]
pub struct Word {
    /// The word without its quotes. An expansion whose value is not known stays as it was written.
    pub text: String,
    /// Whether the shell is certain to pass on exactly `text`.
    pub literal: bool,
    /// Whether the word has a wildcard or a brace outside quotes.
    pub pattern: bool,
}

/// The length past which variables are no longer expanded. Without a limit, each `a=$a$a` would
/// double the word.
const MAX_EXPANDED: usize = 4096;

impl Word {
    /// Removes the quotes and escapes from `source`, and expands `~` and the known `variables`.
    pub fn read(source: &str, variables: &HashMap<String, String>) -> Self {
        let mut word = Self { literal: true, ..Self::default() };
        let (mut chars, mut quote) = (source.chars().peekable(), None);
        while let Some(c) = chars.next() {
            match (quote, c) {
                (None, '\'' | '"') => quote = Some(c),
                (Some(open), _) if c == open => quote = None,
                (Some('\''), _) => word.text.push(c),
                (Some(_), '\\') => match chars.next_if(|next| "$`\"\\\n".contains(*next)) {
                    Some('\n') => {}
                    escaped => word.text.push(escaped.unwrap_or(c)),
                },
                (None, '\\') => {
                    word.literal = false;
                    word.text.extend(chars.next().filter(|&next| next != '\n'));
                }
                (None, '$') if matches!(chars.peek(), Some('\'' | '"')) => word.literal = false,
                (_, '$') => word.expand(&mut chars, variables),
                (None, '~') if word.text.is_empty() || word.text.ends_with(['=', ':']) => {
                    word.literal = false;
                    let is_own = matches!(chars.peek(), None | Some('/'));
                    word.text += variables.get("HOME").filter(|_| is_own).map_or("~", |home| home);
                }
                _ => {
                    let is_inert = c.is_alphanumeric() || "-_./=:,+@%^~".contains(c);
                    word.literal &= c != '`' && (quote.is_some() || is_inert);
                    word.pattern |= quote.is_none() && "*?[{".contains(c);
                    word.text.push(c);
                }
            }
        }
        word.literal &= quote.is_none();
        word
    }

    /// Reads what follows a `$`.
    fn expand(&mut self, chars: &mut Peekable<Chars>, variables: &HashMap<String, String>) {
        self.literal = false;
        let braced = chars.next_if_eq(&'{').is_some();
        let name: String =
            std::iter::from_fn(|| chars.next_if(|c| c.is_alphanumeric() || *c == '_')).collect();
        match variables.get(&name).filter(|value| self.text.len() + value.len() <= MAX_EXPANDED) {
            Some(value) => {
                self.text += value;
                if braced {
                    chars.find(|&c| c == '}');
                }
            }
            None => self.text.extend(["$", if braced { "{" } else { "" }, &name]),
        }
    }

    /// Expands the word's first pair of braces: `a.{c,h}` gives `a.c` and `a.h`.
    pub fn alternatives(self) -> Vec<Self> {
        let parts = self.text.split_once('{').filter(|_| self.pattern);
        match parts.and_then(|(start, rest)| Some((start, rest.split_once('}')?))) {
            Some((start, (choices, end))) if choices.contains(',') => {
                let word = |choice| Self { text: format!("{start}{choice}{end}"), ..self.clone() };
                choices.split(',').take(64).map(word).collect()
            }
            _ => vec![self],
        }
    }
}
