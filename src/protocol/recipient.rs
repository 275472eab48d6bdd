//! Where a conversation is sent.

use serde::{Deserialize, Serialize};

use super::Effort;

/// The model or agent that a conversation is sent to. A recipient is stored with its conversation,
/// so change this type compatibly.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipient {
    /// The profile's name. It and `model` are empty if Belay's own agent has no model.
    pub profile: String,
    pub model: String,
    /// The server's address, unless the profile or the vendor's variable gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The other agent that works in the model's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_model: Option<String>,
    /// Whether the user chose this recipient for this conversation, and not as their default.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_own_choice: bool,
}

impl Recipient {
    /// Whether both name the same model or agent, however it was chosen.
    pub fn is_same_as(&self, other: &Self) -> bool {
        *self == Self { is_own_choice: self.is_own_choice, ..other.clone() }
    }
}

/// Who takes a conversation's next turn, in a form from which another conversation can start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Chosen {
    pub recipient: Recipient,
    /// Whether the user picked the recipient themselves, so that no default or routing may replace it.
    pub is_picked: bool,
    /// The effort, if the user has set one in this conversation.
    pub effort: Option<Effort>,
}
