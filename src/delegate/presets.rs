//! The agents that Belay knows by name.

use super::{Delegate, Member, Start, acp, claude, codex};

#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    pub command: &'static [&'static str],
    pub open: fn(&Member, Start) -> Box<dyn Delegate>,
    pub priority: i32,
    /// The command that installs or updates it.
    pub install: &'static str,
    /// The command that logs in.
    pub login: &'static str,
    /// The arguments with which it exits 1 if it is logged out.
    pub login_status: &'static [&'static str],
    /// The method that an ACP agent must be told to authenticate with.
    pub auth_method: Option<&'static str>,
    /// The variable that moves its logins to another folder.
    pub home: Option<&'static str>,
    /// The variables that it may take a key from. An account's key goes in the first.
    pub keys: &'static [&'static str],
    pub env: &'static [(&'static str, &'static str)],
    /// The variable that keeps it from loading a project's settings.
    pub distrust: Option<&'static str>,
    /// Whether `env` makes an ACP agent ask before every change.
    pub always_asks: bool,
}

/// An agent that only the config knows.
pub const CUSTOM: Preset = Preset {
    name: "",
    command: &[],
    open: acp::open,
    priority: 0,
    install: "",
    login: "",
    login_status: &[],
    auth_method: None,
    home: None,
    keys: &[],
    env: &[],
    distrust: None,
    always_asks: false,
};

pub const PRESETS: &[Preset] = &[
    Preset {
        name: "claude-code",
        command: &["claude"],
        open: claude::open,
        priority: 50,
        install: "npm install -g @anthropic-ai/claude-code",
        login: "claude auth login",
        login_status: &["auth", "status"],
        home: Some("CLAUDE_CONFIG_DIR"),
        keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
        env: &[
            // The gate reads each command as run in the working folder.
            ("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR", "1"),
            // Work in the background would go on after its turn, where no snapshot follows it.
            ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
        ],
        ..CUSTOM
    },
    Preset {
        name: "codex",
        command: &["codex"],
        open: codex::open,
        priority: 40,
        install: "npm install -g @openai/codex",
        login: "codex login",
        login_status: &["login", "status"],
        home: Some("CODEX_HOME"),
        keys: &["OPENAI_API_KEY"],
        ..CUSTOM
    },
    Preset {
        name: "cursor",
        command: &["cursor-agent", "acp"],
        priority: 30,
        login: "cursor-agent login",
        auth_method: Some("cursor_login"),
        keys: &["CURSOR_API_KEY", "CURSOR_AUTH_TOKEN"],
        ..CUSTOM
    },
    Preset {
        name: "gemini",
        command: &["gemini", "--acp", "--approval-mode", "default"],
        priority: 20,
        install: "npm install -g @google/gemini-cli",
        login: "gemini",
        home: Some("GEMINI_CLI_HOME"),
        keys: &["GEMINI_API_KEY"],
        ..CUSTOM
    },
    Preset {
        name: "opencode",
        command: &["opencode", "acp"],
        priority: 10,
        install: "npm install -g opencode-ai",
        login: "opencode auth login",
        home: Some("XDG_DATA_HOME"),
        keys: &[
            "OPENCODE_API_KEY",
            "ANTHROPIC_API_KEY",
            "OPENAI_API_KEY",
            "GEMINI_API_KEY",
            "OPENROUTER_API_KEY",
        ],
        // Its questions, and the requests of its subagents, do not reach an ACP client.
        env: &[(
            "OPENCODE_PERMISSION",
            r#"{"*":"ask","edit":"ask","bash":"ask","read":"ask","glob":"allow","grep":"allow",
                "todowrite":"allow","question":"deny","task":"deny"}"#,
        )],
        distrust: Some("OPENCODE_DISABLE_PROJECT_CONFIG"),
        always_asks: true,
        ..CUSTOM
    },
];

/// The names that are looked for on `PATH`.
pub fn programs() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().filter_map(|preset| preset.command.first().copied())
}
