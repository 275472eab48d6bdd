//! Sizing up what an attempt has changed, and whether that touches the tests that judge it.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use globset::{GlobBuilder, GlobSet};
use serde::Deserialize;

use crate::config::is_interpreter;
use crate::history::rewind::History;
use crate::history::worktree::{Lander, Worktree};
use crate::project::diff::{Diff, Stat};
use crate::protocol::{Attempt, OfferedFile};

/// The content of `assets/tests.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lists {
    paths: Vec<String>,
    inline: Vec<String>,
    runners: Vec<(String, String)>,
    recipes: Vec<(String, String)>,
}

static LISTS: LazyLock<(Lists, GlobSet)> = LazyLock::new(|| {
    let lists: Lists = toml::from_str(include_str!("../../../assets/tests.toml"))
        .expect("the tests read this file");
    let glob = |it: &String| GlobBuilder::new(&format!("**/{it}")).literal_separator(true).build();
    let globs = lists.paths.iter().map(glob).collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
    (lists, globs.expect("the tests read this file"))
});

/// Fills in the files and the size of `attempt`, whose work is in `worktree`.
pub fn measure(
    attempt: &mut Attempt,
    history: &History,
    worktree: &Worktree,
    check: Option<&str>,
) -> Result<()> {
    let lander = Lander::new(history, std::slice::from_ref(worktree), &[])?;
    let files = &lander.offers[0].files;
    let roots = [worktree.path(), worktree.record.project.clone()];
    let is_folder = |name| roots.iter().any(|root| root.join(name).is_dir());
    for file in files {
        let is_shown = file.before.is_some() || file.after.is_some();
        match Diff::new(file.before.as_deref(), file.after.as_deref()).filter(|_| is_shown) {
            Some(diff) => {
                let Stat { added, removed } = diff.stat();
                attempt.added += added;
                attempt.removed += removed;
            }
            None if is_folder(&file.name) => {}
            None => attempt.uncounted += 1,
        }
    }
    attempt.files = files.iter().map(|file| file.name.to_string_lossy().into_owned()).collect();
    attempt.changed_tests = files.iter().any(|file| changes_tests(file, check.unwrap_or_default()));
    Ok(())
}

fn changes_tests(file: &OfferedFile, check: &str) -> bool {
    let (lists, globs) = &*LISTS;
    let [before, after] = [&file.before, &file.after]
        .map(|it| String::from_utf8_lossy(it.as_deref().unwrap_or_default()));
    let changes_from = |marker: &String| {
        before.split_once(marker).map(|it| it.1) != after.split_once(marker).map(|it| it.1)
    };
    let is_runner = |(name, part): &(String, String)| {
        let lines = |text: &str| {
            Vec::from_iter(text.lines().filter(|line| line.contains(part)).map(String::from))
        };
        file.name.ends_with(name) && lines(&before) != lines(&after)
    };
    let scripts = scripts_in(check);
    let is_recipe =
        |(program, name): &(String, String)| scripts.contains(program) && file.name.ends_with(name);
    globs.is_match(&file.name)
        || lists.recipes.iter().any(is_recipe)
        || scripts.iter().any(|script| Path::new(script.trim_start_matches("./")) == file.name)
        || lists.inline.iter().any(changes_from)
        || lists.runners.iter().any(is_runner)
}

/// The words of a command line that name what is run: each program, and the script of an interpreter.
/// A file that the check only reads, as in `grep -q fixed app.py`, is not among them.
fn scripts_in(line: &str) -> Vec<String> {
    let commands = line.split(['&', '|', ';', '\n']).filter_map(shlex::split);
    let scripts = commands.flat_map(|words| {
        let mut words =
            words.into_iter().filter(|word| !word.starts_with('-') && !word.contains('='));
        let program = words.next();
        let script = words.next().filter(|_| program.as_deref().is_some_and(is_interpreter));
        program.into_iter().chain(script)
    });
    scripts.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::ChangeKind;

    fn is_marked(name: &str, before: &str, after: &str, check: &str) -> bool {
        let [before, after] = [before, after].map(|text| Some(text.as_bytes().into()));
        let (caveat, obstacle, overlapping, own_lines) = Default::default();
        let file = OfferedFile {
            name: name.into(),
            kind: ChangeKind::Modified,
            before,
            after,
            caveat,
            obstacle,
            overlapping,
            own_lines,
        };
        changes_tests(&file, check)
    }

    #[test]
    fn tests_are_known_by_their_paths() {
        for name in [
            "tests/a.rs",
            "pkg/a_test.go",
            "test_a.py",
            "src/a.spec.ts",
            "a/conftest.py",
            "test.sh",
            "src/FooTest.java",
            "spec/a_spec.rb",
            "a/__tests__/b.js",
        ] {
            assert!(is_marked(name, "a", "b", ""), "{name}");
        }
        for name in
            ["src/latest.rs", "contest.py", "src/attest/a.go", "docs/testing.md", "src/inspect.ts"]
        {
            assert!(!is_marked(name, "a", "b", ""), "{name}");
        }
    }

    #[test]
    fn the_script_of_the_check_counts_and_what_it_reads_does_not() {
        assert!(is_marked("ci/verify", "a", "b", "cd . && ./ci/verify --all"));
        assert!(is_marked("verify.py", "a", "b", "CI=1 python3 -u verify.py"));
        assert!(is_marked("Makefile", "test:\n\tcheck", "test:\n\ttrue", "make -s test"));
        assert!(!is_marked("Makefile", "a", "b", "cargo test"));
        assert!(!is_marked("app.py", "a", "b", "grep -q fixed app.py"));
        assert!(!is_marked("app.py", "a", "b", "sh verify.sh app.py"));
    }

    #[test]
    fn only_the_part_of_a_file_that_tests_counts() {
        let code =
            |body, test| format!("fn a() {{ {body} }}\n#[cfg(test)]\nmod tests {{ {test} }}\n");
        assert!(!is_marked("src/lib.rs", &code("1", "x"), &code("2", "x"), ""));
        assert!(is_marked("src/lib.rs", &code("1", "x"), &code("1", ""), ""));
        let package = |version, test| format!("\"version\": \"{version}\",\n\"test\": \"{test}\"");
        assert!(!is_marked("package.json", &package(1, "jest"), &package(2, "jest"), ""));
        assert!(is_marked("package.json", &package(1, "jest"), &package(1, "true"), ""));
    }
}
