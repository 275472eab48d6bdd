//! What the editor sends, in Belay's terms.

use std::path::PathBuf;

use agent_client_protocol::v1::schema as acp;

use super::Opening;
use crate::history::conversation::Summary;
use crate::project::Project;
use crate::protocol::{Image, Op, Prompt, Rewind, RewindTarget, Topic, mention};
use crate::tools::mcp::ServerConfig;

type MakeOp = fn(&str) -> Op;
type Command = (&'static str, &'static str, MakeOp);

/// Each slash command's name and description, and the op that it makes of what follows it.
pub const COMMANDS: [Command; 9] = [
    ("rewind", "Take back the last turn that changed files", |_| rewind(RewindTarget::LastTurn)),
    ("redo", "Undo the last rewind", |_| rewind(RewindTarget::Redo)),
    ("compact", "Summarise the conversation", |focus| {
        Op::Compact(Some(focus.to_owned()).filter(|f| !f.is_empty()))
    }),
    ("model", "Go on with another model", |name| {
        if name.is_empty() { Op::Report(Topic::Providers) } else { Op::SetModel(name.to_owned()) }
    }),
    ("commit", "Commit what is staged", |_| Op::Commit),
    ("context", "Show what fills the window", |_| Op::Report(Topic::Context)),
    ("usage", "Show tokens and cost", |_| Op::Report(Topic::Usage)),
    ("mcp", "Show the MCP servers, or `restart` those that are down", |what| {
        if what == "restart" { Op::RestartServers } else { Op::Report(Topic::Servers) }
    }),
    ("skills", "Show the skills", |_| Op::Report(Topic::Skills)),
];

fn rewind(target: RewindTarget) -> Op {
    Op::Rewind(Rewind { target, ..Rewind::default() })
}

/// The op that a message stands for, and what was left out of it.
pub fn op(blocks: Vec<acp::ContentBlock>, project: &Project) -> (Op, Vec<String>) {
    let (mut prompt, mut embedded, mut left_out) = (Prompt::default(), String::new(), Vec::new());
    for block in blocks {
        match block {
            acp::ContentBlock::Text(text) => prompt.text += &text.text,
            acp::ContentBlock::Image(image) => {
                prompt.images.push(Image { media_type: image.mime_type, base64: image.data })
            }
            acp::ContentBlock::ResourceLink(link) => {
                let word = match path_of(&link.uri) {
                    Some(path) if path.is_file() => {
                        mention(&project.display(&path), &mut prompt.attachments)
                    }
                    Some(path) => format!("@{}", project.display(&path)),
                    None => link.uri,
                };
                prompt.text += &format!(" {word} ");
            }
            acp::ContentBlock::Resource(acp::EmbeddedResource {
                resource: acp::EmbeddedResourceResource::TextResourceContents(file),
                ..
            }) => {
                let path = path_of(&file.uri);
                let name = path.as_ref().map_or(file.uri.clone(), |path| project.display(path));
                if path.is_some_and(|path| project.names_sensitive(&path)) {
                    left_out.push(format!("{name} is a sensitive path, and was not sent."));
                } else {
                    prompt.text += &format!(" {name} ");
                    embedded += &format!("\n\nFrom {name}:\n{}", file.text);
                }
            }
            _ => left_out.push("Audio and binary content were not sent.".to_owned()),
        }
    }
    let typed = prompt.text.trim().to_owned();
    let (word, rest) = typed.split_once(char::is_whitespace).unwrap_or((&typed, ""));
    let op = match COMMANDS.iter().find(|(name, ..)| word.strip_prefix('/') == Some(name)) {
        Some((.., make)) => make(rest.trim()),
        None => Op::Prompt(Prompt { text: typed + &embedded, ..prompt }),
    };
    (op, left_out)
}

fn path_of(uri: &str) -> Option<PathBuf> {
    uri.parse::<reqwest::Url>().ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

pub fn opening(
    folder: PathBuf,
    added: Vec<PathBuf>,
    servers: Vec<acp::McpServer>,
    resume: Option<String>,
) -> Opening {
    let convert = |server| match server {
        acp::McpServer::Stdio(local) => {
            let command = Some(local.command.to_string_lossy().into_owned());
            let env =
                local.env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Some((
                local.name,
                ServerConfig { command, args: local.args, env, ..ServerConfig::default() },
            ))
        }
        acp::McpServer::Http(remote) => {
            let headers =
                remote.headers.into_iter().map(|header| (header.name, header.value)).collect();
            Some((
                remote.name,
                ServerConfig { url: Some(remote.url), headers, ..ServerConfig::default() },
            ))
        }
        _ => None,
    };
    Opening { folder, added, resume, servers: servers.into_iter().filter_map(convert).collect() }
}

pub fn session_info(summary: Summary) -> acp::SessionInfo {
    let updated = jiff::Timestamp::from_second(summary.updated).ok().map(|time| time.to_string());
    acp::SessionInfo::new(summary.id, summary.project).title(summary.title).updated_at(updated)
}
