//! House rules that the compiler cannot enforce.

use std::path::Path;

/// Each source file, with the top-level module that it belongs to.
fn sources() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ignore::Walk::new(&root).flatten().filter(|entry| entry.path().is_file());
    let source = |entry: ignore::DirEntry| {
        let name = entry.path().strip_prefix(&root).unwrap().display().to_string();
        let module = name.split(['/', '.']).next().unwrap().to_owned();
        (module, name, std::fs::read_to_string(entry.path()).unwrap())
    };
    files.map(source).filter(|(module, ..)| module != "lib" && module != "main").collect()
}

#[test]
fn a_module_imports_only_from_those_before_it() {
    let declared = include_str!("../src/lib.rs").lines();
    let order: Vec<_> =
        declared.filter_map(|l| l.strip_prefix("pub mod ")?.strip_suffix(';')).collect();
    let rank = |module: &str| order.iter().position(|known| *known == module);
    let mut imports = 0;
    for (module, name, source) in sources() {
        let depth = name.matches('/').count() + usize::from(!name.ends_with("/mod.rs"));
        let to_root = "super::".repeat(depth);
        let code = source.split("#[cfg(test)]").next().unwrap();
        for path in source.split("crate::").skip(1).chain(code.split(&to_root).skip(1)) {
            let group = path.strip_prefix('{').and_then(|rest| rest.split('}').next());
            for import in group.map_or(vec![path], |group| group.split(',').collect()) {
                let target = import
                    .trim_start()
                    .split(|c: char| !c.is_alphanumeric() && c != '_')
                    .next()
                    .unwrap();
                assert!(rank(target).is_some(), "src/{name} imports the unknown `{target}`");
                assert!(
                    rank(target) <= rank(&module),
                    "src/{name} imports `{target}`, a later module"
                );
                imports += 1;
            }
        }
    }
    assert!(imports > 100, "the scan found only {imports} imports");
}

/// All that a front end may import from the modules below it. None of it can change a conversation or a
/// project's files behind the agent's back.
const FOR_FRONT_ENDS: [&str; 10] = [
    "protocol::",
    "history::reader",
    "util::",
    "config::",
    "project::Project",
    "project::TextFile",
    "project::attachment",
    "project::diff::",
    "project::read_text_lf",
    "frontend::",
];

#[test]
fn front_ends_import_only_the_protocol_and_readers() {
    let mut imports = 0;
    for (_, name, source) in sources().into_iter().filter(|(module, ..)| module == "frontend") {
        for rest in source.split("crate::").skip(1) {
            let (start, group) =
                rest.split(';').next().unwrap().split_once('{').unwrap_or((rest, ""));
            for item in group.split(',').filter(|item| item.trim() != "}") {
                let path = format!("{start}{}", item.trim());
                let is_allowed = FOR_FRONT_ENDS.iter().any(|allowed| path.starts_with(allowed));
                assert!(is_allowed, "src/{name} imports {}", path.lines().next().unwrap());
                imports += 1;
            }
        }
    }
    assert!(imports > 100, "the scan found only {imports} imports");
}
