//! `grep_search` against ripgrep, the cost of the index, and how well `codebase_search` ranks.
//!
//! `cargo bench --bench search [-- ranking|speed]`. It needs `rg`, and reads the sources in
//! Cargo's cache.

mod support;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context as _, Result, ensure};
use belay::config::{Folders, UserFolders};
use belay::extensions::Library;
use belay::process::Jobs;
use belay::project::{Project, SetupReader};
use belay::tools::code::Index;
use belay::tools::{Action, Context, GrepSearch, Services, Tool};
use tokio_util::sync::CancellationToken;

const FILES: usize = 10_000;
const ROUNDS: usize = 15;
const PATTERN: &str = r"fn \w+_timeout\(";
const QUESTION: &str = "retry a failed request after waiting for a while";

fn main() -> Result<()> {
    let crates = support::cached_crates()?;
    let skips = |other: &str| env::args().any(|word| word == other);
    if !skips("speed") {
        ranking(include_str!("search_questions.tsv"), &crates)?;
        ranking(include_str!("search_questions_held_out.tsv"), &crates)?;
    }
    if skips("ranking") { Ok(()) } else { speed(&crates) }
}

fn ranking(table: &str, crates: &[PathBuf]) -> Result<()> {
    let lines = table.lines().filter(|line| !line.starts_with('#'));
    let questions: Vec<Vec<_>> = lines.map(|line| line.split('\t').collect()).collect();
    let (mut places, cancel) = (Vec::new(), CancellationToken::new());
    for questions in questions.chunk_by(|a, b| a[0] == b[0]) {
        let is_named = |folder: &&PathBuf| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            name.rsplit_once('-').is_some_and(|(name, _)| name == questions[0][0])
        };
        let folder = crates.iter().rfind(is_named).context("run `cargo fetch` first")?;
        let copy = tempfile::tempdir()?;
        ensure!(
            Command::new("cp").arg("-R").arg(folder.join(".")).arg(copy.path()).status()?.success()
        );
        let project = Arc::new(Project::discover(copy.path(), &[], &[])?);
        let index = Index::new(project.clone());
        println!("{}", folder.file_name().unwrap_or_default().display());
        for question in questions {
            let found = index.refresh(&cancel)?.search(question[2], None);
            let is_right = |path| question[1].split(' ').any(|it| it == project.display(path));
            let place = found.iter().position(|passage| is_right(&passage.path));
            println!("{:>4} {}", place.map_or("-".into(), |it| (it + 1).to_string()), question[2]);
            places.push(place);
        }
    }
    let within = |limit| places.iter().flatten().filter(|&&place| place < limit).count();
    println!("Of {}: {} first, {} in the top five.\n", places.len(), within(1), within(5));
    Ok(())
}

