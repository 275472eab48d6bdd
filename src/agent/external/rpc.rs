//! The JSON-RPC messages that Codex and ACP share.
//!
//! Belay uses a request's method as its id, since it never has two requests of one method open.

use serde_json::{Value, json};

use super::{Outbox, Update};
use crate::util::json::Lenient;

impl Outbox {
    pub(super) fn request(&mut self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params }));
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    pub(super) fn respond(&mut self, request: &Value, result: Value) {
        self.send(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }));
    }

    /// Answers `request` with the error "method not found".
    pub(super) fn refuse(&mut self, request: &Value) {
        let error = json!({ "code": -32601, "message": "Belay does not offer this" });
        self.send(json!({ "jsonrpc": "2.0", "id": request["id"], "error": error }));
    }

    /// Handles a message with an unknown method. A request is refused and reported, or the agent
    /// would wait for ever. A notification is ignored.
    pub(super) fn decline(&mut self, message: &Value) {
        if message.get("id").is_some() {
            self.refuse(message);
            self.tell(Update::Unknown(message["method"].string()));
        }
    }
}
