//! Colours, as data in `themes/`.

use std::path::Path;

use anyhow::{Context, Result};
use ratatui::style::{Color, Modifier, Style};
use serde::{Deserialize, Deserializer, de};

use crate::config::parse_toml;
use crate::protocol::{ChangeKind, Mode};
use crate::tools::Severity;

/// Dark or light, as the terminal is.
pub const AUTO: &str = "auto";

const BUILTIN: [(&str, &str); 4] = [
    ("dark", include_str!("../../../themes/dark.toml")),
    ("light", include_str!("../../../themes/light.toml")),
    ("high-contrast", include_str!("../../../themes/high-contrast.toml")),
    ("terminal", include_str!("../../../themes/terminal.toml")),
];

/// Declares a table of a theme file.
macro_rules! styles {
    ($name:ident { $($style:ident),* } $($table:ident: $kind:ty),*) => {
        #[derive(Debug, Clone, Default, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $(#[serde(deserialize_with = "style")] pub $style: Style,)*
            $(pub $table: $kind,)*
        }
    };
}

styles! {
    Theme { muted, border, accent, success, warning, error, selection, found, prompt, heading, code, link }
    base: Option<String>, mode: ModeStyles, diff: DiffStyles, syntax: SyntaxStyles
}
styles! { ModeStyles { ask, plan, agent } }
styles! { DiffStyles { added, removed, added_word, removed_word } }
styles! { SyntaxStyles { comment, keyword, string, constant, function, r#type } }

impl Theme {
    pub fn dark() -> Self {
        parse_toml(BUILTIN[0].1, "dark".as_ref()).expect("it is built in")
    }

    pub fn builtin() -> impl Iterator<Item = (String, Self)> {
        let parse = |name: &str, source| parse_toml(source, name.as_ref()).expect("it is built in");
        BUILTIN.into_iter().map(move |(name, source)| (name.to_owned(), parse(name, source)))
    }

    /// A user's file. What it leaves out comes from its `base`, else its namesake, else dark.
    pub fn custom(name: &str, source: &str, path: &Path) -> Result<Self> {
        let builtin = |name: &str| BUILTIN.iter().find(|(known, _)| *known == name).map(|it| it.1);
        let base = match parse_toml::<Self>(source, path)?.base {
            Some(base) => builtin(&base).with_context(|| {
                format!("{}: the base is dark, light, high-contrast or terminal", path.display())
            })?,
            None => builtin(name).unwrap_or(BUILTIN[0].1),
        };
        let mut merged: toml::Table = base.parse()?;
        for (key, value) in source.parse::<toml::Table>()? {
            match (merged.get_mut(&key), value) {
                (Some(toml::Value::Table(old)), toml::Value::Table(new)) => old.extend(new),
                (_, value) => _ = merged.insert(key, value),
            }
        }
        Ok(merged.try_into()?)
    }

    pub fn colourless() -> Self {
        let (bold, reversed) = (Style::new().bold(), Style::new().reversed());
        Self {
            accent: bold,
            heading: bold,
            prompt: bold,
            selection: reversed,
            found: reversed.underlined(),
            mode: ModeStyles { ask: reversed, plan: reversed, agent: reversed },
            diff: DiffStyles { added_word: reversed, removed_word: reversed, ..Default::default() },
            ..Self::default()
        }
    }

    pub fn has_colour(&self) -> bool {
        self.accent.fg.is_some()
    }

    pub fn of_change(&self, kind: ChangeKind) -> Style {
        match kind {
            ChangeKind::Created => self.success,
            ChangeKind::Modified => self.warning,
            ChangeKind::Deleted => self.error,
        }
    }

    /// The sign for a problem, and its style.
    pub fn of_problem(&self, severity: Severity) -> (char, Style) {
        match severity {
            Severity::Error => ('✗', self.error),
            Severity::Warning => ('!', self.warning),
        }
    }

    pub fn of_mode(&self, mode: Mode) -> Style {
        match mode {
            Mode::Ask => self.mode.ask,
            Mode::Plan => self.mode.plan,
            Mode::Agent => self.mode.agent,
        }
    }
}

fn style<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Style, D::Error> {
    let description = String::deserialize(deserializer)?;
    let colour = |word: &str| {
        word.parse::<Color>().map_err(|_| de::Error::custom(format!("`{word}` is not a colour")))
    };
    let (mut style, mut words) = (Style::new(), description.split_whitespace());
    while let Some(word) = words.next() {
        style = match word {
            "on" => style.bg(colour(words.next().unwrap_or_default())?),
            "bold" => style.bold(),
            "italic" => style.italic(),
            "underline" => style.underlined(),
            "dim" => style.dim(),
            "reverse" => style.reversed(),
            "strike" => style.add_modifier(Modifier::CROSSED_OUT),
            _ => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

/// The nearest of the 256 colours that every terminal has.
pub fn approximate(colour: Color) -> Color {
    const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
    let Color::Rgb(red, green, blue) = colour else { return colour };
    let channels = [red, green, blue];
    let (low, high) = (red.min(green).min(blue), red.max(green).max(blue));
    if high - low < 24
        && (8..=238).contains(&high)
        && green <= blue.max(red)
        && red <= blue.max(green)
    {
        return Color::Indexed(232 + (low.midpoint(high).saturating_sub(3) / 10).min(23));
    }
    let level = |value: u8| (0..6).min_by_key(|&i| LEVELS[usize::from(i)].abs_diff(value));
    // A dark tint must not round to black: its hue is what it is there for.
    let lifted =
        |value| if high < 48 + 16 && value == high { 1 } else { level(value).unwrap_or(0) };
    let [red, green, blue]: [u8; 3] = channels.map(lifted);
    Color::Indexed(16 + 36 * red + 6 * green + blue)
}
