# A TypeScript page, built with Vite and tested with Vitest and Playwright.
# after: node

fetch() {
    project web-app
    echo '{"name": "web-app", "private": true, "type": "module"}' >package.json
    npm install --silent --save-dev --save-exact vite@8.3.4 vitest@4.0.18 typescript@5.9.3 \
        eslint@9.39.2 @eslint/js@9.39.2 playwright-core@1.64.1
    npm install --silent --global prettier@3.6.2
}

build() {
    cd ~/src/web-app
    echo 'export const sum = (a: number, b: number): number => a + b;' | put src/sum.ts
    put src/main.ts <<'EOF'
import { sum } from "./sum";

document.body.textContent = `Sum: ${sum(1, 2)}`;
EOF
    put test/sum.test.ts <<'EOF'
import { expect, test } from "vitest";
import { sum } from "../src/sum";

test("adds", () => expect(sum(1, 2)).toBe(3));
EOF
    echo '<!doctype html><body><script type="module" src="/src/main.ts"></script>' >index.html
    put tsconfig.json <<'EOF'
{
  "compilerOptions": {"strict": true, "target": "es2022", "moduleResolution": "bundler",
                      "outDir": "lib", "incremental": true, "types": []},
  "include": ["src"]
}
EOF
    put eslint.config.js <<'EOF'
import js from "@eslint/js";

export default [js.configs.recommended];
EOF
    put browser.js <<'EOF'
import assert from "node:assert";
import { chromium } from "playwright-core";
import { createServer } from "vite";

const server = await (await createServer()).listen();
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
const page = await browser.newPage();
await page.goto(server.resolvedUrls.local[0]);
assert.equal(await page.textContent("body"), "Sum: 3");
await browser.close();
await server.close();
EOF
    commit node_modules dist lib .eslintcache
}
