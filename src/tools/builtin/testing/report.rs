//! Condensing a test runner's output to the counts, the names of the failures, and their details.
//!
//! Each line is recognised by its form, whichever runner was started, since a test script may run
//! any runner.

use std::collections::BTreeSet;

use crate::tools::Outcome;
use crate::util::text;

/// The fewest lines about passing tests that are worth replacing.
const LONG_RUN: usize = 8;
const MAX_NAMED: usize = 40;
const MAX_DETAILS: usize = 12 << 10;

/// The prefixes with which runners begin the details of a failure. pytest pads a test's name with
/// underscores, of which a long name leaves only one.
const FAILURE_STARTS: [&str; 10] =
    ["---- ", "FAIL", "ERROR: ", "__", "_ ", "● ", "not ok ", "✖ failing", "--- FAIL", "error"];

#[derive(Debug, Default, PartialEq, Eq)]
struct Counts {
    passed: usize,
    failed: usize,
    skipped: usize,
}

/// Condenses the `plain` outcome of the test command `line`, and says what that command was.
pub fn digest(line: &str, plain: Outcome) -> Outcome {
    let mut outcome = condense(plain);
    outcome.output += &format!("\n[Ran: {line}]");
    outcome
}

/// Replaces each long run of lines about passing tests with a count, if the command `line` ran tests.
/// A command that is verbose or piped shows just what the model wanted, and is left alone.
pub fn without_passes(line: &str, mut plain: Outcome) -> Outcome {
    let is_plain =
        |word: &str| !(word.starts_with("-v") || word.contains("verbose") || word.contains('|'));
    let shows_file = |word: &str| text::among(word, "cat head tail less");
    let lines = Vec::from_iter(plain.output.lines());
    if !line.split_whitespace().all(|word| is_plain(word) && !shows_file(word))
        || count(&lines).is_none()
    {
        return plain;
    }
    let shorten = |run: &[&str]| match run.len() >= LONG_RUN && is_pass(run[0]) {
        true => format!("[{} lines of passing tests]", run.len()),
        false => run.join("\n"),
    };
    plain.output =
        Vec::from_iter(lines.chunk_by(|a, b| is_pass(a) == is_pass(b)).map(shorten)).join("\n");
    plain
}

fn is_pass(line: &str) -> bool {
    let is_dots = |line: &str| {
        line.split_whitespace().last().is_some_and(|it| it.chars().all(|c| ".sx".contains(c)))
    };
    let in_pytest =
        line.strip_suffix("%]").and_then(|it| it.rsplit_once('[')).is_some_and(|it| is_dots(it.0));
    let starts = ["PASS ", "--- PASS", "✓ ", "✔ "];
    in_pytest
        || line.ends_with(" ... ok")
        || starts.iter().any(|start| line.trim_start().starts_with(start))
}

/// The outcome is returned unchanged if its output has no counts of tests.
fn condense(plain: Outcome) -> Outcome {
    let whole = whole_output(&plain);
    let lines: Vec<_> = whole.lines().collect();
    let Some(Counts { passed, failed, skipped }) = count(&lines) else { return plain };
    let mut summary = format!("{passed} passed, {failed} failed");
    if skipped > 0 {
        summary += &format!(", {skipped} skipped");
    }
    let status = plain.output.lines().last().unwrap_or_default();
    let mut outcome = Outcome::new(plain.status, format!("{summary} {status}"), summary);
    if plain.is_ok() && failed == 0 {
        return outcome;
    }

    let names: BTreeSet<_> = lines.iter().filter_map(|line| failure_name(line)).collect();
    for name in names.iter().take(MAX_NAMED) {
        outcome.output += &format!("\nFAILED {}", text::ellipsize(name, 200));
    }
    // Go prints what a test logged before it says that the test failed.
    let is_go = lines.iter().any(|line| line.starts_with("=== RUN"));
    let starts = |line: &&str| FAILURE_STARTS.iter().any(|it| line.trim_start().starts_with(it));
    let first = lines.iter().position(starts).filter(|_| !is_go).unwrap_or(0);
    let mut details: Vec<_> = lines[first..].iter().copied().filter(|it| !is_noise(it)).collect();
    details.dedup();
    details.pop_if(|last| *last == status);
    let details = details.join("\n");
    outcome.output += &format!("\n\n{}", text::head(details.trim(), MAX_DETAILS));
    match (details.len() > MAX_DETAILS, plain.truncated) {
        (false, _) => outcome,
        (true, gap) => {
            let log = gap.map(|gap| format!(" ({gap})")).unwrap_or_default();
            outcome.cut(format!("The failures are cut{log}. Run fewer, with filter or path"))
        }
    }
}

/// The command's whole output. If `plain` was cut, the output is read from the log where possible.
fn whole_output(plain: &Outcome) -> String {
    let log = plain.truncated.as_deref().and_then(crate::process::whole_log);
    let logged = log.and_then(|path| crate::project::read_file(path).ok()?);
    logged.map_or_else(
        || plain.output.clone(),
        |bytes| text::strip_controls(&String::from_utf8_lossy(&bytes)),
    )
}

