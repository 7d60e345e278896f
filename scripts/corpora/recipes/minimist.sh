# A library from npm, with its own tests.
# after: node

fetch() {
    tarball minimist 1.2.8
    # The published scripts also lint and audit, and the audit needs the registry.
    npm pkg delete devDependencies scripts
    npm pkg set scripts.test="tape 'test/**/*.js'"
    npm install --silent --save-dev --save-exact tape@5.9.0
}

build() {
    cd ~/src/minimist
    commit node_modules
}
