//! Budgets, caps and the record of usage.

use belay::config::ProviderKind;
use serde_json::json;

use super::profile;
use crate::support::call::{read, run};
use crate::support::{Scratch, Server, Turn, assert_has};

/// Each of the server's requests costs a cent and 1,000 tokens.
fn priced(scratch: &Scratch, rest: &str) -> Server {
    let server = Server::start((0..9).map(|n| read(&n.to_string()).with_usage(900, 100)).collect());
    let prices = "model = 'm'\nprices.m = { input = 10, output = 10 }";
    scratch.configure(format!(
        "provider = 'p'\n{}{rest}",
        profile("p", ProviderKind::Anthropic, &server, prices)
    ));
    server
}

#[test]
fn each_budget_ends_the_run() {
    for (flag, limit) in [("--max-turns", "2"), ("--max-tokens", "1500"), ("--max-cost", "0.015")] {
        let scratch = Scratch::new();
        let server = priced(&scratch, "");
        let run = scratch.run(&["agent", "--json", "go", flag, limit]).exits(3);
        assert_has(&run.stdout, flag);
        assert_eq!((server.requests().len(), &run.events("done")[0]["cost"]), (2, &json!(0.02)));
    }
    let server = Server::start(vec![run("sleep 0.3")]);
    let run =
        Scratch::new().run_on(&server, &["agent", "--yes", "go", "--max-time", "0.2"]).exits(3);
    assert_has(&run.stderr, "--max-time");
}

#[test]
fn a_resumed_conversation_has_what_is_left_or_a_new_budget() {
    let scratch = Scratch::new();
    let server = Server::start(
        [Turn::text("ok")].into_iter().chain((0..9).map(|n| read(&n.to_string()))).collect(),
    );
    scratch.run_on(&server, &["agent", "go", "--max-turns", "3"]).exits(0);
    scratch.run_on(&server, &["agent", "--resume"]).exits(3);
    assert_eq!(server.requests().len(), 3);
    scratch.run_on(&server, &["agent", "--max-turns", "1", "--resume"]).exits(3);
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn an_unknown_price_is_never_zero() {
    let scratch = Scratch::new();
    let server = priced(&scratch, "");
    let refused = scratch.run(&["agent", "go", "-m", "odd", "--max-cost", "1"]).exits(1);
    assert_has(&refused.stderr, "--max-cost cannot work");
    assert!(server.requests().is_empty());
    let run = scratch.run(&["agent", "--json", "go", "-m", "odd", "--max-turns", "1"]).exits(3);
    assert!(run.events("done")[0]["cost"].is_null());
    assert_has(&scratch.run(&["usage"]).exits(0).stdout, "Last 5 hours: 1k tokens, cost unknown");
    scratch.run(&["agent", "go", "--max-turns", "1"]).exits(3);
    assert_has(&scratch.run(&["usage"]).exits(0).stdout, "2k tokens, at least $0.01");
}

#[test]
fn a_cap_spans_conversations_and_passes_with_its_period() {
    let scratch = Scratch::new();
    let server = priced(&scratch, "[usage]\nfive_hours.cost = 0.025\nweek.tokens = 4000");
    scratch.run(&["agent", "go", "--max-turns", "2"]).exits(3);
    assert_has(&scratch.run(&["agent", "go"]).exits(3).stderr, "usage.five_hours");
    assert_eq!(server.requests().len(), 3);

    let db = rusqlite::Connection::open(scratch.belay_home().join("conversations.db")).unwrap();
    db.execute("UPDATE usage SET time = time - 6 * 3600", []).unwrap();
    assert_has(&scratch.run(&["agent", "go"]).exits(3).stderr, "usage.week");
    let periods = &scratch.run(&["usage", "--json"]).exits(0).lines()[0];
    assert_eq!([0, 1].map(|at| periods[at]["models"][0]["input"].clone()), [900, 3600]);
    assert_has(&scratch.run(&["usage"]).exits(0).stdout, "Last week: 4k of 4k tokens, $0.04");
}
