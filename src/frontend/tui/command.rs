//! The commands that keys can be bound to. Keymaps, hints, help and the palette all read this table.
//!
//! A keymap names a command in snake case, so a variant's name is part of the documented interface.

use serde::Deserialize;

use crate::protocol::Slash;

macro_rules! commands {
    ($($slashed:ident = $slash:ident,)* ; $($name:ident: $description:literal,)*) => {
        /// Something that the user can have the workspace do with one key.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Command { $($slashed,)* $($name,)* }

        impl Command {
            const ALL: &[Self] = &[$(Self::$slashed,)* $(Self::$name,)*];

            /// The slash command that does the same.
            pub fn slash(self) -> Option<Slash> {
                match self { $(Self::$slashed => Some(Slash::$slash),)* _ => None }
            }

            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$slashed => Slash::$slash.description(),)*
                    $(Self::$name => $description,)*
                }
            }
        }
    };
}

commands! {
    Help = Help,
    NextMode = Mode,
    Approval = Approval,
    Model = Model,
    Effort = Effort,
    Timeline = Rewind,
    Bisect = Bisect,
    Changes = Diff,
    New = New,
    Resume = Resume,
    Live = Live,
    Fork = Fork,
    Worktree = Worktree,
    Land = Land,
    CloseTab = Close,
    Attach = Attach,
    Compact = Compact,
    EditSummary = Summary,
    Context = Context,
    Usage = Usage,
    Tools = Tools,
    Providers = Providers,
    With = With,
    Scan = Scan,
    Commit = Commit,
    Review = Review,
    Branch = Branch,
    PullRequest = PullRequest,
    Memory = Memory,
    Mcp = Mcp,
    Skills = Skills,
    Search = Search,
    Copy = Copy,
    Export = Export,
    Transcript = Transcript,
    Theme = Theme,
    Quit = Quit,
    ;
    NextTab: "Go to the next tab",
    PreviousTab: "Go to the previous tab",
    FindFile: "Open a file by name",
    History: "Search earlier prompts",
    Paste: "Paste an image from the clipboard",
    EditExternally: "Edit in $EDITOR",
    Details: "Unfold reasoning, tool output and pastes",
    Detach: "Move the running command to the background",
    ShowChat: "Go to the chat, to unfold a row or open a place in a file",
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

    // The palette lists only the commands above.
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
    NextCall: "Next tool call",
    PreviousCall: "Previous tool call",
    Select: "Start or drop a selection of lines",
    Mention: "Point at this in the draft",
    Blame: "Show or hide which step wrote each line",
    GoToStep: "Go to the step that wrote this line, in its conversation",
    Stop: "Stop the process",
    Restart: "Restart the process",
    Dismiss: "Take an ended process off the list",

    Accept: "Accept",
    AcceptAll: "Accept all of this kind until the turn ends",
    AcceptAndSave: "Accept, and save the rule shown",
    CheckAndAccept: "Run the check on the merged result, and land if it passes",
    Resolve: "Have the agent resolve the overlaps",
    Reject: "Reject",
    RejectWithReason: "Reject, and tell the model why",
    Toggle: "Tick or untick; in the chat, fold or unfold",
    ToggleFile: "Tick or untick the whole file",
    Comment: "Comment",
    NextHunk: "Next hunk",
    PreviousHunk: "Previous hunk",
    NextFile: "Next file",
    PreviousFile: "Previous file",
    DropHunk: "Drop this hunk",
    StageHunk: "Stage or unstage this hunk",
    StageFile: "Stage or unstage this file",
    StageAll: "Stage or unstage all these files",
    NextComment: "Next comment or finding",
    PreviousComment: "Previous comment or finding",
    DismissComment: "Dismiss the comment or finding on this line",
    DismissFindings: "Dismiss all findings",
    SendComments: "Send the comments to the agent",
    NextScope: "Change what is covered",
    Split: "Unified or side by side",
    Race: "Go there, and race that prompt between models",
    TakeBack: "Take back this turn or step alone, or bring it back",
    OwnChanges: "Show what each turn changed, in place of the preview",
    Mark: "Mark this point, to compare another with it",
    WholeFile: "Show the whole file as it was",
    NameCheckpoint: "Name this checkpoint",
    FixCulprit: "Hand the step that a bisection has found to the agent",
    Redo: "Redo; in the timeline, undo the last rewind",
}

impl Command {
    /// The command that does the same as `slash`. A few slash commands have none.
    pub fn of(slash: Slash) -> Option<Self> {
        Self::ALL.iter().copied().find(|command| command.slash() == Some(slash))
    }

    /// The commands that the palette lists.
    pub fn offered() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().take_while(|&command| command != Self::Palette)
    }

    /// How far this command moves in a list of which `height` rows are in view, if it is a movement.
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
