//! Deciding which settings are secrets, from a setting's name, its value and its source.

use std::sync::LazyLock;

use regex::Regex;

use super::words::{
    Name, is_identifier, is_path, is_placeholder, is_words, looks_random, mentions_secret,
};
use super::{Found, private_key};
use crate::config::Key;

/// The shortest value that can be hidden wherever it appears. A shorter value would match by
/// chance.
const SHORTEST: usize = 8;
/// The shortest value that is hidden at all.
const SHORTEST_BESIDE_NAME: usize = 4;

const QUOTED: &str = r#""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"#;

/// A name and its value, in the syntax of JSON, PHP, XML, `.netrc`, and lastly of `.env`, INI, TOML
/// and YAML. Of each alternative, the first group is the name and the second the value.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        format!(r#"["']([[:word:].-]+)["'][ \t]*(?::|=>?)[ \t]*({QUOTED})"#),
        format!(r#"define\([ \t]*["']([[:word:]]+)["'],[ \t]*({QUOTED})"#),
        r"<([[:word:].-]+)>([^<\n]+)</".to_owned(),
        r#"<[[:word:]]+ (?:name|key)="([^"\n]+)"(?:>| value=")([^<"\n]+)"#.to_owned(),
        r"(?:^|[ \t])(password)[ \t]+([^ \t\n=:][^ \t\n]*)".to_owned(),
        // In quotes, a value may go on over several lines.
        r#"([A-Za-z_][[:word:].-]*)[ \t]*[:=][ \t]*("(?:[^"\\]|\\.)*"|'[^']*')[ \t]*$"#.to_owned(),
        format!(r#"([A-Za-z_][[:word:].-]*)[ \t]*[:=][ \t]*({QUOTED}|[^ \t\n"'].*)"#),
    ];
    Regex::new(&format!("(?m){}", forms.join("|"))).expect("the tests use this pattern")
});

/// A name and its value within another value: `Server=db;Password=…`, `{user: a, token: …}`.
static INNER_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = format!(r#"([[:word:].-]+)["']?[ \t]*[:=][ \t]*({QUOTED}|[^ \t\n;,&"'{{}}]+)"#);
    Regex::new(&pattern).expect("the tests use this pattern")
});

/// A value to hide.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Secret {
    pub value: String,
    pub scope: Scope,
}

/// Where a value is hidden.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Everywhere,
    /// Everywhere except in a path, because a value made of words may also be the name of a file.
    OutsidePaths,
    /// Only after this name, or where the value stands alone. This is for short values and ordinary
    /// words.
    After(String),
    /// Everywhere, together with the token characters on both sides. The value is one end of a
    /// random secret, which a program may have shortened.
    End,
}

/// Where a setting was found, which decides how readily it is taken for a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Among environment variables, most of which are not secrets.
    Environment,
    /// In a file that is closed, or that is suspected and ignored by git.
    SecretFile,
    /// In a suspected file that git would commit. Such a file may be just a translation or a
    /// manifest.
    SharedFile,
}

/// A provider's key as a secret. `None` if the key is a placeholder, a path or very short.
pub fn of_key(key: &Key) -> Option<Secret> {
    classify(&key.source, Name::Secret, key.expose(), Source::Environment)
}

/// The secrets in the text of a file, whatever its syntax.
pub fn in_file(text: &str, source: Source) -> Vec<Secret> {
    let mut secrets = lines_of_keys(text);
    for found in SETTING.captures_iter(text) {
        let mut groups = found.iter().skip(1).flatten().map(|group| group.as_str());
        let Some((name, written)) = groups.next().zip(groups.next()) else { continue };
        secrets.extend(readings(written).iter().flat_map(|value| in_setting(name, value, source)));
    }
    if source == Source::SecretFile && !text.contains("-----BEGIN") {
        secrets.extend(text.lines().flat_map(|line| in_bare_line(list_item(line))));
    }
    secrets
}

