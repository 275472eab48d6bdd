//! What the caller learns when an attempt fails.

use std::time::Duration;

use belay::config::{Key, Timeouts};

use super::*;

const BRIEF: Duration = Duration::from_millis(50);
const AGES: Duration = Duration::from_secs(86_400);

fn with_limits(server: &Server, first_token: Duration, idle: Duration) -> Model {
    let timeouts = Timeouts { connect: AGES, first_token, idle };
    Model::new(Endpoint { timeouts, ..endpoint(Openai, server) }).unwrap()
}

#[tokio::test]
async fn each_timeout_names_its_setting() {
    for (chunks, first_token, idle, setting) in
        [(0, BRIEF, AGES, "`first_token_timeout`"), (1, AGES, BRIEF, "`idle_timeout`")]
    {
        let server = Server::start(vec![Turn::text("one two").stall_after(chunks)]);
        let heard = greet(&with_limits(&server, first_token, idle)).await;
        let failure = heard.failure();
        assert!(failure.kind == FailureKind::Timeout && failure.transient);
        assert!(failure.message.contains(setting), "{failure}");
    }
}

#[tokio::test]
async fn a_local_server_may_be_silent_for_minutes_and_can_be_cancelled() {
    let server = Server::start(vec![Turn::text("late").stall_after(0)]);
    let mut stream = model(Ollama, &server).stream(request(&[Message::user("hi")]));
    while server.requests().is_empty() {
        assert!(tokio::time::timeout(BRIEF, stream.next()).await.is_err());
    }
    tokio::time::pause();
    assert!(tokio::time::timeout(Duration::from_secs(360), stream.next()).await.is_err());
    tokio::time::resume();
    drop(stream);
    let hung_up = async {
        while server.hang_ups() == 0 {
            tokio::time::sleep(BRIEF).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), hung_up).await.unwrap();
}

#[tokio::test]
async fn a_whole_reply_counts_even_if_the_socket_stays_open() {
    let server = Server::start(vec![deltas([json!({ "content": "Hi" })]).stall_after(1)]);
    assert_eq!(greet(&with_limits(&server, AGES, BRIEF)).await.done().reply.text, "Hi");
}

#[tokio::test]
async fn an_unfinished_or_empty_reply_is_worth_another_try() {
    for kind in KINDS {
        let cut = play(kind, Turn::text("one two").close_after(1)).await;
        assert_eq!((cut.text.as_str(), cut.failure().transient), ("one ", true), "{kind:?}");
        let empty = play(kind, Turn::text(" \n").with_reasoning("Hm.")).await;
        assert_eq!(
            (empty.failure().kind, empty.failure().transient),
            (FailureKind::EmptyReply, true)
        );
        assert!(empty.usage.is_some());
    }
    let half = events([json!({ "choices": [{ "delta": { "content": "Hi" } }] })]);
    for end in ["data: {\"choi\n\n", "{\n\"error\": {\"code\": 503}\n}", "error: busy\n"] {
        assert!(play(Openai, Turn::raw(half.clone() + end)).await.failure().transient, "{end}");
    }
}

