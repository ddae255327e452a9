// devspace's plugin for OpenCode. It passes each step to hook.py and obeys the reply: hooks.py has the other half.

import { execFile } from "node:child_process";
import { appendFileSync, readFileSync } from "node:fs";

const READING_TOOLS = ["read", "glob", "grep", "skill", "todowrite", "invalid"];
// OpenCode would sit out any limit with the worker shown as running. Beyond these, the waiting is devspace's.
const MOST_RETRIES = 2;
const LONGEST_RETRY_MS = 60_000;

// OpenCode starts its plugins anew when its settings change, so what must outlast that is kept here.
let run;
let main;
let turn;
let notices = Promise.resolve();
const subagents = new Set();
const latestRequests = new Map();

function callHook(payload, ...flags) {
  const [program, ...words] = run.hook;
  const body = JSON.stringify({ ...payload, subagent: subagents.has(payload.session) });
  return new Promise((resolve, reject) => {
    const hook = execFile(program, [...words, ...flags], { maxBuffer: Infinity }, (error, reply) =>
      error ? reject(new Error("The hook through which devspace supervises this agent failed.")) : resolve(reply),
    );
    hook.stdin.on("error", () => {}).end(body);
  });
}

/** Holds the agent until the supervisor answers, and throws if it cannot be asked. */
async function ask(payload) {
  await notices;
  return JSON.parse((await callHook(payload)) || "{}");
}

/** OpenCode does not wait for those who hear its events, so these are put in order here. */
function tell(payload) {
  notices = notices.then(() => callHook(payload, "--no-wait")).catch(() => {});
}

function setVariables(variables) {
  for (const [name, value] of Object.entries(variables)) {
    if (value) process.env[name] = value;
    else delete process.env[name];
  }
}

function logUsage(request, counts) {
  if (!request || request.counted) return;
  request.counted = true;
  const record = { id: request.id, model: request.model, time: new Date(), ...counts };
  appendFileSync(run.usage_log, `${JSON.stringify(record)}\n`);
}

/**
 * OpenCode reports a reply's tokens only when its tools have ended, so a worker that is stopped in a long command would
 * get that reply for free. They are therefore read as the reply streams in, where its format is a known one.
 */
function meterReplies() {
  const unmetered = globalThis.fetch;
  const metered = async (input, init) => {
    const request = latestRequests.get(new Headers(init?.headers ?? input.headers).get("x-opencode-session-id"));
    const response = await unmetered(input, init);
    if (request) request.status = response.status;
    if (!request || !response.ok || !response.body) return response;
    return new Response(response.body.pipeThrough(usageReader(request)), response);
  };
  globalThis.fetch = Object.assign(metered, { preconnect: unmetered.preconnect });
}

function usageReader(request) {
  const decoder = new TextDecoder();
  const usage = {};
  let rest = "";
  return new TransformStream({
    transform(chunk, stream) {
      const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
      rest = lines.pop();
      for (const line of lines.filter((line) => line.startsWith("data:") && line.includes('"usage'))) {
        try {
          const event = JSON.parse(line.slice("data:".length));
          const found = event.usageMetadata ?? event.usage ?? event.message?.usage ?? event.response?.usage ?? {};
          for (const [name, value] of Object.entries(found)) usage[name] = value ?? usage[name];
        } catch {
          // What a damaged line means is for OpenCode to say.
        }
      }
      stream.enqueue(chunk);
    },
    flush() {
      const counts = countsOf(usage);
      if (counts.output) logUsage(request, counts);
    },
  });
}

/** From the usage of Anthropic's API, Google's, or either of OpenAI's. Only the first counts the cache apart. */
function countsOf(usage) {
  const details = usage.prompt_tokens_details ?? usage.input_tokens_details;
  const sent = usage.prompt_tokens ?? usage.input_tokens ?? usage.promptTokenCount ?? 0;
  const cached = details?.cached_tokens ?? usage.cached_tokens ?? usage.cachedContentTokenCount ?? 0;
  const written = details?.cache_write_tokens ?? 0;
  const total = usage.total_tokens ?? usage.totalTokenCount ?? 0;
  return {
    input: sent - cached - written,
    // Some providers count reasoning only in the total.
    output: Math.max(usage.completion_tokens ?? usage.output_tokens ?? 0, sent && total - sent),
    cache_read: usage.cache_read_input_tokens ?? cached,
    cache_write: usage.cache_creation_input_tokens ?? written,
  };
}

/** The user's or an agent's rules, followed by this run's: the last one that matches decides. */
function withOwnRules(permission) {
  const rules = (name) => (typeof permission[name] === "string" ? { "*": permission[name] } : permission[name] ?? {});
  const result = { ...permission };
  const append = (name, added) => {
    const names = Object.keys(permission);
    const own = names.indexOf(name) > names.indexOf("*") ? rules(name) : {};
    delete result[name];
    result[name] = { ...own, ...added(Object.entries(own)) };
  };
  append("bash", (own) => {
    // OpenCode judges a command as the hook has rewritten it, so each rule is repeated for the queued forms.
    const named = own.slice(own.findIndex(([pattern]) => pattern === "*") + 1);
    const queued = named.map(([pattern, action]) => [`${run.queue_prefix}${pattern}`, action]);
    const inShell = (wanted) =>
      named
        .filter(([, action]) => action === wanted)
        .map(([pattern]) => [`${run.queue_prefix}bash -c *${pattern.replace(/ \*$/, "")}*`, wanted]);
    const needed = run.allowed_commands.map((pattern) => [pattern, "allow"]);
    return Object.fromEntries([...queued, ...inShell("ask"), ...inShell("deny"), ...needed]);
  });
  // The worker's folder holds long messages and images for it, but also the link to the login.
  append("external_directory", () => ({ [`${run.folder}/*`]: "allow", [`${run.login_folder}/*`]: "ask" }));
  for (const name of run.denied) {
    delete result[name];
    result[name] = "deny";
  }
  return result;
}

