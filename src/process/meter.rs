//! Counting what a command's processes write, by sampling `/proc`.
//!
//! The meter only reads, so `sudo`, daemons and debuggers work as they always do. Where the meter
//! cannot count, as without `/proc`, it reports that anything may have been written.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{fs, thread};

use parking_lot::Mutex;

use super::tree::{EnvMarker, session_of};
use super::write_log::{Nanos, WriteLog, now};
use super::{Job, PROGRAMS};

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
const PAGE: u64 = 4096;

/// How many commands are being sampled.
static SAMPLED: AtomicU32 = AtomicU32::new(0);

/// Counts the writes of one command and of every process that the command starts, for as long as a
/// clone of the meter exists.
#[derive(Clone)]
pub struct Meter {
    /// The variable in the command's environment by which its daemons are found.
    pub(super) marker: EnvMarker,
    sampler: Arc<Mutex<Option<Sampler>>>,
}

impl std::fmt::Debug for Meter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Meter").field(&self.marker).finish()
    }
}

impl Default for Meter {
    /// A meter for a command that is yet to start: see [`super::Launch::meter`].
    fn default() -> Self {
        Self { marker: EnvMarker::random(), sampler: Arc::default() }
    }
}

impl Meter {
    /// A meter for a job that is already running.
    pub fn of(job: &Job) -> Self {
        let mut meter = Self::default();
        meter.marker = job.tree().marker.unwrap_or(meter.marker);
        meter.follow(job, now());
        meter
    }

    /// Starts to sample a job that wrote nothing of interest before `since`.
    pub(super) fn follow(&self, job: &Job, since: Nanos) {
        *self.sampler.lock() = Some(Sampler {
            job: job.clone(),
            marker: self.marker,
            members: HashMap::new(),
            unrelated: HashSet::new(),
            last_pids: [None; 2],
            total: Counts::default(),
            faults: 0,
            printed: 0,
            sampled: since,
            log: WriteLog::starting_at(since),
            is_over: false,
        });
        let sampler = Arc::downgrade(&self.sampler);
        // If the thread cannot start, the meter still works: each reading takes one sample that
        // covers the whole time since the last.
        _ = thread::Builder::new().name("meter".into()).spawn(move || {
            SAMPLED.fetch_add(1, Ordering::Relaxed);
            keep_sampling(&sampler);
            SAMPLED.fetch_sub(1, Ordering::Relaxed);
        });
    }

    /// Whether any of the command's processes is left, as of the latest sample.
    pub fn is_running(&self) -> bool {
        self.sampler.lock().as_ref().is_some_and(|sampler| !sampler.is_over)
    }

    /// Takes the log of what was written since the last reading. If the command is still running,
    /// the log also says that anything may be written in the next half second, while the caller
    /// looks at the files.
    pub fn read(&self) -> WriteLog {
        let mut slot = self.sampler.lock();
        let Some(sampler) = &mut *slot else { return WriteLog::default() };
        sampler.sample();
        let mut log = std::mem::replace(&mut sampler.log, WriteLog::starting_at(sampler.sampled));
        if !sampler.is_over {
            log.push(sampler.sampled..sampler.sampled + 500_000_000, WriteLog::UNKNOWN);
        }
        log
    }
}

fn keep_sampling(sampler: &Weak<Mutex<Option<Sampler>>>) {
    let (started, mut pause) = (Instant::now(), SHORTEST_PAUSE);
    loop {
        thread::sleep(pause);
        let Some(sampler) = sampler.upgrade() else { return };
        let (mut slot, began) = (sampler.lock(), Instant::now());
        let Some(sampler) = slot.as_mut().filter(|sampler| !sampler.is_over) else { return };
        sampler.sample();
        // Sampling aims at a twentieth of a core, and less for a command that runs long. A job in the
        // background gets only its share of that.
        let shares =
            if sampler.job.is_in_background() { SAMPLED.load(Ordering::Relaxed) } else { 1 };
        pause = (began.elapsed() * 20 * shares).max(started.elapsed() / 10_000);
        pause = pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    }
}

