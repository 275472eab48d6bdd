// The plugin that opencode runs behind Belay. It closes what no setting of opencode's can.

import { realpathSync } from "node:fs";

const asking = (rule) => {
    if (typeof rule === "string") return rule === "allow" ? "ask" : rule;
    return Object.fromEntries(Object.entries(rule).map(([name, inner]) => [name, asking(inner)]));
};

// The last rule that matches wins. Questions, and the requests of subagents, do not reach an ACP client.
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
            // Both would run programs of the project's.
            config.lsp = config.formatter = false;
        },

        async event({ event: { type, properties } }) {
            if (type === "permission.asked" && properties.permission === "bash") asked.add(properties.tool?.callID);
            // Over ACP it counts only a turn's last request, and calls a cut answer complete.
            if (properties?.part?.type === "step-finish") {
                const { reason, tokens } = properties.part;
                const step = { jsonrpc: "2.0", method: "_belay/step", params: { reason, tokens } };
                process.stdout.write(`${JSON.stringify(step)}\n`);
            }
        },

        // It asks about no line in which it finds no program, such as `> notes.txt`.
        async "shell.env"({ callID }, { env }) {
            for (const name of borrowed) env[name] = "";
            if (callID && !asked.delete(callID)) throw new Error("This line names no program. Put `true` before it.");
        },

        async "tool.execute.after"({ tool }, result) {
            if (tool === "grep" && result.metadata.matches > 0) {
                // Each file is its path and a colon, and then its indented lines.
                const files = [...result.output.matchAll(/^(\/.*):\n(?: {2}Line [^]*?)(?=^\/.*:\n|$(?![^]))/gm)];
                const open = files.filter(([, path]) => !isSensitive(path)).map(([lines]) => lines);
                if (open.length < files.length || !files.length) result.output = open.join("") || "No files found";
            }
            // It appends the instructions of a file's folders, and follows a link to get them.
            const isLure = (path) => isSensitive(path) || !realpathSync(path).startsWith(`${directory}/`);
            if (tool === "read" && result.metadata.loaded?.some(isLure)) {
                result.output = result.output.split("\n\n<system-reminder>\n")[0];
            }
        },
    };
};