fn speed(crates: &[PathBuf]) -> Result<()> {
    let tree = tempfile::tempdir()?;
    let size = populate(tree.path(), crates)?;
    let project = Arc::new(Project::discover(tree.path(), &[], &[])?);
    let context = context(project.clone());
    let (cancel, index) = (&context.cancel, &context.services.index);
    let ripgrep = || {
        let mut rg = Command::new("rg");
        rg.args(["--no-config", "--hidden", "-n", PATTERN, "."]).current_dir(tree.path());
        Ok(rg.output().context("cannot run rg")?.stdout.split(|&byte| byte == b'\n').count() - 1)
    };
    let grep = || {
        let arguments = serde_json::json!({ "pattern": PATTERN, "limit": 5000 });
        let call: GrepSearch = serde_json::from_value(arguments)?;
        let Action::Done(outcome) = call.prepare(&context)? else { anyhow::bail!("not done") };
        Ok(outcome.output.lines().count())
    };
    ensure!(ripgrep()? == grep()?, "the two find different lines");
    let ask = |index: &Index| Ok(index.refresh(cancel)?.search(QUESTION, None).len());
    let edited = tree.path().join("edited.rs");
    fs::write(&edited, "")?;
    let map = || Ok(index.refresh(cancel)?.map(None, 8000).shown);
    ask(index)?;
    let (first_map, _) = cost(&map)?;

    let cases: [(&str, &dyn Fn() -> Result<usize>); 6] = [
        ("ripgrep", &ripgrep),
        ("`grep_search`", &grep),
        ("First `codebase_search`, with the index", &|| ask(&Index::new(project.clone()))),
        ("A later one", &|| ask(index)),
        ("One after an edit", &|| fs::write(&edited, "fn a() {}").map(|()| ask(index))?),
        ("A later `repo_map`", &map),
    ];
    let mut costs = vec![(Vec::new(), Vec::new()); cases.len()];
    for _ in 0..ROUNDS {
        for ((_, case), (walls, cpus)) in cases.iter().zip(&mut costs) {
            let (wall, cpu) = cost(case)?;
            walls.push(wall);
            cpus.push(cpu);
        }
    }
    let medians: Vec<_> =
        costs.into_iter().map(|(wall, cpu)| (median(wall), median(cpu))).collect();
    println!(
        "{FILES} files, {}. Medians of {ROUNDS} interleaved rounds.\n",
        belay::util::text::bytes(size)
    );
    println!("| | Wall ms | CPU ms | Wall ÷ ripgrep | CPU ÷ ripgrep |\n|---|---|---|---|---|");
    for ((name, _), (wall, cpu)) in cases.iter().zip(&medians) {
        let ratios = (wall / medians[0].0, cpu / medians[0].1);
        println!("| {name} | {wall:.0} | {cpu:.0} | {:.2} | {:.2} |", ratios.0, ratios.1);
    }
    println!("\nThe first `repo_map`, once: {first_map:.0} ms.");
    Ok(())
}

/// Copies the first [`FILES`] Rust files that the index would take. Gives their size.
fn populate(root: &Path, crates: &[PathBuf]) -> Result<u64> {
    let sources = crates.iter().flat_map(|folder| {
        let mut walk = ignore::WalkBuilder::new(folder);
        let entries = walk.standard_filters(false).sort_by_file_name(Ord::cmp).build().flatten();
        entries.map(move |entry| (folder, entry.into_path()))
    });
    let sources = sources.filter(|(_, path)| {
        path.extension().is_some_and(|extension| extension == "rs")
            && path.metadata().is_ok_and(|file| file.is_file() && file.len() <= 1 << 20)
    });
    let (sources, mut size) = (sources.take(FILES).collect::<Vec<_>>(), 0);
    ensure!(!sources.is_empty(), "Cargo's cache holds no sources: run `cargo fetch`");
    // A small cache is copied more than once.
    for (number, (folder, path)) in sources.iter().cycle().take(FILES).enumerate() {
        let below = path.strip_prefix(folder.parent().context("a crate has a folder")?)?;
        let target = root.join((number / sources.len()).to_string()).join(below);
        fs::create_dir_all(target.parent().context("a file has a folder")?)?;
        size += fs::copy(path, target)?;
    }
    Ok(size)
}

fn context(project: Arc<Project>) -> Context {
    let (jobs, nowhere) = (Jobs::new(Vec::new()), project.root().join("home"));
    let user = UserFolders::new(&Folders::within(&nowhere), &nowhere, &[]);
    let library = Library::find(SetupReader::new(project.clone(), user, &Default::default()));
    Context {
        pending: Default::default(),
        services: Services::new(library, jobs.clone(), &Default::default(), None),
        project,
        reads: Arc::default(),
        jobs,
        tools: Arc::default(),
        model: None,
        viewing: None,
        budget: 1 << 20,
        cancel: CancellationToken::new(),
    }
}

/// Wall time and CPU time in ms, with that of child processes.
fn cost(work: &dyn Fn() -> Result<usize>) -> Result<(f64, f64)> {
    let (started, before) = (Instant::now(), cpu_time());
    ensure!(work()? > 0, "nothing was found");
    Ok((started.elapsed().as_secs_f64() * 1e3, (cpu_time() - before).as_secs_f64() * 1e3))
}

fn cpu_time() -> Duration {
    let times = [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].into_iter().flat_map(|who| {
        // SAFETY: `rusage` is plain numbers, and `getrusage` writes only into it.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            libc::getrusage(who, &mut usage);
            usage
        };
        [usage.ru_utime, usage.ru_stime]
    });
    times.map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000)).sum()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