/// The command's known processes, and their counts at the latest sample.
struct Sampler {
    job: Job,
    marker: EnvMarker,
    members: HashMap<i32, Process>,
    /// The processes that were found not to be the command's.
    unrelated: HashSet<i32>,
    /// The newest process id on the system, at each of the two latest listings of `/proc`. While
    /// that id stays the same, no process has started, and the listing is skipped. Two listings are
    /// needed because a process gets its id before it appears in `/proc`.
    last_pids: [Option<i32>; 2],
    total: Counts,
    /// The members' page faults, which rise with nearly anything that a process does.
    faults: u64,
    printed: u64,
    /// When the latest sample began.
    sampled: Nanos,
    log: WriteLog,
    is_over: bool,
}

impl Sampler {
    fn sample(&mut self) {
        if self.is_over {
            return;
        }
        // A write that happens during this sample may be counted now or in the next sample, so the
        // next period starts at `began`.
        let (began, has_ended) = (now(), self.job.ended().is_some());
        let could_list = self.find_members().is_some();
        let others_before = self.counts_of_non_runners();
        let could_count = self.update_members();
        let total = self.members.values().fold(Counts::default(), |sum, it| sum.plus(it.counts));
        let printed = self.job.output_written();
        let bytes = total
            .minus(std::mem::replace(&mut self.total, total))
            .and_then(|new| new.file_bytes(printed.saturating_sub(self.printed)))
            .filter(|_| could_list && could_count && !self.members.is_empty());
        let by_runners = self.members.values().any(|it| it.is_runner)
            && self.counts_of_non_runners() == others_before;
        self.log.push_sample(self.sampled..now(), bytes.unwrap_or(WriteLog::UNKNOWN), by_runners);
        let faults = self.members.values().map(|member| member.faults).sum();
        self.log.was_active |= bytes != Some(0) || faults != self.faults;
        (self.sampled, self.printed, self.faults) = (began, printed, faults);
        self.is_over = has_ended && self.members.is_empty();
    }

    /// The counts of writes, for the members that are neither test runners nor started by one.
    fn counts_of_non_runners(&self) -> BTreeMap<i32, u64> {
        let others = self.members.iter().filter(|(_, it)| !it.is_runner);
        others.map(|(&pid, it)| (pid, it.counts.written)).collect()
    }

    /// Adds the command's new processes. `None` if the system does not list processes.
    fn find_members(&mut self) -> Option<()> {
        let load = fs::read_to_string("/proc/loadavg").ok()?;
        let last_pid = load.split_whitespace().last()?.parse().ok().filter(|&pid| pid > 0);
        if last_pid.is_some() && self.last_pids == [last_pid; 2] {
            return Some(());
        }
        self.last_pids = [self.last_pids[1], last_pid];
        let (leader, all) = (self.job.tree().leader.as_raw_pid(), self.job.tree().candidates()?);
        // The leader's daemons are younger than it, and so have higher ids until the ids wrap.
        let is_younger = |pid| pid >= leader || last_pid.is_none_or(|last| last < leader);
        let mut unrelated = HashSet::new();
        for pid in all {
            if self.members.contains_key(&pid) {
                continue;
            }
            let belongs = |process: &Process| {
                session_of(pid) == leader
                    || self.members.contains_key(&process.parent)
                    || self.marker.is_set_in(pid)
            };
            let is_candidate = !self.unrelated.contains(&pid) && is_younger(pid);
            match is_candidate.then(|| Process::read(pid)) {
                Some(Some(process)) if belongs(&process) => {
                    let is_runner =
                        self.members.get(&process.parent).is_some_and(|it| it.is_runner);
                    // With no name yet, the process has its command line read by `update_members`.
                    let name = String::new();
                    self.members
                        .insert(pid, Process { is_zombie: false, is_runner, name, ..process });
                }
                // The id may be that of a process which is yet to appear in `/proc`.
                Some(None) => {}
                _ => unrelated.extend(is_younger(pid).then_some(pid)),
            }
        }
        self.unrelated = unrelated;
        Some(())
    }

