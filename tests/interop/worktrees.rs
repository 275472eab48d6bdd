//! A worktree runs its own code, and not the project's, under real package managers.

use std::path::Path;

use crate::support::call::run;
use crate::support::{PATH, Run, Scratch, assert_has};
use crate::worktree::Tree;

#[track_caller]
fn shell(scratch: &Scratch, line: &str) -> String {
    Run::of(scratch.command("sh").args(["-ec", line])).exits(0).stdout
}

/// Has an agent in a new worktree change "plum" to "pear" in `source`, and then run `line`. That must
/// print the new word there, and still the old one in the project.
#[track_caller]
fn assert_runs_its_own_code(scratch: &Scratch, source: &str, line: &str, flags: &[&str]) {
    assert_has(&shell(scratch, line), "plum");
    let turns = vec![run(&format!("sed -i s/plum/pear/ {source} && {line}"))];
    let tree = Tree::with(scratch, turns, &[&["--worktree"], flags].concat());
    assert_has(&tree.output(), "pear");
    assert_has(&shell(scratch, line), "plum");
    assert_has(&tree.land(scratch, &["--dry-run"]).exits(0).stdout, &format!("M {source}\n"));
    assert_eq!(crate::worktree::listed(scratch)[0]["unlanded"], serde_json::json!([source]));
}

/// A Python package that is installed in `venv` as editable, with these `flags` of pip's.
fn python_project(venv: &str, flags: &str) -> Scratch {
    let project = "[project]\nname = 'shop'\nversion = '1'\nscripts.shop = 'shop:main'\n";
    let scratch = Scratch::new()
        .with(".gitignore", ".venv\n*.egg-info\n__pycache__\nbuild\n")
        .with("pyproject.toml", project)
        .with("src/shop/__init__.py", "def main():\n    print('plum')\n")
        .committed();
    let install = "install -q --no-index --no-build-isolation --editable .";
    shell(
        &scratch,
        &format!("python3 -m venv --system-site-packages {venv}; {venv}/bin/pip {install} {flags}"),
    );
    scratch
}

#[test]
#[ignore = "needs Python's venv, setuptools and wheel, and bubblewrap"]
fn an_editable_python_install() {
    let source = "src/shop/__init__.py";
    for flags in ["", "--config-settings editable_mode=compat"] {
        let outside = python_project("../venv", flags);
        let line = format!("{}/venv/bin/shop", outside.root.display());
        assert_runs_its_own_code(&outside, source, &line, &[]);
    }
    let inside = python_project(".venv", "").with(".worktreeinclude", ".venv\n");
    assert_runs_its_own_code(&inside, source, ". .venv/bin/activate && shop", &[]);
    assert_runs_its_own_code(&inside, source, ".venv/bin/shop", &["--sandbox"]);
}

#[test]
#[ignore = "needs npm"]
fn an_npm_workspace() {
    let install = "npm install --offline --no-audit --no-fund";
    for (file, content) in [
        (".worktreeinclude", "node_modules\n".to_owned()),
        ("../home/belay/config.toml", format!("worktree.setup = '{install}'")),
    ] {
        let scratch = Scratch::new()
            .with(".gitignore", "node_modules\n")
            .with("package.json", r#"{ "workspaces": ["fruit"], "scripts": { "test": "node -p \"require('fruit')\"" } }"#)
            .with("fruit/package.json", r#"{ "name": "fruit", "version": "1.0.0" }"#)
            .with("fruit/index.js", "module.exports = 'plum'\n")
            .with(file, content);
        shell(&scratch, install);
        assert_runs_its_own_code(
            &scratch.committed(),
            "fruit/index.js",
            "npm test --no-update-notifier",
            &[],
        );
    }
}

#[test]
#[ignore = "needs cargo"]
fn a_cargo_project_with_a_target_folder_of_its_own_or_a_shared_one() {
    let tools = Path::new(env!("CARGO")).parent().unwrap().display();
    for is_shared in [false, true] {
        let scratch = Scratch::new()
            .with(".gitignore", "target\nCargo.lock\n")
            .with(".worktreeinclude", "target\n")
            .with("Cargo.toml", "[package]\nname = 'shop'\nedition = '2021'\n")
            .with("src/main.rs", "fn main() { println!(\"plum\") }\n")
            .committed();
        if is_shared {
            scratch.write(
                "../home/.cargo/config.toml",
                format!("build.target-dir = {:?}", scratch.root.join("shared")),
            );
        }
        assert_runs_its_own_code(
            &scratch,
            "src/main.rs",
            &format!("PATH={tools}:{} cargo run -q --offline", *PATH),
            &[],
        );
    }
}

#[test]
#[ignore = "needs Git LFS"]
fn a_file_in_lfs_has_its_content_and_lands() {
    let scratch = Scratch::new().committed();
    shell(
        &scratch,
        "git lfs install; git lfs track '*.bin'; printf 'plum\\0' >a.bin; git add -A; git commit -qm LFS",
    );
    assert_has(&scratch.git(&["show", "HEAD:a.bin"]), "oid sha256");
    for flags in [&["--from", "HEAD"][..], &["--worktree"]] {
        let tree = Tree::with(
            &scratch,
            vec![run("test -z \"$(git status --short)\" && printf pear >>a.bin")],
            flags,
        );
        tree.land(&scratch, &["--yes"]).exits(0);
        assert_eq!(scratch.read("a.bin"), "plum\0pear");
        scratch.run(&["rewind", "--yes"]).exits(0);
    }
}
