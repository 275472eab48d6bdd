//! Which test runner a project uses, and its command line.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::script::TestScript;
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
#[derive(Debug, Clone)]
enum Runner {
    Cargo,
    Go,
    Pytest,
    Unittest,
    Script(TestScript),
}

/// Which tests are to run.
pub struct Selection<'a> {
    /// A file or folder.
    pub start: &'a Path,
    /// One test in that file, written as pytest writes it: `test_b` or `TestA::test_b`.
    pub test: Option<&'a str>,
    /// Only the tests whose name contains this text run.
    pub filter: Option<&'a str>,
    /// Further arguments for the runner.
    pub flags: Vec<String>,
}

/// The command that runs all the project's tests, if any is found.
pub fn test_command(project: &Project, environment: &Environment) -> Option<String> {
    let all = Selection { start: project.cwd(), test: None, filter: None, flags: Vec::new() };
    let known = RunnerFinder { project, environment }.command_line(&all, false);
    let holds = |name: &str, part: &str| {
        let content = project.resolve(name).ok().and_then(|path| read_text(&path).ok());
        content.is_some_and(|content| format!("\n{content}").contains(part))
    };
    let other = || OTHER_RUNNERS.iter().find(|(name, part, _)| holds(name, part));
    known.ok().or_else(|| other().map(|&(.., command)| command.to_owned()))
}

impl RunnerFinder<'_> {
    /// The shell command that runs the tests of the package that holds the selection. With
    /// `only_at_start`, the command is narrowed to that file or folder if the runner allows it.
    pub fn command_line(self, selection: &Selection, only_at_start: bool) -> Result<String> {
        let Selection { start, filter, .. } = *selection;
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
        let bare = || bare().or(folders.clone().next().filter(|_| is_python));
        let (folder, runner) = declared
            .or_else(|| bare().map(|folder| (folder, Runner::python(folder, self))))
            .context("no test runner was found. Give a package's folder, or use run_command")?;

        let target = start.strip_prefix(folder)?.to_string_lossy();
        let target = (only_at_start && !target.is_empty()).then_some(&*target);
        if let Some(filter) = filter {
            ensure!(!filter.starts_with('-'), "filter takes a test's name. Give options in `args`");
        }
        let mut line = runner.command(folder, target, selection, self)?;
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
        TestScript::of(folder, finder)
            .map(Self::Script)
            .or_else(|| Self::declared_python(folder, finder))
    }

    fn declared_python(folder: &Path, finder: RunnerFinder) -> Option<Self> {
        let has_manifest = PYTHON_MANIFESTS.iter().any(|name| folder.join(name).exists());
        has_manifest.then(|| Self::python(folder, finder))
    }

    fn python(folder: &Path, finder: RunnerFinder) -> Self {
        let mentions = |name| read_text(&folder.join(name)).is_ok_and(|it| it.contains("pytest"));
        let own = ["pytest.ini", "conftest.py", "tests/conftest.py", ".venv/bin/pytest"];
        let is_wanted = own.iter().any(|name| folder.join(name).exists())
            || PYTHON_MANIFESTS.into_iter().any(mentions)
            || find_program("pytest", finder.environment).is_some();
        if is_wanted { Self::Pytest } else { Self::Unittest }
    }

    /// The shell command to run in `folder`. `target` is a file or folder below `folder`.
    fn command(
        &self,
        folder: &Path,
        target: Option<&str>,
        Selection { test, filter, flags, .. }: &Selection,
        finder: RunnerFinder,
    ) -> Result<String> {
        let file = target.filter(|target| folder.join(target).is_file());
        let local = target.map(|target| format!("./{target}"));
        let has_venv = folder.join(".venv/bin/python").exists();
        let python = if has_venv { ".venv/bin/python" } else { "python3" };
        let name = filter.or(test.and_then(|test| test.rsplit("::").next()));
        let option = |option, value: Option<&str>| {
            value.map(|value| owned([option, value])).unwrap_or_default()
        };
        let words = match self {
            Self::Cargo => {
                [owned(["cargo", "test", "--no-fail-fast"]), cargo_choice(target, filter.or(*test))]
                    .concat()
            }
            Self::Go => {
                let below = Path::new(local.as_deref().unwrap_or("."));
                let below = below.parent().filter(|_| file.is_some()).unwrap_or(below);
                let in_file = file.and_then(|file| go_tests(&folder.join(file)));
                let packages = format!("{}/...", below.display());
                [
                    owned(["go", "test", "-v", &packages]),
                    option("-run", name.or(in_file.as_deref())),
                ]
                .concat()
            }
            Self::Pytest => {
                let on_path = find_program("pytest", finder.environment).is_some();
                let module = [python, "-m"].into_iter().filter(|_| has_venv || !on_path);
                // A project without a manifest is not installed, so its tests import from its folder.
                let is_bare = !PYTHON_MANIFESTS.iter().any(|name| folder.join(name).exists());
                let needs_path = is_bare && on_path && !has_venv;
                let imports = ["env", "PYTHONPATH=."].into_iter().filter(|_| needs_path);
                let start = owned(imports.chain(module).chain(["pytest", "-q", "--tb", "short"]));
                let place = local
                    .map(|path| test.iter().fold(path, |path, test| format!("{path}::{test}")));
                [start, option("-k", *filter), Vec::from_iter(place)].concat()
            }
            Self::Unittest => {
                let place =
                    file.map_or_else(|| unittest_discovery(folder, target), |file| owned([file]));
                [owned([python, "-m", "unittest"]), place, option("-k", name)].concat()
            }
            Self::Script(script) => return script.command(local.as_deref(), name, flags),
        };
        Ok(shlex::try_join(words.iter().chain(flags).map(String::as_str))?)
    }
}

