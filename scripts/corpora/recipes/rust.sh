# Rust in rustup's layout; the itoa crate; and a program whose dependency is in Cargo's cache.
# after: home
# debian: gcc libc6-dev

host=$(uname -m)-unknown-linux-gnu
toolchain=~/.rustup/toolchains/stable-$host

fetch() {
    rm -rf ~/.rustup ~/.cargo/{bin,registry}
    conda "$toolchain" --no-deps rust=1.96.0 "rust-std-$host=1.96.0"
    debian librust-itoa-dev=1.0.1-2 librust-fnv-dev=1.0.7-1
}

# Neither Debian 12 nor conda-forge has rustup. Without the machine's, a script finds the toolchain.
proxies() {
    printf 'version = "12"\ndefault_toolchain = "stable-%s"\n' "$host" >~/.rustup/settings.toml
    put ~/.cargo/bin/rustup <<EOF
#!/bin/sh
exec "\${RUSTUP_HOME:-\$HOME/.rustup}/toolchains/stable-$host/bin/\${0##*/}" "\$@"
EOF
    [ ! -e "$recipes/rustup" ] || cp "$recipes/rustup" ~/.cargo/bin
    chmod +x ~/.cargo/bin/rustup
    for name in cargo rustc rustdoc rustfmt cargo-fmt cargo-clippy clippy-driver; do
        ln -s rustup ~/.cargo/bin/$name
    done
}

# Serves fnv on loopback while the recipe runs, so that Cargo fills its cache in the usual way.
mirror() {
    local crate=/tmp/mirror/fnv.crate url=http://127.0.0.1:8461
    mkdir /tmp/mirror
    tar -czf $crate -C /tmp/debian/usr/share/cargo/registry fnv-1.0.7
    echo "{\"dl\": \"$url/{crate}.crate\"}" >/tmp/mirror/config.json
    printf '{"name":"fnv","vers":"1.0.7","deps":[],"cksum":"%s","features":{"default":["std"],"std":[]}}\n' \
        "$(sha256sum $crate | cut -d' ' -f1)" | put /tmp/mirror/3/f/fnv
    put ~/.cargo/config.toml <<EOF
[source.crates-io]
replace-with = "mirror"

[source.mirror]
registry = "sparse+$url/"
EOF
    python3 -m http.server --bind 127.0.0.1 --directory /tmp/mirror 8461 &
    timeout 30 bash -c 'until : </dev/tcp/127.0.0.1/8461; do sleep 0.1; done' 2>/dev/null
}

build() {
    proxies
    mirror
    project itoa
    cp -r /tmp/debian/usr/share/cargo/registry/itoa-1.0.1/. .
    cargo generate-lockfile
    commit target
    project hasher
    put Cargo.toml <<'EOF'
[package]
name = "hasher"
version = "1.0.0"
edition = "2021"

[dependencies]
fnv = "=1.0.7"
EOF
    put src/main.rs <<'EOF'
use std::hash::Hasher;

fn hash(text: &str) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(text.as_bytes());
    hasher.finish()
}

fn main() {
    println!("{:x}", hash("a"));
}

#[test]
fn hashes() {
    assert_eq!(hash("a"), 0xaf63dc4c8601ec8c);
}
EOF
    cargo build
    commit target
}
