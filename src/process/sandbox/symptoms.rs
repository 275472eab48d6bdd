//! Recognising from a command's output that the sandbox blocked something.

use std::sync::LazyLock;

use regex::Regex;

/// The error messages, in lower case, for a write that the sandbox refused.
const READ_ONLY: [&str; 2] = ["read-only file system", "erofs"];
/// The error messages for a blocked network. A program that only checks for updates prints these
/// too, and still succeeds.
const OFFLINE: [&str; 6] = [
    "network is unreachable",
    "could not resolve",
    "temporary failure in name resolution",
    "failed to lookup address",
    "eai_again",
    "enetunreach",
];
/// Error messages that the sandbox can cause, but that often have other causes.
const AMBIGUOUS: [&str; 3] = ["operation not permitted", "--offline", "enotfound"];
/// The error messages for a port on which nothing listens, as far as the command can see.
const REFUSED: [&str; 4] = [
    "couldn't connect to server",
    "could not connect to server",
    "connection refused",
    "econnrefused",
];
/// The error message for a hidden file. Tests of access control print it too, so it counts only on
/// a line that names a hidden path.
const DENIED: &str = "permission denied";

/// How a confined command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Failed,
    /// The line succeeded, but a part of it may have failed, as `a` may in `a; b` or `a | b`.
    LastPartPassed,
    Passed,
}

/// The first line of `output` that suggests that the sandbox blocked something. `is_closed` says
/// whether a word is a path that the sandbox hides.
///
/// The more successful the command was, the clearer the message must be. For example, "connection
/// refused" counts only after a failure, but "read-only file system" always counts.
pub fn symptom(output: &str, status: Status, is_closed: impl Fn(&str) -> bool) -> Option<&str> {
    let lists: &[&[&str]] = match status {
        // If the port is known, the caller can tell whether the sandbox is the cause.
        Status::Failed if refused_ports(output).is_empty() => {
            &[&READ_ONLY, &OFFLINE, &AMBIGUOUS, &REFUSED]
        }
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

/// The ports of `localhost` to which `output` says that a connection was refused.
pub fn refused_ports(output: &str) -> Vec<u16> {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:localhost|127\.0\.0\.1|::1)[\]'"),: /]+(?:port[ =])?([0-9]+)"#)
            .expect("it is valid")
    });
    let lower = output.to_lowercase();
    let refusals = lower.lines().filter(|line| REFUSED.iter().any(|sign| reports(line, sign)));
    // Of `localhost/127.0.0.1:80`, as Java prints it, only the address is followed by the port.
    let refusals = Vec::from_iter(refusals.map(|line| line.replace("localhost/", "")));
    let found = refusals.iter().flat_map(|line| ADDRESS.captures_iter(line));
    found.filter_map(|address| address[1].parse().ok()).collect()
}

/// Whether `line` contains `sign` as an error message would: `touch: a: read-only file system`. The
/// name of a test and a string in source code do not count. Nor does `ModuleNotFoundError` count as
/// `enotfound`.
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
    fn finds_the_port_that_refused() {
        for line in [
            "Error: connect ECONNREFUSED 127.0.0.1:5432",
            "curl: (7) Failed to connect to localhost port 5432 after 0 ms: Couldn't connect to server",
            r#"connection to server at "localhost" (::1), port 5432 failed: Connection refused"#,
            "HTTPConnectionPool(host='localhost', port=5432): [Errno 111] Connection refused",
            "bash: line 1: /dev/tcp/127.0.0.1/5432: Connection refused",
            "ConnectException: Connection refused: localhost/127.0.0.1:5432",
        ] {
            assert_eq!(refused_ports(line), [5432], "{line}");
        }
        assert_eq!(refused_ports("Listening on localhost:5432"), [0; 0]);
    }

    #[test]
    fn tells_an_error_from_a_mention_of_one() {
        let is_symptom = |line| symptom(line, Status::Failed, |word| word == ".env").is_some();
        for line in [
            "OSError: [Errno 30] Read-only file system: '/opt/a'",
            r#"Os { code: 30, kind: ReadOnlyFilesystem, message: "Read-only file system" }"#,
            "java.io.FileNotFoundException: /opt/a (Read-only file system)",
            "curl: (6) Could not resolve host: example.com",
            "ConnectionRefusedError: [Errno 111] Connection refused",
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
