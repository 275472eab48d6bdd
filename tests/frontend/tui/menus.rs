//! Slash commands, pickers, completion, pasting, search and copying in the workspace.

use belay::frontend::Target;
use belay::frontend::tui::Msg;
use belay::protocol::{
    Answer, Approval, Check, Done, DoneReason, Effort, Event, ModelOption, Op, Proposal, RequestId,
    Review, Topic,
};
use termina::event::{Event as Input, KeyCode};

use crate::support::{Driver, Scratch, Screen, Turn, assert_has, numbered_lines};

/// A screen whose agent is played by the test.
fn offline(scratch: &Scratch) -> Screen {
    let mut screen = Screen::new(Driver::new(scratch, vec![]), 80, 24);
    screen.offline = true;
    screen
}

fn hear(screen: &mut Screen, events: impl IntoIterator<Item = Event>) -> &mut Screen {
    events.into_iter().for_each(|event| _ = screen.event(event));
    screen
}

fn done() -> Event {
    Event::Done(Done::because(DoneReason::Finished))
}

#[test]
fn slash_commands_become_ops() {
    let scratch = Scratch::new();
    let mut screen = offline(&scratch);
    let shell = |command: &str, background| Op::Shell { command: command.into(), background };
    for (typed, op) in [
        ("/compact the tests", Op::Compact(Some("the tests".into()))),
        ("/ctx", Op::Report(Topic::Context)),
        ("/scan", Op::Report(Topic::Repository)),
        ("/effort high", Op::SetEffort(Effort::High)),
        ("/effort\nmax", Op::SetEffort(Effort::Max)),
        ("/approval trusted", Op::SetApproval(Approval::Trusted)),
        ("/model fast", Op::SetModel("fast".into())),
        ("/rename The linter", Op::Rename("The linter".into())),
        ("/btw why?", Op::SideQuestion("why?".into())),
        ("!make && ls", shell("make && ls", false)),
        ("!make &", shell("make", true)),
    ] {
        assert_eq!(screen.keys(typed).keys("\n").sent.last(), Some(&op), "{typed}");
        hear(&mut screen, [done()]);
    }
    screen.keys("/effort extreme\n").shows("auto, low, medium").shows("› /effort extreme");
}

#[test]
fn the_palette_and_the_model_picker() {
    let scratch = Scratch::new();
    let mut screen = offline(&scratch);
    screen.control('p').snapshot("palette").keys("/model\n").shows("Loading");
    let option = |name: &str| ModelOption { name: name.into(), detail: "128k".into() };
    hear(&mut screen, [Event::Models(vec![option("small"), option("qwen3-coder")])]);
    assert_eq!(
        screen.snapshot("models").keys("qco\n").sent,
        [Op::ListModels, Op::SetModel("qwen3-coder".into())]
    );
    let check = Event::Check(Check::Failed { attempt: 1, of: 3 });
    hear(&mut screen, [Event::Model("qwen3-coder".into()), Event::Sandbox(true), check]);
    screen.shows("sandbox · qwen3-coder").shows("✗ check 1/3").click("ctx");
    assert_eq!(screen.sent.last(), Some(&Op::Report(Topic::Context)));
    hear(&mut screen, [Event::Report { title: "Context".into(), text: "**9k** used".into() }]);
    screen.shows("9k used");
}

#[test]
fn a_report_and_a_change_of_effort_leave_the_workspace_idle() {
    let scratch = Scratch::new();
    let mut screen = Screen::new(Driver::new(&scratch, vec![]), 80, 24);
    screen.keys("/effort high\n/tools\n").until(|event| matches!(event, Event::Report { .. }));
    assert_eq!(screen.shows("Describe a task").wait(1000).workspace.next_wake(), None);
}

#[test]
fn a_rule_is_saved_only_as_it_is_shown() {
    let scratch = Scratch::new();
    let mut screen = offline(&scratch);
    let review = |rules: &[&str]| {
        Event::Review(Review {
            id: RequestId(1),
            call: None,
            asker: None,
            title: "Run".into(),
            proposal: Proposal::Command { command: "cargo test -q".into(), folder: ".".into() },
            cautions: vec![],
            kind: None,
            rules: rules.iter().map(|&rule| rule.into()).collect(),
        })
    };
    assert!(!hear(&mut screen, [review(&[])]).wait(2000).keys("s").answer('s').has_answered());
    hear(&mut screen, [review(&["cargo test"])]).wait(2000).shows("Rule to save: cargo test");
    assert!(!screen.alt('a').keys("trusted\ns").wait(600).has_answered());
    let saved = Op::Answer(RequestId(1), Answer::AcceptAndSave);
    assert_eq!(
        screen.wait(2000).keys("s").answer('s').sent,
        [Op::SetApproval(Approval::Trusted), saved]
    );
}

#[test]
fn files_and_commands_are_completed() {
    let scratch = Scratch::new().with("src/cart.rs", "").with("my notes.md", "").with(".env", "");
    let mut screen = offline(&scratch);
    screen.keys("/re").snapshot("completion").keys("\x1b").lacks("/resume").control('u');
    screen.keys("see @").lacks(".env").keys("crt\n").shows("› see @src/cart.rs").keys("@note\t\n");
    let [Op::Prompt(prompt)] = &screen.sent[..] else { panic!("{:?}", screen.sent) };
    assert_eq!(prompt.text, "see @src/cart.rs @\"my notes.md\"");
    screen.control('r').keys("cart\n").shows("› see @src/cart.rs @\"my");
}

