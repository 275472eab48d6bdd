//! What the system prompt says of the place, and how a change reaches the model.

use serde_json::Value;

use crate::support::{Driver, Scratch, Turn, assert_has, assert_lacks};

fn system_prompt(scratch: &Scratch) -> String {
    let mut driver = Driver::new(scratch, vec![Turn::text("ok")]);
    driver.prompt("go").finish();
    assert_lacks(&driver.server.requests()[0]["messages"][1].to_string(), "<belay>");
    driver.server.requests()[0]["messages"][0]["content"].as_str().unwrap().to_owned()
}

#[test]
fn the_prompt_gives_the_date_the_platform_the_folder_and_the_state_of_git() {
    let scratch = Scratch::new().with("a", "");
    assert_has(&system_prompt(&scratch), "Git: no repository.");
    let scratch = scratch.committed().with("mine.txt", "");
    scratch.git(&["switch", "-qc", "topic"]);
    let prompt = system_prompt(&scratch);
    let date = prompt.lines().find_map(|line| line.strip_prefix("Date: ")).unwrap();
    assert!(
        jiff::ZonedDateTime::now()
            .date()
            .since(date.parse::<jiff::civil::Date>().unwrap())
            .unwrap()
            .get_days()
            <= 1
    );
    assert_has(&prompt, &format!("Working folder: {}, on ", scratch.project.display()));
    assert_has(&prompt, std::env::consts::ARCH);
    assert_has(&prompt, "Scratch folder, in place of /tmp: /");
    assert_has(&prompt, "Sandbox: none.");
    scratch.configure("approval = 'trusted'");
    assert_has(
        &scratch.run(&["system-prompt"]).stdout,
        "Sandbox: commands write only to the project",
    );
    assert_has(&prompt, "Git: on topic, with uncommitted changes in mine.txt");
}

#[test]
fn the_list_of_files_opens_the_source_before_docs_and_examples() {
    for source in ["src/shop/cart.py", "lib/cart.js", "packages/core/src/cart.ts"] {
        let scratch = Scratch::new().with(source, "").with("README.md", "");
        for (folder, n) in [".github", "docs", "examples", "benches"]
            .into_iter()
            .flat_map(|it| (0..50).map(move |n| (it, n)))
        {
            scratch.write(&format!("{folder}/a_file_{n}.py"), "");
        }
        let prompt = system_prompt(&scratch);
        [source, "README.md", "docs/", "examples/"]
            .iter()
            .for_each(|name| assert_has(&prompt, &format!("\n- {name}")));
    }
}

#[test]
fn a_fact_that_changes_is_told_once_and_each_request_extends_the_last() {
    let scratch = Scratch::new().with("sub/a", "").committed();
    let mut first = Driver::new(&scratch, vec![Turn::text("ok")]);
    first.prompt("go").finish();
    let (id, mut requests) = (first.id.clone(), first.server.requests());
    drop(first);

    let server = crate::support::Server::start(vec![Turn::text("ok"), Turn::text("ok")]);
    for _ in 0..2 {
        let mut resumed = scratch.belay_on(&server, &["agent", "again", "--resume", &id]);
        crate::support::Run::of(resumed.current_dir(scratch.path("sub"))).exits(0);
    }
    requests.extend(server.requests());
    let messages =
        Vec::from_iter(requests.iter().map(|request| request["messages"].as_array().unwrap()));
    assert!(messages[1].starts_with(messages[0]) && messages[2].starts_with(messages[1]));
    let told = format!("<belay>Working folder: {}", scratch.path("sub").display());
    assert_eq!(Value::from(messages[2].clone()).to_string().matches(&told).count(), 1);
}
