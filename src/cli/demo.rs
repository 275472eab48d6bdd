//! `belay demo`: the real workspace on a scratch project, with a scripted model.

use anyhow::{Context, Result};

use super::args::{ProjectArgs, RunArgs};
use super::launch::{Environment, FrontendKind};
use super::workspace::{open, require_terminal};
use crate::config::Folders;
use crate::frontend::tui;
use crate::model::Model;

const SCRIPT: &str = include_str!("../../assets/demo/script.json");
const FILES: [(&str, &str); 2] = [
    ("cart.sh", include_str!("../../assets/demo/cart.sh")),
    ("test.sh", include_str!("../../assets/demo/test.sh")),
];
const WELCOME: &str = "This is a demo. The model is a script, whatever you type; the tools, the \
    reviews and rewind are real. The project is a scratch copy, removed when you quit. Press Enter.";

pub async fn run() -> Result<u8> {
    require_terminal()?;
    let scratch = tempfile::Builder::new().prefix("belay-demo-").tempdir();
    let scratch = scratch.context("cannot create a scratch folder for the demo")?;
    let project = scratch.path().join("cart");
    std::fs::create_dir(&project)?;
    for (name, content) in FILES {
        std::fs::write(project.join(name), content)?;
    }

    let place = ProjectArgs { folder: Some(project), ..ProjectArgs::default() };
    let environment = Environment::within(Folders::within(&scratch.path().join("belay")), &place)?;
    let mut launched = environment.launch(
        Model::scripted(SCRIPT)?.into(),
        &RunArgs::default(),
        FrontendKind::Workspace,
    )?;
    // They are about files that the demo does not keep.
    launched.notices.clear();
    let opening = tui::Opening {
        model: "scripted demo".to_owned(),
        notices: vec![WELCOME.to_owned()],
        draft: "The tests fail. Find out why, and fix it.".to_owned(),
        ..Default::default()
    };
    Ok(open(&environment, launched, opening, false).await?.exit_code)
}
