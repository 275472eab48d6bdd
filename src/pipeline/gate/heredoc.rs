//! Taking the here-documents out of a script before it is parsed.
//!
//! The parser fails on most of what may follow `<<EOF` on its line. So each document becomes a plain
//! redirect, which keeps the command substitutions that the shell would run in the document:
//!
//! ```text
//! cat <<EOF 2>&1 | tail; ls          cat </dev/null$(date) 2>&1 | tail; ls
//! Today is $(date)             ▶
//! EOF
//! ```
//!
//! Text that is wrongly taken for a document would hide commands from the gate. So the parser must
//! confirm that each `<<` is an operator, and that each document starts after a break between commands.

use std::ops::Range;

use tree_sitter::Node;

use super::syntax;
use crate::util::text::among;

/// What stands in the place of a document.
pub const REDIRECT: &str = "</dev/null";
/// How often a script, or one substitution in it, is parsed before it is given up.
const MAX_PARSES: usize = 64;
/// The kinds of syntax node in which a line break separates commands.
const SCRIPTS: &str = "program list pipeline subshell compound_statement command_substitution \
    process_substitution do_group if_statement elif_clause else_clause case_statement case_item \
    while_statement for_statement c_style_for_statement";

/// A script without its here-documents.
#[derive(Default)]
pub struct Split {
    pub script: String,
    pub documents: Vec<String>,
    cuts: Vec<Cut>,
}

/// Where one document was taken out.
struct Cut {
    /// The offset of its `<<` in the source.
    operator: usize,
    /// The offset of the redirect that replaces it in the script.
    redirect: usize,
    /// The offset in the script of the line break that the document followed.
    line_break: usize,
    /// Whether the document has a line such as `EOF)`, at which bash would end it inside `$(`.
    may_end_early: bool,
}

impl Split {
    /// Splits `source`. `None` if it has no here-document, or cannot be split with certainty.
    pub fn of(source: &str) -> Option<Self> {
        // These are the offsets at which `<<` has proved to be something else, such as part of a string.
        let mut others = Vec::new();
        while others.len() < MAX_PARSES {
            let split = Self::cut(source, &others).filter(|split| !split.cuts.is_empty())?;
            let tree = syntax::parse(&split.script)?;
            let (root, script) = (tree.root_node(), &split.script);
            match split.cuts.iter().find(|cut| !cut.is_redirect(root)) {
                Some(cut) => others.push(cut.operator),
                None if root.has_error() => return None,
                None => {
                    return split.cuts.iter().all(|it| it.is_sound(root, script)).then_some(split);
                }
            }
        }
        None
    }

    /// Cuts out all that looks like a here-document, except at the offsets in `others`.
    fn cut(source: &str, others: &[usize]) -> Option<Self> {
        let (mut split, mut rest, mut misses) = (Self::default(), source, 0);
        while !rest.is_empty() {
            let (start, first_cut) = (source.len() - rest.len(), split.cuts.len());
            let (line, mut copied) = (take_line(&mut rest, true), 0);
            for (at, _) in line.match_indices("<<") {
                let is_candidate = at >= copied && !others.contains(&(start + at));
                let Some(operator) = Operator::at(line, at).filter(|_| is_candidate) else {
                    continue;
                };
                let Some(document) = operator.take_document(&mut rest) else {
                    misses += 1;
                    (misses < MAX_PARSES).then_some(())?;
                    continue;
                };
                // A comment ends at its line break, even after a backslash.
                (!(line.contains('#') && line.contains("\\\n"))).then_some(())?;
                split.script += line.get(copied..at)?;
                split.cuts.push(Cut {
                    operator: start + at,
                    redirect: split.script.len(),
                    line_break: 0,
                    may_end_early: document.lines().any(|it| {
                        it.trim_start().starts_with(&operator.delimiter) && it.contains(')')
                    }),
                });
                split.script += REDIRECT;
                if operator.expands {
                    split.script += &substitutions(&document.replace("\\\n", ""))?;
                }
                split.documents.push(if operator.expands {
                    unescaped(document)
                } else {
                    document.to_owned()
                });
                copied = operator.range.end;
            }
            split.script += line.get(copied..)?;
            split.cuts[first_cut..].iter_mut().for_each(|cut| cut.line_break = split.script.len());
            split.script.push('\n');
        }
        Some(split)
    }
}

