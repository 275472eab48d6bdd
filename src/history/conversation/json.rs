//! Reading JSON that Belay wrote.

use serde::de::{DeserializeOwned, Error as _};

/// A call's arguments may nest as deeply as serde_json allows, which is 128 levels, and an entry or
/// an export puts more around them. Far deeper text would overflow the stack.
const MAX_DEPTH: usize = 160;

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
