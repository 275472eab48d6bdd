//! What Belay knows about programs from their names. The data is `assets/programs.toml`.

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
    pub write_repository: Calls,
    pub safe_with_arguments: Calls,
    pub filters: Calls,
    unsafe_options: Vec<String>,
    harmless_options: Vec<String>,
    edit_options: Vec<String>,
    pub script_runners: Vec<String>,
    source_endings: Vec<String>,
}

impl Programs {
    /// Whether a word of a command asks for edits, as in `jest -u` or `UPDATE_EXPECT=1 cargo test`.
    pub fn asks_for_edits(&self, word: &str) -> bool {
        let (is_setting, word) = (word.starts_with('-') || word.contains('='), word.to_lowercase());
        word == "-u"
            || (is_setting && self.edit_options.iter().any(|part| word.contains(part.as_str())))
    }

    /// Whether a word is an option that could make one of `safe_with_arguments` destroy something.
    pub fn is_unsafe_option(&self, word: &str) -> bool {
        let Some(option) = word.strip_prefix('-') else { return false };
        let name = option.trim_start_matches('-').split('=').next().unwrap_or_default();
        if self.harmless_options.iter().any(|harmless| harmless == name) {
            return false;
        }
        // `-o` names the output and `-C` a folder, also as in `-qo` and `-C..`.
        let is_short = !option.starts_with('-');
        let names_place =
            is_short && (name.starts_with(['o', 'C']) || (name.len() <= 4 && name.ends_with('o')));
        // Each word of the option is judged, so `-t:Clean` counts as `clean`.
        let lower = name.to_lowercase();
        let words =
            lower.match_indices(['-', '.', ':', '_']).map(|(at, _)| lower.split_at(at + 1).1);
        let is_listed =
            |rest: &str| self.unsafe_options.iter().any(|start| rest.starts_with(start.as_str()));
        names_place || self.asks_for_edits(word) || words.chain([lower.as_str()]).any(is_listed)
    }

    /// Like [`Self::asks_for_edits`], for the content of `/proc/PID/environ`. Only the start of a
    /// word counts here, so `PREFIX` does not match `fix`.
    pub fn has_edit_variable(&self, environment: &str) -> bool {
        let environment = environment.to_lowercase();
        let mut words = environment.split(['\0', '=', '_']);
        words.any(|word| self.edit_options.iter().any(|start| word.starts_with(start.as_str())))
    }

    pub fn is_source(&self, file: &Path) -> bool {
        let ending = file.extension().unwrap_or_default();
        self.source_endings.iter().any(|listed| ending.eq_ignore_ascii_case(listed))
    }
}

/// A list of programs, each perhaps with its first arguments.
#[derive(Deserialize)]
pub struct Calls(Vec<String>);

impl Calls {
    /// Whether the call of `program` with `arguments` starts with an entry of the list. The entry
    /// `cargo test` matches `cargo test --lib`.
    pub fn contains(&self, program: &str, arguments: &[&str]) -> bool {
        self.lengths(program, arguments).next().is_some()
    }

    /// The number of words in each entry that the call starts with. A version in the program's
    /// name, as in `python3.12`, is ignored.
    pub fn lengths(&self, program: &str, arguments: &[&str]) -> impl Iterator<Item = usize> {
        let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let starts_call = move |listed: &&String| {
            let mut given = std::iter::once(&program).chain(arguments);
            listed.split(' ').all(|word| given.next() == Some(&word))
        };
        self.0.iter().filter(starts_call).map(|listed| listed.split(' ').count())
    }
}
