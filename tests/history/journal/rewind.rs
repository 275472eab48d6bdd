//! Taking back what the agent did, and keeping what the user did.

use std::fs;
use std::os::unix::fs::MetadataExt;

use belay::history::journal::{Choices, Content, Doubt, Goal, Scope, StepKind};
use belay::protocol::ChangeKind;

use super::fixture::{CHAT, Fixture, at, chmod, noise};

fn text(content: &Content) -> &str {
    let Content::File { bytes, .. } = content else { panic!("{content:?} is no file") };
    str::from_utf8(bytes).unwrap()
}

#[test]
fn takes_back_what_a_command_changed_with_or_without_git() {
    for new in [Fixture::new, Fixture::committed] {
        let it = new("echo a > x; echo y > y");
        let (start, before) = (it.mark(), it.tree());
        let recorded = it.command("sed -i.old s/a/b/ x; rm x.old y; echo n > z");
        assert_eq!(it.changes(&recorded.changes), ["M x", "D y", "A z"]);
        let doubts = Vec::from_iter(it.plan(start).files.iter().map(|file| file.doubt));
        assert_eq!(doubts, [Doubt::None; 3], "the command names each");

        let outcome = it.rewind(start);
        assert_eq!(it.changes(&outcome.restored), ["M x", "A y", "D z"]);
        assert_eq!((outcome.left, it.tree()), (vec![], before));
    }
}

#[test]
fn restores_every_kind_of_change_and_redoes_it() {
    let it = Fixture::new(
        "mkdir -p d/deep empty locked; echo 1 > d/deep/a; echo 2 > file; echo 3 > run; echo 4 > old
         ln -s file link; ln -s d to-folder; echo 5 > locked/b",
    );
    fs::write(it.path("image"), noise(1, 5000)).unwrap();
    let (start, before) = (it.mark(), it.tree());
    it.command(
        "rm -r d file link to-folder; echo now > d; mkdir -p file/sub fresh/empty to-folder
         echo 6 > file/sub/c; ln -s nowhere link; chmod 755 run; mv old new; rmdir empty
         echo tail >> image; echo 7 > locked/c; chmod 500 locked",
    );
    let after = it.tree();

    let outcome = it.rewind(start);
    assert_eq!((&outcome.left, it.tree()), (&vec![], before));
    assert_eq!((it.redo(&outcome).left, it.tree()), (vec![], after));
    chmod(&it.path("locked"), 0o700);
}

