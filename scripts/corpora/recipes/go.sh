# Go, with a module cache and a warm build cache; the uuid package; and a program that needs both.
# after: home

fetch() {
    conda /tmp/go go-nocgo=1.26.3
    debian golang-github-google-uuid-dev=1.3.0-1 golang-github-google-go-cmp-dev=0.5.9-1
}

# publish NAME VERSION: put Debian's source of a module in a folder that Go reads as a proxy.
publish() (
    module=github.com/google/$1
    mkdir -p "/tmp/proxy/$module/@v" /tmp/zip/github.com/google && cd /tmp/zip
    cp -rL "/tmp/debian/usr/share/gocode/src/$module" "$module@$2"
    cp "$module@$2/go.mod" "/tmp/proxy/$module/@v/$2.mod"
    echo "{\"Version\": \"$2\"}" >"/tmp/proxy/$module/@v/$2.info"
    find "$module@$2" -type f | python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for name in sys.stdin.read().splitlines():
        archive.write(name)' "/tmp/proxy/$module/@v/$2.zip"
)

build() {
    [ ! -d ~/go ] || chmod -R u+w ~/go
    rm -rf ~/sdk ~/go && mkdir ~/sdk
    cp -rL /tmp/go/go ~/sdk/go
    mkdir -p ~/sdk/go/bin && cp -L /tmp/go/bin/{go,gofmt} ~/sdk/go/bin
    publish uuid v1.3.0
    publish go-cmp v0.5.9
    project uuid
    cp -rL /tmp/debian/usr/share/gocode/src/github.com/google/uuid/. .
    commit '*.out'
    project ids
    put go.mod <<'EOF'
module example.test/ids

go 1.26

require (
	github.com/google/go-cmp v0.5.9
	github.com/google/uuid v1.3.0
)
EOF
    put main.go <<'EOF'
package main

import (
	"fmt"
	"net/http"

	"github.com/google/uuid"
)

func serve(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, uuid.Nil) }

func main() { fmt.Println(uuid.New()) }
EOF
    put main_test.go <<'EOF'
package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestServe(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(serve))
	defer server.Close()
	reply, err := http.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	body, _ := io.ReadAll(reply.Body)
	if diff := cmp.Diff("00000000-0000-0000-0000-000000000000", string(body)); diff != "" {
		t.Fatal(diff)
	}
}
EOF
    GOPROXY=file:///tmp/proxy GOSUMDB=off go mod tidy
    commit /ids
    go test ./...
    go vet ./...
}
