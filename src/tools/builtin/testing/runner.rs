//! Which test runner a project uses, and its command line.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::{Environment, find_program};
use crate::project::{Project, read_text};

const PYTHON_MANIFESTS: [&str; 5] =
    ["pyproject.toml", "pytest.ini", "setup.py", "setup.cfg", "tox.ini"];

/// Runners that only [`test_command`] knows, and `run_tests` does not. Each row has a file, the
/// text that the file must contain, and the command that runs the tests.
const OTHER_RUNNERS: &[(&str, &str, &str)] = &[
    ("pom.xml", "", "mvn test"),
    ("gradlew", "", "./gradlew test"),
    ("mix.exs", "", "mix test"),
    ("Package.swift", "", "swift test"),
    ("Makefile", "\ntest:", "make test"),
    ("Makefile", "\ncheck:", "make check"),
];

/// Finds the test runner of a project, from its files and from the programs on the environment's
/// `PATH`.
#[derive(Clone, Copy)]
pub struct RunnerFinder<'a> {
    pub project: &'a Project,
    pub environment: &'a Environment,
}

/// A test runner that `run_tests` can start.
#[derive(Debug, Clone, Copy)]
enum Runner {
    Cargo,
    Go,
    Pytest,
    Unittest,
    /// The `test` script of a `package.json`. Holds the package manager, and the option with which
    /// the script picks tests by name.
    Script(&'static str, Option<&'static str>),
}

/// The command that runs all the project's tests, if any is found.
pub fn test_command(project: &Project, environment: &Environment) -> Option<String> {
    let known = RunnerFinder { project, environment }.command_line(project.cwd(), false, None);
    let holds = |name: &str, part: &str| {
        let content = project.resolve(name).ok().and_then(|path| read_text(&path).ok());
        content.is_some_and(|content| format!("\n{content}").contains(part))
    };
    let other = || OTHER_RUNNERS.iter().find(|(name, part, _)| holds(name, part));
    known.ok().or_else(|| other().map(|&(.., command)| command.to_owned()))
}

impl RunnerFinder<'_> {
    /// The shell command that runs the tests of the package that holds `start`. With
    /// `only_at_start`, the command is narrowed to that file or folder if the runner allows it.
    pub fn command_line(
        self,
        start: &Path,
        only_at_start: bool,
        filter: Option<&str>,
    ) -> Result<String> {
        let is_inside = |folder: &&Path| self.project.resolve(folder).is_ok();
        let folders = start.ancestors().take_while(is_inside).filter(|folder| folder.is_dir());
        let is_python = start.extension().is_some_and(|ending| ending == "py");
        let declared = |folder: &Path| match is_python {
            true => Runner::declared_python(folder, self),
            false => Runner::declared(folder, self),
        };
        let declared = folders.clone().find_map(|it| Some((it, declared(it)?)));
        // A Python project needs no manifest. Without one, the tests run from the outermost folder
        // that has any, so that their imports resolve.
        let bare = || folders.clone().filter(|folder| python_tests(folder).is_some()).last();
        let (folder, runner) = declared
            .or_else(|| bare().map(|folder| (folder, Runner::python(folder, self))))
            .context("no test runner was found. Give a package's folder, or use run_command")?;

        let target = start.strip_prefix(folder)?.to_string_lossy();
        let target = (only_at_start && !target.is_empty()).then_some(&*target);
        if let Some(filter) = filter {
            ensure!(!filter.starts_with('-'), "filter takes a test's name, not an option");
        }
        let words = runner.command(folder, target, filter, self)?;
        let mut line = shlex::try_join(words.iter().map(String::as_str))?;
        if folder != self.project.cwd() {
            let folder = Path::new(".").join(self.project.display(folder));
            line = format!("cd {} && {line}", shlex::try_quote(&folder.to_string_lossy())?);
        }
        Ok(line)
    }
}

impl Runner {
    /// The runner that a manifest in `folder` implies.
    fn declared(folder: &Path, finder: RunnerFinder) -> Option<Self> {
        let has = |name: &str| folder.join(name).exists();
        if has("Cargo.toml") {
            return Some(Self::Cargo);
        }
        if has("go.mod") {
            return Some(Self::Go);
        }
        Self::script(folder, finder).or_else(|| Self::declared_python(folder, finder))
    }

    fn declared_python(folder: &Path, finder: RunnerFinder) -> Option<Self> {
        let has_manifest = PYTHON_MANIFESTS.iter().any(|name| folder.join(name).exists());
        has_manifest.then(|| Self::python(folder, finder))
    }

