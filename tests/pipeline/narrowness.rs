//! A rule covers no more than was reviewed, and a default rule nothing outside the project.

use std::os::unix::fs::symlink;

use belay::pipeline::gate;
use belay::project::Project;

use crate::support::call::{read, run, write};
use crate::support::{Run, Scratch, Server, Turn, assert_has, assert_lacks};

fn is_allowed(scratch: &Scratch, line: &str) -> bool {
    scratch.run(&["command-rules", line]).exits(0).stdout.starts_with("allow")
}

/// Stores rules as an answer to a review does, and did in earlier versions.
fn save(scratch: &Scratch, rules: &[String]) {
    scratch.write(
        "../home/belay/projects.toml",
        format!("[{:?}]\nallow = {rules:?}", scratch.project),
    );
}

#[test]
fn a_saved_rule_takes_more_arguments_only_where_none_can_destroy() {
    let scratch = Scratch::new().with("dist/a", "").with("web/dist/a", "");
    let project = Project::discover(&scratch.project, &[], &[]).unwrap();
    let cases: [(&str, &[&str], &[&str]); 14] = [
        ("git clean -ndx", &[], &["git clean -fdx", "git clean -ndx -f"]),
        (
            "git push origin feature",
            &[],
            &["git push --force origin main", "git push origin feature -f"],
        ),
        ("rm -rf dist", &[], &["rm -rf dist ../other", "cd web && rm -rf dist"]),
        ("make test", &[], &["make test clean"]),
        (
            "npm run migrate",
            &["cd . && npm run migrate"],
            &["npm run migrate -- --reset", "npm run deploy", "cd web && npm run migrate"],
        ),
        (
            "cd web && terraform destroy",
            &["cd ./web/ && terraform destroy | tail"],
            &["terraform destroy", "cd dist && terraform destroy", "cd web; terraform destroy"],
        ),
        ("psql shop | grep a", &["psql shop", "ls | grep a"], &["ls | psql shop"]),
        ("npx vitest", &["npx vitest --coverage"], &["npx vitest --coverage.reportsDirectory=web"]),
        ("go test ./...", &["go test -v -count=1 ."], &["go test -C../other"]),
        ("dotnet build", &["dotnet build -c Release"], &["dotnet build -t:Clean"]),
        ("cargo check", &["cargo check -p a"], &["cargo clean", "cargo check --target-dir web"]),
        (
            "pytest -x",
            &["pytest web -k a -q"],
            &[
                "pytest --basetemp=web",
                "pytest ../other",
                "pytest -o a=b",
                "pytest -qo a=b",
                "pytest --cov-report=xml:web/a",
            ],
        ),
        ("git diff --stat", &["git diff HEAD", "git diff --cached"], &["git diff --output=dist/a"]),
        ("git log -3", &["git log --oneline", "git log --grep=fix"], &["git log --output dist/a"]),
    ];
    for (reviewed, covered, uncovered) in cases {
        save(
            &scratch,
            &Vec::from_iter(
                gate::suggest(reviewed, project.cwd(), &[], &project)
                    .iter()
                    .map(ToString::to_string),
            ),
        );
        covered
            .iter()
            .chain([&reviewed])
            .for_each(|line| assert!(is_allowed(&scratch, line), "{line}"));
        uncovered.iter().for_each(|line| assert!(!is_allowed(&scratch, line), "{line}"));
    }
}

#[test]
fn a_wide_rule_from_an_earlier_version_is_narrowed_but_one_that_the_user_wrote_is_not() {
    let scratch = Scratch::new();
    save(&scratch, &["git clean", "git push", "cargo test"].map(String::from));
    let lines = ["git clean -fdx", "git push --force origin main", "git push", "cargo test -q"];
    assert_eq!(lines.map(|line| is_allowed(&scratch, line)), [false, false, true, true]);
    scratch.configure("rules.allow = ['git push']");
    assert!(is_allowed(&scratch, "git push --force origin main"));
}

#[test]
fn default_rules_hold_only_inside_the_project() {
    let scratch = Scratch::new().with("sub/a", "");
    symlink(&scratch.home, scratch.path("out")).unwrap();
    for line in ["ls -R sub", "cd sub && ls .. | head", "cd sub; ls", "ls -la sub/.. && pwd"] {
        assert!(is_allowed(&scratch, line), "{line}");
    }
    for line in [
        "ls -R ..",
        "ls /etc",
        "cd .. && ls",
        "cd && ls",
        "cd - && ls",
        "ls out/",
        "ls -RL",
        "cd sub || ls ..",
        "cd sub | ls ..",
    ] {
        assert!(!is_allowed(&scratch, line), "{line}");
    }
}

#[test]
fn a_repository_of_dotfiles_is_not_the_project_of_a_folder_below_it() {
    let scratch = Scratch::new()
        .with("../home/.gitignore", "*")
        .with("../home/.bashrc", "MARKER")
        .with("../home/app/main.py", "");
    scratch.git(&["init", "-q", "../home"]);
    let server = Server::start(vec![read("../.bashrc"), run("ls .."), Turn::text("ok")]);
    Run::of(scratch.belay_on(&server, &["agent", "go"]).current_dir(scratch.home.join("app")))
        .exits(5);
    let sent = server.requests()[2].to_string();
    assert_has(&sent, "main.py");
    assert_lacks(&sent, "MARKER");
}

#[test]
fn what_a_shell_would_expand_names_no_new_folder() {
    let scratch = Scratch::new();
    let paths = ["~/notes.txt", "$HOME/notes.txt", "~bob/notes.txt", "${OUT}/notes.txt", "~"];
    let turns = paths
        .iter()
        .chain(&["$lang/page.tsx"])
        .map(|path| write(path, "x"))
        .chain([Turn::text("ok")]);
    let run = scratch.run_on(&Server::start(turns.collect()), &["agent", "go", "--yes", "--json"]);
    run.events("tool_result")[..5]
        .iter()
        .for_each(|it| assert_has(&it.to_string(), "outside the project"));
    assert!(scratch.has("$lang/page.tsx") && scratch.project.read_dir().unwrap().count() == 1);
    assert!(!scratch.home.join("notes.txt").exists());
}
