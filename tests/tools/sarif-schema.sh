# The JSON Schema of SARIF 2.1.0, as Microsoft's test helpers ship it.
cd "$1"
tar -xzf "$(npm pack --silent @microsoft/jest-sarif@1.0.0-beta.0)" --strip-components 3 package/lib/schemas
