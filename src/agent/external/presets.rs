//! The external agents that Belay knows by name, and how to start, install and log in to each.

use anyhow::Result;

use super::{AgentProtocol, ExternalAgent, Launch, Start, acp, claude, codex, launch};

/// What Belay knows of one external agent without any config.
#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    pub command: &'static [&'static str],
    /// Adjusts the launch, so that neither the agent's own rules nor the project's settings for it
    /// can bypass the gate.
    pub prepare: fn(&mut Launch) -> Result<()>,
    /// Creates the translator for the agent's protocol.
    pub open: fn(&ExternalAgent, Start, &Launch) -> Box<dyn AgentProtocol>,
    /// The default rank among the installed agents. The highest is preferred.
    pub priority: i32,
    /// The command that installs or updates the agent.
    pub install: &'static str,
    /// The command with which the user logs in.
    pub login: &'static str,
    /// The arguments that make the agent exit with 1 if it is logged out. They are empty if the
    /// agent has no such check.
    pub login_status: &'static [&'static str],
    /// Whether the agent's own settings let it work without a login, whatever `login_status` says.
    pub needs_no_login: fn(&Launch) -> bool,
    /// The method that an ACP agent must be told to authenticate with.
    pub auth_method: Option<&'static str>,
    /// The variable that makes the agent keep its login in another folder.
    pub home: Option<&'static str>,
    /// The variables that the agent may take a key from. An account's key goes in the first.
    pub keys: &'static [&'static str],
    /// The variables that are always set for the agent.
    pub env: &'static [(&'static str, &'static str)],
    /// Whether `env` makes an ACP agent ask before every change.
    pub always_asks: bool,
    /// Whether the agent, as Belay launches it, writes nothing before the gate has agreed.
    pub asks_before_writing: bool,
}

/// The preset of an ACP agent that only the config names, and the defaults of the other presets.
pub const CUSTOM: Preset = Preset {
    name: "",
    asks_before_writing: false,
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
        asks_before_writing: true,
        command: &["claude"],
        open: claude::open,
        priority: 50,
        install: "npm install -g @anthropic-ai/claude-code",
        login: "claude auth login",
        login_status: &["auth", "status"],
        home: Some("CLAUDE_CONFIG_DIR"),
        keys: &[
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "ANTHROPIC_CUSTOM_HEADERS",
        ],
        env: &claude::ENV,
        ..CUSTOM
    },
    Preset {
        name: "codex",
        asks_before_writing: true,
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
        asks_before_writing: true,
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
        asks_before_writing: true,
        command: &["opencode", "acp"],
        prepare: launch::opencode::prepare,
        open: acp::open_opencode,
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
            // Searches ask here. Belay's plugin allows them again, as it can filter their results.
            (
                "OPENCODE_PERMISSION",
                r#"{"*":"ask","edit":"ask","bash":"ask","read":"ask","grep":"ask","task":"deny"}"#,
            ),
            ("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
            // In pure mode opencode would load no plugin, not even Belay's.
            ("OPENCODE_PURE", "0"),
        ],
        always_asks: true,
        ..CUSTOM
    },
];

/// Returns the names of the presets' programs, which are looked for on `PATH`.
pub fn programs() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().filter_map(|preset| preset.command.first().copied())
}
