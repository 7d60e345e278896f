import socket
import threading
from pathlib import Path

import dns.flags
import dns.message
import dns.rdatatype
import dns.rrset
import pytest

from tests.support import namespace


class Resolver:
    """The DNS server of a test's own network. It gives every name the namespace's far address."""

    def __init__(self):
        self.asked = []
        #: For a name, the addresses to give in turn; the last one stays.
        self.addresses = {}
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind((namespace.REMOTE, 53))
        self.configure("search .")
        self.list_hosts("")
        Path("/etc/nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
        threading.Thread(target=self._serve, daemon=True).start()

    def configure(self, lines):
        Path("/etc/resolv.conf").write_text(f"nameserver {namespace.REMOTE}\n{lines}\n")

    def list_hosts(self, lines):
        Path("/etc/hosts").write_text(f"127.0.0.1 localhost\n{lines}\n")

    def _serve(self):
        with self.socket:
            while (received := self.socket.recvfrom(4096))[0]:
                query = dns.message.from_wire(received[0])
                answer, (question,) = dns.message.make_response(query), query.question
                if question.rdtype == dns.rdatatype.A:
                    self.asked.append(name := question.name.to_text(omit_final_dot=True))
                    turns = self.addresses.get(name, [namespace.REMOTE])
                    for address in turns[:1]:
                        answer.answer += [dns.rrset.from_text(question.name, 0, "IN", "A", address)]
                    del turns[: len(turns) > 1]
                answer.flags |= dns.flags.RA
                self.socket.sendto(answer.to_wire(), received[1])

    def stop(self):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as last:
            last.sendto(b"", (namespace.REMOTE, 53))


@pytest.fixture
def resolver():
    """A network of the test's own, in which /etc names the test's DNS server."""
    namespace.loopback_only()
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    with namespace.covered("/etc", without=("resolv.conf", "hosts", "nsswitch.conf")):
        made = Resolver()
        yield made
        made.stop()
