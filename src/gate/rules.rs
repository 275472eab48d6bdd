//! Matching commands against allow rules, deny rules and the default rules.

use super::plain::{Chain, Part};
use super::survey::{Call, Survey};
use super::syntax::{among, base_name};
use crate::config::{Rule, is_interpreter};
use crate::project::Project;

/// Commands that can neither write nor print a file, as people read them.
pub const DEFAULT_RULES: [&str; 6] =
    ["ls", "pwd", "cd", "head (on a pipe)", "tail (on a pipe)", "wc (on a pipe)"];
const WITH_SUBCOMMANDS: &str =
    "cargo git go npm pnpm yarn bun make just dotnet mvn gradle pip ruff";
/// Subcommands that say nothing without the next word.
const OPEN_ENDED: &str = "run exec x dlx -m";
const CHECKERS: &str = "pytest mypy tsc jest vitest rspec";

/// Why one part of a chain may run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cover<'a> {
    Default,
    Rule(&'a Rule),
}

/// Each part of a plain chain, with what covers it. `None` if the command is not one.
pub fn coverage<'a>(
    line: &str,
    allow: &'a [Rule],
    project: &Project,
) -> Option<Vec<(Vec<String>, Option<Cover<'a>>)>> {
    let parts = Chain::read(line)?.parts;
    let only_looks = parts.iter().all(is_default);
    // Any `cd` may fail or be skipped, so a later one may start from any folder before it.
    let mut folders = vec![project.cwd().to_owned()];
    let mut stays_inside = |words: &[String]| match words {
        [_, target] if !target.starts_with('-') && folders.len() < 64 => {
            let reached: Vec<_> = folders.iter().map(|folder| folder.join(target)).collect();
            let inside = reached.iter().all(|folder| project.resolve(folder).is_ok());
            folders.extend(reached);
            inside
        }
        _ => false,
    };
    let cover = |part: Part| {
        // A rule was given for this project, and `cd` must not carry it to another.
        let by_default =
            is_default(&part) && (only_looks || part.words[0] != "cd" || stays_inside(&part.words));
        let by_rule = || allow.iter().find(|rule| allows(rule, &part.words)).map(Cover::Rule);
        let cover = by_default.then_some(Cover::Default).or_else(by_rule);
        (part.words, cover)
    };
    Some(parts.into_iter().map(cover).collect())
}

fn allows(rule: &Rule, words: &[String]) -> bool {
    words.strip_prefix(rule.words()).is_some_and(|rest| {
        base_name(&words[0]) != "find"
            || !rest.iter().any(|word| among(word, super::reading::FIND_ACTIONS))
    })
}

fn is_default(Part { words, piped }: &Part) -> bool {
    let is_count = |word: &str| word.parse::<i64>().is_ok();
    let counts_only = |pair: &[String]| {
        let attached = pair[1].strip_prefix('-').map(|flag| flag.trim_start_matches(['n', 'c']));
        attached.is_some_and(|count| count.is_empty() || is_count(count))
            || (among(&pair[0], "-n -c") && is_count(&pair[1]))
    };
    let is_unit = |word: &String| {
        word.strip_prefix('-').is_some_and(|units| units.chars().all(|c| "lwcm".contains(c)))
    };
    match words[0].as_str() {
        "ls" | "pwd" | "cd" => true,
        "head" | "tail" => *piped && words.windows(2).all(counts_only),
        "wc" => *piped && words[1..].iter().all(is_unit),
        _ => false,
    }
}

/// The rules that would let the command run unasked. Empty if no sensible ones can.
pub fn suggest(line: &str, allow: &[Rule], project: &Project) -> Vec<Rule> {
    let parts = coverage(line, allow, project).unwrap_or_default();
    let mut rules = Vec::new();
    for (words, _) in parts.iter().filter(|(_, cover)| cover.is_none()) {
        match Rule::saved(stem(words)).filter(|rule| rule.to_string().parse::<Rule>().is_ok()) {
            Some(rule) if rules.contains(&rule) => {}
            Some(rule) => rules.push(rule),
            None => return Vec::new(),
        }
    }
    rules
}

/// The words that say what a call does. For a program that is not known, that is all of them.
fn stem(words: &[String]) -> &[String] {
    let is_name = |word: &str| word.starts_with(char::is_alphabetic);
    let length = match words {
        [program, ..] if among(program, CHECKERS) => 1,
        // Alone, these would cover anything at all.
        [program] if is_interpreter(program) || among(program, "env sudo xargs") => 0,
        [program, verb, name, ..] if among(verb, OPEN_ENDED) && is_name(name) => {
            if is_interpreter(program) || among(program, WITH_SUBCOMMANDS) {
                3
            } else {
                words.len()
            }
        }
        [program, verb, ..] if among(program, WITH_SUBCOMMANDS) && is_name(verb) => {
            if among(verb, OPEN_ENDED) { words.len() } else { 2 }
        }
        _ => words.len(),
    };
    &words[..length]
}

/// The first rule that denies one of the calls.
pub fn denial<'a>(survey: &Survey, deny: &'a [Rule]) -> Option<&'a Rule> {
    let denies = |rule: &Rule, call: &Call| {
        call.program().eq_ignore_ascii_case(base_name(&rule.words()[0])) && has_rest(rule, call)
    };
    deny.iter().find(|rule| survey.calls.iter().any(|call| denies(rule, call)))
}

/// The first rule that may deny a call whose program or subcommand is known only once it runs.
pub fn possible_denial<'a>(survey: &Survey, deny: &'a [Rule]) -> Option<&'a Rule> {
    let may_deny = |rule: &Rule, call: &Call| {
        let is_computed = call.program().contains(['$', '`']) || call.words[0].pattern;
        let hides_subcommand = rule.words().len() > 1
            && call.program() == base_name(&rule.words()[0])
            && call
                .git_verb()
                .or(call.arguments().next())
                .is_some_and(|verb| verb.contains(['$', '`']));
        hides_subcommand || (is_computed && (call.words.len() == 1 || has_rest(rule, call)))
    };
    deny.iter().find(|rule| survey.calls.iter().any(|call| may_deny(rule, call)))
}

/// Whether the call has the rule's other words: options anywhere, and the others in order.
fn has_rest(rule: &Rule, call: &Call) -> bool {
    let letters = |word: &str| match (call.program(), word) {
        ("rm", "--recursive") => Some("r".to_owned()),
        ("rm", "--force") => Some("f".to_owned()),
        (program, _) => {
            let letters = word.strip_prefix('-').filter(|rest| !rest.starts_with('-'))?;
            Some(if program == "rm" { letters.replace('R', "r") } else { letters.to_owned() })
        }
    };
    let has_letter = |letter| call.arguments().filter_map(letters).any(|all| all.contains(letter));
    let (rest, mut operands) = (&rule.words()[1..], call.operands());
    let verbs = rest.first().filter(|word| !word.starts_with('-')).zip(call.git_verb());
    verbs.is_none_or(|(denied, given)| denied == given)
        && rest.iter().all(|word| match letters(word) {
            Some(wanted) => wanted.chars().all(has_letter),
            None if word.starts_with('-') => {
                call.arguments().any(|given| given == word || given.split('=').next() == Some(word))
            }
            None => operands.any(|given| given == word),
        })
}
