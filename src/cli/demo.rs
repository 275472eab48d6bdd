//! `belay demo`: the real workspace on a scratch project, with a scripted model.

use anyhow::{Context, Result};

use super::hosts::Hosts;
use super::workspace;
use crate::config::Folders;
use crate::frontend::tui;
use crate::host::{Demo, Environment, HostSpec, LaunchSpec};

const SCRIPT: &str = include_str!("../../assets/demo/script.json");
const FILES: [(&str, &str); 2] = [
    ("cart.sh", include_str!("../../assets/demo/cart.sh")),
    ("test.sh", include_str!("../../assets/demo/test.sh")),
];
const WELCOME: &str = "This is a demo. The model is a script, whatever you type; the tools, the \
    reviews and rewind are real. The project is a scratch copy, removed when you quit. Press Enter.";

pub async fn run() -> Result<u8> {
    workspace::require_terminal()?;
    let scratch = tempfile::Builder::new().prefix("belay-demo-").tempdir();
    let scratch = scratch.context("cannot create a scratch folder for the demo")?;
    let project = scratch.path().join("cart");
    std::fs::create_dir(&project)?;
    for (name, content) in FILES {
        std::fs::write(project.join(name), content)?;
    }

    let folders = Folders::within(&scratch.path().join("belay"));
    let environment = Environment::new(folders, &project, &[], std::env::vars_os().collect())?;
    let frontend = workspace::frontend(false);
    let demo = Some(Demo { script: SCRIPT.to_owned(), welcome: WELCOME.to_owned() });
    let spec = HostSpec { demo, ..HostSpec::new(&environment, LaunchSpec::default(), frontend) };
    let hosts = Hosts::new(&environment.folders, frontend);
    let connection = hosts.start(spec, &environment, environment.history(None, None)?)?;
    let draft = "The tests fail. Find out why, and fix it.".to_owned();
    let opening = tui::Opening { draft, ..Default::default() };
    Ok(workspace::open(&environment, hosts, vec![connection], opening, frontend).await?.exit_code)
}
