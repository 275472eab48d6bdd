//! Keeping the last copy of a file, and no other copy.

use belay::history::journal::Choices;

use super::fixture::Fixture;

/// The files that a rewind leaves, after the agent has run `commands` and then the user a script.
fn left_after(it: &Fixture, commands: &[&str], users: &str) -> Vec<String> {
    it.next_tick();
    let start = it.mark();
    commands.iter().for_each(|command| _ = it.command(command));
    it.user(users);
    let left = it.rewind(start).left;
    left.iter().map(|left| it.name(&left.path)).collect()
}

#[test]
fn a_file_tools_copy_stays_once_its_original_is_gone() {
    let it = Fixture::new("echo mine > notes");
    it.journal.warm().unwrap();
    let start = it.mark();
    it.write("draft", "mine\n");
    it.user("mv notes draft");
    assert_eq!(it.left(&it.rewind(start)), ["draft: Unconfirmed(LastCopy)"]);
    assert_eq!(it.read("draft"), "mine\n");
}

#[test]
fn a_copy_stays_once_its_original_is_replaced_and_goes_if_that_is_only_edited() {
    let last_copy = ["draft: Unconfirmed(LastCopy)"];
    for (users, left) in [
        ("mv notes draft; ln -s draft notes", &last_copy[..]),
        ("mv notes draft; mkdir notes", &last_copy),
        ("mv notes draft; echo 1 > notes", &last_copy),
        ("sed -i s/2/two/ notes", &[]),
    ] {
        for by_tool in [false, true] {
            let it = Fixture::new("seq 4 > notes");
            it.journal.warm().unwrap();
            let start = it.mark();
            _ = if by_tool {
                it.write("draft", "1\n2\n3\n4\n")
            } else {
                it.command("cp notes draft")
            };
            it.user(users);
            assert_eq!(it.left(&it.rewind(start)), left, "{users}");
            assert_eq!(it.path("draft").exists(), !left.is_empty(), "{users}");
        }
    }
}

#[test]
fn copies_go_unasked_if_only_the_agent_replaced_their_originals() {
    let it = Fixture::new("seq 4 > a; seq 5 8 > b");
    let (start, before) = (it.mark(), it.tree());
    it.command("cp a a.1; gzip -k b");
    it.command("cp a a.2; cp b a; echo new > b");
    assert_eq!((it.rewind(start).left, it.tree()), (vec![], before));
}

#[test]
fn a_file_from_outside_stays_wherever_a_command_passed_it_on_to() {
    for (commands, users) in [
        (&["mv ../download new; cp new old; rm new"][..], "true"),
        (&["mv ../download new; cp new old"], "mv new old"),
        (&["mv ../download new; cp new old; echo agent > new"], "true"),
        (&["cp ../download new; cp new old; rm new", "rm ../download"], "true"),
        (&["cp ../spare old; cp ../download old", "rm ../download"], "true"),
    ] {
        let it = Fixture::new("echo only copy > ../download; echo spare > ../spare; echo 1 > old");
        let start = it.mark();
        commands.iter().for_each(|command| _ = it.command(command));
        it.user(users);
        let left = it.left(&it.rewind(start));
        assert!(left.contains(&"old: Unconfirmed(LastCopy)".into()), "{commands:?}: {left:?}");
        assert_eq!(it.read("old"), "only copy\n");
    }
}

#[test]
fn a_file_that_tools_delete_and_write_elsewhere_goes_back_unasked() {
    let it = Fixture::new("echo mine > notes");
    it.journal.warm().unwrap();
    let (start, before) = (it.mark(), it.tree());
    it.tool(&["notes"], "rm notes");
    it.write("draft", "mine\n");
    assert_eq!((it.rewind(start).left, it.tree()), (vec![], before));
}

#[test]
fn a_file_that_only_equals_another_of_the_agents_is_no_copy() {
    let it = Fixture::new("");
    it.write("one", "{}\n");
    it.journal.warm().unwrap();
    let start = it.mark();
    it.write("two", "{}\n");
    it.user("rm one");
    assert_eq!(it.changes(&it.rewind(start).restored), ["D two"]);
}

#[test]
fn whatever_was_made_from_a_file_stays_once_that_is_replaced() {
    for (commands, users, kept) in [
        (&["cp ../conf copy && echo new > ../conf"][..], "true", "copy"),
        (&["cp ../conf copy && ln -sf $PWD/copy ../conf"], "true", "copy"),
        (&["cp ../conf copy; rm ../conf"], "echo another > ../conf", "copy"),
        (&["cp -r ../dir copy", "echo new > ../dir/a"], "true", "copy/a"),
        (&["cp notes copy && echo title >> copy"], "echo new > notes", "copy"),
        (&["gzip -k notes"], "echo new > notes", "notes.gz"),
        (&["tar xf ../old.tar", "rm ../old.tar"], "true", "a"),
        (&["tar xf ../old.tar && rm ../old.tar"], "true", "a"),
        (&["mv ../conf t && tail -n 8 t > notes && rm t"], "true", "notes"),
    ] {
        let it = Fixture::new(
            "seq 9 > notes; seq 11 19 > ../conf; mkdir ../dir; seq 21 29 > ../dir/a
             tar cf ../old.tar -C ../dir a",
        );
        assert_eq!(left_after(&it, commands, users), [kept], "{commands:?}");
    }
}

