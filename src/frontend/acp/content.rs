//! What the editor sends, in Belay's terms.

use std::path::PathBuf;

use agent_client_protocol::v1::schema as acp;
use anyhow::{Result, ensure};

use super::Opening;
use crate::config::mcp::ServerConfig;
use crate::frontend::slash::{self, Added, Offered, Typed};
use crate::history::reader::Summary;
use crate::project::Project;
use crate::protocol::{
    Image, Op, Prompt, Reach, Rewind, RewindTarget, RunSpec, Slash, Topic, mention,
};

/// The slash commands that the editor is to offer: those that need no terminal, and the `added` ones.
pub fn commands(added: Added) -> Vec<acp::AvailableCommand> {
    let command = |Offered { name, description, hint }| {
        let is_rewind = name == Slash::Rewind.name();
        let description =
            if is_rewind { "Take back the last turn that changed files" } else { description };
        let input = (!hint.is_empty()).then(|| acp::UnstructuredCommandInput::new(hint));
        acp::AvailableCommand::new(name.trim_start_matches('/'), description)
            .input(input.map(acp::AvailableCommandInput::Unstructured))
    };
    slash::offered(Reach::Everywhere, added).map(command).collect()
}

/// Returns the op that a message stands for, and a notice for each part of it that was left out.
pub fn op(
    blocks: Vec<acp::ContentBlock>,
    project: &Project,
    added: Added,
) -> Result<(Op, Vec<String>)> {
    let (mut prompt, mut embedded, mut left_out) = (Prompt::default(), String::new(), Vec::new());
    for block in blocks {
        match block {
            acp::ContentBlock::Text(text) => prompt.text += &text.text,
            acp::ContentBlock::Image(image) => {
                prompt.images.push(Image { media_type: image.mime_type, base64: image.data })
            }
            acp::ContentBlock::ResourceLink(link) => {
                let word = match path_of(&link.uri) {
                    Some(path) if path.is_file() => mention(&project.display(&path)),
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
    let op = match slash::built_in(&prompt.text, added) {
        Some((command, argument)) => {
            ensure!(command.reach() == Reach::Everywhere, "{} needs a terminal", command.name());
            let mut op = command_op(command, &argument)?;
            if let Op::Run(RunSpec { task: Some(task), attachments, .. }) = &mut op {
                task.prompt.append(&std::mem::take(&mut embedded));
                attachments.append(&mut prompt.attachments);
            }
            if !(embedded.is_empty() && prompt.attachments.is_empty() && prompt.images.is_empty()) {
                left_out.push(format!(
                    "Some attachments were not sent, as {} cannot take them.",
                    command.name()
                ));
            }
            op
        }
        None => {
            let mut message = slash::message(&prompt.text, added)?;
            message.append(&embedded);
            Op::Prompt(Prompt { images: prompt.images, ..message })
        }
    };
    Ok((op, left_out))
}

/// An editor has no menus or previews of Belay's, so a rewind is made at once.
fn command_op(command: Slash, argument: &str) -> Result<Op> {
    let rewind = |target| Op::Rewind(Rewind { target, ..Rewind::default() });
    Ok(match (slash::meaning(command, argument)?, command) {
        (Typed::Op(op), _) => op,
        (Typed::Message(prompt), _) => Op::Prompt(prompt),
        (_, Slash::Review) => Op::Review(slash::review_spec(argument)?),
        (_, Slash::Rewind) if argument.is_empty() => rewind(RewindTarget::LastTurn),
        (_, Slash::Rewind) => {
            rewind(slash::rewind_target(argument, |id| id.parse().map_err(anyhow::Error::msg))?)
        }
        (_, Slash::Bisect) => Op::Bisect(slash::bisect_spec(argument)?),
        (_, Slash::Redo) => rewind(RewindTarget::Redo),
        (_, Slash::Model) => Op::Report(Topic::Providers),
        _ => return Err(slash::needs_argument(command)),
    })
}

fn path_of(uri: &str) -> Option<PathBuf> {
    uri.parse::<reqwest::Url>().ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// How the editor wants a session opened. Servers of a transport that Belay lacks are left out.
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
