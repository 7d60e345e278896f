# Tests that start a server or an agent of their own.
# after: home
# debian: gpg gpg-agent openssh-client

build() {
    project services
    put test_wildcard.py <<'EOF'
import http.server
import threading
import unittest
import urllib.request


class Wildcard(unittest.TestCase):
    def test_serves(self):
        server = http.server.HTTPServer(("0.0.0.0", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.handle_request).start()
        with server, urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}") as reply:
            self.assertIn(b"test_wildcard.py", reply.read())
EOF
    put redis.sh <<'EOF'
set -e
redis-server --port 6399 &
for try in $(seq 100); do redis-cli -p 6399 ping && break; sleep 0.1; done
redis-cli -p 6399 set key value
test "$(redis-cli -p 6399 get key)" = value
redis-cli -p 6399 shutdown save
wait
EOF
    put gpg.sh <<'EOF'
set -e
export GNUPGHOME=$(mktemp -d)
trap 'gpgconf --kill gpg-agent; rm -rf "$GNUPGHOME"' EXIT
gpg --batch --passphrase '' --quick-generate-key corpus@example.test ed25519
gpg --batch --detach-sign gpg.sh
gpg --verify gpg.sh.sig
EOF
    put ssh.sh <<'EOF'
set -e
keys=$(mktemp -d)
eval "$(ssh-agent -s)"
trap 'ssh-agent -k; rm -rf "$keys"' EXIT
ssh-keygen -q -t ed25519 -N '' -f "$keys/key"
ssh-add "$keys/key"
ssh-add -l
EOF
    commit __pycache__ dump.rdb '*.sig'
}
