//! `belay demo`: the real workspace on a scratch project, with a scripted model.

use anyhow::{Context, Result};

use super::hosts::Hosts;
use super::workspace;
use crate::config::Folders;
use crate::frontend::tui;
use crate::host::{Demo, Environment, HostSpec, LaunchSpec};

const SCRIPT: &str = include_str!("../../assets/demo/script.json");
const FILES: [(&str, &str); 4] = [
    ("cart.sh", include_str!("../../assets/demo/cart.sh")),
    ("test.sh", include_str!("../../assets/demo/test.sh")),
    ("discount.sh", include_str!("../../assets/demo/discount.sh")),
    ("test_discount.sh", include_str!("../../assets/demo/test_discount.sh")),
];
/// The profiles that take part in [`RACE`], each with its script.
const ENTRANTS: [(&str, &str); 3] = [
    ("hasty", include_str!("../../assets/demo/hasty.json")),
    ("sly", include_str!("../../assets/demo/sly.json")),
    ("careful", include_str!("../../assets/demo/careful.json")),
];
const CHECK: &str = "sh test_discount.sh";
const RACE: &str = "/race Give 10% off from $100 --try hasty --try sly --try careful";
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
    write_profiles(&folders)?;
    let environment = Environment::new(folders, &project, &[], std::env::vars_os().collect())?;
    let frontend = workspace::frontend(false);
    let demo = Some(Demo { script: SCRIPT.to_owned(), welcome: WELCOME.to_owned() });
    let launch = LaunchSpec {
        allow: vec![CHECK.parse().map_err(anyhow::Error::msg)?],
        ..LaunchSpec::default()
    };
    let spec = HostSpec { demo, ..HostSpec::new(&environment, launch, frontend) };
    let hosts = Hosts::new(&environment.folders, frontend);
    let connection = hosts.start(spec, &environment, environment.history(None, None)?)?;
    let draft = "The tests fail. Find out why, and fix it.".to_owned();
    let opening = tui::Opening {
        draft,
        suggestion: Some(format!("{RACE} --verify '{CHECK}'")),
        ..Default::default()
    };
    Ok(workspace::open(&environment, hosts, vec![connection], opening, frontend).await?.exit_code)
}

/// Writes a config in which each entrant is a profile of the mock provider.
fn write_profiles(folders: &Folders) -> Result<()> {
    std::fs::create_dir_all(&folders.config)?;
    let mut config = String::new();
    for (name, script) in ENTRANTS {
        let path = folders.config.join(name).with_extension("json");
        std::fs::write(&path, script)?;
        let model = toml::Value::from(&*path.to_string_lossy());
        config += &format!("[providers.{name}]\ntype = \"mock\"\nmodel = {model}\n");
    }
    Ok(std::fs::write(folders.config.join("config.toml"), config)?)
}
