# The user's Git identity and shell profile, and made-up tokens where the tools keep theirs.
# debian: git python3

build() {
    put .gitconfig <<'EOF'
[user]
	name = Corpus
	email = corpus@example.test
	useConfigOnly = true
[init]
	defaultBranch = main
[credential]
	helper = store
EOF
    echo 'alias ll="ls -l"' >.bashrc
    echo '. ~/.bashrc' >.profile
    mkdir -p .cache .config .local/share .cargo
    umask 077
    echo 'https://corpus:made-up-git-token@git.example.test' >.git-credentials
    echo '//packages.example.test/:_authToken=made-up-npm-token' >.npmrc
    printf '[pypi]\nusername = __token__\npassword = made-up-pypi-token\n' >.pypirc
    printf '[registry]\ntoken = "made-up-cargo-token"\n' >.cargo/credentials.toml
    echo ':rubygems_api_key: made-up-gem-token' | put .gem/credentials
    echo 'made-up-ssh-key' | put .ssh/id_ed25519
}