/// Adds up the counts of tests in `lines`. `None` if no line has any.
fn count(lines: &[&str]) -> Option<Counts> {
    let mut counts = None::<Counts>;
    for &line in lines {
        let words: Vec<_> =
            line.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
        let is_pytest_summary =
            matches!(words[..], [_, "passed" | "failed" | "skipped" | "error" | "errors", ..])
                && line.contains(" in ")
                && line.trim_end_matches([' ', '=']).ends_with(['s', ')']);
        if is_pytest_summary {
            // pytest's summary overrides any counts that the tests themselves printed.
            counts = None;
        }
        let mut add = |word: &str, number: &str| {
            let Ok(number) = number.parse::<u32>().map(|number| number as usize) else { return };
            let counts = counts.get_or_insert_default();
            match word {
                "passed" | "passing" | "pass" | "PASS" => counts.passed += number,
                "failed" | "failing" | "fail" | "FAIL" | "error" | "errors" | "failures" => {
                    counts.failed += number;
                }
                "ignored" | "skipped" | "pending" | "SKIP" => counts.skipped += number,
                _ => {}
            }
        };
        match words[..] {
            // cargo, jest and vitest, mocha.
            ["test", "result", ..] | ["Tests", ..] | [_, "passing" | "failing" | "pending", ..] => {
                words.windows(2).for_each(|pair| add(pair[1], pair[0]));
            }
            _ if is_pytest_summary => {
                words.windows(2).for_each(|pair| add(pair[1], pair[0]));
            }
            // go.
            [verdict @ ("PASS" | "FAIL" | "SKIP"), ..] if line.starts_with("--- ") => {
                add(verdict, "1")
            }
            // node, whose ℹ counts as a letter.
            [word, number] | ["ℹ", word, number]
                if line.starts_with(['#', 'ℹ']) && ["pass", "fail", "skipped"].contains(&word) =>
            {
                add(word, number);
            }
            // unittest gives the total, and then those that did not pass.
            ["Ran", number, "test" | "tests", "in", ..] => add("passed", number),
            ["FAILED" | "OK", ..] if line.starts_with("FAILED (") || line.starts_with("OK (") => {
                let parts = line.split(['(', ',', ')']).filter_map(|it| it.trim().split_once('='));
                let parts: Vec<_> = parts.filter(|(word, _)| !word.contains(' ')).collect();
                parts.iter().for_each(|(word, number)| add(word, number));
                let others = parts.iter().filter_map(|(_, number)| number.parse::<u32>().ok());
                if let Some(counts) = &mut counts {
                    counts.passed =
                        counts.passed.saturating_sub(others.map(|it| it as usize).sum());
                }
            }
            _ => {}
        }
    }
    counts
}

fn failure_name(line: &str) -> Option<&str> {
    let line = line.trim();
    let starts = ["--- FAIL: ", "FAIL: ", "ERROR: ", "FAILED ", "FAIL  ", "● "];
    let tap = line.strip_prefix("not ok ").and_then(|rest| Some(rest.split_once(" - ")?.1));
    let cargo = line.strip_prefix("test ").and_then(|rest| rest.strip_suffix(" ... FAILED"));
    let name = tap.or(cargo).or_else(|| starts.iter().find_map(|start| line.strip_prefix(start)));
    name.filter(|name| !name.starts_with('(') && *name != "Console")
}

fn is_noise(line: &str) -> bool {
    let starts =
        ["=== ", "--- PASS", "--- SKIP", "ok ", "PASS", "✓", "✔", "Compiling ", "Running "];
    let is_go_or_passed = starts.iter().any(|start| line.trim_start().starts_with(start));
    is_go_or_passed || line.ends_with(" ... ok") || line.starts_with("test result: ok")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_from_each_runner() {
        for output in [
            "test result: ok. 2 passed; 0 failed; 1 ignored; 0 measured; 9 filtered out\n\
             test result: FAILED. 1 passed; 2 failed; 0 ignored; finished in 0.01s",
            "--- PASS: A (0s)\n--- PASS: B (0s)\n--- PASS: C (0s)\n    --- PASS: C/x (0s)\n\
             --- FAIL: D (0s)\n--- FAIL: E (0s)\n--- SKIP: F (0s)\nFAIL",
            "FAILED t.py::a - assert 1\n=== 1 failed, 3 passed, 1 skipped, 1 error in 0.12s ===",
            "Ran 6 tests in 0.001s\n\nFAILED (failures=1, errors=1, skipped=1)",
            "Test Suites: 1 failed, 1 total\nTests:  2 failed, 1 skipped, 3 passed, 6 total",
            " Test Files  1 failed (1)\n      Tests  2 failed | 3 passed | 1 skipped (6)",
            "  3 passing (4ms)\n  1 pending\n  2 failing",
            "# tests 6\n# pass 3\n# fail 2\n# skipped 1",
            "ℹ tests 6\nℹ pass 3\nℹ fail 2\nℹ skipped 1",
        ] {
            let lines: Vec<_> = output.lines().collect();
            assert_eq!(
                count(&lines),
                Some(Counts { passed: 3, failed: 2, skipped: 1 }),
                "{output}"
            );
        }
        assert_eq!(count(&["error: could not compile `shop` due to 2 previous errors"]), None);
    }
}
