//! Telling which `!` commands need the user's terminal. The data is `assets/interactive.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

static PROGRAMS: LazyLock<Programs> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/interactive.toml"))
        .expect("the tests read this file")
});

/// A `!` command that is to have the terminal.
#[derive(Debug, PartialEq, Eq)]
pub struct Interactive {
    pub line: String,
    /// Whether the user asked for that with a second `!`. Such a command may just print and end.
    pub is_forced: bool,
}

impl Interactive {
    /// Judges `command`, which is what follows the first `!`.
    pub fn of(command: &str) -> Option<Self> {
        let forced = command.strip_prefix('!').map(str::trim_start);
        let line = forced.unwrap_or(command);
        let is_interactive = forced.is_some_and(|line| !line.is_empty())
            || calls(line).iter().any(|it| PROGRAMS.has(it));
        is_interactive.then(|| Self { line: line.to_owned(), is_forced: forced.is_some() })
    }
}

/// One program of a command line.
#[derive(Default)]
struct Call {
    /// The program and its arguments, still quoted.
    text: String,
    has_input: bool,
    has_output: bool,
}

/// Cuts `line` at the operators that are outside quotes. A wrong cut costs only a wrong guess.
fn calls(line: &str) -> Vec<Call> {
    let (mut calls, mut call, mut quote) = (Vec::new(), Call::default(), None);
    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (None | Some('"'), '\\') => {
                call.text.extend([letter].into_iter().chain(letters.next()))
            }
            (None, '&') if call.text.ends_with('>') => call.text.push(letter),
            (None, '|' | '&' | ';' | '\n' | '(' | ')') => {
                let is_pipe = letter == '|' && letters.next_if_eq(&'|').is_none();
                call.has_output |= is_pipe;
                let next = Call { has_input: is_pipe, ..Call::default() };
                calls.push(std::mem::replace(&mut call, next));
            }
            // What follows `<<` is data.
            (None, '<') if letters.peek() == Some(&'<') => {
                call.has_input = true;
                break;
            }
            _ => {
                match (quote, letter) {
                    (None, '\'' | '"') => quote = Some(letter),
                    (None, '<') => call.has_input = true,
                    (None, '>') => call.has_output |= !call.text.ends_with(" 2"),
                    _ => _ = quote.take_if(|quote| *quote == letter),
                }
                call.text.push(letter);
            }
        }
    }
    calls.push(call);
    calls
}

/// The lists of `assets/interactive.toml`, which explains each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Programs {
    wrappers: Vec<String>,
    always: Vec<String>,
    pickers: Vec<String>,
    alone: Vec<String>,
    printing: Vec<String>,
    with: BTreeMap<String, Vec<String>>,
    without: BTreeMap<String, Vec<String>>,
}

impl Programs {
    fn has(&self, call: &Call) -> bool {
        let words = self.unwrapped(shlex::split(&call.text).unwrap_or_default());
        let rest = |entry: &String| after(entry, &words);
        let is_in = |list: &[String]| list.iter().any(|entry| rest(entry).is_some());
        let is_in_table = |table: &BTreeMap<String, Vec<String>>, wanted: bool| {
            table.iter().any(|(entry, options)| {
                rest(entry).is_some_and(|rest| has_option(rest, options) == wanted)
            })
        };
        let is_alone = self.alone.iter().any(|entry| rest(entry).is_some_and(<[_]>::is_empty));
        let draws = is_in(&self.always)
            || (is_alone && !call.has_input)
            || is_in_table(&self.with, true)
            || is_in_table(&self.without, false);
        (is_in(&self.pickers) || (draws && !call.has_output))
            && !words.iter().any(|word| self.printing.contains(word))
    }

    /// Takes off what stands before the program or its subcommand, as in `A=1 sudo git -C x add`.
    fn unwrapped(&self, mut words: Vec<String>) -> Vec<String> {
        loop {
            let unwrapped = self.wrappers.iter().find_map(|entry| after(entry, &words));
            let extra = match (unwrapped, &words[..]) {
                (Some(rest), _) => 0..words.len() - rest.len(),
                (_, [first, ..]) if first.contains('=') || first.starts_with('-') => 0..1,
                (_, [git, option, _, ..]) if git == "git" && ["-C", "-c"].contains(&&**option) => {
                    1..3
                }
                _ => return words,
            };
            words.drain(extra);
        }
    }
}

/// The words that follow `entry`, if `words` begin with it.
fn after<'a>(entry: &str, words: &'a [String]) -> Option<&'a [String]> {
    let ((program, mut rest), mut wanted) = (words.split_first()?, entry.split(' '));
    let name = program.rsplit('/').next()?;
    if wanted.next()? != name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    for wanted in wanted {
        let word = rest.split_off_first()?;
        if word != wanted && (wanted != "*" || word.starts_with('-')) {
            return None;
        }
    }
    Some(rest)
}

/// Whether one of `options` is among `words`, also as in `--message=x` or `-am`.
fn has_option(words: &[String], options: &[String]) -> bool {
    let is = |word: &String, option: &String| match option.as_bytes() {
        // Further into the word, a letter is more likely a value, as in `-mtypo`.
        [b'-', letter] => {
            let cluster = word.strip_prefix('-').filter(|rest| !rest.starts_with('-'));
            cluster.is_some_and(|it| {
                it.bytes().take(if it.len() > 3 { 1 } else { 3 }).any(|it| it == *letter)
            })
        }
        _ => word.split('=').next() == Some(option),
    };
    words.iter().any(|word| options.iter().any(|option| is(word, option)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_that_draw_or_ask_get_the_terminal() {
        for line in [
            "lazygit",
            "vim 'a b.txt' +3",
            "/usr/bin/nvim .",
            "htop",
            "less x",
            "git log | less -R",
            "cargo test 2>&1|less",
            "cd src && vim",
            "false || vim",
            "(cd src; TERM=xterm sudo -E vim)",
            "vim $(fzf)",
            "ls | fzf > picked",
            "$EDITOR a",
            "git add -p",
            "git -C sub add --patch src",
            "git rebase -i HEAD~3",
            "git commit",
            "git commit -a --amend",
            "git commit -pm typo",
            "python",
            "python3.12",
            "uv run python",
            "sqlite3 app.db",
            "ssh box",
            "docker run -it debian",
        ] {
            let expected = Interactive { line: line.to_owned(), is_forced: false };
            assert_eq!(Interactive::of(line), Some(expected));
        }
    }

    #[test]
    fn commands_that_only_print_stay_in_the_chat() {
        for line in [
            "ls",
            "echo vim",
            "echo 'a; vim' \"b | less\" c\\; vim",
            "vim --version",
            "man ls | grep color",
            "man ls >page",
            "top -bn1",
            "git add .",
            "git rebase main",
            "git commit -am 'fix vim'",
            "git commit -mtypo",
            "git commit --message=x",
            "git commit --amend --no-edit",
            "python a.py",
            "python -V",
            "echo 1 | python",
            "python <a.py",
            "cat <<END\nvim\nEND",
            "sqlite3 app.db .tables",
            "ssh box uptime",
            "env",
            "echo 'unclosed",
        ] {
            assert_eq!(Interactive::of(line), None, "{line}");
        }
    }

    #[test]
    fn a_second_mark_gives_any_command_the_terminal() {
        let expected = Interactive { line: "./menu".to_owned(), is_forced: true };
        assert_eq!(Interactive::of("! ./menu"), Some(expected));
    }
}
