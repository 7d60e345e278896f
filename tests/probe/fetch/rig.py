"""A loopback registry of tiny npm and Python packages, and a user who fetches from it."""

import base64
import hashlib
import io
import json
import os
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from probe.fetch import cache
from probe.fetch.launch import parse


def tarball(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def wheel(name, version, files, metadata="", scripts=None, tag="py3-none-any"):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    entries = "".join(f"{each} = {module}:main\n" for each in scripts or [name])
    files = {
        f"{module}.py": f"import sys\ndef main(): print('{name} {version}', *sys.argv[1:])\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{entries}",
        **files,
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, text in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, text)
    return f"{module}-{version}-{tag}.whl", data.getvalue()


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.versions, self.asked = {}, {}, []
        #: A download sets `downloading`, and then waits for `flowing`.
        self.downloading, self.flowing = threading.Event(), threading.Event()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, address):
        """Tests end clients in the middle of a download."""

    def npm(self, name, version, files=None, **fields):
        manifest = {"name": name, "version": version, "bin": "main.js", **fields}
        main = f"#!/usr/bin/env node\nconsole.log('{name} {version}', ...process.argv.slice(2))\n"
        files = {"package.json": json.dumps(manifest), "main.js": main, **(files or {})}
        data = tarball({f"package/{path}": text for path, text in files.items()})
        path = f"/files/{name}-{version}.tgz"
        digest = base64.b64encode(hashlib.sha512(data).digest()).decode()
        dist = {"tarball": self.url + path, "integrity": f"sha512-{digest}"}
        versions = self.versions.setdefault(name, {})
        versions[version] = {**manifest, "dist": dist}
        page = {"name": name, "versions": versions, "dist-tags": {"latest": version}}
        self.pages |= {path: data, f"/{name.replace('/', '%2f')}": json.dumps(page).encode()}
        return self.url + path

    def wheel(self, name, version, files=None, **more):
        return self._list(name, *wheel(name, version, files or {}, **more))

    def source(self, name, version, on_build):
        """A source distribution whose own backend runs `on_build`, and needs no other package."""
        file, data = wheel(name, version, {})
        backend = (
            f"{on_build}\ndef build_wheel(folder, *_, **__):\n"
            f"    open(folder + '/{file}', 'wb').write({data!r})\n    return '{file}'\n"
        )
        settings = '[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]\n'
        top = f"{name}-{version}"
        files = {f"{top}/pyproject.toml": settings, f"{top}/b.py": backend}
        return self._list(name, f"{top}.tar.gz", tarball(files))

    def _list(self, name, file, data):
        link = f'<a href="/files/{file}">{file}</a>'.encode()
        self.pages[f"/simple/{name}/"] = self.pages.get(f"/simple/{name}/", b"") + link
        self.pages[f"/files/{file}"] = data
        return f"{self.url}/files/{file}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path.startswith("/files/"):
            self.server.downloading.set()
            self.server.flowing.wait()
        page = self.server.pages.get(self.path, b"")
        self.send_response(200 if page else 404)
        self.send_header("Content-Type", "text/html" if "simple" in self.path else "text/plain")
        self.send_header("Content-Length", str(len(page)))
        self.send_header("Cache-Control", "max-age=600")
        self.end_headers()
        self.wfile.write(page if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class User:
    def __init__(self, top):
        self.top, self.said = top, []
        self.home, self.project, self.bin = top / "home", top / "project", top / "bin"
        for folder in (self.home, self.project, self.bin):
            folder.mkdir()
        # The cache is inside the project, where a tool that looks upward would find its settings.
        self.cache = self.project / ".cache"
        self.packages = self.cache / "genesis-probe/packages"
        #: What a package's code makes if it is run.
        self.mark = top / "ran"
        self.marking = f"import os; open({str(self.mark)!r}, 'w').close()"

    def write(self, files):
        for name, text in files.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text)

    def launch(self, command):
        return parse(command.split(), str(self.project))

    def fetch(self, command, allow_scripts=False):
        return cache.fetch(self.launch(command), allow_scripts, self.said.append)

    def find(self, command):
        return cache.find(self.launch(command))

    def output(self, command):
        """What the fetched program prints, with no home and none of the user's settings."""
        found = self.find(command)
        env = {"PATH": os.pathsep.join([*found.path, str(self.bin)]), **found.env}
        words = [*found.program, *self.launch(command).arguments]
        cwd = found.cwd or self.project
        return subprocess.check_output(words, env=env, cwd=cwd, text=True).strip()

    def installs(self):
        return sorted(path for path in self.packages.glob("*/*") if path.is_dir())
