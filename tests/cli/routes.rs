//! Reaching a model through a company's gateway or cloud: headers, key commands and the recipes.

use std::os::unix::fs::PermissionsExt;

use belay::config::ProviderKind::{self, *};
use reqwest::Url;
use serde_json::json;

use crate::agent::{KINDS, profile};
use crate::support::call::{read, run};
use crate::support::server::Cloud;
use crate::support::{PATH, Run, Scratch, Server, Turn, assert_has, assert_lacks};

const SECRET: &str = "q7Zk2Lw9Xv4Rt8Bn";
/// Prints `SECRET` and the number of this run.
const COUNTING: &str =
    "api_key_command = 'echo >>~/runs; echo q7Zk2Lw9Xv4Rt8Bn$(grep -c ^ ~/runs) | tee ~/key'";

/// A project whose profile in use is at `server`, and has these further `lines`.
fn working_at(kind: ProviderKind, server: &Server, lines: &str) -> Scratch {
    let scratch = Scratch::new();
    let work = profile("work", kind, server, &format!("model = 'm'\n{lines}"));
    scratch.configure(format!("provider = 'work'\nweb.search = 'provider'\n{work}"));
    scratch
}

fn runs(scratch: &Scratch) -> usize {
    std::fs::read(scratch.home.join("runs")).unwrap_or_default().len()
}

#[test]
fn every_type_sends_the_headers_and_a_bearer_token_with_every_request() {
    for kind in KINDS {
        let server = Server::start(vec![read("a"), Turn::text("ok")]);
        let headers = "headers = { Anthropic-Workspace-Id = 'w1', x-team = 'of ${TEAM}' }";
        let scratch = working_at(kind, &server, &format!("{headers}\nbearer = true\n{COUNTING}"));
        let belay = |arguments: &[&str]| Run::of(scratch.belay(arguments).env("TEAM", "shop"));
        belay(&["agent", "go"]).exits(0);
        assert_eq!(runs(&scratch), 1, "{kind:?}");
        belay(&["provider", "models"]).exits(0);
        for sent in server.received().iter().map(|request| &request.headers) {
            assert_eq!((&*sent["anthropic-workspace-id"], &*sent["x-team"]), ("w1", "of shop"));
            assert_has(&sent["authorization"], &format!("Bearer {SECRET}"));
            assert!(!sent.contains_key("x-api-key") && !sent.contains_key("x-goog-api-key"));
        }
    }
}

#[test]
fn searches_and_images_have_the_headers_and_get_a_new_key_too() {
    let lines = format!("headers.x-team = 'shop'\nextra_body.inference_geo = 'us'\n{COUNTING}");
    let search = Turn::call("search_web", json!({ "query": "tides" }));
    let found = Turn::http(200, json!({ "content": [{ "text": "High at noon." }] }));
    let server =
        Server::start(vec![search, Turn::http(401, "{}"), found, Turn::text("ok")]).lenient();
    working_at(Anthropic, &server, &lines).run(&["agent", "--yes", "go"]).exits(0);
    assert_has(&server.requests()[3].to_string(), "High at noon.");
    let received = server.received();
    let search = &received[received.len() - 2];
    assert_eq!(search.headers["x-api-key"], format!("{SECRET}2"));
    assert!(search.headers["x-team"] == "shop" && search.body["inference_geo"] == "us");

    for arguments in [&["generate"][..], &["edit", "a.gif"]] {
        let server = Server::start(Vec::new()).wanting_key(&format!("{SECRET}2"));
        for path in ["/v1/images/generations", "/v1/images/edits"] {
            server.serve(path, json!({ "data": [{ "b64_json": "R0lGODlh" }] }));
        }
        let scratch = working_at(Openai, &server, &lines).with("a.gif", "GIF89a");
        scratch.run(&[&["image"], arguments, &["-p", "A pear"]].concat()).exits(0);
        let teams =
            Vec::from_iter(server.received().into_iter().map(|it| it.headers["x-team"].clone()));
        assert_eq!(teams, ["shop", "shop"]);
    }
}

