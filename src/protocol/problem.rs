//! Errors and warnings in the project's source code.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::encoding;

/// One finding of a language server or of Belay's own parser.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// An absolute path.
    #[serde(with = "encoding::path")]
    pub path: PathBuf,
    /// Counted from 1.
    pub line: usize,
    pub severity: Severity,
    /// One line, without control characters.
    pub message: String,
}

/// How serious a [`Problem`] is. Errors sort before warnings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}
