//! Themes: the styles that the workspace draws with.
//!
//! A theme is a TOML file. The built-in ones are in `themes/`, and a user's file is laid over one
//! of them.

use std::path::Path;

use anyhow::{Context, Result};
use ratatui::style::{Color, Modifier, Style};
use serde::{Deserialize, Deserializer, de};

use crate::config::parse_toml;
use crate::protocol::{ChangeKind, Mode, Severity};

/// The name that selects the dark or the light theme, to match the terminal's background.
pub const AUTO: &str = "auto";

const BUILTIN: [(&str, &str); 4] = [
    ("dark", include_str!("../../../themes/dark.toml")),
    ("light", include_str!("../../../themes/light.toml")),
    ("high-contrast", include_str!("../../../themes/high-contrast.toml")),
    ("terminal", include_str!("../../../themes/terminal.toml")),
];

/// Declares the struct for one table of a theme file: its styles in braces, then any other fields.
macro_rules! styles {
    ($(#[$doc:meta])* $name:ident { $($style:ident),* } $($table:ident: $kind:ty),*) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $(#[serde(deserialize_with = "style")] pub $style: Style,)*
            $(pub $table: $kind,)*
        }
    };
}

styles! {
    /// Every style that the workspace draws with. The fields are the keys of a theme file.
    Theme { muted, border, accent, success, warning, error, selection, found, prompt, heading, code, link }
    base: Option<String>, mode: ModeStyles, diff: DiffStyles, syntax: SyntaxStyles
}
styles! {
    /// The style of the label of each mode.
    ModeStyles { ask, plan, agent }
}
styles! {
    /// The styles of changed lines, and of the changed words within them.
    DiffStyles { added, removed, added_word, removed_word }
}
styles! {
    /// The style of each kind of token in highlighted code.
    SyntaxStyles { comment, keyword, string, constant, function, r#type }
}

impl Theme {
    pub fn dark() -> Self {
        parse_toml(BUILTIN[0].1, "dark".as_ref()).expect("it is built in")
    }

    /// Returns each built-in theme with its name.
    pub fn builtin() -> impl Iterator<Item = (String, Self)> {
        let parse = |name: &str, source| parse_toml(source, name.as_ref()).expect("it is built in");
        BUILTIN.into_iter().map(move |(name, source)| (name.to_owned(), parse(name, source)))
    }

    /// Parses a user's theme. The styles that it leaves out come from the built-in theme that its
    /// `base` names, or else from the one called `name`, or else from the dark one.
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

    /// Returns a theme that uses only bold, underlined and reversed text.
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

    /// Returns the sign for a problem of this severity, and its style.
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

/// Parses a style such as `"bold red on #202020"`.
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

/// Maps an RGB colour to a near one in the 256-colour palette, for terminals without true colour.
pub fn approximate(colour: Color) -> Color {
    const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
    let Color::Rgb(red, green, blue) = colour else { return colour };
    let channels = [red, green, blue];
    let (low, high) = (red.min(green).min(blue), red.max(green).max(blue));
    // A colour that is nearly grey maps to the palette's ramp of greys, which is finer than its
    // cube.
    if high - low < 24
        && (8..=238).contains(&high)
        && green <= blue.max(red)
        && red <= blue.max(green)
    {
        return Color::Indexed(232 + (low.midpoint(high).saturating_sub(3) / 10).min(23));
    }
    let level = |value: u8| (0..6).min_by_key(|&i| LEVELS[usize::from(i)].abs_diff(value));
    // The strongest channel of a dark tint is rounded up, or the tint would turn black.
    let lifted =
        |value| if high < 48 + 16 && value == high { 1 } else { level(value).unwrap_or(0) };
    let [red, green, blue]: [u8; 3] = channels.map(lifted);
    Color::Indexed(16 + 36 * red + 6 * green + blue)
}
