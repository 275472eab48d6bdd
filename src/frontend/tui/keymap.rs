//! Keymaps, which say what command a key gives in each part of the workspace.
//!
//! `keymaps/default.toml` has a table for each [`Scope`]. The vim and emacs keymaps and the user's
//! own are laid over it by [`Keymap::overlay`].

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};
use serde::Deserialize;
use termina::event::{KeyCode, KeyEvent, Modifiers};
use toml::Spanned;

use super::alphabets;
use super::command::Command;
use crate::config::parse_toml;
use crate::util::text;

/// A part of the workspace with keys of its own, and the name of its table in a keymap file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Global,
    Text,
    Composer,
    /// The composer while letters are commands.
    Normal,
    List,
    Review,
    Landing,
    Changes,
    Timeline,
    Pane,
    Chat,
    Files,
    Viewer,
    Processes,
    /// A process that the user is typing at. The process gets every key that is not bound here.
    Terminal,
}

impl Scope {
    /// This scope, followed by the scopes that its unbound keys fall through to, nearest first.
    fn chain(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |scope| match scope {
            Self::Global | Self::Terminal => None,
            Self::Text | Self::List => Some(Self::Global),
            Self::Composer | Self::Normal => Some(Self::Text),
            Self::Review | Self::Landing | Self::Changes | Self::Timeline | Self::Pane => {
                Some(Self::List)
            }
            Self::Chat | Self::Files | Self::Viewer | Self::Processes => Some(Self::Pane),
        })
    }
}

/// The name of each built-in keymap, and what that keymap lays over the default one.
const BUILTIN: [(&str, &str); 3] = [
    ("default", ""),
    ("vim", include_str!("../../../keymaps/vim.toml")),
    ("emacs", include_str!("../../../keymaps/emacs.toml")),
];

type Bindings<K> = BTreeMap<Scope, BTreeMap<Command, Vec<K>>>;

/// The keys of each command in each scope. Within one scope, a key has at most one command.
#[derive(Debug, Clone)]
pub struct Keymap(Bindings<Key>);

impl Default for Keymap {
    fn default() -> Self {
        let source = include_str!("../../../keymaps/default.toml");
        Self(Bindings::new()).overlay(source, "default".as_ref()).expect("it is built in")
    }
}

impl Keymap {
    pub fn builtin(name: &str) -> Option<Self> {
        let (_, source) = BUILTIN.iter().find(|(known, _)| *known == name)?;
        Some(Self::default().overlay(source, name.as_ref()).expect("it is built in"))
    }

    /// Lays the keymap file `source` over this keymap. `path` names the file in errors.
    ///
    /// A command that the file names keeps only the keys given there, and takes those keys from
    /// other commands. For example, `palette = ["ctrl+k"]` under `[global]` frees Ctrl+P, and takes
    /// Ctrl+K from `delete_to_end` under `[text]`, which would otherwise hide the new binding.
    pub fn overlay(mut self, source: &str, path: &Path) -> Result<Self> {
        for (scope, commands) in parse_toml::<Bindings<Spanned<Key>>>(source, path)? {
            let mut keys: Vec<_> = commands.values().flatten().collect();
            keys.sort_by_key(|key| key.span().start);
            let is_taken = |&(index, key): &(usize, &&Spanned<Key>)| keys[..index].contains(key);
            if let Some((_, key)) = keys.iter().enumerate().find(is_taken) {
                let line = text::head(source, key.span().start).matches('\n').count() + 1;
                bail!("{}:{line}: `{}` is bound twice in one table", path.display(), key.get_ref());
            }
            // A key that is new to this scope is unbound in the scopes that fall through to it.
            let is_new = |key: &&Key| !self.bindings(scope).any(|(_, old)| old.contains(key));
            let new: Vec<_> =
                keys.iter().map(|key| key.get_ref()).filter(is_new).copied().collect();
            for (_, nearer) in self.0.iter_mut().filter(|(it, _)| it.chain().any(|up| up == scope))
            {
                nearer.values_mut().for_each(|old| old.retain(|old| !new.contains(old)));
                nearer.retain(|_, keys| !keys.is_empty());
            }
            let table = self.0.entry(scope).or_default();
            for old in table.values_mut() {
                old.retain(|old| !keys.iter().any(|key| key.get_ref() == old));
            }
            for (command, keys) in commands {
                table.insert(command, keys.into_iter().map(Spanned::into_inner).collect());
            }
            table.retain(|_, keys| !keys.is_empty());
        }
        Ok(self)
    }

