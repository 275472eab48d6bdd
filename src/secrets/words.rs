//! Heuristics for whether a setting's name or value looks like a secret. The word lists are in
//! `assets/secret-words.toml`.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

static WORDS: LazyLock<Words> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/secret-words.toml"))
        .expect("the tests read this file")
});

/// A place for a value in a template: `${TOKEN}`, `$(pass show db)`, `{{ pw }}`, `<token>`, `%s`.
static TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
    let code = r#"[[:word:] .,:/|?$()\[\]'"-]*"#;
    let forms = [
        format!(r"(?:^|[$#{{])\{{{code}\}}"),
        format!(r"[$%]\({code}\)"),
        format!(r"^(?:<{code}>|\[{code}\]|%[[:word:]]*[%s])$"),
        r"^\$?\{\{".to_owned(),
    ];
    Regex::new(&forms.join("|")).expect("the tests use this pattern")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Words {
    secret: Vec<String>,
    secret_endings: Vec<String>,
    doubtful_after: Vec<String>,
    plain: Vec<String>,
    placeholders: Vec<String>,
    placeholder_words: Vec<String>,
}

/// What a setting's name says of its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Name {
    /// The name says that the value is a secret: `DB_PASSWORD`, `apiKey`.
    Secret,
    /// The name mentions a secret, but the value may be something else: `PASSWORD_POLICY`,
    /// `CACHE_KEY`.
    Suggestive,
    /// The name says nothing either way: `STRIPE`.
    Neutral,
    /// The name says that the value is not a secret: `TOKEN_FILE`, `user_id`.
    Plain,
}

impl Name {
    pub fn of(name: &str) -> Self {
        let words = split_name(name);
        let is_secret = |word: &String| {
            let singular = word.strip_suffix('s').unwrap_or(word);
            let ends = |ending: &String| word.ends_with(ending) || singular.ends_with(ending);
            WORDS.secret.contains(word) || WORDS.secret_endings.iter().any(ends)
        };
        let is_doubtful = |before: &String, last: &String| {
            WORDS.doubtful_after.contains(before) && WORDS.secret.contains(last)
        };
        match &words[..] {
            [.., before, last] if before == "secret" && last == "id" => Self::Suggestive,
            [.., last] if WORDS.plain.contains(last) => Self::Plain,
            [.., before, last] if is_doubtful(before, last) => Self::Suggestive,
            // `MAX_TOKENS` counts tokens, and holds none.
            [.., last] if is_secret(last) && last != "tokens" => Self::Secret,
            _ if words.iter().any(is_secret) => Self::Suggestive,
            _ => Self::Neutral,
        }
    }
}

/// The words of `DB_PASSWORD_2` or `dbPassword`, in lower case.
fn split_name(name: &str) -> Vec<String> {
    let words = name.as_bytes().chunk_by(|a, b| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    });
    let words = words.filter(|word| word[0].is_ascii_alphabetic());
    words.map(|word| String::from_utf8_lossy(word).to_lowercase()).collect()
}

/// Whether a value only stands in for a secret: `changeme`, `<token>`, `${TOKEN}`, `sk-xxxx`.
pub fn is_placeholder(value: &str) -> bool {
    let lower = value.to_lowercase();
    let is_variable = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    // Checking for these characters first saves compiling the pattern for most values.
    let is_template = (value.contains(['{', '(', '<', '[', '%'])
        && switches(value) < 5
        && TEMPLATE.is_match(value))
        || ["...", "…"].iter().any(|sign| value.contains(sign))
        || value.strip_prefix('$').is_some_and(|name| is_variable(name) || is_words(name));
    let is_masked = 2 * lower.chars().filter(|c| "x*•".contains(*c)).count() > lower.len();
    let has_placeholder_word = || {
        value.chars().all(|c| c.is_alphabetic() || "-_./ ".contains(c))
            && split_name(value).iter().any(|word| WORDS.placeholder_words.contains(word))
    };
    is_template || is_masked || WORDS.placeholders.contains(&lower) || has_placeholder_word()
}

/// Whether a value is made of what could be ordinary words: `sunshine`, `text-generation-webui`.
pub fn is_words(value: &str) -> bool {
    let is_word = |word: &str| {
        let is_consonant = |byte: &u8| !b"aeiouy".contains(&byte.to_ascii_lowercase());
        let rest = word.get(1..).unwrap_or_default();
        word.len() <= 14
            && word.bytes().all(|byte| byte.is_ascii_alphabetic())
            && (rest == rest.to_lowercase() || word == word.to_uppercase())
            && !word.as_bytes().windows(5).any(|run| run.iter().all(is_consonant))
    };
    value.split(['-', '_', '.', ' ', '/']).all(is_word)
}

/// Whether a value contains `secret` or `pass`, which an ordinary identifier rarely does.
pub fn mentions_secret(value: &str) -> bool {
    let lower = value.to_lowercase();
    lower.contains("secret") || lower.contains("pass")
}

/// Whether a value could be the name of something in code: `primary-500`, `auth.ModelBackend`.
pub fn is_identifier(value: &str) -> bool {
    let is_part = |part: &str| {
        let word = part.trim_matches(|c: char| c.is_ascii_digit());
        let is_camel_case = || split_name(word).len() > 1 && 4 * switches(word) <= word.len();
        word.len() <= 2
            || (word.len() <= 10 && word.bytes().all(|it| it.is_ascii_lowercase()))
            || is_words(word)
            || (word.bytes().all(|it| it.is_ascii_alphanumeric()) && is_camel_case())
    };
    let parts = Vec::from_iter(value.split(['-', '_', '.', '/']));
    // Values such as `hunter2` and `shop-live-4242` are more often secrets than identifiers.
    let is_numbered = match parts.len() {
        1 => value.ends_with(|c: char| c.is_ascii_digit()),
        _ => value.len() >= 12 && value.contains(char::is_numeric) && !value.contains(['.', '/']),
    };
    !is_numbered && parts.iter().all(|part| is_part(part) && !looks_random(part))
}

/// How often a value changes between letters and digits, or from lower case to upper case. `aB3x`
/// has three switches. Random values have many, and words have few.
pub fn switches(value: &str) -> usize {
    let is_switch = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && (pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()))
    };
    value.as_bytes().windows(2).filter(is_switch).count()
}

/// Whether a value looks randomly generated, going by its length and its [`switches`].
pub fn looks_random(value: &str) -> bool {
    let is_long = || value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| run.len() >= 20);
    let enough = match value.contains(|c: char| c.is_ascii_digit()) {
        true if is_long() => 4,
        true => 5,
        false => 5.max(value.len() / 4),
    };
    value.len() >= 12 && !value.contains(char::is_whitespace) && switches(value) >= enough
}

/// Whether a value is the path of a file or a folder.
pub fn is_path(value: &str) -> bool {
    let is_rooted = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start));
    let has_ending = [".pem", ".key", ".json", ".p12", ".txt"].iter().any(|it| value.ends_with(it));
    has_ending
        || (is_rooted && !value.split('/').any(looks_random))
        || (is_rooted && std::path::Path::new(value).exists())
}
