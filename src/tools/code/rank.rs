//! Ranking files against a question in plain words, for `codebase_search`.
//!
//! There are two passes. BM25 scores every file from the index alone. The best files are then read
//! from the disk, and their passages are scored. A passage is a definition, for which words in its
//! name count most, or else a few lines in which the words stand close together.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::index::{IndexedFile, Role, Usage, is_comment};
use super::words::{self, Term};
use super::{Indexed, Symbol};
use crate::project::read_text;
use crate::util::parallel;

/// The number of files that go on to the second pass.
const CANDIDATES: usize = 24;
/// A passage is scored by its first few lines, and shown with those that follow.
const SCORED_LINES: usize = 3;
const PASSAGE_LINES: usize = 12;
/// BM25's k1: the higher it is, the more each repeat of a term counts.
const SATURATION: f32 = 2.0;
/// BM25's b: the higher it is, the less a term counts in a long file.
const LENGTH_PENALTY: f32 = 0.75;
/// The extra weights of a term that is in a file's path, in its opening, and in its best passage.
const PATH_WEIGHT: f32 = 0.8;
const OPENING_WEIGHT: f32 = 0.5;
const PASSAGE_WEIGHT: f32 = 1.0;
/// The extra weight of a term in the name of a definition.
const NAME_WEIGHT: f32 = 0.7;
/// A definition of this many lines counts the terms in it at about two thirds.
const LONG_DEFINITION: f32 = 60.0;
/// How many passages one file may give, and the factor on the score of each further one.
const MAX_IN_FILE: usize = 3;
const FURTHER_PASSAGE: f32 = 0.85;

/// A search result: consecutive lines of one file that match the question.
#[derive(Debug, Clone)]
pub struct Passage {
    pub path: PathBuf,
    /// The number of the first of `lines`, counted from 1.
    pub first_line: usize,
    /// The start of the passage.
    pub lines: Vec<String>,
    /// The number of the passage's last line, which for a long definition is beyond `lines`.
    pub last_line: usize,
    score: f32,
}

impl Indexed<'_> {
    /// Returns the best passages of the best files below `folder`, best first.
    pub fn search(&self, question: &str, folder: Option<&Path>) -> Vec<Passage> {
        let files = self.files_in(folder);
        let mut terms = words::of_question(question);
        // `Matches` gives each term one bit of a `u64`.
        terms.truncate(64);
        if terms.is_empty() {
            return Vec::new();
        }
        // The table has a row for each file and a column for each term.
        let usages: Vec<_> = (files.iter())
            .flat_map(|(_, file)| terms.iter().map(|&(term, _)| file.usage(term)))
            .collect();
        let rows = usages.chunks(terms.len());
        let total = files.len() as f32;
        // The fewer files have a term, the more it weighs. This is BM25's inverse document
        // frequency.
        for (index, (_, weight)) in terms.iter_mut().enumerate() {
            let files_with_term = rows.clone().filter(|row| row[index].count > 0).count() as f32;
            *weight *= (1.0 + (total - files_with_term + 0.5) / (files_with_term + 0.5)).ln();
        }
        let average_length = files.iter().map(|(_, file)| file.length as f32).sum::<f32>() / total;

        let scored = files.iter().zip(rows).map(|(&(path, file), usages)| {
            (
                file_score(file, usages, &terms, average_length.max(1.0)),
                (path, file),
                role_weight(file),
            )
        });
        let mut best: Vec<_> = scored.filter(|&(score, ..)| score > 0.0).collect();
        best.sort_by(|a, b| (b.0 * b.2).total_cmp(&(a.0 * a.2)));
        best.truncate(CANDIDATES);
        let found = parallel::filter_map(&best, |&(score, (path, file), role_weight)| {
            let text = read_text(path).ok()?;
            let lines: Vec<_> = text.lines().collect();
            let is_named = terms.iter().any(|(term, _)| file.path_terms.contains(term));
            let best = Matches::new(&lines, &terms).best_passages(file.symbols(path), is_named);
            let passage = |(place, (range, passage_score)): (i32, (Range<usize>, f32))| Passage {
                path: path.to_owned(),
                first_line: range.start + 1,
                last_line: range.end,
                lines: lines[range]
                    .iter()
                    .take(PASSAGE_LINES)
                    .map(|&line| line.to_owned())
                    .collect(),
                score: (score + PASSAGE_WEIGHT * passage_score)
                    * role_weight
                    * FURTHER_PASSAGE.powi(place),
            };
            Some(Vec::from_iter((0..).zip(best).map(passage)))
        });
        let mut passages = Vec::from_iter(found.into_iter().flatten());
        passages.sort_by(|a, b| b.score.total_cmp(&a.score));
        passages
    }
}

/// The factor on a file's score. Whoever asks how something works wants the code that does it, more
/// than its tests or its docs.
fn role_weight(file: &IndexedFile) -> f32 {
    match file.role {
        Role::Source => 1.0,
        Role::Other => 0.8,
        Role::Supporting => 0.6,
    }
}

