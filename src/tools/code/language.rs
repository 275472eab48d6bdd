//! The languages that Belay can parse, each with its tree-sitter grammar and query.

use std::path::Path;
use std::sync::OnceLock;

use tree_sitter::Query;

/// The names of the languages, for use in messages.
pub const LANGUAGE_NAMES: &str = "Rust, Python, JavaScript, TypeScript, Go, Java, C, C++ and Bash";

/// A tree-sitter grammar, the file extensions that select it, and its query for definitions.
pub struct Language {
    extensions: &'static [&'static str],
    pub grammar: fn() -> tree_sitter::Language,
    /// The text of the query, joined from files in `assets/queries`.
    source: &'static str,
    /// The query is compiled on first use, because compiling takes up to 60 ms.
    query: OnceLock<Query>,
}

macro_rules! language {
    ($grammar:expr, $extensions:expr, $($query:literal),+) => {
        Language {
            extensions: &$extensions,
            grammar: || $grammar.into(),
            source: concat!($(include_str!(concat!("../../../assets/queries/", $query, ".scm"))),+),
            query: OnceLock::new(),
        }
    };
}

static LANGUAGES: [Language; 10] = {
    use tree_sitter_typescript::{LANGUAGE_TSX as TSX, LANGUAGE_TYPESCRIPT as TYPESCRIPT};
    const JAVASCRIPT: [&str; 4] = ["js", "jsx", "mjs", "cjs"];
    // A `.h` file may be C or C++, and the grammar of C++ reads nearly all of C.
    const CPP: [&str; 7] = ["cc", "cpp", "cxx", "h", "hh", "hpp", "hxx"];
    [
        language!(tree_sitter_rust::LANGUAGE, ["rs"], "rust"),
        language!(tree_sitter_python::LANGUAGE, ["py", "pyi"], "python"),
        language!(tree_sitter_javascript::LANGUAGE, JAVASCRIPT, "ecmascript", "javascript"),
        language!(TYPESCRIPT, ["ts", "mts", "cts"], "ecmascript", "typescript"),
        language!(TSX, ["tsx"], "ecmascript", "typescript"),
        language!(tree_sitter_go::LANGUAGE, ["go"], "go"),
        language!(tree_sitter_java::LANGUAGE, ["java"], "java"),
        language!(tree_sitter_c::LANGUAGE, ["c"], "c"),
        language!(tree_sitter_cpp::LANGUAGE, CPP, "c", "cpp"),
        language!(tree_sitter_bash::LANGUAGE, ["sh", "bash"], "bash"),
    ]
};

impl Language {
    pub fn of(path: &Path) -> Option<&'static Self> {
        LANGUAGES.iter().find(|language| language.extensions.contains(&extension(path)))
    }

    /// Returns the query that finds definitions. Where two of its patterns capture one name, the
    /// first pattern decides the kind of the symbol.
    pub fn query(&self) -> &Query {
        self.query.get_or_init(|| {
            Query::new(&(self.grammar)(), self.source).expect("a test compiles every query")
        })
    }
}

/// Returns the extension of `path`, or an empty string if it has none.
pub fn extension(path: &Path) -> &str {
    path.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_query_compiles() {
        for language in &super::LANGUAGES {
            assert!(language.query().capture_names().contains(&"name"));
        }
    }
}
