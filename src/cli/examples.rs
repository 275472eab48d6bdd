//! Adding examples to the help of every command.

use clap::Command;

/// One example on each line. A command's help shows the lines that start with the command's name.
const EXAMPLES: &str = include_str!("../../assets/examples.txt");
const MAX_SHOWN: usize = 3;

/// Adds examples to the help of `command` and its subcommands. `path` is the command as it is
/// typed, such as "belay mcp add".
pub fn with_examples(command: Command, path: &str) -> Command {
    let is_own = |line: &&str| {
        line.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    let shown: String =
        EXAMPLES.lines().filter(is_own).take(MAX_SHOWN).map(|line| format!("\n  {line}")).collect();
    command.after_help(format!("Examples:{shown}")).mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        with_examples(inner, &path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::args::Args;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        let mut pending = vec![Args::definition()];
        while let Some(command) = pending.pop() {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("belay"), "`{}` has no example", command.get_name());
            pending.extend(command.get_subcommands().cloned());
        }
        for example in EXAMPLES.lines() {
            let words = shlex::split(example.split(['>', '<']).next().unwrap()).unwrap();
            Args::definition()
                .try_get_matches_from(words)
                .unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}
