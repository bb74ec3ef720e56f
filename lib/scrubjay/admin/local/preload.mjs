// Loaded into the embedded App Server before its own code. tests/local covers each part.
import { registerHooks } from "node:module";

delete process.env.NODE_OPTIONS;

// The server notices a dead parent only when process 1 adopts it, which is not so on a desktop or in
// many containers. The pipe on its standard input closes however the parent ends.
process.stdin.on("end", () => process.exit()).resume().unref();

// Version 0.34.12 has no setting for these. In a version where the text is not found, nothing changes.
const CHANGES = [
  ["class ProviderTurnExecutor {", "$& static { globalThis.scrubjayExecutor(this); }"],
  ["agents.push(stripEmptyAgentSettings(newAgent));", "$& globalThis.scrubjayTrim(agents);"],
];

// Each request has a conversation, and the server rewrites one file with the settings of them all.
// Far fewer than this many can be running.
const KEPT_CONVERSATIONS = 256;

globalThis.scrubjayTrim = (agents) => {
  const old = new Set(agents.filter((each) => each.agentId.startsWith("local-conv-")).slice(0, -KEPT_CONVERSATIONS));
  agents.splice(0, agents.length, ...agents.filter((each) => !old.has(each)));
};

globalThis.scrubjayExecutor = ({ prototype }) => {
  const { execute } = prototype;
  prototype.execute = async function (input) {
    const call = new AbortController();
    const adapter = Object.create(this.adapter, {
      // Without a signal, a stopped run keeps its connection to the provider, who keeps writing.
      abortSignal: { value: call.signal },
      // Its own attempts to summarise would hide the provider's error, which names the window.
      onContextWindowOverflow: { value: undefined },
    });
    const stream = await execute.call({ adapter }, input);
    stream.controller.signal.addEventListener("abort", () => call.abort());
    return stream;
  };
};

registerHooks({
  load(url, context, next) {
    const loaded = next(url, context);
    if (!url.endsWith("/letta.js")) return loaded;
    const source = CHANGES.reduce((text, change) => text.replace(...change), String(loaded.source));
    return { ...loaded, source };
  },
});
