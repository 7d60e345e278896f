"""Seeded damage to bytes and to parsed documents."""

from copy import deepcopy

ODD_VALUES = [None, True, 0, -1, 2**63 - 1, 1.5, "", " ", "\0", "é" * 70, "/abs", "..", "a" * 65]
ODD_VALUES += [[], [[]], [""], [1], {}, {"": {}}, {"x": 1}, "{root}", "{secret.x}", "{port.db}"]


def to_bytes(rng, data):
    damaged = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, length = rng.randrange(len(damaged) + 1), rng.randint(1, 12)
        piece = damaged[at : at + length]
        syntax = bytes([rng.choice(b"{}[]\",:=.\\\n\0'#")])
        damaged[at : at + length] = rng.choice(
            [b"", piece * 2, piece[::-1], rng.randbytes(1) + piece[1:], syntax + piece]
        )
    return bytes(damaged)


def to_document(rng, document, values=ODD_VALUES):
    """Replace, remove, repeat or rename one part."""
    damaged = deepcopy(document)
    places = list(_places(damaged))
    holder, key = rng.choice(places)
    donor, its_key = rng.choice(places)
    match rng.randrange(5):
        case 0:
            del holder[key]
        case 1 if isinstance(holder, list):
            holder.append(deepcopy(holder[key]))
        case 1:
            holder[rng.choice([f"{key}s", str(its_key), ""])] = holder.pop(key)
        case 2:
            holder[key] = deepcopy(donor[its_key])
        case _:
            holder[key] = deepcopy(rng.choice(values))
    return damaged


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
