//! `!` commands in the shells that users have beside bash.

use crate::frontend::handover::aliases_and_functions_work;

#[test]
#[ignore = "needs zsh"]
fn a_command_runs_as_in_zsh() {
    let start = "echo noise; cd /; alias greet='echo hello'; twice() { echo $1$1; }";
    aliases_and_functions_work("zsh", ".zshrc", start);
}

#[test]
#[ignore = "needs fish"]
fn a_command_runs_as_in_fish() {
    let start = "if status is-interactive; echo noise; cd /; alias greet='echo hello'
        function twice; echo $argv$argv; end; end";
    aliases_and_functions_work("fish", ".config/fish/config.fish", start);
}
