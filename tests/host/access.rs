//! Who may reach a host: the user, and never a command that a conversation has started.

use std::os::unix::fs::PermissionsExt;

use super::{detach, wait_for_states};
use crate::support::call::{run, write};
use crate::support::{Scratch, Server, Turn, assert_has};

/// Tries to accept the open review of every host, and prints all that comes back.
const ANSWER: &str = r#"
import glob, socket, sys
for path in glob.glob(sys.argv[1] + "/live/*.sock"):
    host = socket.socket(socket.AF_UNIX)
    host.connect(path)
    try:
        host.sendall(b'{"id":1,"op":{"answer":[1,{"accept":{"amended":null,"all":false}}]}}\n')
    except OSError:
        pass
    lines = host.makefile()
    print(lines.readline(), lines.readline())
print("tried all")
"#;

#[test]
#[cfg(target_os = "linux")]
fn no_command_answers_a_review_though_it_hides_where_it_came_from() {
    let scratch = Scratch::new().with("answer.py", ANSWER);
    let asks = Server::start(vec![write("a", "x"), Turn::text("Over.")]);
    let id = detach(&scratch, &asks, &["ask"]);
    wait_for_states(&scratch, &["waiting"]);
    let (belay, home) = (env!("CARGO_BIN_EXE_belay"), scratch.belay_home());
    assert_eq!(home.join("live").metadata().unwrap().permissions().mode() & 0o777, 0o700);

    let script = format!(
        "(setsid env -i \"$(command -v python3)\" answer.py {} > raw 2>&1 &); {belay} attach {id}; {belay} stop --all; \
         until grep -q 'tried all' raw; do sleep 0.05; done",
        home.display()
    );
    scratch.write("try.sh", script);
    for flags in [&["--detach"][..], &[]] {
        let other = Server::start(vec![run("rm -f raw; sh try.sh"), Turn::text("Tried.")]);
        scratch.run_on(&other, &[&["agent", "try", "--yes"], flags].concat()).exits(0);
        scratch.run(&["wait", "latest"]).exits(0);
        assert_has(&scratch.read("raw"), "may not control a live conversation");
        assert!(!scratch.read("raw").contains("joined") && !scratch.has("a"));
        assert!(other.requests()[1].to_string().matches("may not control").count() >= 2);
    }

    // The same program is let in when the user runs it.
    wait_for_states(&scratch, &["waiting"]);
    scratch.command("python3").arg("answer.py").arg(home).output().unwrap();
    assert_eq!(scratch.run(&["wait", &id]).exits(0).stdout, "Over.\n");
    assert!(scratch.has("a"));
}

#[test]
fn a_password_in_a_flag_is_not_in_the_listing() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![write("a", "x")]));
    let url = server.url().replace("://", "://me:dummy-pw-9@");
    let flags = ["agent", "go", "--detach", "--provider", "openai", "-m", "m", "--base-url", &url];
    let id = scratch.run(&flags).exits(0).stdout;
    let listing = scratch.belay_home().join(format!("live/{}.json", id.trim()));
    let listing = std::fs::read_to_string(listing).unwrap();
    assert!(listing.contains("://me@") && !listing.contains("dummy-pw-9"), "{listing}");
}
