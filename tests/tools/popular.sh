# The servers of tests/support/servers/popular.json, and an older release of one, as `fetch` keeps them.
export XDG_CACHE_HOME="$1"
servers=$(dirname "$0")/../support/servers/popular.json
genesis-probe fetch "$servers"
sed 's/thinking@2026.8.31/thinking@2025.7.1/' "$servers" >"$1/older.json"
genesis-probe fetch "$1/older.json" --server sequential-thinking
