// The plugin that Belay starts opencode with. It closes the ways round the gate that no setting of
// opencode's can close. `opencode.rs` passes its options.

import { realpathSync } from "node:fs";

// Turns every "allow" in a permission rule into "ask".
const asking = (rule) => {
    if (typeof rule === "string") return rule === "allow" ? "ask" : rule;
    return Object.fromEntries(Object.entries(rule).map(([name, inner]) => [name, asking(inner)]));
};

// Belay's fixed rules go last, because the last rule that matches wins. Questions and subagents are
// denied, because their requests do not reach an ACP client.
const restrained = (permission = {}) => {
    const fixed = { glob: "allow", grep: "allow", todowrite: "allow", question: "deny", task: "deny" };
    const rules = Object.entries(asking(typeof permission === "string" ? { "*": permission } : permission));
    return { ...Object.fromEntries(rules.filter(([name]) => !(name in fixed))), ...fixed };
};

export const Belay = async ({ directory }, { sensitive, borrowed }) => {
    const globs = sensitive.map((glob) => new Bun.Glob(glob));
    const isSensitive = (path) => {
        const real = realpathSync(path);
        const names = (real.startsWith(`${directory}/`) ? real.slice(directory.length) : real).split("/");
        return names.some((name) => globs.some((glob) => glob.match(name.toLowerCase())));
    };
    const asked = new Set();

    return {
        async config(config) {
            for (const holder of [config, ...Object.values(config.agent ?? {})]) {
                holder.permission = restrained(holder.permission);
            }
            // Language servers and formatters would run the project's programs without asking.
            config.lsp = config.formatter = false;
        },

        async event({ event: { type, properties } }) {
            if (type === "permission.asked" && properties.permission === "bash") asked.add(properties.tool?.callID);
            // Over ACP, opencode counts only a turn's last request, and reports a cut answer as
            // complete. So the plugin sends Belay the tokens and the ending of each request.
            if (properties?.part?.type === "step-finish") {
                const { reason, tokens } = properties.part;
                const step = { jsonrpc: "2.0", method: "_belay/step", params: { reason, tokens } };
                process.stdout.write(`${JSON.stringify(step)}\n`);
            }
        },

        // opencode does not ask about a command line that names no program, such as `> notes.txt`,
        // so a command that it has not asked about is refused.
        async "shell.env"({ callID }, { env }) {
            for (const name of borrowed) env[name] = "";
            if (callID && !asked.delete(callID)) throw new Error("This line names no program. Put `true` before it.");
        },

        async "tool.execute.after"({ tool }, result) {
            if (tool === "grep" && result.metadata.matches > 0) {
                // The output has each file's path and a colon, and then its indented matches.
                const files = [...result.output.matchAll(/^(\/.*):\n(?: {2}Line [^]*?)(?=^\/.*:\n|$(?![^]))/gm)];
                const open = files.filter(([, path]) => !isSensitive(path)).map(([lines]) => lines);
                if (open.length < files.length || !files.length) result.output = open.join("") || "No files found";
            }
            // `read` appends the instruction files of the file's folders, and follows links to
            // them. They are cut off if one leads to a sensitive file or out of the working folder.
            const isForbidden = (path) => isSensitive(path) || !realpathSync(path).startsWith(`${directory}/`);
            if (tool === "read" && result.metadata.loaded?.some(isForbidden)) {
                result.output = result.output.split("\n\n<system-reminder>\n")[0];
            }
        },
    };
};
