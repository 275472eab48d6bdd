//! What must hold of each parser, whatever its input. No command is ever run.

use std::sync::LazyLock;

use belay::config::{Endpoint, ProviderKind, Rules};
use belay::history::conversation::{Conversation, Depth, Store, export};
use belay::history::journal::Mark;
use belay::model::{Model, Request};
use belay::pipeline::gate::{self, Decision, Intent, Policy};
use belay::project::patch::{self, Operation};
use belay::project::{Project, TextFile};
use belay::protocol::{Approval, Mode, ToolSpec};
use serde_json::{Value, json};

pub type Target = fn(&[u8]);

pub const ALL: [(&str, Target); 5] =
    [("stream", stream), ("calls", calls), ("shell", shell), ("import", import), ("patch", patch)];

/// In every wire format, a body means the same however the network cuts it.
fn stream(body: &[u8]) {
    use ProviderKind::*;
    static MODELS: LazyLock<[Model; 5]> = LazyLock::new(|| {
        [Openai, OpenaiResponses, Anthropic, Google, Ollama].map(|kind| model(kind, true))
    });
    let pieces: Vec<_> = body.chunks(1 + body.len() % 23).collect();
    for model in &*MODELS {
        assert_eq!(meaning(model, &[body]), meaning(model, &pieces));
    }
}

/// A text holds the same calls however the server cuts it into deltas.
fn calls(text: &[u8]) {
    static MODELS: LazyLock<[Model; 2]> =
        LazyLock::new(|| [true, false].map(|native| model(ProviderKind::Ollama, native)));
    let text: Vec<_> = String::from_utf8_lossy(text).chars().collect();
    let body = |size: usize| {
        let delta = |piece: &[char]| json!({ "message": { "content": String::from_iter(piece) } });
        let events = text.chunks(size).map(delta).chain([json!({ "done": true })]);
        events.map(|event| format!("{event}\n")).collect::<String>()
    };
    let [whole, pieces] = [usize::MAX, 1 + text.len() % 7].map(body);
    for model in &*MODELS {
        assert_eq!(meaning(model, &[whole.as_bytes()]), meaning(model, &[pieces.as_bytes()]));
    }
}

/// Nothing that follows hides a denied command, and a plain call is what a shell would make of it.
fn shell(line: &[u8]) {
    static PROJECT: LazyLock<Project> = LazyLock::new(|| {
        let themes = concat!(env!("CARGO_MANIFEST_DIR"), "/themes");
        Project::discover(themes.as_ref(), &[], &[]).unwrap()
    });
    let Ok(line) = str::from_utf8(line) else { return };
    let rules = Rules {
        allow: vec!["echo".parse().unwrap()],
        deny: vec!["git push".parse().unwrap()],
        ..Rules::default()
    };
    let policy = Policy {
        uncovered: &[],
        own_files: &[],
        project: &PROJECT,
        mode: Mode::Agent,
        approval: Approval::Always,
        rules: &rules,
        permission_files: &[],
        home: Some("/nonexistent/home".as_ref()),
        has_sandbox: true,
        sandbox_all: false,
    };
    let decide =
        |line: &str| gate::decide(&Intent::Command { line, folder: PROJECT.cwd() }, &policy);
    assert!(matches!(decide(&format!("git push\n{line}")), Decision::Refuse(_)));
    assert_ne!(decide(&format!("touch a;{line}")), Decision::Run);
    _ = (decide(line), gate::suggest(line, PROJECT.cwd(), &rules.allow, &PROJECT));
    if let Some(words) = gate::simple_call(line) {
        assert_eq!(Some(words), shlex::split(line));
    }
}

/// What can be imported can be resumed and exported, and what cannot leaves nothing behind.
fn import(file: &[u8]) {
    thread_local! {
        static STORE: (Store, tempfile::TempDir) = {
            let folder = tempfile::tempdir().unwrap();
            (Store::open(folder.path()).unwrap(), folder)
        };
    }
    let (Ok(json), project) = (str::from_utf8(file), "/project".as_ref()) else { return };
    STORE.with(|(store, _)| {
        if let Ok(id) = store.import(json, project, "", Mark(0), &Default::default()) {
            let conversation =
                Conversation::resume(store.clone(), Default::default(), &id, Depth::Working)
                    .unwrap();
            conversation.view().file_reads().for_each(drop);
            export::markdown(store, &id).unwrap();
            let exported = store.export(&id).unwrap();
            let again = store.import(&exported, project, "", Mark(0), &Default::default()).unwrap();
            assert_eq!(store.branch(&again).unwrap().len(), conversation.entries().count());
            drop(conversation);
            [id, again].iter().for_each(|id| store.delete(id).unwrap());
        }
        assert_eq!(store.list(None).unwrap(), []);
    });
}

/// The input is a file, a NUL and a patch. A patch that applies adds and removes just its own lines.
fn patch(input: &[u8]) {
    let Some(nul) = input.iter().position(|&byte| byte == 0) else { return };
    let (Some(file), Ok(text)) =
        (TextFile::decode(&input[..nul]), str::from_utf8(&input[nul + 1..]))
    else {
        return;
    };
    for part in patch::parse(text).unwrap_or_default() {
        let Operation::Update { hunks, .. } = part.operation else { continue };
        let Ok(edited) = file.patch(&hunks) else { continue };
        let has_text = |line: &[u8]| !line.trim_ascii().is_empty();
        let in_file = |file: &TextFile| {
            file.body().split(|&byte| byte == b'\n').filter(|it| has_text(it)).count()
        };
        let in_hunks = |sign| {
            let lines = hunks.iter().flat_map(|hunk| &hunk.lines);
            lines.filter(|(kind, line)| kind.sign() == sign && has_text(line.as_bytes())).count()
        };
        // Unicode's spaces match blank lines, which this count would take for a loss.
        if input.is_ascii() && !input.contains(&0x0b) {
            assert_eq!(in_file(&edited.file) + in_hunks('-'), in_file(&file) + in_hunks('+'));
        }
    }
}

fn model(kind: ProviderKind, calls_tools: bool) -> Model {
    let endpoint = Endpoint::new(kind, "http://localhost".parse().unwrap(), "m");
    Model::new(Endpoint { tool_calling: Some(calls_tools), ..endpoint }).unwrap()
}

/// The reply without its ids, which may be random.
fn meaning(model: &Model, chunks: &[&[u8]]) -> Option<Value> {
    let properties = json!({ "path": { "type": "string" }, "limit": { "type": "integer" } });
    let parameters = json!({ "type": "object", "properties": properties });
    let tool = ToolSpec {
        name: "read_file".into(),
        description: String::new(),
        parameters,
        grammar: None,
    };
    let request = Request { tools: [tool].into(), ..Request::default() };
    let reply = model.decode(&request, chunks)?.ok()?.reply;
    let calls: Vec<_> = reply.calls.iter().map(|call| (&call.name, &call.arguments)).collect();
    Some(json!([reply.text, reply.reasoning, calls]))
}