impl Cut {
    fn redirect<'tree>(&self, root: Node<'tree>) -> Option<Node<'tree>> {
        let node = root.descendant_for_byte_range(self.redirect, self.redirect + 1)?;
        node.parent().filter(|parent| node.kind() == "<" && parent.kind() == "file_redirect")
    }

    fn is_redirect(&self, root: Node) -> bool {
        self.redirect(root).is_some()
    }

    /// Whether the shell would start the document where it was cut. It would not after a line break
    /// in a string, or in a substitution that does not hold the operator. Nor does a document outlast
    /// the backticks around it.
    fn is_sound(&self, root: Node, script: &str) -> bool {
        let substitution = |node: Option<Node>| {
            let mut around = std::iter::successors(node, Node::parent);
            around.find(|it| it.kind().ends_with("_substitution")).map(|it| it.start_byte())
        };
        let mut around = std::iter::successors(self.redirect(root), Node::parent);
        let line_break = root.descendant_for_byte_range(self.line_break, self.line_break + 1);
        line_break.is_some_and(|node| among(node.kind(), SCRIPTS))
            && substitution(line_break) == substitution(self.redirect(root))
            && !(self.may_end_early && substitution(line_break).is_some())
            && !around.any(|node| syntax::text(node, script).starts_with('`'))
    }
}

/// A `<<` or `<<-`, with the word that follows it.
struct Operator {
    /// Where both are in their line.
    range: Range<usize>,
    delimiter: String,
    strips_tabs: bool,
    /// Whether the shell expands the document, as it does if no part of the word is quoted.
    expands: bool,
}

impl Operator {
    fn at(line: &str, at: usize) -> Option<Self> {
        let rest = line.get(at..)?.strip_prefix("<<")?;
        let word = rest.strip_prefix('-').unwrap_or(rest).trim_start_matches([' ', '\t']);
        let (mut quote, mut is_escaped) = (None, false);
        let ends_word = |c: char| {
            match (std::mem::take(&mut is_escaped), quote, c) {
                (false, None, '\\') => is_escaped = true,
                (false, None, '\'' | '"') => quote = Some(c),
                (false, None, _) => return " \t;&|<>()".contains(c),
                _ => _ = quote.take_if(|open| *open == c),
            }
            false
        };
        let written = word.split(ends_word).next().filter(|it| !it.contains(['$', '`', '\n']))?;
        let [delimiter] = shlex::split(written)?.try_into().ok()?;
        Some(Self {
            range: at..line.len() - word.len() + written.len(),
            expands: delimiter == written,
            strips_tabs: rest.starts_with('-'),
            delimiter,
        })
    }

    /// Takes the document and its closing line from the start of `rest`. `None` if it is not closed.
    fn take_document<'a>(&self, rest: &mut &'a str) -> Option<&'a str> {
        let mut after = *rest;
        while !after.is_empty() {
            let length = rest.len() - after.len();
            let line = take_line(&mut after, self.expands).replace("\\\n", "");
            let line = line.trim_start_matches(|c| self.strips_tabs && c == '\t');
            if line == self.delimiter {
                return std::mem::replace(rest, after).get(..length);
            }
        }
        None
    }
}

/// Takes the first line from `rest`. If lines are `joined`, a backslash at its end continues it.
fn take_line<'a>(rest: &mut &'a str, joined: bool) -> &'a str {
    let split = if joined { split_unescaped(rest, '\n') } else { rest.split_once('\n') };
    let (line, after) = split.unwrap_or((rest, ""));
    *rest = after;
    line
}

/// Splits `text` at the first `separator` that no backslash escapes.
fn split_unescaped(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut is_escaped = false;
    text.split_once(|c: char| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && c == '\\';
        c == separator && !was_escaped
    })
}

/// A document that the shell expands, without the backslashes that the shell removes from it.
pub fn unescaped(document: &str) -> String {
    let parts = document.split(r"\\").map(|it| it.replace(r"\`", "`").replace(r"\$", "$"));
    Vec::from_iter(parts).join(r"\")
}

/// The command substitutions in a document that the shell expands, joined and each written as `$(…)`.
/// `None` if one is not valid.
pub fn substitutions(document: &str) -> Option<String> {
    let (mut found, mut rest) = (String::new(), document);
    while let Some(at) = rest.find(['\\', '$', '`']) {
        rest = rest.get(at..)?;
        rest = match rest.as_bytes() {
            [b'`', ..] => {
                let (script, after) = split_unescaped(rest.get(1..)?, '`')?;
                let script = script.replace("\\`", "`").replace("\\$", "$");
                found += &format!("$(:\n{}\n)", Some(script).filter(|it| syntax::is_valid(it))?);
                after
            }
            [b'$', b'(', ..] => {
                let ends = rest.match_indices(')').take(MAX_PARSES);
                let mut candidates = ends.filter_map(|(end, _)| rest.split_at_checked(end + 1));
                let (substitution, after) = candidates.find(|(it, _)| syntax::is_valid(it))?;
                found += substitution;
                after
            }
            [b'\\', b'\\' | b'$' | b'`', ..] => rest.get(2..)?,
            _ => rest.get(1..)?,
        };
    }
    Some(found)
}
