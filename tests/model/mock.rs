//! The scripted model.

use super::*;

const SCRIPT: &str = r#"[
    {"text": "Let me look.", "reasoning": "Hm.", "calls": [{"name": "list_files"}], "delay_ms": 1},
    {"error": {"kind": "rate_limit", "message": "Slow down."}},
    {"expect": "ok", "text": "Fine.", "otherwise": "You refused."},
    {"text": "Bye."}
]"#;

#[tokio::test]
async fn the_step_follows_from_the_history() {
    let (model, mut history) = (Model::scripted(SCRIPT).unwrap(), vec![Message::user("hi")]);
    assert_eq!(greet(&model).await.calls(), json!([["list_files", {}]]));
    greet(&model).await.extend(&mut history);
    assert!(hear(&model, request(&history)).await.failure().transient);
    for expected in ["Fine.", "Bye.", "The script is over"] {
        let heard = hear(&model, request(&history)).await;
        assert!(heard.text.starts_with(expected));
        heard.extend(&mut history);
    }
}

#[tokio::test]
async fn a_script_stops_when_its_expectation_fails() {
    let model = Model::scripted(SCRIPT).unwrap();
    let mut history = vec![Message::user("ok"), calling(&["a"]), result("a", "rejected")];
    hear(&model, request(&history)).await.failure();
    for expected in ["You refused.", "The script is over"] {
        let heard = hear(&model, request(&history)).await;
        assert!(heard.text.starts_with(expected));
        heard.extend(&mut history);
    }
}

#[test]
fn a_bad_script_is_named_with_its_fault() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("script.json");
    let load = || Model::new(Endpoint::new(Mock, Mock.default_url(), path.to_str().unwrap()));
    assert!(load().err().unwrap().message.contains("script.json"));
    std::fs::write(&path, "[\n{\"txt\": \"\"}]").unwrap();
    let message = load().err().unwrap().message;
    assert!(message.contains("`txt`") && message.contains("line 2"), "{message}");
    std::fs::write(&path, "\u{feff}[\r\n]").unwrap();
    assert!(load().is_ok());
}
