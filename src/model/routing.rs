//! Which role suits a task, and which model fills a role.

use super::catalogue::default_model;
use super::remote::runs_locally;
use crate::config::{Endpoint, ProviderKind, Role};
use crate::util::text;

const DEEP: &[&str] =
    &["architect", "root cause", "race condition", "deadlock", "trade-off", "tradeoff", "audit"];
const LARGE: &[&str] =
    &["refactor", "migrate", "rewrite", "redesign", "from scratch", "across the", "whole codebase"];
const SLIGHT: &[&str] = &["what is", "what does", "where is", "which file", "list the", "show me"];

/// The role for a conversation that begins with `task`. Most work is for [`Role::Code`].
pub fn route(task: &str, has_images: bool) -> Role {
    let task = text::head(task.trim(), 4000).to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| task.contains(phrase));
    let steps = task.lines().filter_map(text::list_item).count();
    let is_lookup = SLIGHT.iter().any(|start| task.starts_with(start))
        && task.len() <= 80
        && !says(&["wrong", "fix", "fail", " and "]);
    match () {
        () if has_images => Role::Vision,
        () if says(DEEP) => Role::Deep,
        () if says(LARGE) || steps >= 5 => Role::CodeMax,
        () if is_lookup => Role::Fast,
        () => Role::Code,
    }
}

/// The profile's model for `role`, else the vendor's.
pub fn model_for(endpoint: &Endpoint, role: Role) -> Option<&str> {
    // Many hosts speak OpenAI's API, and few of them have its models.
    let is_compatible =
        matches!(endpoint.kind, ProviderKind::Openai | ProviderKind::OpenaiResponses)
            && !endpoint.is_vendor();
    let default = default_model(endpoint.kind, role.name()).filter(|_| !is_compatible);
    endpoint.roles.get(&role).map(String::as_str).or(default)
}

/// `endpoint` with the model of `role`, if it has one.
pub fn in_role(endpoint: &Endpoint, role: Role) -> Option<Endpoint> {
    let model = model_for(endpoint, role)?.to_owned();
    Some(Endpoint { model, role: Some(role), ..endpoint.clone() })
}

/// `endpoint` with a role in place of its model resolved. With no model named, it takes the role
/// `code` and is left open to routing; the model stays empty if nothing fills that role.
pub(super) fn settle(endpoint: Endpoint) -> Endpoint {
    if !endpoint.model.is_empty() {
        let role = Role::ALL.into_iter().find(|role| role.name() == endpoint.model);
        return role.and_then(|role| in_role(&endpoint, role)).unwrap_or(endpoint);
    }
    let has_roles = endpoint.is_vendor() || endpoint.roles.contains_key(&Role::Code);
    match in_role(&endpoint, Role::Code).filter(|_| has_roles) {
        Some(usual) => Endpoint { pinned: runs_locally(&endpoint), ..usual },
        None => endpoint,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_lookups_go_to_the_fast_model() {
        for (task, role) in [
            ("What does parse_url return?", Role::Fast),
            ("What is wrong with the build?", Role::Code),
            ("hi", Role::Code),
            ("Add validation to the order form", Role::Code),
            ("Migrate the store to Postgres", Role::CodeMax),
            ("Find the root cause of the hang", Role::Deep),
        ] {
            assert_eq!(route(task, false), role, "{task}");
        }
    }
}
