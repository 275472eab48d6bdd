//! Roles, and changing model in mid-conversation.

use belay::config::ProviderKind;
use belay::protocol::{DoneReason, Effort, Event, Op, Topic};
use serde_json::json;

use super::{KINDS, profile, report};
use crate::support::call::read;
use crate::support::{Driver, Scratch, Server, Turn, assert_has};

fn models_asked(server: &Server) -> Vec<String> {
    server.requests().iter().map(|request| request["model"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn one_conversation_passes_through_every_provider_and_resumes_with_the_last() {
    let scratch = Scratch::new().with("a", "x");
    let step = [read("a").with_reasoning("Hm."), Turn::text("ok")];
    let server = Server::start(KINDS.iter().flat_map(|_| step.clone()).collect());
    scratch.configure(
        KINDS.map(|kind| profile(kind.name(), kind, &server, "").replace("s.", "s.at-")).concat(),
    );
    let mut driver = Driver::new(&scratch, vec![]);
    for kind in KINDS {
        driver.send(Op::SetModel(format!("tag:7b@at-{}", kind.name())));
        assert_eq!(driver.prompt(kind.name()).finish().answer, "ok");
    }
    driver.send(Op::SetEffort(Effort::High));
    driver.until(|event| (*event == Event::Model("tag:7b · high".into())).then_some(()));
    assert!(driver.events.contains(&Event::Model("m".into())));
    let id = driver.id.clone();
    drop(driver);

    server.push(Turn::text("Back."));
    assert_eq!(scratch.run(&["agent", "again", "--resume", &id]).exits(0).stdout, "Back.\n");
    assert_has(&server.requests().last().unwrap().to_string(), "openai-responses");
    assert_eq!(server.rejections(), [""; 0]);
}

#[test]
fn the_models_of_every_profile_are_offered_and_a_bad_choice_changes_nothing() {
    let (scratch, other) = (Scratch::new(), Server::start(vec![]));
    let keyless = profile(
        "keyless",
        ProviderKind::Google,
        &other,
        "model = 'g'\napi_key_env = 'BELAY_TEST_UNSET'",
    );
    scratch.configure(profile("other", ProviderKind::Ollama, &other, "") + &keyless);
    let mut driver = Driver::new(&scratch, vec![Turn::text("ok")]);
    driver.send(Op::ListModels);
    let names = driver.until(|event| match event {
        Event::Models(options) => Some(Vec::from_iter(options.iter().map(|o| o.name.clone()))),
        _ => None,
    });
    assert_eq!(names, ["test-model", "g@keyless", "test-model@other"]);
    assert_has(&report(&mut driver, Topic::Providers), "**keyless**: not usable");
    assert_has(
        &driver.ask(Op::SetModel("other".into())).unwrap_err().message,
        "choose MODEL@other",
    );
    assert_eq!(driver.prompt("hi").finish().answer, "ok");
}

#[test]
fn a_switch_ends_the_wait_for_a_rate_limit_and_keeps_the_turn() {
    let scratch = Scratch::new().with("a", "MARKER");
    let limited = Turn::http(429, "{}").with_header("retry-after", "110");
    let spent =
        Turn::http(429, json!({ "error": { "code": "insufficient_quota", "message": "No." } }));
    let mut driver = Driver::new(&scratch, vec![read("a"), limited, spent, Turn::text("ok")]);
    driver.prompt("go").until(|event| matches!(event, Event::Retry { .. }).then_some(()));
    driver.send(Op::SetModel("second".into()));
    assert_eq!(driver.finish().reason, DoneReason::Error);
    assert_has(&driver.remarks(), "switch to another model");
    driver.send(Op::SetModel("third".into()));
    driver.prompt("go on").finish();
    assert_eq!(models_asked(&driver.server), ["m", "m", "second", "third"]);
    assert_has(&driver.last_request(), "MARKER");
}

#[test]
fn a_conversation_is_routed_once_unless_its_model_is_pinned_or_local() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("ok"); 6]));
    let roles = "roles = { fast = 'small', code = 'usual', code-max = 'large' }";
    let profiles = [("hosted", ProviderKind::Anthropic), ("local", ProviderKind::Ollama)];
    let profiles = profiles.map(|(name, kind)| profile(name, kind, &server, roles)).concat();
    scratch.configure(format!("provider = 'hosted'\n{profiles}"));
    assert_has(
        &scratch.run(&["agent", "Refactor the store"]).exits(0).stderr,
        "large, in the role code-max",
    );
    scratch.run(&["agent", "Where is main?", "--resume"]).exits(0);
    scratch.run(&["agent", "Add a flag"]).exits(0);
    scratch.run(&["agent", "Refactor the store", "-m", "fast"]).exits(0);
    scratch.run(&["agent", "Refactor the store", "--provider", "local"]).exits(0);
    assert_eq!(models_asked(&server), ["large", "large", "usual", "small", "usual"]);
}
