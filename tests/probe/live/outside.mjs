// An outside party on the TypeScript SDK, written from the contract alone. Prints a deliverable.
// Usage: BEARER=... node outside.mjs SDK_FOLDER URL
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const [folder, url] = process.argv.slice(2);
const load = (name) => createRequire(`${folder}/`)(`@modelcontextprotocol/sdk/client/${name}.js`);
const client = new (load("index").Client)({ name: "typescript-outside", version: "2.0.1" });
const requestInit = { headers: { Authorization: `Bearer ${process.env.BEARER}` } };
const { StreamableHTTPClientTransport } = load("streamableHttp");
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

const call = async (name, args) => (await client.callTool({ name, arguments: args })).structuredContent;
assert.deepEqual(
  (await client.listTools()).tools.map((tool) => tool.name),
  ["healthcheck", "get_worker_topology", "get_component_tree"],
);
assert.equal((await call("healthcheck", {})).status, "healthy");
const { result: rows } = await call("get_worker_topology", {});
assert.deepEqual(rows.map((row) => row.appName), ["Neo.examples.grid.bigData"]);
const { tree } = await call("get_component_tree", { sessionId: rows[0].appWorkerId, depth: 2, lean: true });
await client.close();

const field = "get_component_tree.result.tree";
console.log(
  JSON.stringify({
    rootClass: tree.className,
    directChildren: tree.items.map(({ className }, index) => ({ index, className })),
    notInferable: [],
    evidence: [
      { claim: "rootClass", field: `${field}.className` },
      ...tree.items.map((_, index) => ({
        claim: `directChildren[${index}].className`,
        field: `${field}.items[${index}].className`,
      })),
    ],
    unsupportedConfidentClaims: [],
  }),
);
