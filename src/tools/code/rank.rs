//! Answering a question in plain words: BM25 picks the files, and then the passage in each.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::Indexed;
use super::changes::in_parallel;
use super::index::{File, Role, Usage};
use super::words::{self, Term};
use crate::project::read_text;

/// How many files are read again to look for a passage.
const CANDIDATES: usize = 24;
/// A passage is scored by its first few lines, and shown with those that follow.
const SCORED_LINES: usize = 3;
const PASSAGE_LINES: usize = 12;
/// BM25's k1 and b.
const SATURATION: f32 = 2.0;
const LENGTH_PENALTY: f32 = 0.75;
/// What a word adds by being in the path, in the file's opening, and in its best passage.
const PATH_WEIGHT: f32 = 0.8;
const OPENING_WEIGHT: f32 = 0.5;
const PASSAGE_WEIGHT: f32 = 1.0;

#[derive(Debug, Clone)]
pub struct Passage {
    pub path: PathBuf,
    /// From 1.
    pub first_line: usize,
    pub lines: Vec<String>,
    score: f32,
}

impl Indexed<'_> {
    /// The best passage of each of the best files below `folder`, best first.
    pub fn search(&self, question: &str, folder: Option<&Path>) -> Vec<Passage> {
        let files = self.files_in(folder);
        let mut terms = words::of_question(question);
        // One bit of a `u64` stands for each.
        terms.truncate(64);
        if terms.is_empty() {
            return Vec::new();
        }
        let usages: Vec<_> = (files.iter())
            .flat_map(|(_, file)| terms.iter().map(|&(term, _)| file.usage(term)))
            .collect();
        let rows = usages.chunks(terms.len());
        let total = files.len() as f32;
        for (index, (_, weight)) in terms.iter_mut().enumerate() {
            let holders = rows.clone().filter(|row| row[index].count > 0).count() as f32;
            *weight *= (1.0 + (total - holders + 0.5) / (holders + 0.5)).ln();
        }
        let usual_length = files.iter().map(|(_, file)| file.length as f32).sum::<f32>() / total;

        let scored = files.iter().zip(rows).map(|(&(path, file), usages)| {
            (file_score(file, usages, &terms, usual_length.max(1.0)), path, prior(file))
        });
        let mut best: Vec<_> = scored.filter(|&(score, ..)| score > 0.0).collect();
        best.sort_by(|a, b| (b.0 * b.2).total_cmp(&(a.0 * a.2)));
        best.truncate(CANDIDATES);
        let mut passages = in_parallel(&best, |&(score, path, prior)| {
            let text = read_text(path).ok()?;
            let lines: Vec<_> = text.lines().collect();
            let (range, closeness) = best_passage(&lines, &terms);
            Some(Passage {
                path: path.to_owned(),
                first_line: range.start + 1,
                lines: lines[range].iter().map(|&line| line.to_owned()).collect(),
                score: (score + PASSAGE_WEIGHT * closeness) * prior,
            })
        });
        passages.sort_by(|a, b| b.score.total_cmp(&a.score));
        passages
    }
}

/// Whoever asks how something works wants the code that does it, more than its tests or its docs.
fn prior(file: &File) -> f32 {
    match file.role {
        Role::Source => 1.0,
        Role::Other => 0.8,
        Role::Supporting => 0.6,
    }
}

fn file_score(file: &File, usages: &[Usage], terms: &[(Term, f32)], usual_length: f32) -> f32 {
    let length = 1.0 - LENGTH_PENALTY + LENGTH_PENALTY * file.length as f32 / usual_length;
    let score = |(usage, (term, weight)): (&Usage, &(Term, f32))| {
        let count = f32::from(usage.count);
        let in_text = count * (SATURATION + 1.0) / (count + SATURATION * length);
        let in_path = PATH_WEIGHT * f32::from(file.path_terms.contains(term));
        weight * (in_text + in_path + OPENING_WEIGHT * f32::from(usage.opens))
    };
    usages.iter().zip(terms).map(score).sum()
}

/// The lines that hold most of the question's weight, and that weight.
fn best_passage(lines: &[&str], terms: &[(Term, f32)]) -> (Range<usize>, f32) {
    let mut known = words::TermMap::<u64>::default();
    let mut held_by_name = |name: &[u8]| {
        *known.entry(words::hash(name)).or_insert_with(|| {
            let mut held = 0;
            words::split(name, |term| {
                held |= terms.iter().position(|it| it.0 == term).map_or(0, |index| 1 << index);
            });
            held
        })
    };
    let held: Vec<u64> = (lines.iter())
        .map(|line| words::names(line).fold(0, |held, name| held | held_by_name(name)))
        .collect();
    let weigh = |held: u64| -> f32 {
        terms.iter().enumerate().filter(|(bit, _)| held >> bit & 1 == 1).map(|(_, it)| it.1).sum()
    };
    let (mut first, mut best) = (0, 0.0);
    for start in (0..lines.len()).filter(|&line| held[line] != 0) {
        let weight = weigh(held[start..].iter().take(SCORED_LINES).fold(0, |all, held| all | held));
        if weight > best {
            (first, best) = (start, weight);
        }
    }
    (first..lines.len().min(first + PASSAGE_LINES), best)
}
