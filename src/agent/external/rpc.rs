//! The JSON-RPC that Codex and ACP share. A request's id is its method, as one of each is open at most.

use serde_json::{Value, json};

use super::{Outbox, Update, string};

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

    pub(super) fn refuse(&mut self, request: &Value) {
        let error = json!({ "code": -32601, "message": "Belay does not offer this" });
        self.send(json!({ "jsonrpc": "2.0", "id": request["id"], "error": error }));
    }

    /// A request must be answered, or the agent waits for ever. A notification need not be known.
    pub(super) fn decline(&mut self, message: &Value) {
        if message.get("id").is_some() {
            self.refuse(message);
            self.tell(Update::Unknown(string(&message["method"])));
        }
    }
}
