//! Syntax highlighting, done off the UI thread.
//!
//! A view owns a [`Highlights`], which sends its lines in batches to the highlighting thread. That
//! thread owns the [`Parsers`]. The result is a few kinds of [`Token`] and not colours, so a change
//! of theme needs no new parse. Lines are drawn plain until their tokens arrive.

use std::collections::VecDeque;
use std::sync::LazyLock;

use ratatui::style::Style;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::effect::{Cx, Task};
use super::theme::Theme;

/// A line of more bytes is left plain, because some grammars take seconds over minified code.
const MAX_LINE: usize = 1000;
/// The most lines in one job, so that the first colours arrive soon.
const BATCH: usize = 200;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The token for each prefix of a syntect scope. The first prefix that matches decides.
static TOKENS: LazyLock<Vec<(Scope, Token)>> = LazyLock::new(|| {
    use Token::*;
    let table = [
        ("comment", Comment),
        ("string", String),
        ("markup.inserted", String),
        ("markup.deleted", Constant),
        ("markup.heading", Function),
        ("constant", Constant),
        ("keyword.operator", Plain),
        ("keyword", Keyword),
        ("storage", Keyword),
        ("variable.language", Keyword),
        ("entity.name.function", Function),
        ("entity.name.tag", Function),
        ("variable.function", Function),
        ("support.function", Function),
        ("support.macro", Function),
        ("entity", Type),
        ("support", Type),
    ];
    table.into_iter().filter_map(|(name, token)| Some((Scope::new(name).ok()?, token))).collect()
});

/// A kind of source text that a theme gives a style to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Plain,
    Comment,
    Keyword,
    String,
    Constant,
    Function,
    Type,
}

impl Token {
    pub fn style(self, Theme { syntax, .. }: &Theme) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Comment => syntax.comment,
            Self::Keyword => syntax.keyword,
            Self::String => syntax.string,
            Self::Constant => syntax.constant,
            Self::Function => syntax.function,
            Self::Type => syntax.r#type,
        }
    }
}

/// The tokens of a line, each with the byte offset at which it starts.
pub type Tokens = Vec<(usize, Token)>;

/// The tokens of some lines of code. More lines may be added, and parsing resumes where it stopped.
#[derive(Debug, Default)]
pub struct Highlights {
    /// A fence's language or a file's name. It is cleared if highlighting fails, to stop retries.
    language: String,
    lines: Vec<Tokens>,
    /// The key of this text's parser in [`Parsers`], as a parser cannot leave its thread.
    id: u64,
    job: Task<Option<Vec<Tokens>>>,
}

/// The parsers of the most recently advanced [`Highlights`], each where it stopped. A text whose
/// parser has been evicted continues with a new one.
#[derive(Default)]
pub struct Parsers(VecDeque<(u64, Parser)>);

struct Parser(ParseState, ScopeStack);

impl Highlights {
    pub fn new(language: &str) -> Self {
        Self { language: language.to_owned(), id: fastrand::u64(..), ..Self::default() }
    }

    /// Returns the number of lines that have their tokens.
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn line(&self, index: usize) -> &[(usize, Token)] {
        self.lines.get(index).map_or(&[], Vec::as_slice)
    }

    /// Collects a finished batch, and starts the next. `code` must give all the lines so far, from
    /// the first.
    pub fn advance<'a>(&mut self, code: impl Iterator<Item = &'a str>, cx: &mut Cx) {
        match self.job.take() {
            Some(Ok(Some(lines))) => self.lines.extend(lines),
            Some(_) => self.language.clear(),
            None => {}
        }
        if self.job.is_pending() || self.language.is_empty() {
            return;
        }
        let next: Vec<_> =
            code.skip(self.len()).take(BATCH).map(|line| format!("{line}\n")).collect();
        if !next.is_empty() {
            let (id, language) = (self.id, self.language.clone());
            self.job = cx.highlight(move |parsers| parsers.resume(id, &language, &next));
        }
    }
}

impl Parsers {
    const MAX_KEPT: usize = 32;

    /// Parses the next lines of the text `id`. Returns `None` if the language is unknown.
    fn resume(&mut self, id: u64, language: &str, lines: &[String]) -> Option<Vec<Tokens>> {
        let saved =
            self.0.iter().position(|(owner, _)| *owner == id).and_then(|at| self.0.remove(at));
        let mut parser = saved.map(|(_, parser)| parser).or_else(|| Parser::new(language))?;
        let tokens = lines.iter().map(|line| parser.line(line)).collect();
        self.0.push_front((id, parser));
        self.0.truncate(Self::MAX_KEPT);
        Some(tokens)
    }
}

impl Parser {
    fn new(language: &str) -> Option<Self> {
        let name = language.rsplit('/').next()?;
        let name = if matches!(name, "shell" | "console") { "bash" } else { name };
        let syntax = SYNTAXES
            .find_syntax_by_token(name)
            .or_else(|| SYNTAXES.find_syntax_by_extension(name.rsplit('.').next()?))?;
        Some(Self(ParseState::new(syntax), ScopeStack::new()))
    }

    fn line(&mut self, line: &str) -> Tokens {
        let Self(state, stack) = self;
        if line.len() > MAX_LINE {
            return Tokens::new();
        }
        let mut tokens = vec![(0, token(stack))];
        let operations = state.parse_line(line, &SYNTAXES).unwrap_or_default();
        for together in operations.chunk_by(|(one, _), (other, _)| one == other) {
            let start = together[0].0;
            together.iter().for_each(|(_, operation)| _ = stack.apply(operation));
            tokens.pop_if(|&mut (last, _)| last == start);
            tokens.push((start, token(stack)));
        }
        tokens.dedup_by_key(|&mut (_, token)| token);
        tokens
    }
}

/// Returns the token of the innermost scope that has one.
fn token(stack: &ScopeStack) -> Token {
    let kind = |scope: &Scope| TOKENS.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
    stack.as_slice().iter().rev().find_map(kind).map_or(Token::Plain, |&(_, token)| token)
}

/// Returns the style of the byte at `offset` in a line with these tokens.
pub fn style_at(tokens: &[(usize, Token)], offset: usize, theme: &Theme) -> Style {
    let index = tokens.partition_point(|&(start, _)| start <= offset).checked_sub(1);
    index.map_or(Style::new(), |index| tokens[index].1.style(theme))
}