export default async ({ client }, { file }) => {
  const isFirst = !run;
  run ??= JSON.parse(readFileSync(file, "utf8"));
  // The settings are loaded by now. Commands and MCP servers get the user's own variables.
  const atLaunch = Object.fromEntries(Object.keys(run.variables).map((name) => [name, process.env[name]]));
  setVariables(run.variables);
  const isInPane = run.prompt !== null;
  let namedModel = run.model;

  async function submit(text) {
    const [providerID, ...name] = run.model.split("/");
    const model = run.model ? { providerID, modelID: name.join("/") } : undefined;
    const body = { model, parts: [{ type: "text", text }] };
    const mine = (turn = {});
    const { error } = await client.session.prompt({ path: { id: main }, body });
    // An error before the turn is under way is followed by no other news.
    if (error && turn === mine) await endTurn({ error });
  }

  async function begin() {
    main = run.conversation;
    main ||= (await client.session.create({ body: { title: run.title }, throwOnError: true })).data.id;
    await submit(run.prompt);
  }

  async function endTurn(ending = {}) {
    const ended = { ...ending, ...turn };
    turn = undefined;
    const { message } = await ask({ event: "turn ended", session: main, ...ended });
    if (message) await submit(message);
  }

  async function giveUp(session, { message, next }) {
    const statusCode = latestRequests.get(session)?.status;
    const error = { name: "Retrying", data: { message, statusCode, next } };
    turn = undefined;
    await ask({ event: "turn ended", session: main, error });
    if (isInPane) return;
    process.stdout.write(`${JSON.stringify({ type: "error", error })}\n`, () => process.exit(1));
  }

  function notePart(part) {
    if (part.type === "step-finish") {
      const { input, output, reasoning, cache } = part.tokens;
      const counts = { input, output: output + reasoning, cache_read: cache.read, cache_write: cache.write };
      logUsage(latestRequests.get(part.sessionID), counts);
    } else if (part.type === "text" && part.time?.end && part.sessionID === main && turn) {
      turn.text = part.text;
    }
  }

  async function hear(type, details) {
    const session = details.sessionID;
    const ofTurn = session === main ? turn : undefined;
    switch (type) {
      case "message.part.updated":
        return notePart(details.part);
      case "permission.asked":
      case "question.asked":
        if (run.person_answers) tell({ event: type, session, kind: details.permission, patterns: details.patterns });
        return;
      case "permission.replied":
      case "question.replied":
      case "question.rejected":
        if (ofTurn && (details.reply === "reject" || type === "question.rejected")) ofTurn.refused = true;
        if (run.person_answers) tell({ event: "answered", session });
        return;
      case "session.error":
        if (ofTurn) ofTurn.error ??= details.error;
        return;
      case "session.status": {
        const { status } = details;
        if (status.type === "idle" && ofTurn) return endTurn();
        if (status.type === "retry" && (status.attempt > MOST_RETRIES || status.next - Date.now() > LONGEST_RETRY_MS)) {
          return giveUp(session, status);
        }
      }
    }
  }

  if (isFirst) {
    meterReplies();
    // Not awaited: OpenCode answers its client only once every plugin has started.
    if (isInPane) begin().catch((error) => endTurn({ error: { data: { message: error.message } } }));
  }

  return {
    dispose: () => setVariables(atLaunch),
    event: ({ event }) => hear(event.type, event.properties).catch(() => {}),

    config(config) {
      namedModel ||= config.model;
      config.default_agent = run.agent || undefined;
      config.mcp = run.mcp;
      config.permission = withOwnRules(config.permission ?? {});
      for (const agent of Object.values(config.agent ?? {})) {
        if (Object.keys(agent.permission ?? {}).length) agent.permission = withOwnRules(agent.permission);
      }
    },

    async "chat.message"({ sessionID }) {
      if (sessionID !== main && (await client.session.get({ path: { id: sessionID } })).data?.parentID) {
        subagents.add(sessionID);
        return;
      }
      main = sessionID;
      turn ??= {};
      turn.isNew = true;
    },

    async "chat.params"({ sessionID, model, provider }) {
      const name = `${model.providerID}/${model.id}`;
      // With no login, OpenCode would send the project to a free model of its makers' own.
      if (provider.options?.apiKey === "public" && name !== namedModel) {
        throw new Error(`Not logged in. To use ${name} without a login, name it as the model.`);
      }
      // Only now is the prompt stored. What went wrong before this request has been overcome.
      const prompted = sessionID === main && turn?.isNew;
      if (sessionID === main) Object.assign((turn ??= {}), { isNew: false, text: "", error: undefined, refused: false });
      await ask({ event: prompted ? "prompt" : "request", session: sessionID });
      latestRequests.set(sessionID, { id: crypto.randomUUID(), model: name });
    },

    async "tool.execute.before"({ tool, sessionID }, { args }) {
      if (run.read_only && !READING_TOOLS.includes(tool)) throw new Error("This run may only read.");
      const { deny, replaced } = await ask({ event: "before tool", session: sessionID, tool, input: args });
      if (deny) throw new Error(deny);
      Object.assign(args, replaced);
    },

    async "tool.execute.after"({ sessionID }, result) {
      const { message } = await ask({ event: "after tool", session: sessionID });
      if (!message) return;
      // An MCP tool's result is yet to be cut short, at its end.
      if (result.content) result.content.unshift({ type: "text", text: message });
      else result.output += `\n\n${message}`;
    },
  };
};