    /// The command that `key` gives in `scope`, or in the nearest scope that binds the key.
    pub fn command(&self, scope: Scope, key: Key) -> Option<Command> {
        let key = Key { typed: None, ..key };
        let mut bindings = scope.chain().flat_map(|scope| self.bindings(scope));
        bindings.find(|(_, keys)| keys.contains(&key)).map(|(command, _)| command)
    }

    /// The key that `key` stands for. One of another layout that is not bound itself stands for the
    /// same key in the US layout, which the terminal may have named as `base`.
    pub fn interpret(&self, scope: Scope, key: Key, base: Option<char>) -> Key {
        match key.code {
            KeyCode::Char(letter) if self.command(scope, key).is_none() => {
                let on_us_key = |us| Key { code: KeyCode::Char(us), typed: Some(letter), ..key };
                alphabets::us_key(letter, base).map_or(key, on_us_key)
            }
            _ => key,
        }
    }

    /// The key to suggest for `command`: its first key that no nearer scope has taken.
    pub fn key(&self, scope: Scope, command: Command) -> Option<Key> {
        let keys = scope.chain().filter_map(|scope| self.0.get(&scope)?.get(&command)).flatten();
        keys.copied().find(|&key| self.command(scope, key) == Some(command))
    }

    /// The bindings of `scope` itself, without those of the scopes that it falls through to.
    pub fn bindings(&self, scope: Scope) -> impl Iterator<Item = (Command, &[Key])> {
        self.0.get(&scope).into_iter().flatten().map(|(command, keys)| (*command, keys.as_slice()))
    }
}

/// A key with its modifiers, written like `ctrl+p`. Shift with a character is written as the
/// character that it gives: `alt+B`, not `alt+shift+b`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Key {
    code: KeyCode,
    modifiers: Modifiers,
    /// The letter of another layout that was really pressed. See [`Keymap::interpret`].
    typed: Option<char>,
}

const MODIFIERS: [(&str, Modifiers); 3] =
    [("ctrl+", Modifiers::CONTROL), ("alt+", Modifiers::ALT), ("shift+", Modifiers::SHIFT)];
const NAMES: [(&str, KeyCode); 14] = [
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Escape),
    ("tab", KeyCode::Tab),
    ("space", KeyCode::Char(' ')),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pageup", KeyCode::PageUp),
    ("pagedown", KeyCode::PageDown),
];

impl Key {
    pub const ENTER: Self = Self::new(KeyCode::Enter, Modifiers::NONE);
    pub const ESCAPE: Self = Self::new(KeyCode::Escape, Modifiers::NONE);

    const fn new(code: KeyCode, modifiers: Modifiers) -> Self {
        Self { code, modifiers, typed: None }
    }

    /// The character that this key types, if any.
    pub fn text(self) -> Option<char> {
        match self.code {
            KeyCode::Char(letter) if self.modifiers.is_empty() => self.typed.or(Some(letter)),
            _ => None,
        }
    }

    /// Like [`Self::text`], but in the US layout: `a` for `ф`.
    pub fn letter(self) -> Option<char> {
        Self { typed: None, ..self }.text()
    }

    /// Whether this letter stands for the one on the same key in the US layout, as `ф` does for `a`.
    /// The user may have meant it as text and not as a command.
    pub fn is_translated(self) -> bool {
        self.text() != self.letter()
    }

