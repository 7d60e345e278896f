# An Express server with tests for three runners, and small packages managed by pnpm and Yarn.
# after: node

package() {
    project "$1"
    echo "{\"name\": \"$1\", \"version\": \"1.0.0\", \"scripts\": {\"test\": \"$2\"}}" >package.json
}

fetch() {
    npm install --silent --global pnpm@10.28.0 yarn@1.22.22
    package server jest
    npm install --silent --save-exact express@5.2.1 supertest@7.2.2 jest@30.2.0 mocha@11.7.5
    package pnpm-app "node --test"
    pnpm add --silent --save-exact ms@2.1.3
    package yarn-app "node --test"
    yarn add --silent --exact --registry "$(npm config get registry)" ms@2.1.3
}

build() {
    for name in pnpm-app yarn-app; do
        cd ~/src/$name
        put test/ms.js <<'EOF'
const assert = require("node:assert");
require("node:test")("parses", () => assert.equal(require("ms")("2s"), 2000));
EOF
        commit node_modules
    done
    cd ~/src/server
    echo 'exports.greet = (name) => `Hello, ${name}`;' >greet.js
    put app.js <<'EOF'
const { greet } = require("./greet");
module.exports = require("express")().get("/:name", (q, r) => r.send(greet(q.params.name)));
EOF
    put __tests__/greet.js <<'EOF'
test("greets", () => expect(require("../greet").greet("you")).toBe("Hello, you"));
EOF
    put test/greet.js <<'EOF'
it("greets", () => require("node:assert").equal(require("../greet").greet("you"), "Hello, you"));
EOF
    put test/http.js <<'EOF'
it("serves", () => require("supertest")(require("../app")).get("/you").expect(200, "Hello, you"));
EOF
    commit node_modules coverage
}
