//! Ranking files against a question in plain words, for `codebase_search`.
//!
//! There are two passes. BM25 scores every file from the index alone. The best files are then read
//! from the disk, and each gains the score of its best passage, which rewards words that stand
//! close together.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::Indexed;
use super::index::{IndexedFile, Role, Usage};
use super::words::{self, Term};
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

/// A search result: the consecutive lines of one file that best match the question.
#[derive(Debug, Clone)]
pub struct Passage {
    pub path: PathBuf,
    /// The number of the first of `lines`, counted from 1.
    pub first_line: usize,
    pub lines: Vec<String>,
    score: f32,
}

impl Indexed<'_> {
    /// Returns one passage from each of the best files below `folder`, best first.
    pub fn search(&self, question: &str, folder: Option<&Path>) -> Vec<Passage> {
        let files = self.files_in(folder);
        let mut terms = words::of_question(question);
        // `best_passage` gives each term one bit of a `u64`.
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
            (file_score(file, usages, &terms, average_length.max(1.0)), path, role_weight(file))
        });
        let mut best: Vec<_> = scored.filter(|&(score, ..)| score > 0.0).collect();
        best.sort_by(|a, b| (b.0 * b.2).total_cmp(&(a.0 * a.2)));
        best.truncate(CANDIDATES);
        let mut passages = parallel::filter_map(&best, |&(score, path, role_weight)| {
            let text = read_text(path).ok()?;
            let lines: Vec<_> = text.lines().collect();
            let (range, passage_score) = best_passage(&lines, &terms);
            Some(Passage {
                path: path.to_owned(),
                first_line: range.start + 1,
                lines: lines[range].iter().map(|&line| line.to_owned()).collect(),
                score: (score + PASSAGE_WEIGHT * passage_score) * role_weight,
            })
        });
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

/// Returns the passage whose first lines contain the greatest weight of terms, and that weight.
fn best_passage(lines: &[&str], terms: &[(Term, f32)]) -> (Range<usize>, f32) {
    // Bit `i` of a mask is set if the name or the line contains `terms[i]`.
    let mut known = words::TermMap::<u64>::default();
    let mut mask_of_name = |name: &[u8]| {
        *known.entry(words::hash(name)).or_insert_with(|| {
            let mut mask = 0;
            words::split(name, |term| {
                mask |= terms.iter().position(|it| it.0 == term).map_or(0, |index| 1 << index);
            });
            mask
        })
    };
    let masks: Vec<u64> = (lines.iter())
        .map(|line| words::names(line).fold(0, |mask, name| mask | mask_of_name(name)))
        .collect();
    let weigh = |mask: u64| -> f32 {
        terms.iter().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1).map(|(_, it)| it.1).sum()
    };
    let (mut first, mut best) = (0, 0.0);
    for start in (0..lines.len()).filter(|&line| masks[line] != 0) {
        let weight =
            weigh(masks[start..].iter().take(SCORED_LINES).fold(0, |all, mask| all | mask));
        if weight > best {
            (first, best) = (start, weight);
        }
    }
    (first..lines.len().min(first + PASSAGE_LINES), best)
}
