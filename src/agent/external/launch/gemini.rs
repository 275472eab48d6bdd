//! Starts Gemini CLI so that it distrusts the project, and obeys the policy in `gemini.toml`.

use anyhow::Result;

use super::Launch;

/// What Gemini's model must be told of the policy, because a denial carries no reason over ACP.
pub const NOTE: &str =
    "<belay>grep_search works only with `names_only: true`. Read the files that it names.</belay>";

/// Passes Belay's policy, marks the project as untrusted, and supplies the user's own variables.
pub fn prepare(launch: &mut Launch) -> Result<()> {
    let policy = launch.write("policy.toml", include_str!("gemini.toml"))?;
    launch.arguments.extend(["--policy".to_owned(), policy]);
    // In an untrusted folder, Gemini CLI also skips the user's `~/.gemini/.env`. Many users keep
    // their key there, so Belay passes the file's variables on.
    let home = launch.path_in("GEMINI_CLI_HOME").or_else(|| launch.path_in("HOME"));
    let own = home.and_then(|home| crate::config::read_settings(&home.join(".gemini/.env")).ok());
    for (name, value) in own.iter().flat_map(|own| own.lines()).filter_map(assignment) {
        launch.environment.entry(name.into()).or_insert_with(|| value.into());
    }
    // Unless these variables are set, even to nothing, Gemini CLI takes them from the `.env` of an
    // untrusted project.
    for name in
        ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"]
    {
        launch.environment.entry(name.into()).or_default();
    }
    launch.set("GEMINI_CLI_TRUST_WORKSPACE", "false");
    Ok(())
}

/// Parses one line of a dotenv file into a name and a value.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let (name, value) = (name.trim().trim_start_matches("export ").trim(), value.trim());
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => value.strip_prefix(quote)?.split_once(quote)?.0,
        _ => value.split('#').next()?.trim_end(),
    };
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_lines_of_a_dotenv_file() {
        for line in ["A=b=c", "export A = b=c # note", "A=\"b=c\" # note", " A='b=c'"] {
            assert_eq!(assignment(line), Some(("A", "b=c")), "{line}");
        }
        for line in ["", "# A=b", "=b", "A=\"b"] {
            assert_eq!(assignment(line), None, "{line}");
        }
    }
}