#[test]
fn the_users_later_edits_survive_also_in_the_same_file() {
    let it = Fixture::new("seq 50 > a; echo b > b");
    let start = it.mark();
    it.write("a", it.read("a").replacen("1\n", "one\n", 1));
    it.user("sed -i.old 's/^50$/fifty/; s/^2$/two/' a; rm a.old; chmod 700 a; echo mine > b");

    assert_eq!(it.changes(&it.rewind(start).restored), ["M a"]);
    assert_eq!(it.read("a"), it.user("echo 1; echo two; seq 3 49; echo fifty"));
    assert_eq!(it.read("b"), "mine\n");
    assert_eq!(it.path("a").metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn an_overlap_waits_for_confirmation_and_redo_returns_the_users_side() {
    let it = Fixture::new("printf 'a\\nb\\nc\\n' > f; echo 1 > g");
    let start = it.mark();
    it.write("f", "agent\nb\nc\n");
    it.write("g", "2\n");
    let tip = it.mark();
    it.user("printf 'user\\nb\\nmine\\n' > f");

    let plan = it.plan(start);
    assert_eq!(Vec::from_iter(plan.files.iter().map(|file| file.overlap)), [true, false]);
    let (now, result) = it.journal.contents(&plan.files[0]).unwrap();
    assert_eq!((text(&now), text(&result)), ("user\nb\nmine\n", "a\nb\nmine\n"));
    assert_eq!(it.left(&it.apply(&plan, &Choices::default())), ["f: Overlap"]);
    assert_eq!((it.read("f"), it.read("g")), ("user\nb\nmine\n".into(), "1\n".into()));

    let confirmed = it.force(&at(start));
    assert_eq!(it.read("f"), "a\nb\nmine\n");
    it.redo(&confirmed);
    assert_eq!(it.read("f"), "user\nb\nmine\n");

    // Going back along the timeline does as redo does.
    it.force(&at(start));
    assert_eq!(it.rewind(tip).left, []);
    assert_eq!((it.read("f"), it.read("g")), ("user\nb\nmine\n".into(), "2\n".into()));
}

#[test]
fn a_save_that_the_agent_deleted_is_reported_though_its_path_looks_rewound() {
    let it = Fixture::new("mkdir c; echo outside > ../q");
    it.next_tick();
    let start = it.mark();
    let (mut step, mut tracker) = (it.lock().begin(it.origin(), Scope::Tree).unwrap(), it.track());
    tracker.read("cp -T ../q c");
    it.user("rmdir c; cp ../q c");
    tracker.set_evidence(&mut step);
    it.next_tick();
    it.user("echo mine >> c");
    step.finish().unwrap();
    it.command("rm c");
    it.user("mkdir c");

    assert_eq!(it.left(&it.rewind(start)), ["c: Overlap"]);
}

#[test]
fn what_the_user_made_of_the_agents_files_is_not_deleted() {
    let it = Fixture::new("echo 1 > edited; echo 1 > deleted");
    let start = it.mark();
    it.command("mkdir new; echo a > new/a; echo b > new/b; echo 2 > edited; rm deleted");
    it.user("echo more >> new/a; echo mine > new/c; rm edited; echo again > deleted");

    let outcome = it.rewind(start);
    assert_eq!(it.changes(&outcome.restored), ["D new/b"]);
    assert_eq!(it.left(&outcome), ["deleted: Overlap", "edited: Overlap", "new/a: Overlap"]);
    assert_eq!(it.user("cat deleted new/*"), "again\na\nmore\nmine\n");
}

#[test]
fn edits_between_the_agents_steps_are_the_users() {
    let it = Fixture::new("printf 'a\\nb\\nc\\n' > f");
    let start = it.mark();
    it.write("f", "A\nb\nc\n");
    it.user("printf 'A\\nmine\\nc\\n' > f; echo new > g");
    it.command("printf 'A\\nmine\\nC\\n' > f");

    let baseline = it.journal.baseline(CHAT, None).unwrap();
    assert_eq!(Vec::from_iter(baseline.iter().map(|file| it.name(&file.path))), ["f"]);
    assert_eq!(text(&baseline[0].before), "a\nmine\nc\n");
    assert_eq!(text(&baseline[0].after), "A\nmine\nC\n");

    it.rewind(start);
    assert_eq!((it.read("f"), it.read("g")), ("a\nmine\nc\n".into(), "new\n".into()));
    assert_eq!(it.journal.baseline(CHAT, None).unwrap(), []);
}

#[test]
fn the_baseline_starts_at_a_mark_and_marks_an_overlap() {
    let it = Fixture::new("echo 0 > f");
    it.write("f", "1\n");
    let mark = it.mark();
    it.write("f", "2\n");
    it.tool(&["d/new"], "mkdir d; echo n > d/new");
    it.user("echo mine > f");

    let baseline = it.journal.baseline(CHAT, Some(mark)).unwrap();
    assert_eq!(Vec::from_iter(baseline.iter().map(|file| it.name(&file.path))), ["d/new", "f"]);
    assert_eq!(baseline[0].before, Content::Absent);
    assert_eq!((text(&baseline[1].before), text(&baseline[1].after)), ("1\n", "mine\n"));
    assert!(baseline[1].overlap && !baseline[0].overlap);
}

#[test]
fn redo_and_abandoned_branches_survive_a_restart() {
    let mut it = Fixture::new("echo 0 > f");
    let mut marks = Vec::new();
    for turn in 1..=3 {
        it.turn = turn;
        it.command(&format!("echo {turn} >> f; echo {turn} > file{turn}"));
        marks.push((it.mark(), it.tree()));
    }
    let outcome = it.rewind(marks[0].0);
    assert_eq!(it.tree(), marks[0].1);
    it.restart();
    it.redo(&outcome);
    assert_eq!(it.tree(), marks[2].1);

    it.rewind(marks[0].0);
    it.command("echo branch >> f; rm file1");
    marks.push((it.mark(), it.tree()));
    it.restart();
    for index in [2, 3, 1, 0, 3, 2] {
        assert_eq!(it.rewind(marks[index].0).left, []);
        assert_eq!(it.tree(), marks[index].1, "checkpoint {index}");
    }
}

#[test]
fn an_unticked_file_stays_until_it_is_ticked() {
    let it = Fixture::new("");
    let start = it.mark();
    it.command("mkdir d; echo a > d/a; echo b > d/b");
    let skip = [it.path("d/a")].into();
    let outcome = it.apply(&it.plan(start), &Choices { skip, ..Choices::default() });
    assert_eq!((it.changes(&outcome.restored), outcome.left), (vec!["D d/b".into()], vec![]));

    let steps = it.journal.steps(Some(CHAT)).unwrap();
    let in_effect = steps[0].changes.iter().map(|change| (it.name(&change.path), change.in_effect));
    assert_eq!(Vec::from_iter(in_effect), [("d/a".into(), false), ("d/b".into(), false)]);
    assert_eq!((steps[0].kind, steps[1].kind), (StepKind::Action, StepKind::Rewind));
    assert_eq!(steps[1].mark(), it.mark());

    assert_eq!(it.rewind(start).left, []);
    assert_eq!(it.read("d/a"), "a\n");
    it.force(&at(start));
    assert!(it.tree().is_empty());
}

#[test]
fn one_turn_or_one_step_comes_out_from_under_later_ones() {
    let mut it = Fixture::new("seq 3 > f");
    it.write("f", "one\n2\n3\n");
    it.turn = 2;
    let step = it.write("f", "one\ntwo\n3\n").step.unwrap();
    it.write("f", "one\ntwo\nthree\n");

    it.force(&Goal::WithoutTurn { conversation: CHAT.into(), turn: 1 });
    assert_eq!(it.read("f"), "1\ntwo\nthree\n");
    it.force(&Goal::Undo(step));
    assert_eq!(it.read("f"), "1\n2\nthree\n");
    assert_eq!(it.force(&Goal::Undo(step)).step, None);
    assert_eq!(it.journal.steps(None).unwrap().last().unwrap().undoes, Some(step));
}

#[test]
fn another_conversations_changes_stay() {
    let it = Fixture::new("seq 3 > f");
    let start = it.mark();
    it.write("f", "one\n2\n3\n");
    let mut origin = it.origin();
    origin.conversation = "other".into();
    let step = it.lock().begin(origin, it.targets(&["f"])).unwrap();
    it.user("echo 4 >> f");
    step.finish().unwrap();

    it.rewind(start);
    assert_eq!(it.read("f"), "1\n2\n3\n4\n");
    assert_eq!(it.journal.steps(Some("other")).unwrap().len(), 1);
}

#[test]
fn a_change_the_user_already_took_back_is_settled_without_writing() {
    let it = Fixture::new("echo 1 > f");
    let start = it.mark();
    it.write("f", "2\n");
    it.user("echo 1 > f");
    assert!(it.plan(start).files.is_empty());
    assert_eq!(it.rewind(start).restored, []);
    assert!(!it.journal.steps(None).unwrap()[0].in_effect());
}

#[test]
fn a_file_edited_after_the_preview_is_left() {
    let it = Fixture::new("seq 9 > a; echo 1 > b");
    let start = it.mark();
    it.command("echo 10 >> a; echo 2 > b");
    let plan = it.plan(start);
    it.user("seq 0 10 > a");

    assert_eq!(it.left(&it.apply(&plan, &Choices::default())), ["a: ChangedSincePreview"]);
    assert_eq!((it.read("a"), it.read("b")), (it.user("seq 0 10"), "1\n".into()));
}

#[test]
fn a_scripts_mode_and_a_link_to_it_are_kept() {
    let it = Fixture::new("echo 1 > run; chmod 755 run; ln -s run link");
    let (start, before) = (it.mark(), it.tree());
    it.write("run", "2\n");
    assert_eq!(it.changes(&it.tool(&["run"], "echo 3 > link").changes), ["M run"]);
    it.rewind(start);
    assert_eq!(it.tree(), before);
}

#[test]
fn a_file_tool_covers_folders_below_and_above_its_targets() {
    let it = Fixture::new("mkdir -p old/sub; echo 1 > old/sub/a; echo x > other");
    let (start, before) = (it.mark(), it.tree());
    let moved = it.tool(&["old", "new/deep/er"], "mkdir -p new/deep; mv old new/deep/er");
    assert_eq!(it.changes(&moved.changes), ["A new/deep/er/sub/a", "D old/sub/a"]);
    assert_eq!(it.tool(&["empty"], "mkdir empty").changes, []);
    assert_eq!(it.tool(&["other"], "touch other").step, None);

    let plan = it.plan(start);
    let listed = plan.files.iter().map(|file| (it.name(&file.path), file.kind, file.doubt));
    assert_eq!(
        Vec::from_iter(listed),
        [
            ("empty".into(), ChangeKind::Deleted, Doubt::None),
            ("new/deep/er/sub/a".into(), ChangeKind::Deleted, Doubt::None),
            ("old/sub/a".into(), ChangeKind::Created, Doubt::None),
        ]
    );
    it.apply(&plan, &Choices::default());
    assert_eq!(it.tree(), before);
}

#[test]
fn a_file_comes_back_though_the_user_removed_its_folder() {
    let it = Fixture::new("mkdir -p d/e; echo 1 > d/e/a");
    let start = it.mark();
    it.command("rm d/e/a");
    it.user("rm -r d");
    let outcome = it.rewind(start);
    assert_eq!(it.read("d/e/a"), "1\n");
    it.redo(&outcome);
    assert!(it.tree().is_empty());
}

#[test]
fn nothing_is_written_or_deleted_through_a_link() {
    let it = Fixture::new("mkdir d ../outside; echo 1 > d/gone; echo new > ../outside/made");
    let start = it.mark();
    it.command("rm d/gone; echo new > d/made");
    let early = it.plan(start);
    it.user("rm -r d; ln -s ../outside d");

    assert_eq!(it.apply(&early, &Choices::default()).restored, []);
    assert_eq!(it.left(&it.force(&at(start))), ["d/gone: Gap(Obstructed)"]);
    assert_eq!(it.user("ls ../outside"), "made\n");
}

#[test]
fn a_folder_with_the_users_file_does_not_give_way_to_a_file() {
    let it = Fixture::new("echo 1 > x");
    let start = it.mark();
    it.command("rm x; mkdir x; echo a > x/a");
    it.user("echo mine > x/b");
    assert_eq!(it.gaps(&it.plan(start).gaps), ["x: Obstructed"]);
    assert_eq!(it.left(&it.rewind(start)), ["x: Gap(Obstructed)"]);

    it.user("mv x/b b");
    it.rewind(start);
    assert_eq!(it.user("cat x b"), "1\nmine\n");
}

#[test]
fn a_deleted_project_folder_comes_back() {
    let it = Fixture::committed("mkdir d; echo 1 > d/a");
    let (start, before) = (it.mark(), it.tree());
    it.command("cd ..; rm -rf project");
    assert_eq!(it.left(&it.rewind(start)), [".git: Gap(Repository)"]);
    assert_eq!(it.tree(), before);
}

#[test]
fn a_rewrite_of_the_same_size_in_the_same_instant_is_seen() {
    let it = Fixture::new("");
    let path = it.path("f");
    for round in 0..100 {
        fs::write(&path, format!("user {round:03}")).unwrap();
        let start = it.mark();
        it.step(belay::history::journal::Scope::Tree, || {
            let modified = path.metadata().unwrap().modified().unwrap();
            fs::write(&path, "an agent").unwrap();
            fs::File::open(&path).unwrap().set_modified(modified).unwrap();
        });
        it.rewind(start);
        assert_eq!(it.read("f"), format!("user {round:03}"));
    }
}

#[test]
fn names_are_taken_exactly_also_where_case_is_ignored() {
    let it = Fixture::new("mkdir Docs; echo 1 > Docs/README; echo 1 > name");
    let (start, before) = (it.mark(), it.tree());
    it.tool(&["docs/readme"], "mkdir -p docs; echo 2 > docs/readme");
    assert_eq!(it.changes(&it.command("mv name x; mv x NAME").changes), ["A NAME", "D name"]);
    assert_eq!((it.rewind(start).left, it.tree()), (vec![], before));
}

#[test]
fn redo_goes_on_from_where_later_rewinds_have_led() {
    let it = Fixture::new("echo 0 > f");
    let start = it.mark();
    let middle = it.write("f", "1\n").step.unwrap().mark();
    it.write("f", "2\n");
    let first = it.rewind(start);
    it.rewind(middle);
    assert_eq!((it.redo(&first).left, it.read("f")), (vec![], "2\n".into()));

    // It is undone now, and undoing it again must not make the log disagree with the disk.
    it.rewind(start);
    assert_eq!(it.redo(&first).step, None);
    it.rewind(middle);
    assert_eq!(it.read("f"), "1\n");
}

#[test]
fn a_folder_that_will_hold_a_file_of_the_users_is_not_listed_as_going() {
    let it = Fixture::new("");
    let start = it.mark();
    it.command("mkdir -p a/c; echo agent > a/c/x");
    it.user("echo mine >> a/c/x");
    it.command("rm -r a/c");
    let listed = Vec::from_iter(it.plan(start).files.iter().map(|file| it.name(&file.path)));
    assert_eq!(listed, ["a/c/x"]);
    it.rewind(start);
    assert_eq!(it.read("a/c/x"), "agent\nmine\n");
}

#[test]
fn a_file_that_the_user_put_back_is_not_deleted_on_the_way_forward() {
    for undos in [0, 2] {
        let it = Fixture::new("echo mine | tee a > b");
        let start = it.mark();
        it.command("rm b");
        let end = it.mark();
        it.user("mv a b");
        it.write("other", "agent\n");
        (0..undos).fold(it.rewind(start), |last, _| it.redo(&last));
        it.rewind(end);
        assert_eq!(it.read("b"), "mine\n", "after {undos} undos");
    }
}

#[test]
fn a_file_that_the_user_put_back_between_two_steps_is_not_replaced_on_the_way_forward() {
    let it = Fixture::new("echo mine | tee a > b");
    let start = it.mark();
    it.command("echo agent > b");
    let middle = it.mark();
    it.user("mv a b");
    it.command("rm b");
    it.rewind(start);
    assert_eq!(it.left(&it.rewind(middle)), ["b: Unconfirmed(LastCopy)"]);
    assert_eq!(it.read("b"), "mine\n");
}

#[test]
fn a_file_that_does_not_come_back_is_named_even_if_a_folder_takes_its_place() {
    let it = Fixture::new("mkdir d; echo 1 > d/f");
    let start = it.mark();
    it.command("rm -r d; seq 9 > d");
    it.user("echo mine >> d");
    let mut step = it.lock().begin(it.origin(), Scope::Tree).unwrap();
    let tracker = it.track();
    it.user("sed /mine/d d > moved; rm d");
    tracker.set_evidence(&mut step);
    it.user("sleep 0.05; echo saved >> moved");
    step.finish().unwrap();
    assert_eq!(it.left(&it.rewind(start)), ["d: Unconfirmed(Saved)"]);
}

#[test]
fn edits_that_a_rewind_carried_along_a_rename_go_forward_with_it() {
    let it = Fixture::new("seq 9 > old");
    let start = it.mark();
    it.command("mv old new");
    let renamed = it.mark();
    it.command("sed -i s/1/agent/ new");
    it.user("echo mine >> new");
    it.rewind(start);
    assert!(it.read("old").ends_with("mine\n"));
    assert_eq!(it.left(&it.rewind(renamed)), [""; 0]);
    assert_eq!(it.read("new"), "1\n2\n3\n4\n5\n6\n7\n8\n9\nmine\n");
}

#[test]
fn a_secret_that_the_user_put_in_place_of_a_link_is_not_shown() {
    let it = Fixture::new("");
    let start = it.mark();
    it.command("ln -s elsewhere .env");
    it.user("rm .env; echo s3cr3t > .env");
    assert_eq!(it.journal.contents(&it.plan(start).files[0]).unwrap().0, Content::Secret);
}

#[test]
fn a_rewind_of_only_the_mode_can_be_redone_after_the_file_is_gone() {
    let it = Fixture::new("echo old > f");
    let start = it.mark();
    it.command("chmod +x f");
    it.user("echo edited > f");
    let rewind = it.rewind(start);
    it.user("rm f");
    assert_eq!(it.left(&it.redo(&rewind)), ["f: Overlap"]);
}
