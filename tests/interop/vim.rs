//! The cases of the vim keymap, played in a real vim.

use crate::support::{Run, Scratch, vim};

#[test]
#[ignore = "needs vim"]
fn vim_does_what_the_keymap_is_tested_for() {
    let cases = vim::cases();
    let inputs = Vec::from_iter(cases.iter().map(|[text, keys, _]| [text, keys]));
    let scratch = Scratch::new()
        .with("cases.json", serde_json::to_string(&inputs).unwrap())
        .with("play.vim", include_str!("vim.vim"));
    Run::of(
        scratch.command("vim").args(["-u", "NONE", "-i", "NONE", "-n", "-es", "-S", "play.vim"]),
    );
    let results: Vec<String> = serde_json::from_str(&scratch.read("results.json")).unwrap();
    assert_eq!(results.len(), cases.len());
    for ([text, keys, expected], result) in cases.iter().zip(&results) {
        assert_eq!(result, expected, "{keys:?} on {text:?}");
    }
}
