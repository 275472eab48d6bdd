//! What is known of programs by their names. The data is `assets/programs.toml`.

use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

pub static PROGRAMS: LazyLock<Programs> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/programs.toml")).expect("the tests read this file")
});

/// The lists of `assets/programs.toml`, which explains each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Programs {
    pub read_only: Calls,
    pub keep_sources: Calls,
    pub clients: Calls,
    pub edit_options: Vec<String>,
    pub script_runners: Vec<String>,
    source_endings: Vec<String>,
}

impl Programs {
    pub fn is_source(&self, file: &Path) -> bool {
        let ending = file.extension().unwrap_or_default();
        self.source_endings.iter().any(|listed| ending.eq_ignore_ascii_case(listed))
    }
}

/// A list of programs, each perhaps with its first arguments.
#[derive(Deserialize)]
pub struct Calls(Vec<String>);

impl Calls {
    /// Whether a call of `program` with `arguments` starts as one of the list does.
    pub fn contains(&self, program: &str, arguments: &[&str]) -> bool {
        let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        self.0.iter().any(|listed| {
            let mut given = std::iter::once(&program).chain(arguments);
            listed.split(' ').all(|word| given.next() == Some(&word))
        })
    }
}
