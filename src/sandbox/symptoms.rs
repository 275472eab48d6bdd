//! Telling from a command's output that it ran into the sandbox.

/// What programs say, in lower case, of a write that the sandbox refused.
const READ_ONLY: [&str; 4] =
    ["read-only file system", "erofs", "index.lock", "could not write index"];
/// The same of the network. A program that looks for updates says so too, and works all the same.
const OFFLINE: [&str; 5] = [
    "network is unreachable",
    "could not resolve",
    "failure in name resolution",
    "eai_again",
    "enetunreach",
];
/// These often have other causes.
const AMBIGUOUS: [&str; 7] = [
    "permission denied",
    "operation not permitted",
    "couldn't connect to server",
    "connection refused",
    "--offline",
    "enotfound",
    "econnrefused",
];

/// How a confined command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Failed,
    /// It succeeded, but as with `a; b` and `a | b` that says nothing of its first part.
    LastPartPassed,
    Passed,
}

/// The line of `output` that shows the sandbox at work, if one does. The better the command ended,
/// the clearer that has to be.
pub fn symptom(output: &str, status: Status) -> Option<&str> {
    let lists: &[&[&str]] = match status {
        Status::Failed => &[&READ_ONLY, &OFFLINE, &AMBIGUOUS],
        Status::LastPartPassed => &[&READ_ONLY, &OFFLINE],
        Status::Passed => &[&READ_ONLY],
    };
    output.lines().find(|line| {
        let line = line.to_lowercase();
        // `ModuleNotFoundError` holds `enotfound`.
        let starts_word = |(at, _): (usize, _)| !line.split_at(at).0.ends_with(char::is_alphabetic);
        lists.iter().copied().flatten().any(|sign| line.match_indices(sign).any(starts_word))
    })
}
