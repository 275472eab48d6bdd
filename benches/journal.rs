//! The cost of the two scans around a command, against one `git status` on the same tree.
//!
//! `cargo bench --profile release --bench journal [-- FILES…]`. It needs npm, to install a real
//! `node_modules`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use belay::history::journal::{Choices, Coverage, Goal, Journal, Limits, Origin, Scope};
use belay::project::Project;
use belay::util::text;

const FILES_PER_FOLDER: usize = 12;
const FOLDERS_PER_FOLDER: usize = 8;
const ROUNDS: usize = 31;
const PACKAGES: [&str; 4] =
    ["eslint@9.39.1", "jest@29.7.0", "react-dom@19.2.0", "typescript@5.9.3"];

fn main() -> Result<()> {
    let asked: Vec<usize> = env::args().filter_map(|word| word.parse().ok()).collect();
    println!("Medians of {ROUNDS} interleaved rounds, as wall time / CPU time in ms.\n");
    println!(
        "| Files | `git status` | Step, no change | Ratio | Step, one edit | Ratio \
         | First snapshot | Next start | Store | Delete all | Rewind that |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|---|");
    let sizes = if asked.is_empty() { vec![2_500, 10_000, 100_000] } else { asked };
    let installed = tempfile::tempdir()?;
    let mut npm = Command::new("npm");
    npm.args(["install", "--silent", "--ignore-scripts", "--prefix"]).arg(installed.path());
    ensure!(npm.args(PACKAGES).status()?.success(), "npm install failed");
    sizes.into_iter().try_for_each(|files| measure(files, &installed.path().join("node_modules")))
}

fn measure(files: usize, node_modules: &Path) -> Result<()> {
    let temp = tempfile::tempdir()?;
    let (root, stores) = (temp.path().join("project"), temp.path().join("stores"));
    populate(&root, files)?;
    ensure!(Command::new("cp").arg("-R").arg(node_modules).arg(&root).status()?.success());
    rustix::fs::sync();
    let project = Project::discover(&root, &[], &[])?;
    let open = || Journal::open(&stores, &project, Limits::default());
    let warm = |journal: Journal| {
        ensure!(journal.warm()? == Coverage::Whole);
        Ok(())
    };
    let first = Cost::of(|| warm(open()?))?;
    let journal = open()?;
    let again = Cost::of(|| warm(journal.clone()))?;

    let origin = || Origin::new("bench", 1, "Run");
    let lock = || journal.try_lock()?.context("the journal is locked");
    let step = |action: &dyn Fn() -> std::io::Result<()>, changes: usize| {
        let step = lock()?.begin(origin(), Scope::Tree)?;
        action()?;
        ensure!(step.finish()?.changes.len() == changes);
        Ok(())
    };
    let (mut status, mut idle, mut edit) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        status.push(Cost::of(|| git(&root, "status --porcelain"))?);
        idle.push(Cost::of(|| step(&|| Ok(()), 0))?);
        edit.push(Cost::of(|| step(&|| fs::write(root.join("file0.rs"), round.to_string()), 1))?);
    }
    let [status, idle, edit] = [status, idle, edit].map(Cost::median);
    let (size, mark) = (text::bytes(journal.size()?), journal.mark()?);

    let deleting = lock()?.begin(origin(), Scope::Tree)?;
    fs::remove_dir_all(&root)?;
    let record = Cost::of(|| Ok(deleting.finish().map(drop)?))?;
    let rewind = Cost::of(|| {
        let plan = journal.plan(&Goal::At { conversation: origin().conversation, mark })?;
        ensure!(lock()?.apply(&plan, &Choices::default(), origin())?.restored.len() > files);
        Ok(())
    })?;
    println!(
        "| {files} | {status} | {idle} | {} | {edit} | {} | {first} | {again} | {size} \
         | {record} | {rewind} |",
        idle.relative_to(status),
        edit.relative_to(status),
    );
    Ok(())
}

/// A packed repository of source-sized files, with a build folder, a log and a secret that are
/// ignored.
fn populate(root: &Path, files: usize) -> Result<()> {
    let (mut folders, mut rng) = (vec![root.to_owned()], fastrand::Rng::with_seed(1));
    for index in 1..files.div_ceil(FILES_PER_FOLDER) {
        folders.push(folders[(index - 1) / FOLDERS_PER_FOLDER].join(format!("module{index}")));
    }
    folders.iter().try_for_each(fs::create_dir)?;
    for index in 0..files {
        let content = format!("// line of file {index}\n").repeat(rng.usize(10..200));
        fs::write(folders[index / FILES_PER_FOLDER].join(format!("file{index}.rs")), content)?;
    }
    fs::write(root.join(".gitignore"), "/target\n*.log\n*.o\nnode_modules/\n.env\n")?;
    fs::write(root.join(".env"), "TOKEN=of-a-benchmark\n")?;
    fs::write(root.join("server.log"), "A request.\n".repeat(10_000))?;
    for index in 0..2_000 {
        let folder = root.join(format!("target/debug/part{}", index % 20));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("unit{index}.o")), "object")?;
    }
    // Git rereads a file that is as new as its index, which would flatter the journal.
    thread::sleep(Duration::from_secs(2));
    ["init -q", "add -A", "commit -qm first", "repack -adq", "status"]
        .into_iter()
        .try_for_each(|args| git(root, args))
}

fn git(root: &Path, args: &str) -> Result<()> {
    let mut git = Command::new("git");
    git.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    git.args(["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]);
    let status = git.args(args.split(' ')).current_dir(root).stdout(Stdio::null()).status()?;
    ensure!(status.success(), "git {args} failed");
    Ok(())
}

/// In milliseconds. CPU time is that of all threads and children.
#[derive(Clone, Copy)]
struct Cost {
    wall: f64,
    cpu: f64,
}

impl Cost {
    fn of(work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (start, cpu) = (Instant::now(), cpu_time());
        work()?;
        Ok(Self { wall: start.elapsed().as_secs_f64() * 1e3, cpu: cpu_time() - cpu })
    }

    fn median(costs: Vec<Self>) -> Self {
        let median = |part: fn(&Self) -> f64| {
            let mut values: Vec<_> = costs.iter().map(part).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Self { wall: median(|cost| cost.wall), cpu: median(|cost| cost.cpu) }
    }

    fn relative_to(self, other: Self) -> String {
        format!("{:.2} / {:.2}", self.wall / other.wall, self.cpu / other.cpu)
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.1} / {:.1}", self.wall, self.cpu)
    }
}

fn cpu_time() -> f64 {
    let millis = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    let used = |who| {
        // SAFETY: `rusage` is plain integers, and the pointer is to a live one.
        let usage = unsafe {
            let mut usage = std::mem::zeroed::<libc::rusage>();
            libc::getrusage(who, &mut usage);
            usage
        };
        millis(usage.ru_utime) + millis(usage.ru_stime)
    };
    used(libc::RUSAGE_SELF) + used(libc::RUSAGE_CHILDREN)
}
