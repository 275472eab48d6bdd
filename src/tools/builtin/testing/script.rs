//! The `test` script of a `package.json`, and how to make it run only some tests.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::runner::RunnerFinder;
use crate::process::find_program;
use crate::project::read_text;
use crate::util::text;

/// The runners that Belay knows, each with the option that picks tests by name.
const RUNNERS: [(&str, &str); 5] = [
    ("jest", "-t"),
    ("vitest", "-t"),
    ("mocha", "--grep"),
    ("ava", "--match"),
    ("node", "--test-name-pattern"),
];
/// The options that take no value, and that scripts commonly put before their list of files.
const SWITCHES: &str =
    "--test --recursive --exit --bail --check-leaks --parallel --coverage --runInBand --verbose";
const LOCK_FILES: [(&str, &str); 2] = [("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock")];

/// A package's `test` script.
#[derive(Debug, Clone)]
pub struct TestScript {
    /// `npm`, `pnpm` or `yarn`.
    manager: &'static str,
    runner: Option<RunnerCall>,
}

/// The command in a script that starts one of [`RUNNERS`].
#[derive(Debug, Clone)]
struct RunnerCall {
    name: &'static str,
    by_name: &'static str,
    /// The words that start the runner directly, with the script's variables and options.
    direct: Vec<String>,
    /// The files, folders and globs that the script gives the runner.
    files: Vec<String>,
    /// The commands that the script runs before this one, such as a build.
    before: Vec<String>,
    /// Whether this is the script's last command, which gets the script's arguments.
    is_last: bool,
}

impl TestScript {
    pub fn of(folder: &Path, finder: RunnerFinder) -> Option<Self> {
        let package: Value =
            serde_json::from_str(&read_text(&folder.join("package.json")).ok()?).ok()?;
        let script =
            package["scripts"]["test"].as_str().filter(|it| !it.contains("no test specified"))?;
        let folders =
            Vec::from_iter(folder.ancestors().take_while(|it| finder.project.resolve(it).is_ok()));
        let has = |name: &str| folders.iter().any(|folder| folder.join(name).exists());
        let named = package["packageManager"].as_str().unwrap_or_default();
        let manager =
            LOCK_FILES.into_iter().find(|(manager, lock)| named.starts_with(manager) || has(lock));
        // npm can run a script whoever installed its packages.
        let is_usable =
            |name: &&str| find_program(name, finder.environment).is_some() || !has("node_modules");
        let manager = manager.map(|it| it.0).filter(is_usable).unwrap_or("npm");
        Some(Self { manager, runner: RunnerCall::find(script, &package["scripts"], &folders) })
    }

    /// The shell command that runs the tests in `target`, a file or folder that starts with `./`.
    pub fn command(
        &self,
        target: Option<&str>,
        filter: Option<&str>,
        flags: &[String],
    ) -> Result<String> {
        ensure!(
            self.runner.is_some() || filter.is_none(),
            "this test script takes no filter. Give a path instead"
        );
        let by_name =
            self.runner.as_ref().zip(filter).map(|(runner, filter)| [runner.by_name, filter]);
        let mut extra =
            Vec::from_iter(by_name.into_iter().flatten().map(String::from).chain(flags.to_vec()));
        extra.extend(target.map(String::from));
        if let Some(target) =
            target.filter(|_| self.runner.as_ref().is_some_and(|it| it.name == "mocha"))
        {
            // Mocha adds the files that its config names, so all others are ignored.
            extra.extend([
                "--ignore".to_owned(),
                format!("!{{./,}}**/{}{{,/**}}", target.trim_start_matches("./")),
            ]);
        }
        let is_script_unfit =
            |it: &&RunnerCall| !(extra.is_empty() || it.is_last && it.files.is_empty());
        let Some(RunnerCall { direct, files, before, .. }) =
            self.runner.as_ref().filter(is_script_unfit)
        else {
            let divider = (self.manager == "npm" && !extra.is_empty()).then_some("--");
            let script = [self.manager, "test"].into_iter().chain(divider);
            return Ok(shlex::try_join(script.chain(extra.iter().map(String::as_str)))?);
        };
        let files = files.iter().filter(|_| target.is_none());
        let line = shlex::try_join(direct.iter().chain(&extra).chain(files).map(String::as_str))?;
        Ok(match &before[..] {
            [] => line,
            // As in the script, these find the packages' programs on their path.
            before => format!("npm exec -c {} && {line}", shlex::try_quote(&before.join(" && "))?),
        })
    }
}

