//! Slash commands: the names of the built-in ones, and what front ends know of the others.
//!
//! A front end carries out a built-in command itself, mostly by sending an op. Any other command is
//! a template, a skill or a server's prompt, and goes to the agent as an [`Invocation`].

use serde::{Deserialize, Serialize};

/// A command that is not built in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandInfo {
    /// Each name that it can be typed by, with the slash. The first is the one to show.
    pub names: Vec<String>,
    pub description: String,
    /// What follows the name, such as `[issue] [branch]`.
    pub hint: String,
    /// Why it cannot be used, if it cannot.
    pub obstacle: Option<String>,
}

impl CommandInfo {
    pub fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }
}

/// A use of a command that is not built in. The agent replaces it with the command's text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    /// The name, with its slash.
    pub name: String,
    pub arguments: String,
    /// What goes after the command's text as it is, such as piped input.
    pub appended: String,
}

impl Invocation {
    /// How the name of a server's prompt starts. Such a prompt may be typed before it is listed.
    pub const SERVER_PREFIX: &str = "/mcp__";

    /// Reads a line that starts with a command's name. `None` if its first word cannot be one, as in
    /// `/usr/bin/env is missing`, or if a space comes first.
    pub fn parse(line: &str) -> Option<Self> {
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let (name, arguments) = (name.to_owned(), arguments.trim().to_owned());
        Self::is_name(&name).then(|| Self { name, arguments, appended: String::new() })
    }

    /// Whether `word` has the form of a command's name, such as `/fix`, `/spec:apply` or `/kit.plan`.
    pub fn is_name(word: &str) -> bool {
        let fits = |c: char| c.is_alphanumeric() || "-_.:".contains(c);
        word.strip_prefix('/').is_some_and(|name| {
            name.chars().all(fits) && !name.starts_with(['.', ':']) && !name.ends_with(['.', ':'])
        })
    }
}

/// Which front ends offer a command. Each variant includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    FullScreen,
    /// Plain mode too.
    Terminal,
    /// Editors too.
    Everywhere,
}

macro_rules! slash_commands {
    ($($variant:ident $name:literal $reach:ident: $description:literal,)*) => {
        /// A built-in command that is typed with a slash.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Slash { $($variant,)* }

        impl Slash {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name, with its slash.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn reach(self) -> Reach {
                match self { $(Self::$variant => Reach::$reach,)* }
            }

            pub fn description(self) -> &'static str {
                match self { $(Self::$variant => $description,)* }
            }
        }
    };
}

// Help and completion list the commands in this order, so the most used come first.
slash_commands! {
    Help "/help" Terminal: "Show keys and commands",
    Mode "/mode" Terminal: "Switch between ask, plan and agent",
    Approval "/approval" Terminal: "Choose what the agent may do unasked",
    Model "/model" Everywhere: "Choose the model",
    Effort "/effort" Everywhere: "Choose how hard the model thinks",
    Rewind "/rewind" Everywhere: "Open the timeline, to go back or forward",
    Bisect "/bisect" Everywhere: "Find the step that broke the check, or a command: /bisect COMMAND",
    Diff "/diff" Terminal: "Go through the changes, and stage them; /diff REF compares with a branch",
    New "/new" Terminal: "Start a new conversation",
    Resume "/resume" Terminal: "Go on with an earlier conversation",
    Live "/ps" Terminal: "List the live conversations, those that need you first",
    Btw "/btw" Everywhere: "Ask a side question, which the agent does not see",
    Fork "/fork" Terminal: "Go on with a copy of this conversation",
    Worktree "/worktree" Terminal: "Start a conversation in a copy of the project",
    Land "/land" Everywhere: "Bring a worktree's changes into the project",
    Race "/race" Everywhere: "Have several models try a task: /race TASK --try A --try B",
    Rename "/rename" Everywhere: "Give this conversation a title",
    Close "/close" FullScreen: "Close this tab",
    Attach "/attach" Terminal: "Send a file or an image with the next message",
    Compact "/compact" Everywhere: "Summarise the conversation to make room",
    Summary "/summary" Terminal: "Correct the summary that the model reads",
    Context "/context" Everywhere: "Show what fills the model's window",
    Usage "/usage" Everywhere: "Show tokens and cost",
    Tools "/tools" Everywhere: "List the agent's tools",
    Providers "/providers" Everywhere: "List the models and agents that are usable here",
    With "/with" Everywhere: "Give the next tasks to another agent",
    Scan "/scan" Everywhere: "Summarise the repository",
    Commit "/commit" Everywhere: "Commit, with a drafted message",
    Review "/review" Everywhere: "Have a fresh model or another agent review the changes",
    Branch "/branch" Everywhere: "Switch to a new branch, with a drafted name",
    PullRequest "/pr" Everywhere: "Push this branch and open a pull request",
    Init "/init" Everywhere: "Draft an AGENTS.md for the project, or improve it",
    Memory "/memory" Everywhere: "Show what is remembered of the project",
    Mcp "/mcp" Everywhere: "Show the MCP servers, or `restart` those that are down or changed",
    Skills "/skills" Everywhere: "List the skills",
    Search "/search" FullScreen: "Search the chat, or the open file",
    Copy "/copy" FullScreen: "Copy a message or a code block",
    Export "/export" Terminal: "Save the conversation as Markdown",
    Transcript "/transcript" Terminal: "Read the conversation in $EDITOR",
    Theme "/theme" FullScreen: "Choose the colours",
    Quit "/quit" Terminal: "Quit",
    Run "/run" Everywhere: "Plan a task, and have the best agent do each step",
    Redo "/redo" Everywhere: "Undo the last rewind",
    Undo "/undo" Everywhere: "Take back the last turn, with its changes",
    Clear "/clear" Terminal: "Start a new conversation in place of this one",
    Cost "/cost" Everywhere: "Show what this conversation has cost",
    Process "/process" Everywhere: "List processes; after an id: stop, restart or type TEXT",
}

impl Slash {
    /// How a built-in command is typed whose plain name a template has taken.
    pub const PREFIX: &str = "/belay:";

    /// The command with this name, which may have the [prefix](Self::PREFIX).
    pub fn named(name: &str) -> Option<Self> {
        let bare = name.strip_prefix(Self::PREFIX).or(name.strip_prefix('/'))?;
        Self::ALL.iter().copied().find(|command| command.name().get(1..) == Some(bare))
    }

    /// Whether a template of the same name takes this command's place. Users often have their own of
    /// these, and none of them is needed to control the agent.
    pub fn yields_to_template(self) -> bool {
        use Slash::*;
        matches!(self, Review | Branch | PullRequest | Init | Bisect | Undo | Clear | Cost)
    }
}