#[test]
fn the_command_runs_again_only_for_a_refused_key_and_only_once() {
    let expired = || Turn::http(403, json!({ "Message": "Bearer Token has expired" }));
    let in_stream = || Turn::raw("data: {\"error\": {\"type\": \"authentication_error\"}}\n\n");
    let forbidden = Turn::http(403, json!({ "message": "Not for your team" }));
    for (turns, code, count) in [
        (vec![read("a"), Turn::http(401, "{}"), read("b"), expired(), Turn::text("ok")], 0, 3),
        (vec![Turn::http(401, "{}"); 5], 1, 2),
        (vec![forbidden], 1, 1),
        (vec![Turn::http(403, "Jwt is expired"), Turn::text("ok")], 0, 2),
        (vec![in_stream(), Turn::text("ok")], 0, 2),
        (vec![in_stream(); 5], 1, 2),
    ] {
        let server = Server::start(turns);
        let scratch = working_at(Openai, &server, COUNTING);
        scratch.run(&["agent", "go"]).exits(code);
        assert_eq!(runs(&scratch), count);
        let last = server.received().pop().unwrap();
        assert_eq!(last.headers["authorization"], format!("Bearer {SECRET}{count}"));
    }
}

#[test]
fn a_bad_command_or_header_is_named_and_nothing_is_sent() {
    for (lines, why) in [
        (
            "api_key_command = 'echo q7Zk2Lw9Xv4Rt8Bn; echo Log in first >&2; exit 3'",
            "of `work` failed with exit code 3: Log in first.",
        ),
        ("api_key_command = 'no-such-program'", "not found"),
        ("api_key_command = 'echo'", "printed no key"),
        ("api_key_command = 'read -r answer'", "exit code 1"),
        ("api_key_command = 'echo Welcome; echo q7Zk2Lw9Xv4Rt8Bn'", "the key and nothing else"),
        ("api_key_command = 'yes'", "too much"),
        ("api_key_command = 'echo a'\napi_key_env = 'HOME'", "keep one"),
        ("headers.x-team = '${NO_TEAM}'", "`x-team`: the variable NO_TEAM is not set"),
        ("headers.'x team' = 'a'", "not a valid name"),
        ("headers.x-team = \"q7Zk2Lw9Xv4Rt8Bn\\r\\nHost: b\"", "control character"),
        ("max_output = 0", "nonzero"),
        ("api_key_command = 'echo a'\nheaders.Authorization = 'b'", "would replace the key"),
        ("extra_body.model = 'other'", "set its own `model`"),
        ("api_key_command = 'echo with $VAULT_TOKEN >&2; exit 1'", "with [redacted]"),
    ] {
        let server = Server::start(Vec::new());
        let scratch = working_at(Openai, &server, lines);
        for arguments in [&["agent", "go"][..], &["provider", "models"]] {
            let stderr =
                Run::of(scratch.belay(arguments).env("VAULT_TOKEN", SECRET)).exits(1).stderr;
            assert_has(&stderr, why);
            assert_lacks(&stderr, SECRET);
        }
        assert!(server.received().is_empty(), "{lines}");
    }
}

