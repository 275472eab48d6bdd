//! What a name or a value looks like. The data is `assets/secret-words.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

static WORDS: LazyLock<Words> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/secret-words.toml"))
        .expect("the tests read this file")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Words {
    secret: Vec<String>,
    secret_endings: Vec<String>,
    plain: Vec<String>,
    placeholders: Vec<String>,
    placeholder_words: Vec<String>,
}

/// What a setting's name says of its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Name {
    /// `DB_PASSWORD`, `apiKey`.
    Secret,
    /// A secret is named, but not last: `API_KEY_PROD`, `PASSWORD_POLICY`.
    Suggestive,
    /// `STRIPE`.
    Neutral,
    /// `TOKEN_FILE`, `user_id`.
    Plain,
}

impl Name {
    pub fn of(name: &str) -> Self {
        let words = split_name(name);
        let is_secret = |word: &String| {
            let singular = word.trim_end_matches('s');
            WORDS.secret.contains(word)
                || WORDS.secret_endings.iter().any(|it| singular.ends_with(it))
        };
        match words.last() {
            Some(last) if WORDS.plain.contains(last) => Self::Plain,
            // `MAX_TOKENS` counts tokens, and holds none.
            Some(last) if is_secret(last) && last != "tokens" => Self::Secret,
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
    let is_template = ["<>", "{}", "[]", "%%", "%s"]
        .iter()
        .any(|pair| value.starts_with(pair.split_at(1).0) && value.ends_with(pair.split_at(1).1))
        || ["${", "$(", "{{", "#{", "...", "…"].iter().any(|sign| value.contains(sign))
        || value.strip_prefix('$').is_some_and(|name| is_variable(name) || is_words(name));
    let is_masked = 2 * lower.chars().filter(|c| "x*•".contains(*c)).count() > lower.len();
    let has_placeholder_word = || {
        !value.contains(|c: char| c.is_ascii_digit())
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

/// Whether a value holds a word such as `secret`, which no ordinary name would.
pub fn mentions_secret(value: &str) -> bool {
    let lower = value.to_lowercase();
    lower.contains("secret") || lower.contains("pass")
}

/// Whether a machine seems to have made a value up. It then switches often between digits, small
/// letters and capitals, or has a long run of both letters and digits.
pub fn looks_random(value: &str) -> bool {
    let bytes = value.as_bytes();
    let is_switch = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && (pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()))
    };
    let is_long_mix = |run: &[u8]| {
        run.len() >= 20
            && run.iter().any(u8::is_ascii_digit)
            && run.iter().any(u8::is_ascii_alphabetic)
    };
    let switches = bytes.windows(2).filter(is_switch).count();
    let enough = if bytes.iter().any(u8::is_ascii_digit) { 5 } else { 5.max(bytes.len() / 4) };
    bytes.len() >= 12
        && !value.contains(char::is_whitespace)
        && (switches >= enough || bytes.split(|it| !it.is_ascii_alphanumeric()).any(is_long_mix))
}

/// Whether a value is the path of a file or a folder.
pub fn is_path(value: &str) -> bool {
    let is_rooted = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start));
    let has_ending = [".pem", ".key", ".json", ".p12", ".txt"].iter().any(|it| value.ends_with(it));
    has_ending
        || (is_rooted && !value.split('/').any(looks_random))
        || (is_rooted && std::path::Path::new(value).exists())
}
