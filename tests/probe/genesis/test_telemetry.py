import os
import sqlite3
from contextlib import closing

import pytest

from children.server.telemetry import Telemetry
from probe.genesis import telemetry
from receipts.proof import ToolTelemetry


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "odd ?#% name" / "telemetry.sqlite"
    with closing(Telemetry(str(path))) as written:
        written.record("get_component_tree", "outside", False, 0.002)
        written.record("get_component_tree", "runner", True, 0.0031)
        written.record("healthcheck", "runner", True, 0.001)
    return path


def test_it_gives_aggregates_in_the_profiles_order(database):
    assert telemetry.read(database) == [
        ToolTelemetry("healthcheck", 1, 1, 1),
        ToolTelemetry("get_component_tree", 2, 1, 5),
    ]


def execute(statement):
    def change(database):
        with closing(sqlite3.connect(database, isolation_level=None)) as connection:
            connection.execute(statement)

    return change


def moved(link):
    return lambda database: link(database.rename(database.with_name("other")), database)


def lose_a_page(database):
    """The query still works; only the integrity check notices."""
    data = bytearray(database.read_bytes())
    data[28:32] = (int.from_bytes(data[28:32]) + 1).to_bytes(4)
    database.write_bytes(data + bytes(4096))


@pytest.mark.parametrize(
    "damage",
    [
        os.unlink,
        lambda database: database.write_bytes(b""),
        lambda database: database.write_bytes(b"private" * 999),
        lambda database: os.mkfifo(f"{database}-wal"),
        lose_a_page,
        moved(os.symlink),
        moved(os.link),
        execute("UPDATE calls SET tool = 'private'"),
        execute("UPDATE calls SET duration_ms = -9"),
    ],
)
def test_damage_is_reported_without_its_content(database, damage):
    damage(database)
    with pytest.raises(telemetry.Damaged) as raised:
        telemetry.read(database)
    assert "private" not in str(raised.value)
