// An editor built on the official ACP SDK, which checks every message against the protocol's schema.
// Usage: editor.mjs SERVERS_JSON PROMPTS_JSON COMMAND... It accepts whatever it is asked, and prints
// what it hears and how each prompt ended, as JSON Lines.
import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";

import { PROTOCOL_VERSION, client, methods, ndJsonStream } from "@agentclientprotocol/sdk";

const [servers, prompts, program, ...args] = process.argv.slice(2);
const agent = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
const output = /** @type {ReadableStream<Uint8Array>} */ (Readable.toWeb(agent.stdout));

/** @param {unknown} value */
function print(value) {
  console.log(JSON.stringify(value));
}

await client({ name: "editor" })
  .onNotification(methods.client.session.update, ({ params }) => print(params.update))
  .onRequest(methods.client.session.requestPermission, ({ params }) => {
    print({ permission: params.toolCall });
    return { outcome: { outcome: "selected", optionId: params.options[0].optionId } };
  })
  .connectWith(ndJsonStream(Writable.toWeb(agent.stdin), output), async (peer) => {
    const cwd = process.cwd();
    await peer.request(methods.agent.initialize, { protocolVersion: PROTOCOL_VERSION });
    const made = await peer.request(methods.agent.session.new, { cwd, mcpServers: JSON.parse(servers) });
    const { sessionId } = /** @type {{ sessionId: string }} */ (made);
    for (const prompt of JSON.parse(prompts)) {
      print(await peer.request(methods.agent.session.prompt, { sessionId, prompt }));
    }
    print(await peer.request(methods.agent.session.list, { cwd }));
    print(await peer.request(methods.agent.session.load, { sessionId, cwd, mcpServers: [] }));
  });
agent.stdin.end();