#[test]
fn a_large_paste_is_folded_unfolds_in_place_and_is_sent_whole() {
    let (scratch, lines) = (Scratch::new(), numbered_lines(5000));
    let mut screen = offline(&scratch);
    screen.keys("a ").paste(&lines).shows("› a [Paste 1: 5000 lines]").keys("b\n");
    assert_eq!(screen.sent, [Op::Prompt(format!("a {lines}b").into())]);
    screen.paste(&lines).press(KeyCode::Backspace).lacks("[Paste").paste(&lines).control('o');
    screen.lacks("[Paste").shows("line 5000");
}

#[test]
fn images_and_attachments_go_along_and_come_back() {
    let scratch = Scratch::new().with("a b.txt", "");
    let mut screen = offline(&scratch);
    screen.keys("/attach nope\n").shows("cannot attach nope").lacks("+ nope");
    screen.control('v').keys("/attach 'a b.txt'\n").shows("+ 1 image  + a b.txt").keys("look\n");
    let Op::Prompt(prompt) = screen.lacks("1 image").sent[0].clone() else { panic!() };
    assert_eq!((prompt.images.len(), prompt.attachments.len()), (1, 1));
    hear(&mut screen, [Event::PromptReturned(prompt.clone())]).keys("\n");
    assert_eq!(screen.sent[1..], [Op::TakeReturned, Op::Prompt(prompt)]);
}

#[test]
fn an_earlier_conversation_is_previewed_resumed_and_exported() {
    let scratch = Scratch::new();
    let mut screen =
        Screen::new(Driver::new(&scratch, vec![Turn::text("It is **four**.")]), 80, 24);
    screen.keys("Add two and two\n").settle();
    let mut other = Screen::new(Driver::new(&scratch, vec![]), 80, 24);
    other.keys("/resume\n").snapshot("conversations").keys("\n");
    assert!(matches!(&other.opened[..], [Target::Resume(id, _)] if *id == screen.driver.id));
    screen.keys("/export talk.md\n").shows("Exported to talk.md");
    assert_has(&scratch.read("talk.md"), "> Add two and two\n\n## Belay\n\nIt is **four**.");
    screen.keys("/export talk.md\n").shows("another name");
}

#[test]
fn a_word_from_long_ago_is_found_even_in_folded_output() {
    let scratch = Scratch::new();
    let mut screen = offline(&scratch);
    let said = |n| [Event::Prompt(format!("question {n}")), Event::Text(format!("answer {n}."))];
    let first = [Event::Reasoning("a walrus\nand more".into()), Event::Text("The Walrus.".into())];
    let history = first.into_iter().chain((0..2500).flat_map(said)).collect();
    hear(&mut screen, [Event::Opened { id: "a".into(), history }]).shows("answer 2499.");
    screen.control('s').keys("walrus").shows("The Walrus.").lacks("a walrus");
    screen.press(KeyCode::Up).shows("a walrus").snapshot("search").keys("es").shows("Not found");
    assert_eq!(
        screen.keys("\x1b\x1b").shows("answer 2499.").wait(1000).workspace.next_wake(),
        None
    );
}

#[test]
fn code_is_copied_as_source_text_and_success_is_not_claimed_unless_known() {
    let scratch = Scratch::new().with("a", "");
    let code = format!("echo {}\ncat <<EOF\n  two\nEOF", "word ".repeat(40).trim());
    let mut screen = offline(&scratch);
    hear(screen.resize(130, 36), [Event::Text(format!("Run:\n\n```sh\n{code}\n```")), done()]);
    screen
        .keys("/copy\n")
        .snapshot("copy")
        .keys("code\n")
        .shows("Asked the terminal")
        .lacks("Copied");
    assert_has(&screen.told, "\x1b]52;c;ZWNobyB3b3Jk");
    let (from, (_, last)) = (screen.place_of("echo"), screen.place_of("│ EOF"));
    assert_eq!(screen.drag(from, (129, last)).copied, [code.as_str(); 2]);
    screen.press(KeyCode::Function(2)).shows("The terminal has the mouse");
}

#[test]
fn the_terminal_is_notified_only_while_the_user_is_away() {
    let scratch = Scratch::new();
    let mut screen = offline(&scratch);
    assert_eq!(hear(&mut screen, [done()]).told, "");
    screen.update(Msg::Terminal(Input::FocusOut));
    assert_has(&hear(&mut screen, [done()]).told, "\x1b]9;Belay has finished");
}

#[test]
fn the_pickers_of_themes_and_earlier_prompts_show_their_choices() {
    let scratch = Scratch::new();
    let mut screen = offline(&scratch);
    screen.keys("an earlier prompt").control('c').control('r').snapshot("history");
    screen.keys("\x1b/theme\n").snapshot("themes");
}

#[test]
fn a_click_chooses_from_a_menu() {
    let scratch = Scratch::new();
    let mut screen = offline(&scratch);
    screen.keys("/effort\n").click("high").lacks("Effort");
    assert_eq!(screen.sent, [Op::SetEffort(belay::protocol::Effort::High)]);
}
