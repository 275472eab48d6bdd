//! Parsing JSON that Belay wrote, which may nest more deeply than serde_json allows by default.

use serde::de::{DeserializeOwned, Error as _};

/// The deepest nesting that is parsed. A call's arguments may use all of serde_json's 128 levels,
/// and an entry or an export adds more around them. Without any limit, a damaged or hostile file
/// could overflow the stack.
const MAX_DEPTH: usize = 160;

/// Parses `json`, and on failure tries again without serde_json's limit on depth.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| {
        if depth(json) > MAX_DEPTH {
            return Err(serde_json::Error::custom(format!(
                "it nests over {MAX_DEPTH} levels deep"
            )));
        }
        let mut parser = serde_json::Deserializer::from_slice(json);
        parser.disable_recursion_limit();
        T::deserialize(&mut parser).and_then(|value| parser.end().map(|()| value))
    })
}

/// Returns the deepest nesting of arrays and objects in `json`.
fn depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0_usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
