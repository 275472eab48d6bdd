//! The one table of named commands. Keymaps, hints, help and slash commands all read it.

use serde::Deserialize;

macro_rules! commands {
    ($($name:ident $($slash:literal)?: $description:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Command { $($name,)* }

        impl Command {
            const ALL: &[Self] = &[$(Self::$name,)*];

            /// Those that can be typed in the composer, with their names.
            pub const SLASHED: &[(&str, Self)] = &[$($(($slash, Self::$name),)?)*];

            pub fn description(self) -> &'static str {
                match self { $(Self::$name => $description,)* }
            }
        }
    };
}

commands! {
    Help "/help": "Show keys and commands",
    NextMode "/mode": "Switch between ask, plan and agent",
    Approval "/approval": "Choose what the agent may do unasked",
    Model "/model": "Choose the model",
    Effort "/effort": "Choose how hard the model thinks",
    Timeline "/rewind": "Open the timeline, to go back or forward",
    Changes "/diff": "Review the changes hunk by hunk",
    New "/new": "Start a new conversation",
    Resume "/resume": "Go on with an earlier conversation",
    Attach "/attach": "Send a file or an image with the next message",
    Compact "/compact": "Summarise the conversation to make room",
    EditSummary "/summary": "Correct the summary that the model reads",
    Context "/context": "Show what fills the model's window",
    Usage "/usage": "Show tokens and cost",
    Tools "/tools": "List the agent's tools",
    Providers "/providers": "List the models and agents that are usable here",
    With "/with": "Give the next tasks to another agent",
    Scan "/scan": "Summarise the repository",
    Commit "/commit": "Commit what is staged",
    Memory "/memory": "Show what is remembered of the project",
    Mcp "/mcp": "Show the MCP servers, or `restart` those that are down",
    Skills "/skills": "List the skills",
    Search "/search": "Search the chat, or the open file",
    Copy "/copy": "Copy a message or a code block",
    Export "/export": "Save the conversation as Markdown",
    Transcript "/transcript": "Read the conversation in $EDITOR",
    Theme "/theme": "Choose the colours",
    Quit "/quit": "Quit",

    FindFile: "Open a file by name",
    History: "Search earlier prompts",
    Paste: "Paste an image from the clipboard",
    EditExternally: "Edit in $EDITOR",
    Details: "Unfold reasoning, tool output and pastes",
    Detach: "Move the running command to the background",
    ShowFiles: "Go to the Files pane, or hide it",
    ShowPlan: "Go to the Plan pane, or hide it",
    ShowChanges: "Go to the Changes pane, or hide it",
    ShowProcesses: "Go to the Processes pane, or hide it",
    Zoom: "Zoom this pane, or show all again",
    Grow: "Make this pane larger",
    Shrink: "Make this pane smaller",
    ResetLayout: "Put the panes back as they were at first",
    Mouse: "Release the mouse to the terminal, or take it back",
    Suspend: "Suspend Belay",
    Redraw: "Draw the screen again",

    // The palette offers those above.
    Palette: "Find any command",
    Cancel: "Close this, or stop the turn; twice when idle, open the timeline",
    Interrupt: "Clear the draft, or stop the turn; twice when idle, quit",
    NextPane: "Go to the next pane, or complete the word",
    Hide: "Hide or close this pane",

    Submit: "Send, or choose",
    Newline: "New line",
    Up: "Up; at the top of the draft, earlier prompts",
    Down: "Down",
    PageUp: "Scroll up",
    PageDown: "Scroll down",
    Top: "Go to the top",
    Bottom: "Go to the end",
    Left: "Left",
    Right: "Right",
    WordLeft: "A word left",
    WordRight: "A word right",
    LineStart: "To the start of the line",
    LineEnd: "To the end of the line",
    SelectLeft: "Select to the left",
    SelectRight: "Select to the right",
    SelectUp: "Select a row up",
    SelectDown: "Select a row down",
    SelectWordLeft: "Select a word left",
    SelectWordRight: "Select a word right",
    SelectToStart: "Select to the start of the line",
    SelectToEnd: "Select to the end of the line",
    DeleteLeft: "Delete backwards",
    DeleteRight: "Delete forwards",
    DeleteWordLeft: "Cut the word before",
    DeleteWordRight: "Cut the word after",
    DeleteToStart: "Cut to the start of the line",
    DeleteToEnd: "Cut to the end of the line",
    Yank: "Put back what was cut",
    Undo: "Undo",
    NormalMode: "Stop typing: letters are commands",
    Insert: "Start typing",
    InsertAtStart: "Type at the start of the line",
    Append: "Type after the caret",
    AppendAtEnd: "Type at the end of the line",
    ChangeToEnd: "Replace the rest of the line",

    NextMatch: "Next match",
    PreviousMatch: "Previous match",
    Select: "Start or drop a selection of lines",
    Mention: "Point at this in the draft",
    Stop: "Stop the process",
    Restart: "Restart the process",
    Dismiss: "Take an ended process off the list",

    Accept: "Accept",
    AcceptAll: "Accept all of this kind until the turn ends",
    AcceptAndSave: "Accept, and save the rule shown",
    Reject: "Reject",
    RejectWithReason: "Reject, and tell the model why",
    Toggle: "Tick or untick",
    Comment: "Comment",
    NextHunk: "Next hunk",
    PreviousHunk: "Previous hunk",
    NextFile: "Next file",
    PreviousFile: "Previous file",
    DropHunk: "Drop this hunk",
    SendComments: "Send the comments to the agent",
    NextScope: "Change what is covered",
    Split: "Unified or side by side",
    Redo: "Redo; in the timeline, undo the last rewind",
}

impl Command {
    pub fn named(slash: &str) -> Option<Self> {
        Self::SLASHED.iter().find(|(name, _)| *name == slash).map(|&(_, command)| command)
    }

    pub fn slash(self) -> Option<&'static str> {
        Self::SLASHED.iter().find(|(_, command)| *command == self).map(|&(name, _)| name)
    }

    /// Those that the palette lists.
    pub fn offered() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().take_while(|&command| command != Self::Palette)
    }

    /// How far it moves in a list of which `height` rows are in view, if it is a movement.
    pub fn distance(self, height: usize) -> Option<isize> {
        let page = height.saturating_sub(2).max(1).cast_signed();
        Some(match self {
            Self::Up => -1,
            Self::Down => 1,
            Self::PageUp => -page,
            Self::PageDown => page,
            Self::Top => isize::MIN,
            Self::Bottom => isize::MAX,
            _ => return None,
        })
    }
}
