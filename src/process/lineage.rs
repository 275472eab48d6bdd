//! Telling the processes that a conversation has started from the user's own.
//!
//! A command can clear its environment, leave its session and be adopted by init, so none of those
//! shows where it came from. But every process inherits its hard resource limits, and only a privileged
//! one can raise them. So a process that runs an agent lowers its hard limit on file locks, which Linux
//! has not enforced since 2.4:
//!
//! ```text
//! shell, window, `belay attach`     unlimited      may join the host
//! └─ host, and all that it starts   2^30           may not
//!    └─ a host started from there   2^30 − 1       (the commands above may join this one)
//! ```
//!
//! Other systems have no such limit. There, a process goes by the markers in its own environment.

use serde::{Deserialize, Serialize};

/// How far a process is from the user. It is lower for each conversation among its ancestors.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lineage(u64);

#[cfg(target_os = "linux")]
impl Lineage {
    /// The limit below the first conversation. It is finite on 32-bit systems too.
    const FIRST: u64 = 1 << 30;

    pub fn own() -> Self {
        Self(
            rustix::process::getrlimit(rustix::process::Resource::Locks)
                .maximum
                .unwrap_or(u64::MAX),
        )
    }

    /// Marks this process, and all that it starts from now on, as a conversation's.
    pub fn descend() -> std::io::Result<()> {
        let limit = Some(Self::own().0.saturating_sub(1).min(Self::FIRST));
        let limits = rustix::process::Rlimit { current: limit, maximum: limit };
        Ok(rustix::process::setrlimit(rustix::process::Resource::Locks, limits)?)
    }

    /// Whether the process `pid` is at least as close to the user. One that has gone is not.
    pub fn admits(self, pid: i32) -> bool {
        let limits = std::fs::read_to_string(format!("/proc/{pid}/limits")).unwrap_or_default();
        let row = limits.lines().find_map(|row| row.strip_prefix("Max file locks"));
        match row.and_then(|row| row.split_whitespace().nth(1)) {
            Some("unlimited") => true,
            hard => hard.and_then(|hard| hard.parse().ok()).is_some_and(|hard| Self(hard) >= self),
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl Lineage {
    pub fn own() -> Self {
        let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
        Self(u64::MAX - names.filter(|name| name.starts_with("BELAY_CHILD_")).count() as u64)
    }

    /// Does nothing, as each command gets its marker when it starts.
    pub fn descend() -> std::io::Result<()> {
        Ok(())
    }

    /// Admits every process, as there is no telling from outside.
    pub fn admits(self, _pid: i32) -> bool {
        true
    }
}
