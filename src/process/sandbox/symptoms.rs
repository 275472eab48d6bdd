//! Telling from a command's output that it ran into the sandbox.

/// What programs say, in lower case, of a write that the sandbox refused.
const READ_ONLY: [&str; 2] = ["read-only file system", "erofs"];
/// The same of the network. A program that looks for updates says so too, and works all the same.
const OFFLINE: [&str; 6] = [
    "network is unreachable",
    "could not resolve",
    "temporary failure in name resolution",
    "failed to lookup address",
    "eai_again",
    "enetunreach",
];
/// These often have other causes.
const AMBIGUOUS: [&str; 7] = [
    "operation not permitted",
    "couldn't connect to server",
    "could not connect to server",
    "connection refused",
    "--offline",
    "enotfound",
    "econnrefused",
];
/// What programs say of a hidden file, and tests of their own users.
const DENIED: &str = "permission denied";

/// How a confined command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Failed,
    /// It succeeded, but as with `a; b` and `a | b` that says nothing of its first part.
    LastPartPassed,
    Passed,
}

/// The line of `output` that shows the sandbox at work, if one does. The better the command ended,
/// the clearer that has to be. `is_closed` says whether a word is a path that the sandbox hides.
pub fn symptom(output: &str, status: Status, is_closed: impl Fn(&str) -> bool) -> Option<&str> {
    let lists: &[&[&str]] = match status {
        Status::Failed => &[&READ_ONLY, &OFFLINE, &AMBIGUOUS],
        Status::LastPartPassed => &[&READ_ONLY, &OFFLINE],
        Status::Passed => &[&READ_ONLY],
    };
    output.lines().find(|line| {
        let lower = line.to_lowercase();
        let mut words = line.split(|c: char| c.is_whitespace() || ":,'\"`‘’()".contains(c));
        lists.iter().copied().flatten().any(|sign| reports(&lower, sign))
            || (status == Status::Failed && reports(&lower, DENIED) && words.any(&is_closed))
    })
}

/// Whether `line` has `sign` as an error has it: `touch: a: read-only file system`. The name of a
/// test and a string in its source do not count, nor does `ModuleNotFoundError` for `enotfound`.
fn reports(line: &str, sign: &str) -> bool {
    line.match_indices(sign).any(|(at, _)| {
        let before = line.split_at(at).0;
        match sign.contains(' ') {
            true if before.ends_with("message: \"") => true,
            true => !before.trim_end().ends_with(|c: char| c.is_alphabetic() || "\"'_".contains(c)),
            false => !before.ends_with(char::is_alphabetic),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_an_error_from_a_mention_of_one() {
        let is_symptom = |line| symptom(line, Status::Failed, |word| word == ".env").is_some();
        for line in [
            "OSError: [Errno 30] Read-only file system: '/opt/a'",
            r#"Os { code: 30, kind: ReadOnlyFilesystem, message: "Read-only file system" }"#,
            "java.io.FileNotFoundException: /opt/a (Read-only file system)",
            "curl: (6) Could not resolve host: example.com",
            "Error: connect ECONNREFUSED 127.0.0.1:5432",
            "PermissionError: [Errno 13] Permission denied: '.env'",
        ] {
            assert!(is_symptom(line), "{line}");
        }
        for line in [
            "handles read-only file system ... ok",
            r#">       assert body == "Permission denied""#,
            "E   PermissionError: Permission denied",
            "sh: ./build.sh: Permission denied",
            r#"raise ConnectionRefusedError("Connection refused")"#,
            "ModuleNotFoundError: No module named 'a'",
        ] {
            assert!(!is_symptom(line), "{line}");
        }
    }
}
