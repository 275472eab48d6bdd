//! Recognising commands that can only read, such as `cat a | head`.
//!
//! Some external agents have no tool for reading files, and run such commands instead.

use std::path::Path;

use super::simple_command::{Chain, Part};
use crate::project::{PathError, Project, is_sensitive_name};
use crate::util::text::among;

/// The options with which `find` writes, deletes or runs a program. An allow rule covers one of
/// these options only if the rule spells it out.
pub const FIND_ACTIONS: &str = "-exec -execdir -ok -okdir -delete -fls -fprint -fprint0 -fprintf";
/// The safe short options of ripgrep. Some of the other options run a program, follow links, or
/// search hidden files such as `.env`.
const RG_LETTERS: &str = "ABCFHNScehilmnosvwx0123456789";
const RG_LONG: &str = "-- --count --files --files-with-matches --fixed-strings --ignore-case --line-number \
    --max-count --no-heading --smart-case";

/// Whether `line` is a plain chain of calls that stay in the project, and can neither write nor
/// run another program.
pub fn only_reads(line: &str, folder: &Path, project: &Project) -> bool {
    let stays = |part: &Part| {
        let leaves =
            |word| matches!(project.resolve(folder.join(word)), Err(PathError::Outside(_)));
        !part.words.iter().any(leaves)
    };
    Chain::read(line)
        .is_some_and(|chain| chain.parts.iter().all(|part| is_reader(part) && stays(part)))
}

fn is_reader(Part { words, piped, .. }: &Part) -> bool {
    let mut arguments = words[1..].iter().map(String::as_str);
    let has_letter = |word: &str, letters: &[char]| {
        word.starts_with('-') && !word.starts_with("--") && word.contains(letters)
    };
    match words[0].as_str() {
        "cd" => matches!(&words[1..], [folder] if !folder.starts_with('-')),
        "cat" | "head" | "ls" | "nl" | "pwd" | "stat" | "tail" | "wc" => true,
        "find" => !arguments.any(|word| among(word, FIND_ACTIONS)),
        "rg" => words.windows(2).all(|pair| is_plain_search(&pair[0], &pair[1])),
        "grep" => {
            *piped
                && !arguments
                    .any(|word| word.starts_with("--") || has_letter(word, &['r', 'R', 'd']))
        }
        // Only `sed -n 10,20p FILE`.
        "sed" => {
            let is_range =
                |range: &str| range.chars().all(|c| c.is_ascii_digit() || ",$".contains(c));
            arguments.next() == Some("-n")
                && arguments
                    .next()
                    .and_then(|script| script.strip_suffix('p'))
                    .is_some_and(is_range)
                && arguments.all(|word| !word.starts_with('-'))
        }
        _ => false,
    }
}

/// Whether the argument `word`, which follows `previous`, leaves ripgrep searching only files that
/// it searches by default.
fn is_plain_search(previous: &str, word: &str) -> bool {
    if among(previous, "-g --glob") {
        // A glob overrides ripgrep's rule to skip hidden files, so only an exclusion or a harmless
        // `*.ext` is safe.
        let ending = word.strip_prefix("*.").filter(|it| it.chars().all(char::is_alphanumeric));
        return word.starts_with('!')
            || (ending.is_some_and(|it| !it.is_empty()) && !is_sensitive_name(word.as_ref()));
    }
    let Some(letters) = word.strip_prefix('-') else { return true };
    among(word, "-g --glob")
        || among(word, RG_LONG)
        || letters.chars().all(|c| RG_LETTERS.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_readers_from_their_forms_that_can_do_more() {
        let project = Project::discover(".".as_ref(), &[], &[]).unwrap();
        for line in [
            "nl -ba a | sed -n '1,20p'",
            "cd src && rg -n 'a|b' -g '*.rs'",
            "find . -name a | grep -i b",
        ] {
            assert!(only_reads(line, project.cwd(), &project), "{line}");
        }
        let others = "cat a >b;cat $(touch a);./cat a;sed -i 1p a;sed -n 1p a -i;sed -n 'w p' a;\
                      find . -delete;rg --pre=sh a;rg -nu a;grep -r a .;ls | grep -r a .;ls && touch a;\
                      rg -g '*' a;rg -g '*.env' a;rg -L a;rg -tsh a;cat /etc/hosts;cd && ls";
        others
            .split(';')
            .for_each(|line| assert!(!only_reads(line, project.cwd(), &project), "{line}"));
    }
}
