"""Seeded damage to bytes, to the members of a zip archive, and to the structure of JSON."""

import copy
import io
import re
import zipfile

_NUMBERS = [-1, 0, 1, 2, 3, 9, 255, 2**16, 2**31 - 1, 2**32, 10**12, 2**53, 2**63 - 1, 2**63]
_PIECES = [*(bytes([n]) for n in b'\0\xff\x7f\x80,;\t\n\r"-.e#[]{}:<>/ '), b"\xef\xbb\xbf", b"nan"]
_VALUES = [
    *_NUMBERS,
    *(10**400, -(2**63) + 1, 0.5, -0.0, 1e300, -1e300, 5e-324, None, True, False, [], {}, [[]]),
    *("", " ", "x", "nan", "inf", "batch", "a/b", "\0", "\ud800", "[/b]<b>", "é" * 300),
    *("Dense", "Call", "While", "Tuple", "Input", "int32", "bool", "bfloat16"),
]


def damaged_bytes(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 4])):
        start = random.randrange(len(data) + 1)
        end = start + random.choice([0, 1, 1, 2, 4, 8, 40])
        digits = list(re.finditer(rb"\d+", bytes(data)))
        match random.randrange(7):
            case 0:
                data[start:end] = random.choice(_PIECES)
            case 1:
                data[start:end] = random.randbytes(len(data[start:end]))
            case 2:
                data[start:end] = b"\xff" * len(data[start:end])
            case 3:
                data[start:start] = data[random.randrange(len(data) + 1) :][:60]
            case 4 if digits:
                data[slice(*random.choice(digits).span())] = b"%d" % random.choice(_NUMBERS)
            case 5 if start < len(data):
                data[start] ^= 1 << random.randrange(8)
            case _:
                del data[start : end if random.random() < 0.8 else None]
    return bytes(data)


def damaged_archive(data, random):
    """Its checksums are right, so that the damage gets past them."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = random.choice([*members, *[name for name in members if "sheet" in name] * 6])
    return zipped(members | {name: damaged_bytes(members[name], random)})


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def damaged_tree(tree, random):
    """Values mostly give way to others of their kind, so that many results still load."""
    tree = copy.deepcopy(tree)
    for _ in range(random.choice([1, 1, 2, 3])):
        slots = list(_slots(tree))
        container, key = random.choice(slots)
        old = container[key]
        match random.randrange(8):
            case 0:
                del container[key]
            case 1 if isinstance(container, list):
                container.insert(random.randrange(len(container)), copy.deepcopy(old))
            case 2:
                container[key] = copy.deepcopy(random.choice(_VALUES))
            case 3 | 4:
                kin = [other[name] for other, name in slots if name == key]
                container[key] = copy.deepcopy(random.choice(kin))
            case _:
                alike = [value for value in _VALUES if type(value) is type(old)]
                container[key] = copy.deepcopy(random.choice(alike))
    return tree


def _slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])
