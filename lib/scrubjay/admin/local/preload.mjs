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
  ["class LocalPiModelsRuntime {", "$& static { globalThis.scrubjayModels(this); }"],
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

// The server has a fixed list of hosted models. A newer one is called as the latest of its line is, on the
// provider's own API. An OpenAI-compatible address would lose images, and with some models tools.
globalThis.scrubjayModels = ({ prototype }) => {
  const { resolveTurn } = prototype;
  prototype.resolveTurn = async function (provider, id, alias, ...rest) {
    const listed = this.isRuntimeManagedProvider(provider) ? [] : this.models.getModels(provider).map((each) => each.id);
    const like = listed.includes(id) || listed.includes(alias) ? undefined : forerunner(id, listed);
    const turn = await resolveTurn.call(this, provider, id, like ?? alias, ...rest);
    return like && turn.model ? { ...turn, model: { ...turn.model, id, name: id } } : turn;
  };
};

// Of the models that start with the same word and are no newer, the newest, and then the most alike in name.
function forerunner(id, listed) {
  const line = (name) => name.match(/^(.*\/)?[a-z]*/i)[0];
  const version = (name) => {
    const [, major, minor = 0] = name.slice(line(name).length).match(/(\d+)(?:[.-](\d\d?)\b)?/) ?? [];
    return major * 100 + Number(minor);
  };
  const words = (name) => new Set(name.match(/[a-z]+/gi));
  const distance = (name) => words(name).symmetricDifference(words(id)).size;
  return listed
    .filter((name) => line(name) === line(id) && version(name) <= version(id))
    .sort((a, b) => version(b) - version(a) || distance(a) - distance(b) || a.length - b.length)[0];
}

registerHooks({
  load(url, context, next) {
    const loaded = next(url, context);
    if (!url.endsWith("/letta.js")) return loaded;
    const source = CHANGES.reduce((text, change) => text.replace(...change), String(loaded.source));
    return { ...loaded, source };
  },
});
