//! Commands that can only read, for an agent that has no other way of reading.

use super::plain::{Chain, Part};
use super::syntax::among;

const FIND_ACTIONS: &str = "-exec -execdir -ok -okdir -delete -fls -fprint -fprint0 -fprintf";
/// These run a program, or look into hidden files such as `.env`.
const RG_LONG: [&str; 5] =
    ["--pre", "--hostname-bin", "--search-zip", "--hidden", "--unrestricted"];

/// Whether `line` is a plain chain of calls that can neither write nor run another program.
pub fn only_reads(line: &str) -> bool {
    Chain::read(line).is_some_and(|chain| chain.parts.iter().all(is_reader))
}

fn is_reader(Part { words, piped }: &Part) -> bool {
    let mut arguments = words[1..].iter().map(String::as_str);
    let has_letter = |word: &str, letters: &[char]| {
        word.starts_with('-') && !word.starts_with("--") && word.contains(letters)
    };
    match words[0].as_str() {
        "cat" | "cd" | "head" | "ls" | "nl" | "pwd" | "stat" | "tail" | "wc" => true,
        "find" => !arguments.any(|word| among(word, FIND_ACTIONS)),
        "rg" => !arguments.any(|word| {
            has_letter(word, &['z', 'u', '.']) || RG_LONG.iter().any(|long| word.starts_with(long))
        }),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_readers_from_their_forms_that_can_do_more() {
        for line in [
            "nl -ba a | sed -n '1,20p'",
            "cd src && rg -n 'a|b' -g '*.rs'",
            "find . -name a | grep -i b",
        ] {
            assert!(only_reads(line), "{line}");
        }
        let others = "cat a >b;cat $(touch a);./cat a;sed -i 1p a;sed -n 1p a -i;sed -n 'w p' a;\
                      find . -delete;rg --pre=sh a;rg -nu a;grep -r a .;ls | grep -r a .;ls && touch a";
        others.split(';').for_each(|line| assert!(!only_reads(line), "{line}"));
    }
}
