//! Finding and ending a command together with all the processes that it started.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

/// How long processes get to end by themselves after TERM.
const GRACE: Duration = Duration::from_millis(1500);
const POLL: Duration = Duration::from_millis(10);
/// Process ids cannot run out, and come round again, within this time.
const YOUNG: Duration = Duration::from_millis(500);
/// Trying this many ids is quicker than listing all processes.
const FEW_IDS: i32 = 32;

/// The processes in the session that a command leads, and any others that have the command's
/// [`EnvMarker`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProcessTree {
    pub leader: Pid,
    pub marker: Option<EnvMarker>,
    pub started: Instant,
}

/// An environment variable with a random name, which a command's descendants inherit. It identifies
/// those that have moved to a session of their own, as daemons do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EnvMarker(u64);

impl EnvMarker {
    pub fn random() -> Self {
        Self(fastrand::u64(..))
    }

    /// The variable's name.
    pub fn name(self) -> String {
        format!("BELAY_CHILD_{:016X}", self.0)
    }

    /// Whether the environment of the process `pid` has this variable.
    pub fn is_set_in(self, pid: i32) -> bool {
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        memchr::memmem::find(&environment, self.name().as_bytes()).is_some()
    }
}

impl ProcessTree {
    pub fn is_alive(self) -> bool {
        match self.members() {
            Some(members) => !members.is_empty(),
            None => test_kill_process_group(self.leader).is_ok(),
        }
    }

    /// Whether any process is still running now that the leader has exited. The sandbox's init
    /// process always outlives the leader for a moment, so if only that process is left, this waits
    /// for it to end.
    pub async fn lingers(self) -> bool {
        let is_init = |pid: &Pid| {
            let name = std::fs::read(format!("/proc/{}/comm", pid.as_raw_pid()));
            name.ok().is_none_or(|name| name == b"bwrap\n")
        };
        let deadline = tokio::time::Instant::now() + GRACE;
        while let Some(members) = self.members() {
            let is_late = tokio::time::Instant::now() > deadline;
            if members.is_empty() || is_late || !members.iter().all(is_init) {
                return !members.is_empty();
            }
            tokio::time::sleep(POLL).await;
        }
        self.is_alive()
    }

    /// Sends TERM to every process, then KILL to those that are left after [`GRACE`].
    pub async fn end(self) {
        for signal in [Signal::TERM, Signal::KILL] {
            self.signal(signal);
            let deadline = tokio::time::Instant::now() + GRACE;
            while tokio::time::Instant::now() < deadline {
                if !self.is_alive() {
                    return;
                }
                tokio::time::sleep(POLL).await;
            }
        }
    }

    fn signal(self, signal: Signal) {
        _ = kill_process_group(self.leader, signal);
        for member in self.members().unwrap_or_default() {
            // Programs such as `timeout` move to a group of their own.
            if rustix::process::getpgid(Some(member)) != Ok(self.leader) {
                _ = kill_process(member, signal);
            }
        }
    }

    /// The processes of the tree that are still running. `None` where there is no `/proc`.
    fn members(self) -> Option<Vec<Pid>> {
        let belongs = |&pid: &i32| {
            session_of(pid) == self.leader.as_raw_pid()
                || self.marker.is_some_and(|it| it.is_set_in(pid))
        };
        let members = self.candidates()?.filter(belongs).filter(|&pid| !is_zombie(pid));
        Some(members.filter_map(Pid::from_raw).collect())
    }

    /// Ids in rising order, among which are those of all the tree's processes. An id may also be a
    /// thread's, or free. `None` where there is no `/proc`.
    ///
    /// For a command that has just started, these are the ids that were given out since. A quick
    /// command therefore costs the same however many processes the system has.
    pub fn candidates(self) -> Option<Box<dyn Iterator<Item = i32>>> {
        let (leader, is_young) = (self.leader.as_raw_pid(), self.started.elapsed() < YOUNG);
        let is_near = |last: &i32| is_young && (leader..leader + FEW_IDS).contains(last);
        if let Some(mut last) = last_id().filter(is_near) {
            // A process may start another and exit while the ids are being tried.
            return Some(Box::new((leader..).take_while(move |&id| {
                last = if id > last { last_id().unwrap_or(last) } else { last };
                id <= last
            })));
        }
        let entries = std::fs::read_dir("/proc").ok()?.flatten();
        Some(Box::new(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())))
    }
}

/// The id that the system has last given to a process or a thread.
fn last_id() -> Option<i32> {
    std::fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim().parse().ok()
}

pub fn session_of(pid: i32) -> i32 {
    // SAFETY: `getsid` takes any number. rustix's wrapper panics on kernel threads, whose
    // session is 0.
    unsafe { libc::getsid(pid) }
}

/// Whether the process has exited. A zombie must count as gone, because in a container there may be
/// no init process to reap it.
fn is_zombie(pid: i32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_none_or(|(_, fields)| fields.starts_with('Z'))
}

/// The id and the name of a process whose working folder is at or below `folder`. Only Linux tells.
pub fn working_in(folder: &std::path::Path) -> Option<(u32, String)> {
    std::fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let id = process.file_name().to_str()?.parse().ok()?;
        process.path().join("cwd").read_link().ok().filter(|cwd| cwd.starts_with(folder))?;
        Some((id, std::fs::read_to_string(process.path().join("comm")).ok()?.trim().to_owned()))
    })
}