/// The commands that the script `name` runs, with those of the scripts that it starts.
fn commands_of<'a>(name: &str, scripts: &'a Value, depth: usize) -> Vec<&'a str> {
    let bodies =
        [&scripts[format!("pre{name}")], &scripts[name]].into_iter().filter_map(Value::as_str);
    let commands =
        bodies.flat_map(|body| body.split("&&")).flat_map(|it| it.split(';')).map(str::trim);
    let expand = |command: &'a str| match Vec::from_iter(command.split_whitespace())[..] {
        ["npm" | "pnpm" | "yarn", "run", name] | ["pnpm" | "yarn", name]
            if depth < 5 && scripts[name].is_string() =>
        {
            commands_of(name, scripts, depth + 1)
        }
        _ => vec![command],
    };
    commands.flat_map(expand).collect()
}

impl RunnerCall {
    /// Finds the runner that the `test` script, whose text is `script`, starts. `folders` are the
    /// package's own and those above it.
    fn find(script: &str, scripts: &Value, folders: &[&Path]) -> Option<Self> {
        let commands = commands_of("test", scripts, 0);
        commands.iter().enumerate().find_map(|(index, command)| {
            // Quoting the words again would spoil a variable, a pipe or a redirect.
            let is_plain = !command.contains(['$', '|', '<', '>', '`']);
            let is_last = index + 1 == commands.len() && script.trim_end().ends_with(command);
            let call = Self::parse(&shlex::split(command)?, is_last, folders)?;
            let before = commands[..index].iter().map(|&it| it.to_owned()).collect();
            Some(if is_plain {
                Self { before, ..call }
            } else {
                Self { is_last: true, files: Vec::new(), ..call }
            })
        })
    }

    fn parse(words: &[String], is_last: bool, folders: &[&Path]) -> Option<Self> {
        let is_node_test = words.iter().any(|word| word == "--test");
        let runner = |word: &String| {
            let program = word.rsplit('/').next()?.trim_start_matches('_').trim_end_matches(".js");
            RUNNERS
                .into_iter()
                .find(|&(name, _)| name == program && (name != "node" || is_node_test))
        };
        let (at, (name, by_name)) =
            words.iter().enumerate().find_map(|(at, word)| Some((at, runner(word)?)))?;
        let variables =
            words[..at].iter().filter(|word| word.contains('=') && !word.starts_with('-'));
        let mut direct = Vec::from_iter(variables.cloned());
        direct.splice(..0, (!direct.is_empty()).then(|| "env".to_owned()));
        let installed = format!("node_modules/.bin/{name}");
        let levels_up = folders.iter().position(|folder| folder.join(&installed).exists());
        match words[..at].iter().position(|word| word == "node") {
            Some(node) => direct.extend_from_slice(&words[node..=at]),
            None => direct.push(
                levels_up.map_or(name.to_owned(), |levels| "../".repeat(levels) + &installed),
            ),
        }

        let mut files = Vec::new();
        for (before, word) in words[at..].iter().zip(&words[at + 1..]) {
            let is_value =
                before.starts_with('-') && !before.contains('=') && !text::among(before, SWITCHES);
            let is_file = word.contains('*') || folders[0].join(word).exists();
            if is_file && !is_value && !word.starts_with('-') { &mut files } else { &mut direct }
                .push(word.clone());
        }
        Some(Self { name, by_name, direct, files, before: Vec::new(), is_last })
    }
}
