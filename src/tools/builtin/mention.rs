//! Reading the files that a prompt mentions, as `read_file` would read them.

use super::read::ReadFile;
use crate::tools::{Context, Outcome};

const MAX_FILES: usize = 10;

/// The files that `prompt` names as `@path`, each with the outcome of reading it.
///
/// `bare` is for weak models. It makes a path count without its `@`, since such models rarely read
/// a file by themselves. It also drops the line numbers, which they would copy into their edits.
pub fn mentioned_files(prompt: &str, bare: bool, context: &Context) -> Vec<(String, Outcome)> {
    let mut paths: Vec<&str> = Vec::new();
    for word in prompt.split_whitespace().take(10_000) {
        let word = word.trim_start_matches(['(', '`', '"', '\'']);
        let Some(path) = word.strip_prefix('@').or(bare.then_some(word)) else { continue };
        let path = path.trim_end_matches(['.', ',', ';', ':', '?', '!', ')', '`', '"', '\'']);
        if paths.len() < MAX_FILES
            && !paths.contains(&path)
            && context.project.cwd().join(path).is_file()
        {
            paths.push(path);
        }
    }
    let share = context.budget / paths.len().max(1);
    let read = |path: &str| {
        let read =
            ReadFile::whole(path).read(context, share).unwrap_or_else(|e| Outcome::error(&e));
        if !(bare && read.is_ok()) {
            return read;
        }
        let lines =
            read.output.split('\n').map(|row| row.split_once('\t').map_or(row, |(_, line)| line));
        Outcome { output: lines.collect::<Vec<_>>().join("\n"), ..read }
    };
    paths.into_iter().map(|path| (path.to_owned(), read(path))).collect()
}
