//! Search by intent and by rough name, and the map.

use std::fs;

use serde_json::json;

use super::Caller;
use crate::support::{Scratch, assert_has, assert_lacks};

#[test]
fn a_question_finds_the_passage_whose_names_and_comments_say_it() {
    let filler = "fn other() {}\n".repeat(40);
    let scratch = Scratch::new()
        .with(
            "src/net.rs",
            format!("{filler}// Waits longer each time.\nfn retryFailedRequests() {{}}\n"),
        )
        .with("tests/net.rs", format!("{filler}// Waits longer.\nfn retryFailedRequests() {{}}\n"))
        .with("src/cart.rs", "fn failed() {}\n")
        .with(".env", "RETRY_FAILED_REQUEST=marker\n")
        .with("bundle.js", "retry(failed,request);".repeat(1000))
        .with("blob", b"retry failed request\0");
    let mut agent = Caller::new(&scratch);
    let query = "where do we wait before retrying a request that failed?";
    let found = agent.call("codebase_search", json!({ "query": query }));
    assert!(found.starts_with("src/net.rs:41-42\n41\t// Waits longer each time.\n"), "{found}");
    ["marker", "bundle", "blob"].iter().for_each(|absent| assert_lacks(&found, absent));
    let below = agent.call("codebase_search", json!({ "query": query, "path": "tests" }));
    assert_lacks(&below, "src/");
    assert_has(&agent.call("codebase_search", json!({ "query": "\"the* (" })), "No file has");
}

#[test]
fn the_index_follows_edits_new_files_deletions_and_ignore_rules() {
    let scratch = Scratch::new().with("a/one.py", "apple = 1\n").with(".gitignore", "").committed();
    let mut agent = Caller::new(&scratch);
    let mut find = |word: &str| agent.call("codebase_search", json!({ "query": word }));
    assert_has(&find("apple"), "a/one.py");
    scratch.write("a/one.py", "melon = 1\n");
    assert_has(&find("melon"), "a/one.py");
    assert_has(&find("apple"), "No file has");
    scratch.write("a/b/two.py", "grape = 1\n");
    assert_has(&find("grape"), "a/b/two.py");
    scratch.write(".gitignore", "two.py\n");
    assert_has(&find("grape"), "No file has");
    fs::remove_file(scratch.path("a/one.py")).unwrap();
    assert_has(&find("melon"), "No file has");
}

#[test]
fn the_map_keeps_the_most_used_definitions_within_its_budget() {
    let scratch = Scratch::new().with(
        "cart.py",
        "class Cart:\n    def add_item(self): pass\n    def seldom_used(self): pass\n",
    );
    for n in 0..30 {
        scratch.write(&format!("page{n}.py"), format!("def show_{n}():\n    Cart().add_item()\n"));
    }
    let mut agent = Caller::new(&scratch);
    let small = agent.result("repo_map", json!({ "tokens": 15 }));
    assert!(small.output.starts_with("cart.py\n  1 class Cart\n    2 def add_item(self)\n["));
    assert_has(&small.truncated.unwrap(), "The 2 most used of 33");
    let whole = agent.result("repo_map", json!({}));
    assert_has(&whole.output, "page7.py\n  1 def show_7()");
    assert_eq!(whole.truncated, None);
}

#[test]
fn a_rough_name_finds_its_file_first() {
    let scratch = Scratch::new().with("src/UserController.java", "").with(".env.user", "");
    (0..30).for_each(|n| scratch.write(&format!("src/user/item{n}.java"), ""));
    let mut agent = Caller::new(&scratch);
    assert_has(&agent.cut("search_files", json!({ "query": "user" })), "20 of 31");
    let found = agent.call("search_files", json!({ "query": "usr ctrl" }));
    assert_eq!(found, "src/UserController.java");
}

#[test]
fn definitions_come_before_imports_and_one_file_may_give_several() {
    let imports = "from .money import (\n    round_total_price,\n    round_price,\n)\nimport price.total.round\n\n";
    let filler = "def other(item):\n    return item\n\n".repeat(30);
    let money = format!(
        "{imports}{filler}def round_total_price(cents):\n    return cents\n\n{filler}def round_price(cents):\n    return cents\n"
    );
    let scratch = Scratch::new().with("shop/money.py", money);
    (0..8).for_each(|n| {
        scratch.write(&format!("shop/view{n}.py"), format!("{imports}def show():\n    pass\n"))
    });
    let found = Caller::new(&scratch)
        .call("codebase_search", json!({ "query": "where is the total price rounded?" }));
    assert!(found.starts_with("shop/money.py:97-98\n97\tdef round_total_price(cents):"), "{found}");
    assert_has(&found, "\tdef round_price(cents):");
    assert_lacks(&found, "import");
}