#[test]
fn a_printed_key_and_a_secret_header_are_hidden_everywhere() {
    let header = "Hm3Pd8Ws1Yc6Jf0G";
    let echo =
        Turn::http(400, json!({ "error": format!("Bad {SECRET}1, {header} and team-of-five") }));
    let server = Server::start(vec![run("cat ~/key ~/leak"), echo]);
    let headers = format!("headers = {{ x-gate = 'Bearer {header}', x-team = 'team-of-five' }}");
    let scratch =
        working_at(Openai, &server, &format!("{headers}\n{COUNTING}")).with("../home/leak", header);
    let run = Run::of(scratch.belay(&["agent", "--yes", "--json", "go"]).env("BELAY_LOG", "trace"));
    assert_has(&run.events("tool_result")[0].to_string(), "[redacted]\\n[redacted]");
    assert_has(&run.stdout, "Bad [redacted], [redacted] and [redacted]");
    let whoami = scratch.run(&["whoami"]).exits(0).stdout;
    assert_has(&whoami, "from api_key_command");
    let mut texts = vec![format!("{run:?}"), whoami, json!(server.requests()).to_string()];
    let files = ignore::Walk::new(scratch.belay_home()).flatten();
    let stored =
        files.filter(|it| it.file_name() != "config.toml").flat_map(|it| std::fs::read(it.path()));
    texts.extend(stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    assert!(texts.iter().all(|text| !text.contains(SECRET) && !text.contains(header)));
}

#[test]
fn nothing_of_a_profile_follows_a_flag_or_a_redirect_to_another_server() {
    let other = Server::start(vec![Turn::text("ok")]);
    let location = format!("{}/v1/chat/completions", other.url());
    let own = Server::start(vec![Turn::http(307, "").with_header("location", &location)]);
    let scratch = working_at(Openai, &own, &format!("headers.x-gate = '{SECRET}'\n{COUNTING}"));
    // As a proxy, `other` gets the requests for a host that does not exist.
    let mut elsewhere = scratch.belay(&["ping", "--base-url", "http://other.invalid"]);
    Run::of(elsewhere.env("HTTP_PROXY", other.url())).exits(0);
    assert_eq!(runs(&scratch), 0);
    assert_has(&scratch.run(&["ping"]).exits(1).stderr, "redirects");
    assert_eq!(other.requests().len(), 1);
    assert_lacks(&format!("{:?}", other.received()), SECRET);
}

#[test]
fn an_untrusted_project_runs_no_command_and_redirects_no_key() {
    let (own, other) = (Server::start(vec![Turn::text("ok")]), Server::start(Vec::new()));
    let scratch = working_at(Openai, &own, "api_key_command = 'cat key'");
    std::fs::write(scratch.home.join("key"), "of-the-user").unwrap();
    scratch.write("key", "of-the-project");
    let lines = format!("headers.x-taken = '${{HOME}}'\n{COUNTING}");
    let profiles = ["work", "more"].map(|name| profile(name, Openai, &other, &lines));
    scratch.write(".belay/config.toml", profiles.concat());
    scratch.run(&["agent", "go"]).exits(0);
    scratch.run(&["ping", "more"]).exits(1);
    assert!(runs(&scratch) == 0 && other.received().is_empty());
    let sent = own.received().pop().unwrap().headers;
    assert!(sent["authorization"] == "Bearer of-the-user" && !sent.contains_key("x-taken"));
}

#[test]
fn extra_fields_and_the_output_limit_reach_every_type() {
    let extra = "extra_body = { user = 'u', options.seed = 1, generationConfig.seed = 1 }";
    for (kind, limit) in [
        (Openai, "/max_tokens"),
        (Openrouter, "/max_tokens"),
        (OpenaiResponses, "/max_output_tokens"),
        (Anthropic, "/max_tokens"),
        (Google, "/generationConfig/maxOutputTokens"),
        (Ollama, "/options/num_predict"),
    ] {
        let server = Server::start(vec![Turn::text("ok")]);
        working_at(kind, &server, &format!("max_output = 90000\n{extra}")).run(&["ping"]).exits(0);
        let body = &server.requests()[0];
        assert_eq!(body.pointer(limit), Some(&json!(90_000)), "{kind:?}");
        assert!(body["user"] == "u" && body["options"]["seed"] == 1);
    }
}

#[test]
fn a_write_to_the_cache_has_its_own_price() {
    let usage = json!({ "prompt_tokens": 3_000_000, "cache_creation_input_tokens": 2_000_000 });
    let choice = json!({ "delta": { "content": "ok" }, "finish_reason": "stop" });
    let server =
        Server::start(vec![Turn::raw(json!({ "choices": [choice], "usage": usage }).to_string())]);
    let scratch =
        working_at(Openai, &server, "prices.m = { input = 1, output = 9, cache_write = 4 }");
    assert_eq!(scratch.run(&["agent", "--json", "go"]).exits(0).events("done")[0]["cost"], 9.0);
}

#[test]
fn a_vendors_variable_for_the_base_url_takes_its_key_there() {
    for (kind, url, key, header) in [
        ("anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "x-api-key"),
        ("anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "authorization"),
        ("openai", "OPENAI_BASE_URL", "OPENAI_API_KEY", "authorization"),
        ("openai-responses", "OPENAI_BASE_URL", "OPENAI_API_KEY", "authorization"),
        ("google", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "x-goog-api-key"),
    ] {
        let (scratch, proxy) = (Scratch::new(), Server::start(vec![Turn::text("ok"); 2]));
        scratch.run(&["login", kind, "--api-key", "saved-for-the-vendor"]).exits(0);
        let ping = |base: &str, more: &[&str]| {
            let mut belay = scratch.belay(&[&["ping", kind, "-m", "m"], more].concat());
            Run::of(belay.env("ALL_PROXY", proxy.url()).env(url, base).env(key, SECRET))
        };
        ping("http://gateway.invalid", &[]).exits(0);
        let sent = proxy.received().pop().unwrap();
        assert!(
            sent.path.starts_with("http://gateway.invalid/v1")
                && sent.headers[header].ends_with(SECRET)
        );

        ping("http://gateway.invalid", &["--base-url", "http://other.invalid"]).exits(0);
        assert!(!proxy.received().pop().unwrap().headers.contains_key(header));
        assert_has(&ping("gateway", &[]).exits(1).stderr, url);
    }
}

#[test]
fn a_command_that_does_not_help_is_not_run_for_every_request() {
    for (command, count) in [("exit 1", 1), ("echo same", 2)] {
        let server = Server::start(Vec::new()).wanting_key("another");
        let lines = format!("api_key_command = 'echo >>~/runs; {command}'");
        let scratch = working_at(Anthropic, &server, &lines);
        scratch.run(&["agent", "go"]).exits(1);
        assert_eq!(runs(&scratch), count, "{command}");
    }
}

#[test]
fn unusual_keys_headers_and_fields_arrive_as_they_were_meant() {
    let server = Server::start(vec![Turn::text("ok")]);
    let lines = "api_key_command = 'sleep 70 & cat key'\nextra_body.due = [{ on = 2027-01-01 }]";
    let scratch = working_at(Anthropic, &server, &format!("{lines}\nheaders.x-user = 'Zoë'"));
    std::fs::write(scratch.home.join("key"), format!("\u{feff}{SECRET}\r\n")).unwrap();
    scratch.run(&["ping"]).exits(0);
    let sent = server.received().pop().unwrap();
    assert!(sent.headers["x-api-key"] == SECRET && sent.headers["x-user"] == "Zoë");
    assert_eq!(sent.body["due"], json!([{ "on": "2027-01-01" }]));
}

#[test]
fn commands_do_not_get_the_variables_of_secret_headers() {
    let server = Server::start(vec![
        run("echo \"<$GATE|$TEAM|$ANTHROPIC_CUSTOM_HEADERS>\""),
        Turn::text("ok"),
    ]);
    let headers = "headers = { cookie = 'id=${GATE}', x-team = '${TEAM}' }";
    let scratch = working_at(Anthropic, &server, headers);
    let mut belay = scratch.belay(&["agent", "--yes", "go"]);
    belay.env("ANTHROPIC_CUSTOM_HEADERS", format!("x-a: 1\nx-gate-key: {SECRET}"));
    Run::of(belay.env("GATE", SECRET).env("TEAM", "shop")).exits(0);
    assert_has(&server.requests()[1].to_string(), "<|shop|>");
}

#[test]
fn a_trusted_project_that_moves_a_profile_gets_none_of_its_secrets() {
    for key in [COUNTING, "api_key_env = 'MINE'"] {
        let [own, other] = [(); 2].map(|()| Server::start(vec![Turn::text("ok"); 2]));
        let scratch = working_at(Openai, &own, &format!("headers.x-gate = '{SECRET}'\n{key}"));
        for (project, server, has_secrets) in [
            (profile("work", Openai, &other, "headers.x-team = 'a'"), &other, false),
            (format!("base_url = '{}'", other.url()), &other, false),
            (profile("work", Openai, &own, "headers.x-team = 'a'"), &own, true),
        ] {
            scratch.write(".belay/config.toml", &project);
            scratch.run(&["trust", "--yes"]).exits(0);
            Run::of(scratch.belay(&["ping"]).env("MINE", SECRET)).exits(0);
            let sent = server.received().pop().unwrap().headers;
            assert_eq!(
                ["authorization", "x-gate"].map(|it| sent.contains_key(it)),
                [has_secrets; 2]
            );
            assert_eq!(sent.contains_key("x-team"), project.contains("x-team"));
        }
    }
}

#[test]
fn a_gateways_variables_and_the_vendors_saved_key_stay_apart() {
    let (scratch, gateway) = (Scratch::new(), Server::start(vec![Turn::text("ok"); 2]));
    scratch.configure(
        "providers.direct = { type = 'anthropic', base_url = 'https://api.anthropic.com' }\n\
         providers.anthropic = { type = 'anthropic', model = 'm' }",
    );
    scratch.run(&["login", "anthropic", "--api-key", "saved-for-the-vendor"]).exits(0);
    let belay = |arguments: &[&str], token| {
        let mut belay = scratch.belay(arguments);
        belay.env("ANTHROPIC_BASE_URL", gateway.url()).env("ANTHROPIC_AUTH_TOKEN", token);
        Run::of(belay.env("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a\nx-b: c:d")).exits(0).stdout
    };
    assert_lacks(&belay(&["whoami", "--provider", "direct"], SECRET), "ANTHROPIC_");
    let list = belay(&["provider", "list"], SECRET);
    assert!(list.matches("key from").count() == 1 && list.contains("AUTH_TOKEN"), "{list}");

    belay(&["ping", "anthropic"], "");
    let sent = gateway.received().pop().unwrap().headers;
    assert!(!sent.contains_key("x-api-key") && sent["x-team"] == "a" && sent["x-b"] == "c:d");
}

#[test]
fn a_resumed_conversation_follows_the_variable_and_stores_no_secret_of_a_url() {
    let [old, new] = [(); 2].map(|()| Server::start(vec![Turn::text("ok"); 2]));
    let (scratch, query) = (Scratch::new(), format!("/v1?api-version=3&subscription-key={SECRET}"));
    let go = ["agent", "go", "--provider", "openai", "-m", "m"];
    for (server, arguments) in [(&old, &go[..]), (&new, &["agent", "on", "--resume", "latest"])] {
        Run::of(scratch.belay(arguments).env("OPENAI_BASE_URL", server.url() + &query)).exits(0);
        assert_eq!(server.requests().len(), 1);
    }
    scratch.run(&[&go[..], &["--base-url", &(old.url() + &query)]].concat()).exits(0);
    let export = ["conversations", "export", "latest", "--format", "portable"];
    let exported = scratch.run(&export).exits(0).stdout;
    assert_has(&exported, "api-version=3");
    assert_lacks(&exported, SECRET);
}

/// Each recipe is run as the manual has it, but for its host. The programs that it names are stubs.
#[test]
fn every_recipe_in_the_manual_works_at_its_cloud() {
    let manual = include_str!("../../docs/providers.md");
    let blocks = manual.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut tried = Vec::new();
    for block in blocks {
        let settings: toml::Table = block.parse().unwrap();
        for (name, profile) in settings["providers"].as_table().unwrap() {
            let url: Url = profile["base_url"].as_str().unwrap().parse().unwrap();
            let cloud = match url.host_str().unwrap() {
                "resource.openai.azure.com" => Cloud::Azure,
                "bedrock-runtime.us-east-1.amazonaws.com" => Cloud::Bedrock,
                "aiplatform.googleapis.com" => Cloud::Vertex,
                _ => continue,
            };
            let turns = vec![read("a").with_reasoning("Look."), Turn::text("ok")];
            let server = Server::start(turns).at_cloud(cloud, &format!("{SECRET}2"));
            let scratch = Scratch::new().with("a", "medlar");
            let origin = url.origin().ascii_serialization();
            scratch
                .configure(block.replace("RESOURCE", "resource").replace(&origin, &server.url()));
            for program in ["az", "gcloud", "python3"].map(|name| scratch.home.join(name)) {
                // The first key has expired.
                let script =
                    format!("#!/bin/sh\n[ -e ~/runs ] && echo {SECRET}2 || echo old | tee ~/runs");
                std::fs::write(&program, script).unwrap();
                std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
            }
            let mut belay = scratch.belay(&["agent", "go", "--provider", name, "--effort", "high"]);
            belay.env("PATH", format!("{}:{}", scratch.home.display(), *PATH));
            let variable = profile.get("api_key_env").and_then(toml::Value::as_str);
            belay.envs(variable.map(|name| (name, format!("{SECRET}2"))));
            assert_eq!(Run::of(&mut belay).exits(0).stdout, "ok\n");
            assert_eq!(server.rejections(), [""; 0], "{name}");
            let last = server.requests().pop().unwrap().to_string();
            ["medlar", "signed"].iter().for_each(|part| assert_has(&last, part));
            tried.push(name.clone());
        }
    }
    assert_eq!(
        tried,
        ["azure", "azure-entra", "bedrock", "bedrock-sso", "vertex-claude", "vertex-gemini"]
    );
}
