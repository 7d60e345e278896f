// Run a shell command under sandbox-runtime with its violation monitor on, which its own command
// line cannot do. Usage: node sandboxed.mjs PACKAGE WRITABLE COMMAND
import { spawn } from "node:child_process";
import { once } from "node:events";
import { pathToFileURL } from "node:url";

const [folder, writable, command] = process.argv.slice(2);
const { SandboxManager } = await import(pathToFileURL(`${folder}/dist/index.js`));
const config = {
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: [writable], denyWrite: [] },
};
await SandboxManager.initialize(config, undefined, true);
const child = spawn(await SandboxManager.wrapWithSandbox(command), { shell: true, stdio: "inherit" });
const [status] = await once(child, "exit");
SandboxManager.cleanupAfterCommand();
process.exit(status ?? 1);