    /// Whether this is a letter of a layout that is not known, with or without modifiers.
    pub fn is_foreign(self) -> bool {
        // The Latin alphabets end at U+024F.
        matches!(self.code, KeyCode::Char(letter @ '\u{250}'..) if letter.is_alphabetic())
    }

    /// The same key without Alt, if Alt is its only modifier.
    pub fn without_alt(self) -> Option<Self> {
        (self.modifiers == Modifiers::ALT).then_some(Self { modifiers: Modifiers::NONE, ..self })
    }

    /// The bytes that a terminal sends for this key. `application` says whether the program has
    /// asked for application cursor keys, which changes the arrows, Home and End.
    pub fn sequence(self, application: bool) -> String {
        let arrow = |letter| format!("\x1b{}{letter}", if application { 'O' } else { '[' });
        let plain = match self.code {
            KeyCode::Char(letter @ (' ' | '@'..='~'))
                if self.modifiers.contains(Modifiers::CONTROL) =>
            {
                char::from(letter as u8 & 0x1f).into()
            }
            KeyCode::Char(letter) => self.text().unwrap_or(letter).into(),
            KeyCode::Enter => "\r".into(),
            KeyCode::Tab => "\t".into(),
            KeyCode::Backspace => "\x7f".into(),
            KeyCode::Escape => "\x1b".into(),
            KeyCode::Delete => "\x1b[3~".into(),
            KeyCode::PageUp => "\x1b[5~".into(),
            KeyCode::PageDown => "\x1b[6~".into(),
            KeyCode::Up => arrow('A'),
            KeyCode::Down => arrow('B'),
            KeyCode::Right => arrow('C'),
            KeyCode::Left => arrow('D'),
            KeyCode::Home => arrow('H'),
            KeyCode::End => arrow('F'),
            _ => return String::new(),
        };
        if self.modifiers.contains(Modifiers::ALT) { format!("\x1b{plain}") } else { plain }
    }
}

impl From<KeyEvent> for Key {
    fn from(KeyEvent { code, modifiers, .. }: KeyEvent) -> Self {
        let modifiers = modifiers - Modifiers::CAPS_LOCK - Modifiers::NUM_LOCK;
        match code {
            KeyCode::BackTab => Self::new(KeyCode::Tab, modifiers | Modifiers::SHIFT),
            // The character already says whether Shift was held.
            KeyCode::Char(_) => Self::new(code, modifiers - Modifiers::SHIFT),
            _ => Self::new(code, modifiers),
        }
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (mut name, mut modifiers) = (text.as_str(), Modifiers::NONE);
        while let Some((rest, modifier)) = MODIFIERS
            .iter()
            .find_map(|(prefix, modifier)| Some((name.strip_prefix(prefix)?, modifier)))
        {
            (name, modifiers) = (rest, modifiers | *modifier);
        }
        let named = NAMES.iter().find(|(known, _)| *known == name).map(|&(_, code)| code);
        let function = || name.strip_prefix('f')?.parse().ok().map(KeyCode::Function);
        let code = named.or_else(function).or_else(|| name.parse().ok().map(KeyCode::Char));
        let code =
            code.ok_or_else(|| format!("`{text}` is not a key; write it like ctrl+p or enter"))?;
        Ok(Self::new(code, modifiers))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (prefix, _) in MODIFIERS.iter().filter(|(_, held)| self.modifiers.contains(*held)) {
            f.write_str(prefix)?;
        }
        match (self.code, NAMES.iter().find(|(_, code)| *code == self.code)) {
            (KeyCode::Up, _) => f.write_str("↑"),
            (KeyCode::Down, _) => f.write_str("↓"),
            (KeyCode::Left, _) => f.write_str("←"),
            (KeyCode::Right, _) => f.write_str("→"),
            (_, Some((name, _))) => f.write_str(name),
            (KeyCode::Function(number), _) => write!(f, "f{number}"),
            (KeyCode::Char(letter), _) => write!(f, "{letter}"),
            (other, _) => write!(f, "{other:?}"),
        }
    }
}