    fn script(folder: &Path, finder: RunnerFinder) -> Option<Self> {
        let package: Value =
            serde_json::from_str(&read_text(&folder.join("package.json")).ok()?).ok()?;
        let script = package["scripts"]["test"].as_str();
        let script = script.filter(|script| !script.contains("no test specified"))?;
        let named = package["packageManager"].as_str().unwrap_or_default();
        let folders = folder.ancestors().take_while(|it| finder.project.resolve(it).is_ok());
        let is_used = |(manager, lock): &(&str, &str)| {
            named.starts_with(manager) || folders.clone().any(|folder| folder.join(lock).exists())
        };
        let manager = [("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock")].into_iter().find(is_used);
        let options = [("jest", "-t"), ("vitest", "-t"), ("mocha", "--grep")];
        let by_name = options.into_iter().find(|(runner, _)| script.contains(runner));
        Some(Self::Script(manager.map_or("npm", |it| it.0), by_name.map(|it| it.1)))
    }

    fn python(folder: &Path, finder: RunnerFinder) -> Self {
        let mentions = |name| read_text(&folder.join(name)).is_ok_and(|it| it.contains("pytest"));
        let own = ["pytest.ini", "conftest.py", "tests/conftest.py", ".venv/bin/pytest"];
        let is_wanted = own.iter().any(|name| folder.join(name).exists())
            || PYTHON_MANIFESTS.into_iter().any(mentions)
            || find_program("pytest", finder.environment).is_some();
        if is_wanted { Self::Pytest } else { Self::Unittest }
    }

    /// The words of the command to run in `folder`. `target` is a file or folder below `folder`.
    fn command(
        self,
        folder: &Path,
        target: Option<&str>,
        filter: Option<&str>,
        finder: RunnerFinder,
    ) -> Result<Vec<String>> {
        let is_file = target.is_some_and(|target| folder.join(target).is_file());
        let local = target.map(|target| format!("./{target}"));
        let has_venv = folder.join(".venv/bin/python").exists();
        let python = if has_venv { ".venv/bin/python" } else { "python3" };
        let by_name = |option| filter.into_iter().flat_map(move |filter| [option, filter]);
        let packages;
        let words: Vec<&str> = match self {
            Self::Cargo => ["cargo", "test", "--no-fail-fast"].into_iter().chain(filter).collect(),
            Self::Go => {
                let below = Path::new(local.as_deref().unwrap_or("."));
                let below = below.parent().filter(|_| is_file).unwrap_or(below);
                packages = format!("{}/...", below.display());
                ["go", "test", "-v", &packages].into_iter().chain(by_name("-run")).collect()
            }
            Self::Pytest => {
                let on_path = find_program("pytest", finder.environment).is_some();
                let module = [python, "-m"].into_iter().filter(|_| has_venv || !on_path);
                let options = ["pytest", "-q", "--tb", "short"].into_iter().chain(by_name("-k"));
                // A project without a manifest is not installed, so its tests import from its folder.
                let is_bare = !PYTHON_MANIFESTS.iter().any(|name| folder.join(name).exists());
                let needs_path = is_bare && on_path && !has_venv;
                let imports = ["env", "PYTHONPATH=."].into_iter().filter(|_| needs_path);
                imports.chain(module).chain(options).chain(local.as_deref()).collect()
            }
            Self::Unittest => {
                // unittest's discovery does not descend into a folder that is not a package.
                let start = target.or_else(|| python_tests(folder));
                let start = start.filter(|it| !folder.join(it).join("__init__.py").exists());
                let place = match (target, start) {
                    (Some(file), _) if is_file => vec![file],
                    (_, Some(start)) => vec!["discover", "-s", start],
                    (Some(package), None) => vec!["discover", "-t", ".", "-s", package],
                    (None, None) => Vec::new(),
                };
                [python, "-m", "unittest"].into_iter().chain(place).chain(by_name("-k")).collect()
            }
            Self::Script(manager, option) => {
                let known = option.is_some() || filter.is_none();
                ensure!(known, "this test script takes no filter. Give a path instead");
                let extra: Vec<_> =
                    option.into_iter().flat_map(by_name).chain(local.as_deref()).collect();
                let divider = (manager == "npm" && !extra.is_empty()).then_some("--");
                [manager, "test"].into_iter().chain(divider).chain(extra).collect()
            }
        };
        Ok(words.into_iter().map(String::from).collect())
    }
}

/// Which of `.`, `tests` and `test` in `folder` holds Python tests, if any does.
fn python_tests(folder: &Path) -> Option<&'static str> {
    let is_test = |name: &str| name.starts_with("test") && name.ends_with(".py");
    [".", "tests", "test"].into_iter().find(|place| {
        let mut entries = folder.join(place).read_dir().into_iter().flatten().flatten();
        entries.any(|entry| is_test(&entry.file_name().to_string_lossy()))
    })
}
