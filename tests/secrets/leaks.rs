//! Whatever prints a secret, it reaches neither the provider, the store, an export nor `--json`.

use serde_json::json;

use super::{github_token, private_key};
use crate::support::call::{read, run};
use crate::support::{Run, Scratch, Server, Turn, assert_has, assert_lacks};

/// All that has left Belay or was kept by it.
fn exposed(scratch: &Scratch, server: &Server, ran: &Run) -> String {
    let stored = ["conversations.db", "conversations.db-wal"]
        .map(|name| std::fs::read(scratch.belay_home().join(name)).unwrap_or_default());
    let export = scratch.run(&["conversations", "show", "--json"]).stdout;
    let stored = String::from_utf8_lossy(&stored.concat()).into_owned();
    [json!(server.requests()).to_string(), ran.stdout.clone(), ran.stderr.clone(), export, stored]
        .concat()
}

fn agent(
    scratch: &Scratch,
    task: &str,
    turns: Vec<Turn>,
    variables: &[(&str, &str)],
) -> (Run, String) {
    let server = Server::start(turns.into_iter().chain([Turn::text("ok")]).collect());
    let mut belay = scratch.belay_on(&server, &["agent", task, "--yes", "--json"]);
    let ran = Run::of(belay.envs(variables.iter().copied())).exits(0);
    let exposed = exposed(scratch, &server, &ran);
    (ran, exposed)
}

