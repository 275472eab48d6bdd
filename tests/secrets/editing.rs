//! A redaction is never written back over the real value.

use super::{github_token, private_key};
use crate::support::call::{edit, read, run, write};
use crate::support::{Driver, Scratch, Turn, assert_has};

fn config(token: &str, debug: bool) -> String {
    format!("TOKEN = \"{token}\"\nDEBUG = {debug}\n")
}

fn play(scratch: &Scratch, turns: Vec<Turn>) -> Driver {
    let turns = [read("config.py")].into_iter().chain(turns).chain([Turn::text("ok")]);
    let mut driver = Driver::yolo(scratch, turns.collect());
    driver.prompt("go").finish();
    driver
}

#[test]
fn a_line_that_is_left_as_it_was_seen_keeps_its_secret() {
    let rewritten = write("config.py", &config("[redacted]", true));
    let edited = edit("config.py", &config("[redacted]", false), &config("[redacted]", true));
    for (turn, ending) in [(rewritten.clone(), "\n"), (rewritten, "\r\n"), (edited, "\n")] {
        let scratch =
            Scratch::new().with("config.py", config(&github_token(), false).replace('\n', ending));
        play(&scratch, vec![turn]);
        assert_eq!(scratch.read("config.py"), config(&github_token(), true).replace('\n', ending));
    }

    let key = private_key("\n");
    let scratch = Scratch::new().with("config.py", format!("{key}\n"));
    let seen = belay::secrets::Redactor::default().redact(key.clone());
    play(&scratch, vec![write("config.py", &format!("# A key\n{seen}\n"))]);
    assert_eq!(scratch.read("config.py"), format!("# A key\n{key}\n"));
}

#[test]
fn the_marker_is_refused_in_a_secrets_place_however_it_would_get_there() {
    let scratch = Scratch::new().with("config.py", config(&github_token(), false));
    let turns = vec![
        write("config.py", "SETTINGS = {'auth': '[redacted]'}\n"),
        edit("config.py", "TOKEN = \"[redacted]\"", "TOKEN: str = \"[redacted]\""),
        write("moved.py", &config("[redacted]", false)),
        run("printf '[redacted]' > config.py"),
        run("git config token '[redacted]'"),
    ];
    let driver = play(&scratch, turns);
    driver.results()[1..]
        .iter()
        .for_each(|result| assert_has(&result.output, "stands for a secret"));
    assert_eq!(scratch.read("config.py"), config(&github_token(), false));
    assert!(!scratch.has("moved.py"));
}

#[test]
fn a_secret_can_be_taken_out_and_the_word_can_be_used() {
    let scratch = Scratch::new().with("config.py", config(&github_token(), false));
    let turns = vec![
        write("log.py", "MASK = '[redacted]'\n"),
        edit("config.py", "\"[redacted]\"", "environ['TOKEN']"),
    ];
    play(&scratch, turns);
    assert_eq!(scratch.read("log.py"), "MASK = '[redacted]'\n");
    assert_eq!(scratch.read("config.py"), "TOKEN = environ['TOKEN']\nDEBUG = false\n");
}
