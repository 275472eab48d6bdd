//! `belay providers`: which models and agents are usable here.

use anyhow::{Context, Result};
use serde_json::json;

use crate::agent::external::OWN;
use crate::config::ModelChoice;
use crate::frontend::lines::json;
use crate::frontend::lines::terminal::print_table;
use crate::host::{Environment, NO_MODEL};
use crate::model::Model;
use crate::util::text;

pub async fn run(environment: &Environment, as_json: bool) -> Result<()> {
    let registry = &environment.agents();
    let providers = environment.providers(ModelChoice::default());
    let in_use = providers.first().and_then(|first| Ok(Model::new(first.context(NO_MODEL)?)?));
    let mut rows = Vec::new();
    for (profile, listed) in providers.lists(in_use.as_ref().ok()).await {
        rows.push(("model", profile, listed.map(|models| text::count(models.len(), "model"))));
    }
    let own = (OWN, in_use.map(|model| model.endpoint().label()));
    let jobs = environment.jobs()?;
    let found = async |name| {
        let agent = registry.get(name)?;
        agent.check_login(&jobs).await.map(|()| agent.program.display().to_string())
    };
    let others = futures::future::join_all(registry.names().into_iter().map(found)).await;
    let mut agents: Vec<_> =
        [own].into_iter().chain(registry.names().into_iter().zip(others)).collect();
    agents.sort_by_key(|(agent, _)| std::cmp::Reverse(registry.priority(agent)));
    for (agent, state) in agents {
        let rank = match registry.settings(agent).enabled {
            Some(false) => "only by name".to_owned(),
            _ => format!("priority {}", registry.priority(agent)),
        };
        rows.push(("agent", agent.to_owned(), state.map(|detail| format!("{detail} ({rank})"))));
    }
    let rows = rows.into_iter().map(|(kind, name, state)| {
        (kind, name, state.is_ok(), state.unwrap_or_else(|error| format!("{error:#}")))
    });
    if as_json {
        let row = |(kind, name, usable, detail)| json!({ "kind": kind, "name": name, "usable": usable, "detail": detail });
        json::print(&rows.map(row).collect::<Vec<_>>());
    } else {
        let row = |(kind, name, usable, detail): (&str, _, _, _)| {
            [if usable { "✓" } else { "✗" }.to_owned(), kind.to_owned(), name, detail]
        };
        print_table(&rows.map(row).collect::<Vec<_>>());
    }
    Ok(())
}
