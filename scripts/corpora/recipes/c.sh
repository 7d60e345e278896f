# A small C project for make and CMake, with a linked worktree and a project that has it as submodule.
# after: home
# debian: gcc libc6-dev make

build() {
    project sum
    echo 'int sum(int a, int b) { return a + b; }' >sum.c
    printf 'int sum(int, int);\nint main(void) { return sum(1, 2) != 3; }\n' >check.c
    put scratch.c <<'EOF'
#include <stdio.h>
int main(void) { FILE *file = tmpfile(); return !file || fputs("text", file) < 0; }
EOF
    put Makefile <<'EOF'
all: check scratch
check: check.o sum.o
test: check
	./check
test-tmpfile: scratch
	./scratch
clean:
	rm -f check scratch *.o
EOF
    put CMakeLists.txt <<'EOF'
cmake_minimum_required(VERSION 3.20)
project(sum C)
enable_testing()
add_executable(check check.c sum.c)
add_test(NAME check COMMAND check)
EOF
    put sorted.sh <<'EOF'
#!/bin/sh
set -e
trap 'rm -f /tmp/sorted.$$' EXIT
printf 'b\na\n' | sort >/tmp/sorted.$$
test "$(head -n 1 /tmp/sorted.$$)" = a
EOF
    chmod +x sorted.sh
    commit '*.o' /check /scratch /build
    rm -rf ../sum-branch && git worktree add --quiet ../sum-branch
    for checkout in . ../sum-branch; do echo '/* Not yet committed. */' >>$checkout/sum.c; done
    project outer
    git init --quiet
    git -c protocol.file.allow=always submodule --quiet add ../sum vendor/sum
    printf 'test:\n\tgit submodule status\n\t$(MAKE) -C vendor/sum test\n' >Makefile
    commit '*.o'
}
