//! Eight instances on one new home, all at once.

use crate::support::call::{run, write};
use crate::support::{Scratch, Server, Turn};

#[test]
fn in_one_project_each_keeps_its_own_conversation_and_its_own_changes() {
    let scratch = Scratch::new().committed();
    let work = |number: usize| {
        let turns = vec![
            write(&format!("{number}.a"), "a"),
            run(&format!("touch {number}.b")),
            Turn::text("Done."),
        ];
        let run =
            scratch.run_on(&Server::start(turns), &["agent", "Go", "--yes", "--json"]).exits(0);
        run.events("file_change")
            .iter()
            .map(|it| it["path"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let instances = Vec::from_iter((0..8).map(|number| scope.spawn(move || work(number))));
        for (number, instance) in instances.into_iter().enumerate() {
            assert_eq!(instance.join().unwrap(), [format!("{number}.a"), format!("{number}.b")]);
        }
    });
    assert_eq!(scratch.run(&["conversations", "list"]).exits(0).stdout.lines().count(), 8);
    for left in (0..8).rev() {
        scratch.run(&["rewind", "--yes"]).exits(0);
        assert_eq!(scratch.git(&["status", "--porcelain"]).lines().count(), 2 * left);
    }
}