/// Strips the dash, quotes and comma that make `line` an item of a YAML or JSON list.
fn list_item(line: &str) -> &str {
    line.trim().trim_start_matches("- ").trim_end_matches(',').trim_matches(['"', '\''])
}

/// The values that a program may read from `written`. A quoted value is read both with and without
/// its escapes. An unquoted value loses its trailing comment.
fn readings(written: &str) -> Vec<String> {
    let unquoted = |quote| written.strip_prefix(quote)?.strip_suffix(quote);
    match unquoted('"').or(unquoted('\'')) {
        Some(inner) => {
            [inner.to_owned()].into_iter().chain(serde_json::from_str(written)).collect()
        }
        None => vec![written.split(" #").next().unwrap_or_default().trim().to_owned()],
    }
}

/// The secrets in a line that has no name: a token, a URL, or a row of `.pgpass` or of a CSV file.
fn in_bare_line(line: &str) -> Vec<Secret> {
    match line.split(':').collect::<Vec<_>>()[..] {
        _ if line.starts_with('#') || line.contains(char::is_whitespace) => Vec::new(),
        _ if line.contains("://") => in_url(line, false),
        [_, _, _, user, password] => in_password(user, password),
        _ if line.trim_end_matches('=').contains(['=', ':', '"', '<']) => Vec::new(),
        _ => line
            .split(',')
            .filter_map(|it| classify("", Name::Suggestive, it, Source::SecretFile))
            .collect(),
    }
}

/// The lines of the private keys in `text`. Each line is a separate secret, because a search may
/// print just one.
pub fn lines_of_keys(text: &str) -> Vec<Secret> {
    let mut found = Found::none(text.as_bytes());
    private_key::find(text.as_bytes(), &mut found);
    let lines = found.secrets.into_iter().filter_map(|range| text.get(range));
    let lines = lines.filter(|line| line.len() >= SHORTEST);
    lines.map(|line| Secret { value: line.to_owned(), scope: Scope::Everywhere }).collect()
}

/// The secrets in one setting: the whole value, or parts of it such as the password in a URL.
pub fn in_setting(name: &str, value: &str, source: Source) -> Vec<Secret> {
    let (kind, value) = (Name::of(name), value.trim());
    if value.contains("-----BEGIN") {
        lines_of_keys(value)
    } else if value.contains("://") {
        let is_named = matches!(kind, Name::Secret | Name::Suggestive);
        in_url(value, is_named || (source == Source::SecretFile && kind != Name::Plain))
    } else if let Some(default) = default_in(value) {
        in_setting(name, default, source)
    } else {
        let token = ["Bearer ", "Basic ", "token "].iter().find_map(|it| value.strip_prefix(it));
        let (kind, value) = token.map_or((kind, value), |token| (Name::Secret, token));
        let mut secrets = in_inner_settings(value, kind, source);
        if secrets.is_empty() || kind == Name::Secret {
            secrets
                .extend(value.lines().filter_map(|line| classify(name, kind, line.trim(), source)));
        }
        // A list of keys, or a user with a password.
        if matches!(kind, Name::Secret | Name::Suggestive) && value.contains([',', ':']) {
            let parts =
                value.split([',', ':']).map(|it| it.trim_matches([' ', '[', ']', '"', '\'']));
            secrets.extend(parts.filter_map(|part| classify(name, Name::Suggestive, part, source)));
        }
        secrets
    }
}

/// The default in `${NAME:-default}`.
fn default_in(value: &str) -> Option<&str> {
    Some(value.strip_prefix("${")?.strip_suffix('}')?.split_once(":-")?.1)
}

