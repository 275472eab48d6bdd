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

#[test]
fn the_rest_of_a_line_with_a_secret_can_be_edited() {
    let url = |port, host| format!("URL = 'pg://app:s3cr3t-pw@{host}:{port}/red'\n");
    let scratch = Scratch::new().with("config.py", url(5432, "a"));
    let turns = vec![
        edit("config.py", "5432", "5433"),
        edit("config.py", "URL = 'pg://app:[redacted]@a", "URL = 'pg://app:[redacted]@b"),
        edit("config.py", "red", "blue"),
    ];
    play(&scratch, turns);
    assert_eq!(scratch.read("config.py"), url(5433, "b").replace("red", "blue"));
}

#[test]
fn a_secret_stays_hidden_when_an_edit_removes_what_gave_it_away() {
    let scratch = Scratch::new().with("config.py", "URL = 'pg://app:s3cr3t-pw@db'\n");
    let driver = play(&scratch, vec![edit("config.py", "pg://app:", ""), read("config.py")]);
    assert_eq!(scratch.read("config.py"), "URL = 's3cr3t-pw@db'\n");
    assert_has(&driver.results()[2].output, "URL = '[redacted]@db'");
}

#[test]
fn secrets_that_look_alike_never_change_places() {
    let entry = |token: &str, name| format!("- token: {token}\n  env: a\n  name: {name}\n");
    let (prod, dev) = (github_token(), github_token().replace("ghp_", "gho_"));
    let both = entry(&prod, "prod") + &entry(&dev, "dev");
    let [seen_prod, seen_dev] = ["prod", "dev"].map(|name| entry("[redacted]", name));
    for (turn, expected) in [
        (edit("config.py", &seen_prod, ""), entry(&dev, "dev")),
        (write("config.py", &format!("# a\n{seen_prod}{seen_dev}")), format!("# a\n{both}")),
        (write("config.py", &seen_dev), both.clone()),
        (write("config.py", &format!("{seen_dev}{seen_prod}")), both.clone()),
    ] {
        let scratch = Scratch::new().with("config.py", &both);
        play(&scratch, vec![turn]);
        assert_eq!(scratch.read("config.py"), expected);
    }
}

#[test]
fn a_file_in_which_a_script_wrote_the_marker_over_a_secret_is_put_back() {
    let scratch = Scratch::new().with("config.py", config(&github_token(), false));
    let script = "echo \"GITHUB = '[redacted]'\" > config.py; echo kept > other";
    let driver = play(&scratch, vec![write("fix.sh", script), run("sh fix.sh")]);
    assert_has(
        &driver.results()[2].output,
        "over a secret in config.py, so that file was put back",
    );
    assert_eq!(scratch.read("config.py"), config(&github_token(), false));
    assert_eq!(scratch.read("other"), "kept\n");
}
