//! Serde encodings for bytes and paths, for use with `#[serde(with = "…")]`.
//!
//! Serde's own would write bytes as an array of numbers, and fail on a path that is not UTF-8.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Bytes as a base64 string.
pub mod bytes {
    use super::*;

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        BASE64_STANDARD.encode(bytes).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: From<Vec<u8>>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        let decoded = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        decoded.map(T::from).map_err(serde::de::Error::custom)
    }
}

/// Optional bytes as a base64 string or `null`.
pub mod optional_bytes {
    use super::*;
    use crate::protocol::Bytes;

    #[derive(Serialize, Deserialize)]
    struct Encoded(#[serde(with = "bytes")] Bytes);

    pub fn serialize<S: Serializer>(
        bytes: &Option<Bytes>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        bytes.clone().map(Encoded).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Bytes>, D::Error> {
        Ok(Option::deserialize(deserializer)?.map(|Encoded(bytes)| bytes))
    }
}

/// A path as a string, or as `{"bytes": BASE64}` if it is not UTF-8.
pub mod path {
    use super::*;

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        EncodedPath::from(path).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        EncodedPath::deserialize(deserializer).map(PathBuf::from)
    }
}

/// A collection of paths as an array, each encoded as in [`path`].
pub mod paths {
    use super::*;

    pub fn serialize<'a, S: Serializer>(
        paths: impl IntoIterator<Item = &'a PathBuf>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(paths.into_iter().map(|path| EncodedPath::from(path.as_path())))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: FromIterator<PathBuf>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        Ok(Vec::<EncodedPath>::deserialize(deserializer)?.into_iter().map(PathBuf::from).collect())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum EncodedPath {
    Text(String),
    Raw {
        #[serde(with = "bytes")]
        bytes: Vec<u8>,
    },
}

impl From<&Path> for EncodedPath {
    fn from(path: &Path) -> Self {
        match path.to_str() {
            Some(text) => Self::Text(text.to_owned()),
            None => Self::Raw { bytes: path.as_os_str().as_bytes().to_vec() },
        }
    }
}

impl From<EncodedPath> for PathBuf {
    fn from(path: EncodedPath) -> Self {
        match path {
            EncodedPath::Text(text) => text.into(),
            EncodedPath::Raw { bytes } => OsString::from_vec(bytes).into(),
        }
    }
}