#[tokio::test]
async fn errors_are_classified_by_their_words_before_their_status() {
    use FailureKind::*;
    for (turn, kind, transient) in [
        (Turn::http(401, r#"{"detail": "no"}"#), Auth, false),
        (
            Turn::http(400, r#"[{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}]"#),
            Auth,
            false,
        ),
        (error(429, "Slow down"), RateLimit, true),
        (Turn::http(429, r#"{"error": {"code": "insufficient_quota"}}"#), RateLimit, false),
        (
            Turn::http(429, r#"{"error": {"details": [{"quotaId": "CallsPerDay"}]}}"#),
            RateLimit,
            false,
        ),
        (error(402, "Pay"), RateLimit, false),
        (error(500, "Context size has been exceeded."), ContextOverflow, false),
        (
            Turn::http(400, r#"{"error": "the input length exceeds the context length"}"#),
            ContextOverflow,
            false,
        ),
        (error(400, "The model `x` does not exist"), ModelNotFound, false),
        (error(400, "temperature is out of range"), InvalidRequest, false),
        (error(529, "Overloaded"), Server, true),
        (error(500, "Broken").with_header("x-should-retry", "false"), Server, false),
        (Turn::http(502, "<html><img src=image.png>Bad gateway</html>"), Server, true),
        (Turn::http(404, "404 page not found"), Config, false),
        (Turn::raw("<html>Welcome</html>"), Config, false),
        (
            Turn::raw(events([json!({ "type": "error", "code": "rate_limit_exceeded" })])),
            RateLimit,
            true,
        ),
    ] {
        let heard = play(Openai, turn).await;
        let failure = heard.failure();
        assert_eq!((failure.kind, failure.transient), (kind, transient), "{failure}");
    }
}

#[tokio::test]
async fn the_wait_that_a_server_asks_for_is_passed_on() {
    let busy = || error(429, "Slow down");
    for (turn, millis) in [
        (busy().with_header("retry-after", "2"), Some(2000)),
        (busy().with_header("retry-after", "2").with_header("retry-after-ms", "1500"), Some(1500)),
        (busy().with_header("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"), Some(0)),
        (busy().with_header("retry-after", "-1"), None),
        (Turn::http(429, r#"{"error": {"details": [{"retryDelay": "48s"}]}}"#), Some(48_000)),
    ] {
        assert_eq!(
            play(Google, turn).await.failure().retry_after,
            millis.map(Duration::from_millis)
        );
    }
}

#[tokio::test]
async fn a_wrong_key_is_named_by_its_source_and_never_shown() {
    let secret = "sk-dummy-0123456789";
    for (kind, header) in
        [(Openai, "authorization"), (Anthropic, "x-api-key"), (Google, "x-goog-api-key")]
    {
        let server = Server::start(vec![error(401, &format!("Bad key {secret}\x1b[2J"))]);
        let key = Some(Key::new(secret, "WORK_KEY"));
        let heard = greet(&Model::new(Endpoint { key, ..endpoint(kind, &server) }).unwrap()).await;
        let message = &heard.failure().message;
        assert!(message.contains("key from WORK_KEY: Bad key [redacted]. "), "{message}");
        assert!(server.received().iter().all(|request| request.headers[header].ends_with(secret)));
    }
}

#[tokio::test]
async fn a_wrong_model_gets_its_fix_and_a_near_name() {
    let server =
        Server::start(vec![Turn::http(404, r#"{"error": "model 'tst-model' not found"}"#)]);
    let message = greet(&named(Ollama, &server, "tst-model")).await.failure().to_string();
    assert!(message.ends_with("`ollama pull tst-model`. Did you mean `test-model`?"), "{message}");
}

#[tokio::test]
async fn a_stopped_server_is_named_with_its_fix() {
    // Bound, so that nobody else takes the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let model = Model::new(Endpoint::new(Ollama, url.parse().unwrap(), MODEL)).unwrap();
    assert_eq!(model.capabilities().await.window, 32_768);
    let message = greet(&model).await.failure().to_string();
    assert!(message.contains(&url), "{message}");
    // macOS lets such a connection time out.
    assert!(message.contains("`ollama serve`") || cfg!(target_os = "macos"), "{message}");
}

#[tokio::test]
async fn a_flood_is_heard_to_its_last_word_however_it_ends() {
    let words = |count| (0..count).map(|n| format!("{n} ")).collect::<String>();
    let flood = || Turn::text(words(5000));
    assert_eq!(play(Openai, flood()).await.done().reply.text, words(5000));
    let cut = play(Openai, flood().close_after(4000)).await;
    assert!(cut.text == words(4000) && cut.failure().transient);
    let server = Server::start(vec![flood().stall_after(4000)]);
    let stalled = greet(&with_limits(&server, AGES, Duration::from_secs(2))).await;
    assert!(stalled.text == words(4000) && stalled.failure().kind == FailureKind::Timeout);
}

/// An error within a stream of the Responses API.
fn failed(code: &str, message: &str) -> Turn {
    let response = json!({ "error": { "code": code, "message": message } });
    Turn::raw(events([json!({ "type": "response.failed", "response": response })]))
}

#[tokio::test]
async fn a_policy_a_denial_or_a_spend_limit_is_final_and_gives_its_cause() {
    use FailureKind::{Auth, RateLimit, Refusal};
    let why = "Not here";
    let coded = |status, code: &str| {
        Turn::http(status, json!({ "error": { "code": code, "message": why } }))
    };
    let details = json!({ "error_code": "enforced_spend_limit_reached" });
    for (turn, kind) in [
        (failed("cyber_policy", why), Refusal),
        (failed("bio_policy", why), Refusal),
        (failed("misalignment_policy_violation", why), Refusal),
        (failed("invalid_prompt", why), Refusal),
        (failed("data_residency_mismatch", why), Auth),
        (failed("permission_error", why), Auth),
        (coded(400, "content_filter"), Refusal),
        (coded(403, "cyber_policy"), Refusal),
        (coded(403, "unsupported_country_region_territory"), Auth),
        (Turn::http(403, json!({ "Message": why })), Auth),
        (Turn::http(429, json!({ "error": { "message": why, "details": details } })), RateLimit),
        (error(400, "Not here: you have reached your specified API usage limits"), RateLimit),
    ] {
        let server = Server::start(vec![turn]);
        let key = Some(Key::new("sk-dummy-0123456789", "WORK"));
        let model = Model::new(Endpoint { key, ..endpoint(OpenaiResponses, &server) }).unwrap();
        let heard = greet(&model).await;
        let failure = heard.failure();
        assert_eq!((failure.kind, failure.transient), (kind, false), "{failure}");
        assert!(
            failure.message.contains(": Not here") && !failure.message.contains("key"),
            "{failure}"
        );
    }
}

#[tokio::test]
async fn a_busy_server_is_told_from_a_broken_one_and_its_words_give_the_wait() {
    let limited = |words| failed("rate_limit_exceeded", words);
    for (turn, is_busy, millis) in [
        (limited("Please try again in 11.054s. Visit the docs."), true, Some(11_054)),
        (limited("Try again in 20ms."), true, Some(20)),
        (limited("Please try again in 1m2.5s"), true, Some(62_500)),
        (error(429, "Please retry after 6 seconds."), true, Some(6000)),
        (error(429, "Try again in a while"), true, None),
        (error(529, ""), true, None),
        (error(503, "The model is overloaded"), true, None),
        (failed("overloaded_error", ""), true, None),
        (error(500, "Broken"), false, None),
    ] {
        let heard = play(OpenaiResponses, turn).await;
        let Failure { retry_after, transient, message, .. } = heard.failure();
        assert!(*transient && heard.failure().is_busy == is_busy, "{message}");
        assert_eq!(*retry_after, millis.map(Duration::from_millis), "{message}");
    }
}

#[tokio::test]
async fn an_overflow_is_known_in_any_servers_words() {
    for (words, window) in [
        ("Input is too long for requested model.", 128_000),
        ("too_many_prompt_tokens", 128_000),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192),
        ("Input tokens exceed the configured limit of 272000 tokens.", 272_000),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096", 128_000),
    ] {
        let server = Server::start(vec![error(400, words)]);
        let model = model(Openai, &server);
        assert_eq!(greet(&model).await.failure().kind, FailureKind::ContextOverflow, "{words}");
        assert_eq!(model.capabilities().await.window, window);
    }
}

#[tokio::test]
async fn a_hosted_model_may_be_silent_for_ten_minutes_while_it_writes_a_call() {
    for chunks in [0, 1] {
        let server = Server::start(vec![Turn::text("I will write it").stall_after(chunks)]);
        let timeouts = Endpoint::new(Google, Google.default_url(), MODEL).timeouts;
        let model = Model::new(Endpoint { timeouts, ..endpoint(Google, &server) }).unwrap();
        let (mut stream, mut heard) = (model.stream(request(&[])), 0);
        while server.requests().is_empty() || heard < chunks {
            heard += usize::from(tokio::time::timeout(BRIEF, stream.next()).await.is_ok());
        }
        tokio::time::pause();
        assert!(tokio::time::timeout(Duration::from_secs(600), stream.next()).await.is_err());
        tokio::time::resume();
    }
}
