# The neo.mjs tarball, and in `package` the part of it that `--neo` needs.
cd "$1"
npm pack neo.mjs@13.1.0 --ignore-scripts --silent
tar -xzf neo.mjs-13.1.0.tgz package/src package/examples/grid/bigData package/package.json