/// A project with the same two files in a folder of its own and in one beside it.
fn with_folders() -> Fixture {
    Fixture::new(
        "mkdir -p dir/sub; seq 9 > dir/sub/a; seq 11 19 > dir/b; cp -r dir ..; echo 1 > other",
    )
}

#[test]
fn an_archive_stays_once_any_file_in_it_is_gone_or_changed() {
    for command in [
        "tar czf out DIR",
        "tar -cf out DIR/sub/a DIR/b",
        "tar -cfout -C DIR .",
        "tar --create --file=out --directory DIR sub",
        "tar c DIR 2> /dev/null | gzip > out",
        "tar cf part DIR && mv part out",
        "tar cf ou DIR && gzip ou && mv ou.gz out",
        "cat DIR/sub/a DIR/b > out",
    ] {
        for folder in ["dir", "../dir"] {
            for (users, left) in [
                ("rm DIR/sub/a", &["out"][..]),
                ("rm -r DIR/sub", &["out"]),
                ("echo new > DIR/sub/a; echo 1 > DIR/c", &["out"]),
                ("echo 1 > DIR/c; rm other", &[]),
            ] {
                let [command, users] = [command, users].map(|it| it.replace("DIR", folder));
                assert_eq!(
                    left_after(&with_folders(), &[&command], &users),
                    left,
                    "{command}; {users}"
                );
            }
        }
    }
}

#[test]
fn an_archive_that_replaces_another_or_packs_a_list_stays_too() {
    for command in ["tar cf other dir", "find dir -type f | tar cf other -T -", "tar cf other ."] {
        assert_eq!(left_after(&with_folders(), &[command], "rm dir/b"), ["other"], "{command}");
    }
}

#[test]
fn of_two_archives_only_the_one_with_the_lost_file_stays() {
    let command = "tar cf one dir; gzip one; tar cf two other";
    assert_eq!(left_after(&with_folders(), &[command], "rm dir/b"), ["one.gz"]);
}

#[test]
fn an_archive_goes_if_the_rewind_or_git_brings_its_files_back() {
    for commands in [&["tar cf out dir; rm -r dir"][..], &["tar cf out .", "echo new > dir/b"]] {
        let it = with_folders();
        let before = it.tree();
        assert_eq!((left_after(&it, commands, "true"), it.tree()), (vec![], before));
    }
    let it = Fixture::committed("mkdir dir; seq 9 > dir/a; seq 11 19 > dir/b");
    assert_eq!(left_after(&it, &["tar cf out dir"], "rm dir/a"), [""; 0]);
}

#[test]
fn an_archive_stays_if_its_own_command_removed_a_file_outside() {
    assert_eq!(left_after(&with_folders(), &["tar cf out ../dir; rm ../dir/b"], "true"), ["out"]);
}

#[test]
fn an_archive_is_not_taken_for_a_renamed_member() {
    let it = Fixture::new("seq 99 > long; echo short > short");
    assert_eq!(left_after(&it, &["cat long short > out; rm long"], "rm short"), ["out"]);
}

#[test]
fn an_archive_stays_if_the_user_unticks_a_file_in_it() {
    for (command, archive) in [("tar cf out dir", "out"), ("gzip -k dir/b", "dir/b.gz")] {
        let it = with_folders();
        let start = it.mark();
        it.command(command);
        it.command("rm dir/b");
        let choices = Choices { skip: [it.path("dir/b")].into(), ..Choices::default() };
        let left = it.left(&it.apply(&it.plan(start), &choices));
        assert!(left.contains(&format!("{archive}: Unconfirmed(LastCopy)")), "{left:?}");
    }
}

#[test]
fn a_copy_that_is_too_large_to_compare_stays_once_its_original_changes() {
    for (users, left) in [("echo new > video", &["copy"][..]), ("touch video", &[])] {
        let it = Fixture::new("truncate -s 21M video");
        assert_eq!(left_after(&it, &["cp video copy"], users), left);
    }
}

#[test]
fn a_file_that_is_the_last_copy_of_nothing_goes_unasked() {
    for (command, users, left) in [
        ("cp version copy", "echo 2 > version", &[][..]),
        ("cp a copy; cp b other", "true", &[]),
        ("cp a copy", "echo new > b", &[]),
        ("cp b copy", "echo new > a", &[]),
        ("cp ../log copy", "echo more >> ../log", &[]),
        ("cat ../log a; echo 1 > new; sed -i s/1/2/ version", "echo new | tee a > ../log", &[]),
        ("echo own > ../log; cp ../log copy; rm ../log", "true", &[]),
        ("gzip -c ../log > log.gz", "true", &[]),
        ("mv ../log .; seq 5 8 > own", "true", &["log"]),
    ] {
        let it = Fixture::committed("echo 1 > version; seq 4 > ../log");
        it.user("seq 11 19 | tee a > b");
        assert_eq!(left_after(&it, &[command], users), left, "{command}");
    }
}

#[test]
fn a_file_that_was_moved_and_then_edited_stays_if_it_cannot_go_back() {
    let it = Fixture::new("mkdir d; seq 6 > d/mine; echo other > a");
    let commands = ["mv d/mine a; echo 7 >> a; rmdir d", "sed -i 3,7s/^/agent/ a"];
    assert_eq!(left_after(&it, &commands, "echo file > d"), ["a", "d", "d/mine"]);
    assert!(it.read("a").starts_with("1\n2\n"));
}
