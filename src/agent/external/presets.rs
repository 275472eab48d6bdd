//! The agents that Belay knows by name.

use anyhow::Result;

use super::{AgentProtocol, ExternalAgent, Launch, Start, acp, claude, codex, launch};

#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    pub command: &'static [&'static str],
    /// Keeps its own rules, and the project's settings for it, from going before the gate.
    pub prepare: fn(&mut Launch) -> Result<()>,
    pub open: fn(&ExternalAgent, Start, &Launch) -> Box<dyn AgentProtocol>,
    pub priority: i32,
    /// The command that installs or updates it.
    pub install: &'static str,
    /// The command that logs in.
    pub login: &'static str,
    /// The arguments with which it exits 1 if it is logged out.
    pub login_status: &'static [&'static str],
    /// Whether its own settings let it work without a login, whatever `login_status` says.
    pub needs_no_login: fn(&Launch) -> bool,
    /// The method that an ACP agent must be told to authenticate with.
    pub auth_method: Option<&'static str>,
    /// The variable that moves its logins to another folder.
    pub home: Option<&'static str>,
    /// The variables that it may take a key from. An account's key goes in the first.
    pub keys: &'static [&'static str],
    pub env: &'static [(&'static str, &'static str)],
    /// Whether `env` makes an ACP agent ask before every change.
    pub always_asks: bool,
}

/// An agent that only the config knows.
pub const CUSTOM: Preset = Preset {
    name: "",
    command: &[],
    prepare: |_| Ok(()),
    open: acp::open,
    priority: 0,
    install: "",
    login: "",
    login_status: &[],
    needs_no_login: |_| false,
    auth_method: None,
    home: None,
    keys: &[],
    env: &[],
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
        env: &claude::ENV,
        ..CUSTOM
    },
    Preset {
        name: "codex",
        command: &["codex"],
        prepare: launch::codex::prepare,
        needs_no_login: launch::codex::has_own_provider,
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
        prepare: launch::gemini::prepare,
        open: acp::open_gemini,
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
        prepare: launch::opencode::prepare,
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
        env: &[
            // Belay's plugin lets searches through again, once it is there to filter them.
            (
                "OPENCODE_PERMISSION",
                r#"{"*":"ask","edit":"ask","bash":"ask","read":"ask","grep":"ask","task":"deny"}"#,
            ),
            ("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
            // It would load no plugin, and so not Belay's.
            ("OPENCODE_PURE", "0"),
        ],
        always_asks: true,
        ..CUSTOM
    },
];

/// The names that are looked for on `PATH`.
pub fn programs() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().filter_map(|preset| preset.command.first().copied())
}