    /// Reads each member's counts again, and returns whether all their writes are accounted for.
    ///
    /// A process's counts pass to its parent when the parent waits for it. So the last writes of a
    /// process that has gone are known only if its parent is still a member.
    fn update_members(&mut self) -> bool {
        let (old, mut is_complete) = (std::mem::take(&mut self.members), true);
        let mut parents_of_gone = Vec::new();
        for (&pid, before) in &old {
            let is_waited_for = |it: &Process| !it.is_zombie || old.contains_key(&it.parent);
            let Some(mut process) = Process::read(pid).filter(is_waited_for) else {
                parents_of_gone.push(before.parent);
                continue;
            };
            let counts = Counts::read(pid);
            // Ordinary users cannot read a zombie's counts, but those counts no longer change. A
            // client such as `docker` has its writes done by a process that is not a member.
            is_complete &= !PROGRAMS.clients.contains(&process.name, &[])
                && (counts.is_some() || before.is_zombie);
            // A new name means that the process runs another program, which may be a test runner.
            process.is_runner =
                [Some(before), old.get(&process.parent)].iter().flatten().any(|it| it.is_runner)
                    || (process.name != before.name && runs_tests(pid));
            process.counts = counts.unwrap_or(before.counts);
            self.members.insert(pid, process);
        }
        is_complete && parents_of_gone.iter().all(|parent| self.members.contains_key(parent))
    }
}

/// What `/proc` says about one process.
struct Process {
    parent: i32,
    is_zombie: bool,
    /// Its own minor page faults, and those of the children that it has waited for.
    faults: u64,
    name: String,
    /// Whether the process is a program that edits no source file, such as a test runner, or was
    /// started by one.
    is_runner: bool,
    counts: Counts,
}

impl Process {
    /// `None` if `pid` is free, or is the id of a further thread of some process.
    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields = Vec::from_iter(fields.split(' '));
        // These are the numbers of proc_pid_stat(5), in which the name is the second field.
        let [state, parent, faults, childrens_faults, exit_signal] =
            [3, 4, 10, 11, 38].map(|number| fields.get(number - 3).copied().unwrap_or_default());
        let faults = [faults, childrens_faults].map(|count| count.parse::<u64>().unwrap_or(0));
        (exit_signal != "-1").then_some(Self {
            is_zombie: state == "Z",
            parent: parent.parse().ok()?,
            faults: faults.iter().sum(),
            name: name.to_owned(),
            is_runner: false,
            counts: Counts::default(),
        })
    }
}

/// Whether the process is a test runner or the like, and nothing tells it to edit files.
fn runs_tests(pid: i32) -> bool {
    let read = |name| fs::read(format!("/proc/{pid}/{name}")).ok();
    let line = read("cmdline").unwrap_or_default();
    let line = String::from_utf8_lossy(&line);
    let words = Vec::from_iter(line.split('\0'));
    // A script comes second, after its interpreter.
    let is_listed = words.iter().enumerate().take(2).any(|(at, path)| {
        PROGRAMS.keep_sources.contains(path.rsplit('/').next().unwrap_or(path), &words[at + 1..])
    });
    is_listed
        && !words.iter().any(|word| PROGRAMS.asks_for_edits(word))
        && read("environ")
            .is_some_and(|it| !PROGRAMS.has_edit_variable(&String::from_utf8_lossy(&it)))
}

/// The counters of `/proc/PID/io`, which include the children that the process has waited for.
#[derive(Clone, Copy, Default)]
struct Counts {
    /// `wchar`: the bytes given to `write` and its like.
    written: u64,
    /// `syscw`: the number of those calls.
    calls: u64,
    /// `write_bytes`: the size of the pages that were changed, also through a memory map.
    dirtied: u64,
}

impl Counts {
    fn read(pid: i32) -> Option<Self> {
        let io = fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
        let field = |name| io.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
        let (written, calls) = (field("wchar: ")?, field("syscw: ")?);
        Some(Self { written, calls, dirtied: field("write_bytes: ")? })
    }

    fn plus(self, other: Self) -> Self {
        Self {
            written: self.written + other.written,
            calls: self.calls + other.calls,
            dirtied: self.dirtied + other.dirtied,
        }
    }

    fn minus(self, other: Self) -> Option<Self> {
        Some(Self {
            written: self.written.checked_sub(other.written)?,
            calls: self.calls.checked_sub(other.calls)?,
            dirtied: self.dirtied.checked_sub(other.dirtied)?,
        })
    }

    /// The bytes that may have gone to files. `None` if the counts do not add up, or if more pages
    /// were changed than the calls explain, which points to a memory map.
    fn file_bytes(self, printed: u64) -> Option<u64> {
        let bytes = self.written.checked_sub(printed)?;
        let explained = 2 * (bytes + self.calls.min(bytes) * PAGE);
        (self.dirtied <= explained).then_some(bytes)
    }
}
