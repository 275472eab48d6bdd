//! Calls and reasoning that arrive as text.

use super::*;

const CALL: &str = r#"{"name": "read_file", "arguments": {"path": "a}\"", "limit": 3}}"#;
const ARGUMENTS: &str = r#"{"path": "a}\"", "limit": 3}"#;

/// What is heard of `content`, which must not depend on how it is split into deltas.
async fn hear_split(content: &str, tool_calling: bool) -> Heard {
    let chars: Vec<_> = content.chars().collect();
    let sizes = [usize::MAX, 1, 2, 7];
    let split =
        |size| deltas(chars.chunks(size).map(|part| json!({ "content": String::from_iter(part) })));
    let server = Server::start(sizes.map(split).into());
    let model =
        Model::new(Endpoint { tool_calling: Some(tool_calling), ..endpoint(Openai, &server) })
            .unwrap();
    let whole = greet(&model).await;
    for size in &sizes[1..] {
        let heard = greet(&model).await;
        assert_eq!((&heard.text, heard.calls()), (&whole.text, whole.calls()), "{size}: {content}");
        assert_eq!(heard.done().reply.reasoning, whole.done().reply.reasoning);
    }
    whole
}

fn read_call() -> Value {
    json!(["read_file", { "path": "a}\"", "limit": 3 }])
}

#[tokio::test]
async fn calls_are_recovered_in_each_familys_form() {
    let qwen = "<function=read_file>\n<parameter=path>\na}\"\n</parameter>\n\
                <parameter=limit>\n3\n</parameter>\n</function>\n</tool_call>";
    let llama = CALL.replace("arguments", "parameters");
    for form in [
        format!("<tool_call>\n{CALL}\n</tool_call>"),
        format!("{CALL}\n</tool_call>"),
        format!("<tool_call>\n{qwen}"),
        qwen.into(),
        format!("[TOOL_CALLS]read_file[ARGS]{ARGUMENTS}"),
        format!("[TOOL_CALLS] [{CALL}]"),
        format!("<|python_tag|>{llama}"),
        format!("<function=read_file>{ARGUMENTS}</function>"),
        format!("[TOOL_REQUEST]{CALL}[END_TOOL_REQUEST]"),
    ] {
        let heard = hear_split(&format!("I will `read` it.\n{form}\n{form}\n"), true).await;
        assert_eq!(heard.calls(), json!([read_call(), read_call()]), "{form}");
        assert_eq!(heard.text, "I will `read` it.\n");
    }
    for alone in [llama, format!("```json\n{CALL}\n```")] {
        let heard = hear_split(&alone, true).await;
        assert_eq!((heard.calls(), heard.text.as_str()), (json!([read_call()]), ""));
    }
}

#[tokio::test]
async fn a_parameter_keeps_its_text_as_the_schema_says() {
    let call =
        "<function=read_file><parameter=path>\n 1 </parameter> <b>\n\n</parameter></function>";
    let heard = hear_split(call, true).await;
    assert_eq!(heard.calls(), json!([["read_file", { "path": " 1 </parameter> <b>\n" }]]));
}

#[tokio::test]
async fn examples_in_prose_are_not_calls() {
    let tagged = format!("<tool_call>{CALL}</tool_call>");
    for prose in [
        format!("Write `{tagged}`"),
        format!("Like this:\n```xml\n{tagged}\n```"),
        format!("Like this:\n```json\n{CALL}\n```"),
        format!("Like this:\n{CALL}"),
        format!("It said:\n> {tagged}"),
        format!("A model writes {tagged} to read a file."),
        format!("The form is\n{tagged}\nand the server parses it."),
        "Qwen uses <tool_call> tags, Mistral [TOOL_CALLS] and <think> is for thought".into(),
        r#"{"name": "shop", "version": "1.0.0"}"#.into(),
        "    a <".into(),
    ] {
        let heard = hear_split(&prose, true).await;
        assert_eq!((heard.calls(), heard.text), (json!([]), prose));
    }
}

#[tokio::test]
async fn a_broken_call_is_kept_for_the_model_to_correct() {
    for broken in [
        r#"<tool_call>{"name": "read_file", "arguments": {"path": "a" "b"}}</tool_call>"#,
        "<tool_call><function=read_file><parameter=path>a",
    ] {
        let heard = hear_split(broken, true).await;
        assert_eq!((&heard.calls()[0][0], heard.text.as_str()), (&json!("read_file"), ""));
        assert!(heard.calls()[0][1].is_string());
    }
    let nameless = play(Openai, Turn::text("<tool_call>{oops</tool_call>")).await;
    assert!(nameless.failure().transient && nameless.text.is_empty());
}

#[tokio::test]
async fn leaked_reasoning_is_not_text() {
    let heard = hear_split(&format!("\n<think>a < b, {CALL}</think>\n\nYes."), true).await;
    assert_eq!((heard.text.as_str(), heard.calls()), ("Yes.", json!([])));
    assert_eq!(heard.done().reply.reasoning, format!("a < b, {CALL}"));
    assert_eq!(hear_split("Hm.\n</think>\nYes.", true).await.text, "Hm.\n\nYes.");
}

#[tokio::test]
async fn prompted_json_is_never_shown() {
    for (content, text, calls) in [
        (format!("Sure:\n```json\n{CALL}\n```\nDone"), "Sure:\nDone", json!([read_call()])),
        (format!("I call {CALL}"), "I call ", json!([read_call()])),
        (format!("{{\"answer\": \"Wait.\"}}{CALL}"), "Wait.", json!([read_call()])),
        (r#"{"name": "cat", "arguments": {}}"#.into(), "", json!([["cat", {}]])),
        (r#"{"answer": "\u00e9\ud83d\ude00\t\d"}"#.into(), "é😀\t\\d", json!([])),
        (r#"{"answer": "Say "hi" back"}"#.into(), "Say \"hi\" back", json!([])),
        ("Plain words.".into(), "Plain words.", json!([])),
    ] {
        let heard = hear_split(&content, false).await;
        assert_eq!((heard.text.as_str(), heard.calls()), (text, calls));
    }
}