fn owned<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    words.into_iter().map(String::from).collect()
}

/// The arguments with which cargo runs the tests in `target`, a path in the package.
fn cargo_choice(target: Option<&str>, filter: Option<&str>) -> Vec<String> {
    let parts = Vec::from_iter(target.unwrap_or_default().trim_end_matches(".rs").split('/'));
    let (test_target, modules) = match &parts[..] {
        ["tests", name] if *name != "main" && target.is_some_and(|it| it.ends_with(".rs")) => {
            (Some(*name), &[][..])
        }
        ["src" | "tests", modules @ ..] => (None, modules),
        _ => (None, &[][..]),
    };
    let modules = modules.iter().filter(|name| !["mod", "lib", "main"].contains(name));
    let path = String::from_iter(modules.map(|name| format!("{name}::")));
    let filter = filter.or(Some(&*path).filter(|path| !path.is_empty()));
    owned(test_target.into_iter().flat_map(|name| ["--test", name]).chain(filter))
}

/// A pattern for the names of the tests in a Go file, if it has any.
fn go_tests(file: &Path) -> Option<String> {
    let source = read_text(file).ok()?;
    let names =
        source.lines().filter_map(|line| Some(line.strip_prefix("func ")?.split_once('(')?.0));
    let names = Vec::from_iter(
        names.filter(|name| name.starts_with("Test") || name.starts_with("Example")),
    );
    (!names.is_empty()).then(|| format!("^({})$", names.join("|")))
}

/// The arguments with which unittest finds the tests in the subfolder `target`, or else all.
fn unittest_discovery(folder: &Path, target: Option<&str>) -> Vec<String> {
    let place = target.or_else(|| python_tests(folder)).unwrap_or(".");
    let has_other_names = file_names(&folder.join(place)).any(|name| name.ends_with("_test.py"));
    let pattern = ["-p", "*test*.py"].into_iter().filter(|_| has_other_names);
    // Discovery does not descend into a folder that is not a package.
    let start = match (folder.join(place).join("__init__.py").exists(), target) {
        (false, _) => vec!["-s", place],
        (true, Some(package)) => vec!["-t", ".", "-s", package],
        (true, None) => Vec::new(),
    };
    owned(["discover"].into_iter().chain(start).chain(pattern))
}

fn file_names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned())
}

/// Which of `.`, `tests` and `test` in `folder` holds Python tests, if any does.
fn python_tests(folder: &Path) -> Option<&'static str> {
    let is_test = |name: String| {
        (name.starts_with("test") && name.ends_with(".py")) || name.ends_with("_test.py")
    };
    [".", "tests", "test"].into_iter().find(|place| file_names(&folder.join(place)).any(is_test))
}
