//! Flags in the argument of a slash command, which stand before or after a task in plain words.

/// The flags of a line, and the rest of it.
#[derive(Debug, PartialEq)]
pub struct Flagged<'a> {
    /// Each flag with its value, which is empty for a switch.
    flags: Vec<(&'a str, &'a str)>,
    /// The text between them, as it was typed.
    pub task: &'a str,
}

impl<'a> Flagged<'a> {
    /// Reads `line`. Each of `known` is a flag, with a space after it if it takes a value. A value
    /// with spaces is in quotes. A flag in the middle of the task is a word of the task.
    pub fn parse(line: &'a str, known: &[&str]) -> Self {
        let (mut flags, rest) = leading_flags(line, known);
        let starts = rest.match_indices("--").map(|(at, _)| rest.split_at(at));
        let mut trailing = starts.filter(|(task, _)| task.ends_with(char::is_whitespace));
        let found = trailing.find_map(|(task, end)| {
            Some((task, leading_flags(end, known))).filter(|(_, it)| it.1.is_empty())
        });
        let (task, (last, _)) = found.unwrap_or((rest, Default::default()));
        flags.extend(last);
        let task = task.trim();
        Self {
            flags,
            task: quoted(task).filter(|(_, rest)| rest.is_empty()).map_or(task, |(task, _)| task),
        }
    }

    /// Like [`Self::parse`], for a task that may have flags of its own, and whose quotes must stay.
    pub fn leading(line: &'a str, known: &[&str]) -> Self {
        let (flags, task) = leading_flags(line, known);
        Self { flags, task: task.trim() }
    }

    pub fn all(&self, flag: &str) -> Vec<String> {
        self.flags
            .iter()
            .filter(|(name, _)| *name == flag)
            .map(|&(_, value)| value.to_owned())
            .collect()
    }

    pub fn last(&self, flag: &str) -> Option<String> {
        self.all(flag).pop()
    }
}

/// The flags that `text` begins with, and what follows them.
fn leading_flags<'a>(mut text: &'a str, known: &[&str]) -> (Vec<(&'a str, &'a str)>, &'a str) {
    let mut flags = Vec::new();
    loop {
        text = text.trim_start();
        let (name, rest) =
            text.split_at(text.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(text.len()));
        let rest = rest.strip_prefix('=').unwrap_or(rest).trim_start();
        let (value, rest) = match known.iter().find(|flag| flag.trim_end() == name) {
            Some(flag) if !flag.ends_with(' ') => ("", rest),
            Some(_) if !rest.is_empty() => {
                quoted(rest).or(rest.split_once(char::is_whitespace)).unwrap_or((rest, ""))
            }
            _ => return (flags, text),
        };
        flags.push((name, value));
        text = rest;
    }
}

/// What stands in the quotes that `text` begins with, and what follows those.
fn quoted(text: &str) -> Option<(&str, &str)> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.split_once(quote))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_stand_at_either_end_and_the_task_stays_as_typed() {
        let parse = |line| Flagged::parse(line, &["--try ", "--verify ", "--land"]);
        for line in [
            "don't  use --land here --try a --try=b --verify 'make test' --land",
            "--try a --land don't  use --land here --try b --verify \"make test\"",
            "--try a --try b --land --verify='make test' \"don't  use --land here\"",
        ] {
            let parsed = parse(line);
            assert_eq!(
                (parsed.task, parsed.all("--try")),
                ("don't  use --land here", vec!["a".into(), "b".into()]),
                "{line}"
            );
            assert_eq!(
                (parsed.last("--verify").unwrap().as_str(), parsed.all("--land").len()),
                ("make test", 1)
            );
        }
        assert_eq!(parse("'a' and 'b' --try").task, "'a' and 'b' --try");
    }
}
