// Tell genesis-probe where this program will write, and wait until it may go on.
//
// One file with no dependencies: copy it into your project. Outside a probe it does nothing.
//
//     const probe = await attest({ database: config.database, logs: config.logs });
//     const token = probe.secrets.bearer ?? config.token;
//     server.listen(0, "127.0.0.1", () => probe.ready(server.address().port));
//
// Pass the very values that the program will open, and open no sink or listener before the call.

import { readlinkSync } from "node:fs";
import { connect } from "node:net";
import { dirname, isAbsolute, join, relative } from "node:path";
import { fileURLToPath } from "node:url";

const MAX_LINKS = 40;
let wire = null;

/** Attest each role's path and resolve at the release. Without one, the program exits. */
export async function attest(sinks) {
  // A second call uses the same wire, so that the runner sees it instead of missing sinks.
  if (!wire) {
    const address = process.env.PROBE_SOCKET;
    if (!address) return probe(false, {});
    delete process.env.PROBE_SOCKET;
    wire = connect(address).setEncoding("utf8");
    wire.on("error", () => {}); // "close" follows, and is handled
  }
  const root = resolve(process.env.PROBE_ROOT);
  const claims = Object.entries(sinks).map(([role, path]) => ({
    role,
    path: `{root}/${relative(root, resolve(path)) || "."}`,
  }));
  send({ type: "attest", sinks: claims });
  const release = await nextLine();
  if (release?.type !== "release") {
    console.error("genesis-probe did not release this program");
    process.exit(1);
  }
  return probe(true, release);
}

function probe(active, { secrets = {}, ports = {} }) {
  return {
    active,
    secrets,
    ports,
    /** Report that the program is serving, on `port` if it listens. */
    ready: (port) => send({ type: "ready", port: port ?? undefined }),
    /** Send one line to the runner. `message` needs a `type`. */
    send,
  };
}

function send(message) {
  wire?.write(`${JSON.stringify(message)}\n`);
}

/** The runner's next message, or null. Afterwards the wire does not keep the program alive. */
function nextLine() {
  return new Promise((done) => {
    let text = "";
    const finish = (message) => {
      wire.off("data", read).off("close", closed).unref();
      done(message);
    };
    const closed = () => finish(null);
    const read = (chunk) => {
      text += chunk;
      if (text.includes("\n")) finish(JSON.parse(text.slice(0, text.indexOf("\n"))));
    };
    if (wire.destroyed) return closed();
    wire.ref().on("data", read).on("close", closed);
  });
}

/** Follow links as the kernel would. `realpath` needs the file to exist, and `path.resolve`
 * removes `link/..` without looking at the link. */
function resolve(path) {
  const text = path instanceof URL ? fileURLToPath(path) : path;
  const pending = text.split("/");
  let resolved = isAbsolute(text) ? "/" : process.cwd();
  for (let links = 0; pending.length; ) {
    const part = pending.shift();
    const next = part === ".." ? dirname(resolved) : join(resolved, part);
    const target = links < MAX_LINKS && linkTarget(next);
    if (target) {
      links += 1;
      pending.unshift(...target.split("/"));
      if (isAbsolute(target)) resolved = "/";
    } else {
      resolved = next;
    }
  }
  return resolved;
}

function linkTarget(path) {
  try {
    return readlinkSync(path);
  } catch {
    return null;
  }
}