/// Returns a file's BM25 score, with the bonuses for terms in its path and in its opening.
fn file_score(
    file: &IndexedFile,
    usages: &[Usage],
    terms: &[(Term, f32)],
    average_length: f32,
) -> f32 {
    let length = 1.0 - LENGTH_PENALTY + LENGTH_PENALTY * file.length as f32 / average_length;
    let score = |(usage, (term, weight)): (&Usage, &(Term, f32))| {
        let count = f32::from(usage.count);
        let in_text = count * (SATURATION + 1.0) / (count + SATURATION * length);
        let in_path = PATH_WEIGHT * f32::from(file.path_terms.contains(term));
        weight * (in_text + in_path + OPENING_WEIGHT * f32::from(usage.in_opening))
    };
    usages.iter().zip(terms).map(score).sum()
}

/// Where the terms of a question are in one file. Bit `i` of a mask stands for `terms[i]`.
struct Matches<'a> {
    terms: &'a [(Term, f32)],
    lines: &'a [&'a str],
    /// The terms of each line. An import has none, as it only names what is defined elsewhere.
    masks: Vec<u64>,
}

impl<'a> Matches<'a> {
    fn new(lines: &'a [&'a str], terms: &'a [(Term, f32)]) -> Self {
        let mut known = words::TermMap::<u64>::default();
        let mut mask_of_name =
            |name: &[u8]| *known.entry(words::hash(name)).or_insert_with(|| mask(name, terms));
        let mut open_brackets = 0;
        let mask_of_line = |line: &&str| {
            if open_brackets == 0 && !is_import(line) {
                return words::names(line).fold(0, |mask, name| mask | mask_of_name(name));
            }
            open_brackets = (open_brackets + line.matches(['(', '{']).count())
                .saturating_sub(line.matches([')', '}']).count());
            0
        };
        Self { terms, lines, masks: lines.iter().map(mask_of_line).collect() }
    }

    /// The best passages that do not overlap, with their scores, best first.
    fn best_passages(&self, symbols: &[Symbol], is_named: bool) -> Vec<(Range<usize>, f32)> {
        let mut scored =
            Vec::from_iter(symbols.iter().filter_map(|symbol| self.definition(symbol)));
        scored.push(self.closest_lines());
        scored.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut best = Vec::<(Range<usize>, f32)>::new();
        for (range, score) in scored {
            let shown =
                |range: &Range<usize>| range.start..range.end.min(range.start + PASSAGE_LINES);
            let overlaps = |(other, _): &(Range<usize>, f32)| {
                shown(other).start < shown(&range).end && shown(&range).start < shown(other).end
            };
            if best.len() < MAX_IN_FILE && score > 0.0 && !best.iter().any(overlaps) {
                best.push((range, score));
            }
        }
        // A file that `is_named` in the question matches by its path alone.
        if best.is_empty() && is_named {
            best.push(self.closest_lines());
        }
        best
    }

    /// The lines of a definition, and its score. The comment above it counts as part of it.
    fn definition(&self, symbol: &Symbol) -> Option<(Range<usize>, f32)> {
        let range = symbol.line - 1..symbol.last_line;
        let above =
            self.lines.get(..range.start)?.iter().rev().take_while(|line| !line.trim().is_empty());
        let first = range.start - above.take_while(|line| is_comment(line)).count();
        let in_text = self.weigh(self.masks.get(first..range.end)?.iter().copied());
        let in_name = self.weigh(words::names(&symbol.name).map(|name| mask(name, self.terms)));
        let length = (1.0 + range.len() as f32 / LONG_DEFINITION).sqrt();
        // A long comment is left out, as it would push the definition out of view.
        let shown = if range.start - first <= SCORED_LINES { first..range.end } else { range };
        (symbol.kind != "impl").then_some((shown, in_text / length + NAME_WEIGHT * in_name))
    }

    /// The passage whose first lines contain the greatest weight of terms, and that weight.
    fn closest_lines(&self) -> (Range<usize>, f32) {
        let (mut first, mut best) = (0, 0.0);
        for start in (0..self.masks.len()).filter(|&line| self.masks[line] != 0) {
            let weight = self.weigh(self.masks[start..].iter().take(SCORED_LINES).copied());
            if weight > best {
                (first, best) = (start, weight);
            }
        }
        (first..self.masks.len().min(first + PASSAGE_LINES), best)
    }

    /// The total weight of the terms that are in any of `masks`.
    fn weigh(&self, masks: impl Iterator<Item = u64>) -> f32 {
        let all = masks.fold(0, |all, mask| all | mask);
        self.terms
            .iter()
            .enumerate()
            .filter(|(bit, _)| all >> bit & 1 == 1)
            .map(|(_, it)| it.1)
            .sum()
    }
}

fn mask(name: &[u8], terms: &[(Term, f32)]) -> u64 {
    let mut mask = 0;
    words::split(name, |term| {
        mask |= terms.iter().position(|it| it.0 == term).map_or(0, |index| 1 << index)
    });
    mask
}

/// Guesses whether a line begins an import, in any language.
fn is_import(line: &str) -> bool {
    let line = line.trim_start();
    ["import ", "use ", "pub use ", "#include", "export * "]
        .iter()
        .any(|start| line.starts_with(start))
        || (line.starts_with("from ") && line.contains(" import "))
        || line.contains("= require(")
}
