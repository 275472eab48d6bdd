//! Choosing a role for a task, and the model that fills a role.
//!
//! A role, such as `fast` or `deep`, names a kind of model without naming a vendor. Routing goes by
//! phrases in the task, and asks no model.

use super::catalogue::default_model;
use super::remote::runs_locally;
use crate::config::{Endpoint, ProviderKind, Role};
use crate::util::text;

/// Phrases of tasks that need hard reasoning.
const DEEP: &[&str] =
    &["architect", "root cause", "race condition", "deadlock", "trade-off", "tradeoff", "audit"];
/// Phrases of tasks that change much code.
const LARGE: &[&str] =
    &["refactor", "migrate", "rewrite", "redesign", "from scratch", "across the", "whole codebase"];
/// How simple questions about the code begin.
const LOOKUP: &[&str] = &["what is", "what does", "where is", "which file", "list the", "show me"];

/// Chooses the role for a conversation that begins with `task`. Most tasks get [`Role::Code`].
pub fn route(task: &str, has_images: bool) -> Role {
    let task = text::head(task.trim(), 4000).to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| task.contains(phrase));
    let steps = task.lines().filter_map(text::list_item).count();
    let is_lookup = LOOKUP.iter().any(|start| task.starts_with(start))
        && task.len() <= 80
        && !mentions(&["wrong", "fix", "fail", " and "]);
    match () {
        () if has_images => Role::Vision,
        () if mentions(DEEP) => Role::Deep,
        () if mentions(LARGE) || steps >= 5 => Role::CodeMax,
        () if is_lookup => Role::Fast,
        () => Role::Code,
    }
}

/// Returns the model that the profile names for `role`, or else the vendor's default.
pub fn model_for(endpoint: &Endpoint, role: Role) -> Option<&str> {
    // Many hosts speak OpenAI's API, and few of them have its models.
    let is_compatible =
        matches!(endpoint.kind, ProviderKind::Openai | ProviderKind::OpenaiResponses)
            && !endpoint.is_vendor();
    let default = default_model(endpoint.kind, role.name()).filter(|_| !is_compatible);
    endpoint.roles.get(&role).map(String::as_str).or(default)
}

/// Returns `endpoint` switched to the model for `role`, or `None` if no model fills that role.
pub fn in_role(endpoint: &Endpoint, role: Role) -> Option<Endpoint> {
    let model = model_for(endpoint, role)?.to_owned();
    Some(Endpoint { model, role: Some(role), ..endpoint.clone() })
}

/// Replaces a role's name, or no name at all, in `endpoint.model` with a real model.
///
/// With no model named, the endpoint takes the role `code`, and routing may change that unless the
/// model runs locally. The model stays empty if nothing fills that role.
pub(super) fn settle(endpoint: Endpoint) -> Endpoint {
    if !endpoint.model.is_empty() {
        let role = Role::ALL.into_iter().find(|role| role.name() == endpoint.model);
        return role.and_then(|role| in_role(&endpoint, role)).unwrap_or(endpoint);
    }
    let has_roles = endpoint.is_vendor()
        || endpoint.is_named_by_variable()
        || endpoint.roles.contains_key(&Role::Code);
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