/// The secrets among the settings nested in `value`, such as `Server=db;Password=…`. `kind`
/// classifies the outer setting's name, and each nested setting is judged by its own name.
fn in_inner_settings(value: &str, kind: Name, source: Source) -> Vec<Secret> {
    // Most variables have no nested settings, so this saves compiling the pattern.
    if !value.contains('=') && (source == Source::Environment || !value.contains(':')) {
        return Vec::new();
    }
    let source = if source == Source::SecretFile && kind != Name::Secret {
        Source::Environment
    } else {
        source
    };
    let secrets = |(_, [name, written]): (&str, [&str; 2])| {
        let values = readings(written).into_iter();
        Vec::from_iter(values.filter_map(|value| classify(name, Name::of(name), &value, source)))
    };
    INNER_SETTING.captures_iter(value).map(|found| found.extract()).flat_map(secrets).collect()
}

/// The secrets in a URL: its password, a random user name, and the secrets in its query. If
/// `is_secret` is set, as for a webhook, the random parts of its path are secrets too.
fn in_url(url: &str, is_secret: bool) -> Vec<Secret> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (rest, query) = rest.split_once(['?', ';']).unwrap_or((rest, ""));
    let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let parts = place.split('/').skip(1).filter(|_| is_secret).chain([user]);
    let random = parts.filter_map(|part| classify("", Name::Neutral, part, Source::SecretFile));
    let pairs = query.split(['&', ';']).filter_map(|pair| pair.split_once('='));
    let named = pairs.flat_map(|(name, value)| in_setting(name, value, Source::Environment));
    // In `https://host:8080/a@b` there is no password.
    let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    let password = if is_port || user.contains('/') { "" } else { password };
    random.chain(named).chain(in_password(user, password)).collect()
}

/// A password both as it is written in a URL and percent-decoded, as a program would print it.
fn in_password(user: &str, written: &str) -> Vec<Secret> {
    let decoded = percent_encoding::percent_decode_str(written).decode_utf8_lossy();
    let secret = |password| classify(user, Name::Secret, password, Source::Environment);
    [written, &decoded].into_iter().filter_map(secret).collect()
}

/// Decides whether one value is a secret, and where to hide it.
///
/// For example, `DB_PASSWORD=sunshine` is hidden only after its name or alone, because the value is
/// an ordinary word. `STRIPE=a8Kq2Zx9Lm4Rt7` is hidden everywhere if it comes from `.env`, and
/// nowhere if it is an environment variable.
fn classify(name: &str, kind: Name, value: &str, source: Source) -> Option<Secret> {
    let is_prose = value.contains(char::is_whitespace) || !value.is_ascii();
    let is_number = value.chars().all(|c| c.is_ascii_digit() || c == '.');
    let is_secret = match (kind, source) {
        (Name::Plain, _) | (Name::Neutral, Source::Environment) => false,
        (Name::Secret, Source::SharedFile) => {
            !(is_prose || (name == "key" && is_identifier(value)))
        }
        (Name::Secret, _) => true,
        (Name::Suggestive, _) if is_identifier(value) => {
            source != Source::SharedFile
                && is_words(value)
                && !value.contains(['.', '/'])
                && mentions_secret(value)
        }
        (Name::Suggestive, _) => !is_prose && !is_number && value.len() >= SHORTEST,
        (Name::Neutral, Source::SharedFile) => false,
        (Name::Neutral, Source::SecretFile) => {
            looks_random(value)
                || (mentions_secret(value)
                    && !is_prose
                    && !is_identifier(value)
                    && !value.contains(['=', ':']))
        }
    };
    if !is_secret || value.len() < SHORTEST_BESIDE_NAME || is_placeholder(value) || is_path(value) {
        return None;
    }
    let is_ordinary =
        source == Source::SharedFile || (value.len() <= 12 && !mentions_secret(value));
    let scope = match is_words(value) {
        _ if value.len() < SHORTEST => Scope::After(name.to_owned()),
        true if is_ordinary => Scope::After(name.to_owned()),
        true => Scope::OutsidePaths,
        false => Scope::Everywhere,
    };
    Some(Secret { value: value.to_owned(), scope })
}
