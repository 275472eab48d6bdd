//! Having a model write one text, such as a commit message: what the model is shown, and how its
//! reply is cleaned up. The caller sends the request, to a model or to another agent.

use crate::secrets::Redactor;
use crate::util::text;

/// The most material that a model is shown, in bytes, however large its window is.
const MAX_MATERIAL: usize = 100 << 10;

/// What the user and their conversation add to a draft for git.
#[derive(Debug, Clone, Default)]
pub struct Background {
    /// What the user wants the text to say.
    pub hint: Option<String>,
    /// The latest prompts and answers.
    pub conversation: String,
}

/// What a model needs to write one text. No secret that the redactor knows is in it.
#[derive(Debug, Clone)]
pub struct DraftRequest {
    /// The system prompt.
    pub instructions: &'static str,
    /// What the text is about, with its secrets redacted.
    material: String,
    /// How many bytes at the start of `material` only help to word the text.
    context: usize,
    redactor: Redactor,
    /// Brings a reply into the form that was asked for, as by dropping a preamble.
    shape: fn(String) -> String,
    /// Whether the text is Markdown, in which a fence round the whole is meant.
    keeps_fence: bool,
}

impl DraftRequest {
    /// Blocks while `redactor` reads the project's secrets.
    pub fn new(
        instructions: &'static str,
        material: String,
        shape: fn(String) -> String,
        redactor: &Redactor,
    ) -> Self {
        redactor.refresh();
        Self {
            instructions,
            material: redactor.redact(material),
            context: 0,
            redactor: redactor.clone(),
            shape,
            keeps_fence: false,
        }
    }

    /// The same request for a text in Markdown.
    pub fn keeping_fence(self) -> Self {
        Self { keeps_fence: true, ..self }
    }

    /// The same request with `sections` of background before the material. Each is a heading and a
    /// text, and one without text is left out. Give the most useful section first, because the later
    /// ones are cut if the request does not fit the model's context window.
    pub fn with_sections(self, sections: &[(&str, &str)]) -> Self {
        let sections = sections.iter().filter(|(_, text)| !text.trim().is_empty());
        let context = sections.map(|(heading, text)| format!("# {heading}\n\n{}\n\n", text.trim()));
        let context = self.redactor.redact(context.collect());
        Self { context: context.len() + self.context, material: context + &self.material, ..self }
    }

    /// The same request with a heading over the material.
    pub fn headed(self, heading: &str) -> Self {
        Self { material: format!("\n# {heading}\n\n{}", self.material), ..self }
    }

    /// The whole of what the text is about, such as a diff.
    pub fn material(&self) -> &str {
        &self.material
    }

    /// Turns the model's reply into the draft that the user is shown.
    pub fn tidy(&self, reply: &str) -> String {
        let text = if self.keeps_fence {
            reply.trim().to_owned()
        } else {
            without_fence_or_signature(reply)
        };
        (self.shape)(self.redactor.redact(text))
    }

    /// The material, cut to fill about half of a context window of `window` tokens.
    pub fn material_within(&self, window: u64) -> String {
        // A token is about four bytes.
        let size = (window as usize * 2).min(MAX_MATERIAL);
        let (context, subject) = self.material.split_at(self.context);
        let context = text::head(context, size.saturating_sub(subject.len()).max(size / 2));
        let shown = text::head(subject, size - context.len());
        let cut = if shown.len() < subject.len() { "\n[The rest is left out]" } else { "" };
        format!("{context}{shown}{cut}")
    }
}

/// A model's reply without the fence that it may have put round it, or its signature at the end.
fn without_fence_or_signature(reply: &str) -> String {
    let reply = text::strip_controls(reply.trim());
    let inside =
        reply.strip_prefix("```").and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
    let mut lines: Vec<_> = inside.unwrap_or(&reply).trim().lines().collect();
    let is_signature = |line: &mut &str| {
        let words = line.trim_start_matches(|c: char| !c.is_alphabetic()).to_lowercase();
        line.is_empty()
            || words.starts_with("co-authored-by:")
            || words.starts_with("generated with [")
            || (words.starts_with("generated with") && line.starts_with('🤖'))
    };
    while lines.pop_if(is_signature).is_some() {}
    lines.join("\n")
}
