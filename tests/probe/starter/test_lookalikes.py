"""Credentials that look like files or flags, and options that look like credentials."""

import pytest

from probe.starter import credentials


@pytest.mark.parametrize(
    ("name", "value", "hidden"),
    [
        ("DB_PASSWORD", "~/xK9!pq2Lm", True),
        ("DB_PASSWORD", "./hunter-two", True),
        ("API_TOKEN", "Zk39dLq0aP.json", True),
        ("API_TOKEN", "~/xK9!pq2Lm", True),
        ("CREDENTIALS", "~/keys/ServiceAccount2.json", False),
        ("DB_PASSWORD_FILE", "~/db.txt", False),
    ],
)
def test_a_value_that_looks_like_a_file(name, value, hidden):
    assert [value[s.start : s.end] for s in credentials.in_value(name, value)] == [value] * hidden


@pytest.mark.parametrize(
    ("words", "hidden"),
    [
        (["tool", "--password", "--x9!kQ"], ["--x9!kQ"]),
        (["sh", "-c", "tool --password --x9!kQ -v"], ["--x9!kQ"]),
        (["sh", "-c", "API_TOKEN=Zk39dLq0aP.json tool"], ["Zk39dLq0aP.json"]),
        (["tool", "--password", "--host=db"], []),
        (["python", "-u", "app:main"], []),
        (["uv", "run", "/bin/python3.12", "-B", "-u", "app:main"], []),
        (["python", "-u", "server", "-port", "80"], []),
        (["tool", "-u", "root", "-port", "80"], []),
        (["python", "-u", "client.py", "-u", "me:zebra"], ["zebra"]),
    ],
)
def test_words_of_a_command(words, hidden):
    found = zip(words, credentials.in_command(words), strict=True)
    assert [word[s.start : s.end] for word, spans in found for s in spans] == hidden
