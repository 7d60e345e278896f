# Debian's Chromium, and a page for it.
# after: home
# debian: chromium

build() {
    project page
    echo '<!doctype html><body><script>document.write("Sum: ", 1 + 2)</script>' >index.html
    commit '*.png'
}
