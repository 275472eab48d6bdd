//! Settings that decide what may run: rules, hooks and the sandbox.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use globset::{Glob, GlobMatcher};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub use super::settings::{Grants, ProjectFiles};

/// `[rules]`.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
}

impl Rules {
    /// Takes in `others`, which were written in `source`.
    pub fn add(&mut self, others: Self, source: &str) {
        let sourced = |rule| Rule { source: source.to_owned(), ..rule };
        self.allow.extend(others.allow.into_iter().map(sourced));
        self.deny.extend(others.deny.into_iter().map(sourced));
    }
}

/// The first words of a command.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Rule {
    /// Never empty.
    words: Vec<String>,
    pub source: String,
}

impl Rule {
    /// The rule that an answer to a review saves. `None` without words.
    pub fn saved(words: &[String]) -> Option<Self> {
        (!words.is_empty()).then(|| Self { words: words.to_vec(), source: "saved".to_owned() })
    }

    pub fn words(&self) -> &[String] {
        &self.words
    }
}

impl std::str::FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bad =
            |why| format!("the rule `{text}` {why}. Give a command's first words: \"git push\"");
        // Such a rule would match nothing, and a deny rule would do so in silence.
        let mut unquoted = text.split(['\'', '"']).step_by(2);
        if unquoted.any(|part| part.contains(|c| "*?;&|<>()$`#\n".contains(c))) {
            return Err(bad("holds a wildcard or shell syntax"));
        }
        match shlex::split(text) {
            None => Err(bad("has an unclosed quote")),
            Some(words) if words.is_empty() => Err(bad("is empty")),
            Some(words) if words[0].contains('=') => Err(bad("begins with a variable")),
            Some(words) => Ok(Self { words, source: String::new() }),
        }
    }
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let quoter = shlex::Quoter::new().allow_nul(true);
        f.write_str(&quoter.join(self.words.iter().map(String::as_str)).unwrap_or_default())
    }
}

/// One of `[[hooks]]`.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub event: HookEvent,
    #[serde(rename = "match")]
    pub tools: Option<ToolPattern>,
    pub command: String,
    /// In seconds.
    pub timeout: Option<NonZeroU32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HookEvent {
    SessionStart,
    PromptSubmit,
    PreTool,
    PostTool,
    SessionEnd,
}

impl HookEvent {
    pub fn name(self) -> &'static str {
        match self {
            Self::SessionStart => "session-start",
            Self::PromptSubmit => "prompt-submit",
            Self::PreTool => "pre-tool",
            Self::PostTool => "post-tool",
            Self::SessionEnd => "session-end",
        }
    }
}

/// Names of tools, with wildcards, separated by `|`.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct ToolPattern(#[schemars(with = "String")] Vec<GlobMatcher>);

impl ToolPattern {
    pub fn matches(&self, tool: &str) -> bool {
        self.0.iter().any(|glob| glob.is_match(tool))
    }
}

impl TryFrom<String> for ToolPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_valid = |name: &&str| {
            // No tool is named like `Bash`, and a hook for it would guard nothing.
            name.starts_with(|c: char| !c.is_uppercase() || name.contains('_'))
                && name.chars().all(|c| c.is_alphanumeric() || "_-*".contains(c))
        };
        let compile = |name: &str| Glob::new(Some(name.trim()).filter(is_valid)?).ok();
        let globs = text.split('|').map(|name| Some(compile(name)?.compile_matcher()));
        globs.collect::<Option<_>>().map(Self).ok_or_else(|| {
            format!("`{text}` is no pattern of tools. Write one like \"run_command|*_file\"")
        })
    }
}

/// Whether a program runs code that its arguments or its input hold.
pub fn is_interpreter(program: &str) -> bool {
    const NAMES: &str = "sh bash dash zsh ksh fish source python node deno bun ruby perl php awk";
    let name = program.rsplit('/').next().unwrap_or(program);
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    program == "." || NAMES.split(' ').any(|known| known == name)
}

impl Hook {
    /// The files that its command runs: programs named by a path, what interpreters are given, and
    /// whatever has the name of a script.
    pub fn scripts(&self, root: &Path) -> Vec<PathBuf> {
        const ROOT: [&str; 4] = ["$PWD", "${PWD}", "$(pwd)", "$(git rev-parse --show-toplevel)"];
        const ENDINGS: [&str; 9] =
            [".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"];
        let command = ROOT.iter().fold(self.command.clone(), |line, name| line.replace(name, "."));
        let mut scripts = Vec::new();
        for call in command.split(|c| ";&|()`\n".contains(c)) {
            let words = shlex::split(call).unwrap_or_default();
            let is_filler = |word: &str| {
                word.starts_with('-')
                    || word.contains('=')
                    || word.parse::<f64>().is_ok()
                    || ["env", "exec", "timeout", "if", "then", "else", "!", "pipefail"]
                        .contains(&word)
            };
            let mut words = words.iter().filter(|word| !is_filler(word));
            let script = match words.next() {
                Some(program) if is_interpreter(program) => words.next(),
                program => program.filter(|program| program.contains('/')),
            };
            let named = words.filter(|word| ENDINGS.iter().any(|ending| word.ends_with(ending)));
            let place = |script| root.join(script).components().collect::<PathBuf>();
            scripts.extend(script.into_iter().chain(named).map(place));
        }
        scripts
    }

    /// Whether it runs a script that this project supplies, where another would supply another.
    pub fn runs_code_of(&self, root: &Path) -> bool {
        self.scripts(root).iter().any(|script| {
            script.starts_with(root)
                && script.iter().all(|part| part != "..")
                && script.exists()
                && !self.command.contains(&*script.to_string_lossy())
        })
    }
}

/// `[sandbox]`. `sandbox = true` is short for `enabled = true` in it.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// Whether every command is confined, whatever the approval mode.
    pub enabled: Option<bool>,
    pub writable: Vec<PathBuf>,
    pub network: Option<bool>,
    /// Belay's own folders.
    #[serde(skip)]
    pub hidden: Vec<PathBuf>,
    /// The files that grant permissions.
    #[serde(skip)]
    pub read_only: Vec<PathBuf>,
}

impl<'de> Deserialize<'de> for SandboxSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FlagOrTable;

        impl<'de> Visitor<'de> for FlagOrTable {
            type Value = SandboxSettings;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("true, false or a table")
            }

            fn visit_bool<E>(self, enabled: bool) -> Result<Self::Value, E> {
                Ok(SandboxSettings { enabled: Some(enabled), ..SandboxSettings::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
                SandboxSettings::deserialize(MapAccessDeserializer::new(table))
            }
        }

        deserializer.deserialize_any(FlagOrTable)
    }
}
