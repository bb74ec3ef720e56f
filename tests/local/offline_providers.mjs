// Loaded into the App Server: it can open no connection, and each provider refuses what it is known to.
import fs from "node:fs";
import net from "node:net";

net.Socket.prototype.connect = () => {
  throw new Error("This server is offline.");
};

// Groq counts the longest answer that a request allows against the free plan's tokens for a minute.
const GROQ_TOKENS = 8000;

function refusal({ url, headers, body }) {
  if (/gemini-(flash-latest|3\.[78]-flash)/.test(url) && /"thinkingLevel":"MINIMAL"/i.test(body)) {
    return { code: 400, message: "Thinking level MINIMAL is not supported for this model." };
  }
  if (url.includes("groq")) {
    const asked = JSON.parse(body);
    const tokens = Math.round(body.length / 4) + (asked.max_completion_tokens ?? asked.max_tokens ?? 0);
    const message = `Request too large on tokens per minute (TPM): Limit ${GROQ_TOKENS}, Requested ${tokens}`;
    if (tokens > GROQ_TOKENS) return { code: 413, message };
  }
  // The key is refused last, so this answer means that the request was otherwise sound.
  return { code: 401, message: `Incorrect API key: ${JSON.stringify(headers)}` };
}

globalThis.fetch = async (input, init) => {
  const request = new Request(input, init);
  const seen = { url: request.url, headers: [...request.headers], body: await request.text() };
  fs.appendFileSync(`${process.env.HOME}/requests.jsonl`, JSON.stringify(seen) + "\n");
  const error = refusal(seen);
  return Response.json({ error }, { status: error.code });
};
