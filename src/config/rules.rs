//! Rules that allow or deny commands by their first words.
//!
//! For example, the rule `git push` covers `git push origin main`. This file parses and stores
//! rules, and the gate applies them.

use serde::Deserialize;

/// `[rules]`.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
}

impl Rules {
    /// Adds the rules in `others`, and records `source` as where they were written.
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
    /// The source of the rules that were saved in reviews.
    pub const SAVED: &str = "saved";

    /// Creates the rule that an answer to a review saves. Returns `None` if `words` is empty.
    pub fn saved(words: &[String]) -> Option<Self> {
        (!words.is_empty()).then(|| Self { words: words.to_vec(), source: Self::SAVED.to_owned() })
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
        // A rule with wildcards or shell syntax would match nothing, and a deny rule that never
        // matches would go unnoticed.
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

impl serde::Serialize for Rule {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let quoter = shlex::Quoter::new().allow_nul(true);
        f.write_str(&quoter.join(self.words.iter().map(String::as_str)).unwrap_or_default())
    }
}