fn outputs(ran: &Run) -> Vec<String> {
    ran.events("tool_result").iter().map(|it| it["output"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_command_has_the_variables_and_files_but_their_values_do_not_come_back() {
    let scratch = Scratch::new()
        .with(".gitignore", ".env")
        .with(".env", "STRIPE_KEY=dummy-stripe-4242\n")
        .committed();
    scratch.git(&["remote", "add", "origin", "https://bob:remote-pw-17@example.com/a.git"]);
    let commands =
        ["grep -rn STRIPE_KEY .", "env", "git remote -v", "printf %s $DEPLOY_TOKEN | wc -c"];
    let variables = [
        ("DEPLOY_TOKEN", "dummy-deploy-77"),
        ("CACHE", "redis://:cache-pw-31@cache"),
        ("PGPASSWORD", "sunshine"),
    ];
    let (ran, exposed) = agent(&scratch, "go", commands.map(run).into(), &variables);
    for secret in
        ["dummy-stripe-4242", "remote-pw-17", "dummy-deploy-77", "cache-pw-31", "sunshine"]
    {
        assert_lacks(&exposed, secret);
    }
    let outputs = outputs(&ran);
    assert_has(&outputs[0], "STRIPE_KEY=[redacted]");
    assert_has(&outputs[2], "https://bob:[redacted]@example.com/a.git");
    assert_has(&outputs[3], "15\n");
}

#[test]
fn a_secret_that_a_command_has_just_made_is_known() {
    let scratch =
        Scratch::new().with("setup.sh", "echo APP_SECRET=made-$((6*7))-now > .env; cat .env");
    assert_lacks(&agent(&scratch, "go", vec![run("sh setup.sh")], &[]).1, "made-42-now");
}

#[test]
fn so_is_one_that_a_later_command_makes_in_any_kind_of_folder() {
    let scratch = Scratch::new().with(".gitignore", "build\nlocal\n").with("old/deep/a", "");
    let scratch = scratch.with("build/deep/a", "").with("local/a", "").committed();
    // Enough files for the project to be watched.
    (0..600).for_each(|number| scratch.write(&format!("many/{number}"), ""));
    let folders = [".", "old/deep", "new/deep", "build/deep", "build/new", "local", "many"];
    let make = |(number, folder)| {
        let script = format!(
            "mkdir -p {folder}; cd {folder}; echo APP_SECRET=made-$((6*7))-now{number} >.env"
        );
        scratch.write(&format!("make{number}.sh"), format!("{script}; cut -d= -f2 .env"));
        run(&format!("sh make{number}.sh"))
    };
    let turns = [run("true")].into_iter().chain(folders.into_iter().enumerate().map(make));
    let (ran, exposed) = agent(&scratch, "go", turns.collect(), &[]);
    assert_lacks(&exposed, "made-42-now");
    outputs(&ran)[1..].iter().for_each(|output| assert_has(output, "[redacted]"));
}

#[test]
fn no_cut_and_no_pause_lets_part_of_a_secret_through() {
    let (token, key) = (github_token(), private_key("\n"));
    let (start, end) = token.split_at(14);
    // Output keeps its first 6 KB and its last 14 KB, and a long line its first 2,000 or 300 bytes.
    let padding = |size: usize| " ".repeat(size - 18);
    let long = format!(
        "{}{token}\n{}{token}\n{key}\n{}",
        padding(6 << 10),
        ".\n".repeat(99_000),
        padding((14 << 10) - 70)
    );
    let scratch = Scratch::new()
        .with("long.txt", long)
        .with("wide.txt", format!("a{}{token}\nb{}{token}\n", padding(2000), padding(300)))
        .with("key.txt", &key)
        .with("slow.sh", format!("printf {start}; sleep 0.6; echo {end}; sleep 600"));
    let whole_log = Turn::from_fn(|request| {
        let told = request["messages"].as_array().unwrap().last().unwrap()["content"].to_string();
        run(&format!(
            "grep ghp_ {}",
            told.split("it is in ").nth(1).unwrap().split(' ').next().unwrap()
        ))
    });
    let turns = vec![
        run("cat long.txt"),
        whole_log,
        read("wide.txt"),
        Turn::call("grep_search", json!({ "pattern": "^b", "path": "wide.txt" })),
        Turn::call("read_file", json!({ "path": "key.txt", "offset": 3, "limit": 1 })),
        Turn::call("background_command", json!({ "command": "sh slow.sh" })),
        Turn::call("get_command_output", json!({ "id": 1, "pattern": "redacted" })),
    ];
    let (ran, exposed) = agent(&scratch, "go", turns, &[]);
    ["Zq8Kx2", "mN9pLr", "WFkZSB1cCB", "ZHkgYXQgYWxs"]
        .iter()
        .for_each(|part| assert_lacks(&exposed, part));
    assert_eq!(outputs(&ran)[4], "3\t[redacted]");
}

#[test]
fn the_prompt_the_instructions_and_the_models_own_words_are_redacted_too() {
    let token = github_token();
    let scratch = Scratch::new()
        .with("AGENTS.md", format!("Push with {token}."))
        .with(".env", "PASSPHRASE=open the big door");
    let said =
        Turn::call("list_files", json!({})).with_text(format!("So {token}, or open the big door."));
    let turns =
        vec![said.with_reasoning(format!("It is {token}")), run(&format!("echo {token} > a"))];
    let (ran, exposed) = agent(&scratch, &format!("Use {token}"), turns, &[]);
    ["Zq8Kx2", "big door"].iter().for_each(|part| assert_lacks(&exposed, part));
    let text: String = ran.events("text").iter().map(|it| it["text"].as_str().unwrap()).collect();
    assert_eq!(text, "So [redacted], or [redacted].ok");
    assert_has(&ran.stdout, "Your message held a secret");
    assert_eq!(scratch.read("a").trim(), token, "what is carried out is the call as it came");
}

#[test]
fn files_with_the_usual_names_are_closed_if_ignored_and_else_redacted() {
    let names = [
        "credentials.json",
        ".npmrc",
        "terraform.tfstate",
        "service-account.json",
        "prod.tfvars",
        ".dev.vars",
        "secrets.yaml",
        "kubeconfig",
        ".htpasswd",
        "auth.json",
        "config/database.yml",
        "client_secret_1.json",
    ];
    for ignored in ["*", ""] {
        let scratch = Scratch::new().with(".gitignore", ignored);
        (0..).zip(names).for_each(|(n, name)| {
            scratch.write(name, format!("fund=false\n\"password\": \"dummy-{n}-value\""))
        });
        let (ran, exposed) = agent(&scratch, "go", names.map(read).into(), &[]);
        assert_lacks(&exposed, "-value");
        let expected = if ignored.is_empty() { "fund=false" } else { "sensitive path" };
        outputs(&ran).iter().for_each(|output| assert_has(output, expected));
    }
}

#[test]
fn a_search_shows_no_line_of_a_key_that_is_in_source() {
    let scratch = Scratch::new().with("deploy.py", private_key("\n"));
    let search = Turn::call("grep_search", json!({ "pattern": "^U" }));
    let (ran, exposed) = agent(&scratch, "go", vec![search], &[]);
    assert_has(&outputs(&ran)[0], "[redacted]");
    assert_lacks(&exposed, "WFkZSB1cCB");
}

#[test]
fn a_draft_is_made_from_redacted_changes() {
    let scratch =
        Scratch::new().with(".gitignore", ".env").with(".env", "TOKEN=dummy-env-99").committed();
    scratch
        .write("deploy.json", format!(r#"{{"k": "{}", "t": "dummy-env-99"}}"#, private_key("\\n")));
    scratch.git(&["add", "deploy.json"]);
    for (command, reply) in [
        (&["branch", "--yes"][..], "add-deploy"),
        (&["commit", "--all", "--yes"], "Add dummy-env-99"),
    ] {
        let server = Server::start(vec![Turn::text(reply)]);
        assert_lacks(&scratch.run_on(&server, command).exits(0).stderr, "dummy-env-99");
        let sent = server.requests()[0].to_string();
        assert_has(&sent, "deploy.json");
        ["WFkZSB1cCB", "dummy-env-99"].iter().for_each(|secret| assert_lacks(&sent, secret));
    }
}

#[test]
fn a_placeholder_for_a_key_costs_commands_nothing() {
    for key in ["lm-studio", "not-needed", "llama-cpp", "text-generation-webui"] {
        let scratch = Scratch::new().with(&format!("docs/{key}.md"), "");
        let path = format!("{}:/opt/{key}/bin", *crate::support::PATH);
        let (models, commands) =
            (format!("/opt/{key}/models"), ["find docs", "echo $PATH $MODELS"]);
        let variables = [("OPENAI_API_KEY", key), ("PATH", &path), ("MODELS", &models)];
        let outputs = outputs(&agent(&scratch, "go", commands.map(run).into(), &variables).0);
        assert_has(&outputs[0], &format!("docs/{key}.md"));
        assert_has(&outputs[1], &format!("{path} {models}"));
    }
}

#[test]
fn of_a_servers_settings_only_the_secrets_are_hidden() {
    let scratch = Scratch::new()
        .with("a", "https://api.example.com/v2 eu-west-1 dummy-mcp-0042 zq8Kx2mN9pLr4vTw");
    let env = json!({
        "BASE_URL": "https://api.example.com/v2", "REGION": "eu-west-1", "API_KEY": "dummy-mcp-0042", "X": "zq8Kx2mN9pLr4vTw",
    });
    scratch.write(
        "../home/belay/mcp.json",
        json!({ "mcpServers": { "s": { "command": "true", "env": env } } }).to_string(),
    );
    let outputs = outputs(&agent(&scratch, "go", vec![read("a")], &[]).0);
    assert_eq!(outputs[0], "1\thttps://api.example.com/v2 eu-west-1 [redacted] [redacted]");
}
