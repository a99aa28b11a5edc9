"""Takes a `.gcir` file apart and puts it together, from the description of its format."""

import json
import struct
import zlib

PREFIX = struct.Struct("<8sIQQ")


def split(contents):
    """The program's JSON value, and the bytes of its arrays."""
    end = PREFIX.size + PREFIX.unpack_from(contents)[2]
    return json.loads(contents[PREFIX.size : end]), contents[end + -end % 64 : -4]


def join(document, arrays, version=2):
    header = document if isinstance(document, bytes) else json.dumps(document).encode()
    body = header + (bytes(-(PREFIX.size + len(header)) % 64) + arrays if arrays else b"")
    size = PREFIX.size + len(body) + 4
    return sealed(PREFIX.pack(b"\x89GCIR\r\n\x1a", version, len(header), size) + body)


def sealed(contents):
    return contents + struct.pack("<I", zlib.crc32(contents))
