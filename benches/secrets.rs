//! The redactor: whether it hides each shape, what it changes in real source, and how fast it is.
//!
//!     cargo bench --bench secrets -- [FOLDER]...
//!
//! Each hit in a folder is printed, for a person to judge. Without a folder, the sources of three
//! of Belay's own dependencies are read.

#[path = "../tests/secrets/samples.rs"]
mod samples;
mod support;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use belay::secrets::{Redactor, Stream};
use belay::util::text;

const SEEDS: u64 = 1000;
const CRATES: [&str; 3] = ["tokio-1", "reqwest-0", "rmcp-3"];
const MIN_SPEED: f64 = 100.0;
/// A pipe's buffer.
const PIECE: usize = 64 << 10;

fn main() -> Result<()> {
    let redactor = Redactor::default();
    hide_samples(&redactor)?;
    // As many known values as a large `.env` file has.
    let value = |_| String::from_iter((0..24).map(|_| fastrand::alphanumeric()));
    redactor.learn_settings((0..100).map(value).map(|value| ("API_KEY", value)));
    let mut slowest = f64::INFINITY;
    for folder in folders()? {
        let files = sources(&folder);
        let all = files.iter().map(|(_, text)| text.as_str()).collect::<String>().into_bytes();
        let hits =
            Vec::from_iter(files.iter().flat_map(|(path, text)| hits(&redactor, path, text)));
        let whole = speed(all.len(), || _ = redactor.redact_bytes(&all));
        let mut stream = Stream::new(redactor.clone());
        let streamed = speed(all.len(), || all.chunks(PIECE).for_each(|it| _ = stream.push(it)));
        println!(
            "\n{}: {} files, {}, {} hits; {whole:.0} MB/s whole, {streamed:.0} MB/s streamed",
            folder.file_name().unwrap_or_default().display(),
            files.len(),
            text::bytes(all.len() as u64),
            hits.len(),
        );
        hits.iter().for_each(|hit| println!("  {hit}"));
        slowest = slowest.min(whole).min(streamed);
    }
    ensure!(slowest >= MIN_SPEED, "{slowest:.0} MB/s is under the target of {MIN_SPEED}");
    Ok(())
}

fn hide_samples(redactor: &Redactor) -> Result<()> {
    let all = Vec::from_iter((0..SEEDS).flat_map(samples::samples));
    let missed =
        Vec::from_iter(all.iter().filter(|it| !it.is_hidden_in(&redactor.redact(it.text.clone()))));
    let shapes = all.len() / SEEDS as usize;
    println!("{shapes} forms, {SEEDS} dummies each: {} missed", missed.len());
    missed.iter().take(20).for_each(|it| println!("  {}", text::one_line(&it.text, 150)));
    ensure!(missed.is_empty(), "some dummies were not hidden");
    Ok(())
}

fn folders() -> Result<Vec<PathBuf>> {
    let given =
        Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')).map(Into::into));
    if !given.is_empty() {
        return Ok(given);
    }
    let crates = support::cached_crates()?;
    let find = |name: &str| {
        let is_wanted = |file: &OsStr| file.to_string_lossy().starts_with(name);
        let found = crates.iter().find(|path| path.file_name().is_some_and(is_wanted));
        found.cloned().with_context(|| format!("cargo's cache has no {name}"))
    };
    CRATES.into_iter().map(find).collect()
}

/// Every text file, by its path from `folder`.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let read = |entry: ignore::DirEntry| {
        let text = std::fs::read_to_string(entry.path()).ok()?;
        Some((entry.path().strip_prefix(folder).ok()?.to_owned(), text))
    };
    entries.filter_map(read).collect()
}

/// A line for each secret, with what leads up to it. The lines of a key count once.
fn hits(redactor: &Redactor, path: &Path, text: &str) -> Vec<String> {
    let mut secrets = redactor.secrets_in(text.as_bytes());
    secrets.dedup_by(|next, last| {
        let follows = next.start - last.end < 20;
        last.end = if follows { next.end } else { last.end };
        follows
    });
    let describe = |secret: std::ops::Range<usize>| {
        let (before, rest) = text.split_at(secret.start);
        let (lead, hidden) =
            (text::one_line(text::tail(before, 40), 40), text::head(rest, secret.len()));
        format!(
            "{}:{}: {lead}«{}»",
            path.display(),
            before.lines().count(),
            text::one_line(hidden, 40)
        )
    };
    secrets.into_iter().map(describe).collect()
}

/// The median of five runs, in MB/s.
fn speed(bytes: usize, mut work: impl FnMut()) -> f64 {
    let mut seconds = [(); 5].map(|()| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64()
    });
    seconds.sort_by(f64::total_cmp);
    bytes as f64 / seconds[2] / 1e6
}
