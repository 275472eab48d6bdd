//! Matching commands against allow rules, deny rules and the default rules.

use super::analysis::{Call, CommandAnalysis};
use super::folders::Folders;
use super::simple_command::{Chain, Part};
use super::syntax::{among, base_name};
use crate::config::{Rule, is_interpreter};
use crate::process::PROGRAMS;
use crate::project::Project;

/// Commands that can neither write nor print a file, as people read them. They hold only inside
/// the project.
pub const DEFAULT_RULES: [&str; 6] =
    ["ls", "pwd", "cd", "head (on a pipe)", "tail (on a pipe)", "wc (on a pipe)"];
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
    let mut folders = Folders::new(project);
    let covered = |part: Part| {
        let cover = next_cover(&part, &mut folders, allow);
        (part.words, cover)
    };
    Some(parts.into_iter().map(covered).collect())
}

/// What covers the next part of a chain. `folders` moves on to that part.
fn next_cover<'a>(part: &Part, folders: &mut Folders, allow: &'a [Rule]) -> Option<Cover<'a>> {
    folders.go_on_to(part);
    if is_default(part) && folders.stay_inside(&part.words) {
        return Some(Cover::Default);
    }
    allow.iter().find(|rule| allows(rule, part, folders)).map(Cover::Rule)
}

/// A rule that the user wrote covers any arguments. One that was saved covers those of
/// `cargo test`, but after `git clean -n` it covers only `git clean -n`.
fn allows(rule: &Rule, part: &Part, folders: &Folders) -> bool {
    let is_saved = rule.source == Rule::SAVED;
    if is_saved && !takes_arguments(rule.words()) {
        return exact_words(part, folders).is_some_and(|words| words == rule.words());
    }
    let Some(rest) = part.words.strip_prefix(rule.words()) else { return false };
    match is_saved {
        true => rest.iter().all(|word| !PROGRAMS.is_unsafe_option(word) && folders.hold(word)),
        false => {
            base_name(&part.words[0]) != "find"
                || !rest.iter().any(|word| among(word, super::reading::FIND_ACTIONS))
        }
    }
}

/// The words of the saved rule that covers just this part.
///
/// The same words do something else in another folder, so after `cd web` they are
/// `env -C web npm ci`. With another input they do too, so there are none after a pipe.
fn exact_words(part: &Part, folders: &Folders) -> Option<Vec<String>> {
    let arguments = Vec::from_iter(part.words[1..].iter().map(String::as_str));
    if PROGRAMS.filters.contains(base_name(&part.words[0]), &arguments) {
        return Some(part.words.clone());
    }
    let folder = folders.certain().filter(|_| !part.piped)?;
    let start = if folder == "." { &[][..] } else { &["env".to_owned(), "-C".to_owned(), folder] };
    Some([start, &part.words].concat())
}

/// The lengths of the starts of `words` after which a saved rule covers further arguments.
fn safe_starts(words: &[String]) -> Vec<usize> {
    let arguments = Vec::from_iter(words[1..].iter().map(String::as_str));
    PROGRAMS.safe_with_arguments.lengths(base_name(&words[0]), &arguments).collect()
}

fn takes_arguments(words: &[String]) -> bool {
    safe_starts(words).contains(&words.len())
}

/// A rule that a review would save, as the user is shown it: `cargo test …`, or `rm -r dist`.
pub fn describe_rule(rule: &Rule) -> String {
    format!("{rule}{}", if takes_arguments(rule.words()) { " …" } else { "" })
}

fn is_default(Part { words, piped, .. }: &Part) -> bool {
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

/// The narrowest rules that would let the command run unasked. Empty if none can.
pub fn suggest(line: &str, allow: &[Rule], project: &Project) -> Vec<Rule> {
    let (mut rules, mut folders) = (allow.to_vec(), Folders::new(project));
    for part in Chain::read(line).map(|chain| chain.parts).unwrap_or_default() {
        if next_cover(&part, &mut folders, &rules).is_some() {
            continue;
        }
        // A `cd` is uncovered if it leaves the project, and must not carry rules with it. An
        // interpreter alone runs whatever it is given.
        let words = &part.words;
        if words[0] == "cd" || matches!(&words[..], [program] if is_interpreter(program)) {
            return Vec::new();
        }
        let start = safe_starts(words).into_iter().max().map(|length| words[..length].to_vec());
        let mut candidates =
            start.into_iter().chain(exact_words(&part, &folders)).filter_map(|it| Rule::saved(&it));
        match candidates
            .find(|it| it.to_string().parse::<Rule>().is_ok() && allows(it, &part, &folders))
        {
            Some(rule) => rules.push(rule),
            None => return Vec::new(),
        }
    }
    rules.split_off(allow.len())
}

/// The first rule that denies one of the calls.
pub fn denial<'a>(analysis: &CommandAnalysis, deny: &'a [Rule]) -> Option<&'a Rule> {
    let denies = |rule: &Rule, call: &Call| {
        call.program().eq_ignore_ascii_case(base_name(&rule.words()[0])) && has_rest(rule, call)
    };
    deny.iter().find(|rule| analysis.calls.iter().any(|call| denies(rule, call)))
}

/// The first rule that may deny a call whose program or subcommand is known only once it runs.
pub fn possible_denial<'a>(analysis: &CommandAnalysis, deny: &'a [Rule]) -> Option<&'a Rule> {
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
    deny.iter().find(|rule| analysis.calls.iter().any(|call| may_deny(rule, call)))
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
