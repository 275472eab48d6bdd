//! The models that an ACP session offers, and switching between them.
//!
//! An agent offers them either as a config option of the category `model`, or in `models`.

use serde_json::{Value, json};

use super::{Outbox, Update};
use crate::protocol::ModelOption;
use crate::util::json::Lenient;

/// The models of one session.
#[derive(Default)]
pub struct Models {
    offered: Vec<ModelOption>,
    /// The id of the config option that chooses the model, if one does.
    option: Option<Value>,
    /// The model that the session has, or was last asked to have.
    current: String,
}

impl Models {
    /// Reads the response that created or loaded a `session`.
    pub fn of(session: &Value) -> Self {
        let model = |it: &Value, id: &str| ModelOption {
            name: it[id].string(),
            detail: it["description"].as_str().unwrap_or(it["name"].text()).to_owned(),
        };
        let mut options = session["configOptions"].items().iter();
        let Some(option) = options.find(|it| it["category"] == "model") else {
            let models = &session["models"];
            let offered = models["availableModels"].items().iter().map(|it| model(it, "modelId"));
            let current = models["currentModelId"].string();
            return Self { offered: offered.collect(), option: None, current };
        };
        // An option's values may come in groups.
        let values = option["options"].items().iter().flat_map(|it| match it.get("options") {
            Some(group) => group.items(),
            None => std::slice::from_ref(it),
        });
        Self {
            offered: values.map(|it| model(it, "value")).collect(),
            option: Some(option["id"].clone()),
            current: option["currentValue"].string(),
        }
    }

    pub fn offered(&self) -> Vec<ModelOption> {
        self.offered.clone()
    }

    /// Asks `session` to use the model `name`, if it has to switch. Returns whether a request was sent.
    pub fn switch(&mut self, name: &str, session: &Value, out: &mut Outbox) -> bool {
        if std::mem::replace(&mut self.current, name.to_owned()) == name {
            return false;
        }
        // Gemini CLI accepts any name, and fails only at its next request.
        if self.offered.iter().all(|model| model.name != name) {
            out.tell(Update::Notice(format!("offers no model `{name}`, and keeps its own.")));
            return false;
        }
        match &self.option {
            Some(id) => {
                let params = json!({ "sessionId": session, "configId": id, "value": name });
                out.request("session/set_config_option", params);
            }
            None => {
                out.request("session/set_model", json!({ "sessionId": session, "modelId": name }));
            }
        }
        true
    }
}
