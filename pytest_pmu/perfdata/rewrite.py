"""Copying a capture into a new perf.data file."""

from contextlib import closing
from typing import BinaryIO, Literal, cast

from pytest_pmu.abi.records import kinds
from pytest_pmu.perfdata import features
from pytest_pmu.perfdata.reader import Reader
from pytest_pmu.perfdata.samples import Samples
from pytest_pmu.perfdata.writer import DEFAULT_LEVEL, Writer

Compress = Literal["zstd", "gzip", "none"]
# What a pipe says in these, a file says in its header.
_FOLDED = frozenset({kinds.ATTR, kinds.EVENT_TYPE, kinds.BUILD_ID, kinds.FEATURE})


def rewrite(reader: Reader, output: BinaryIO, compress: Compress, *, used_mappings: bool = False) -> None:
    """Copy each record byte for byte. With `used_mappings`, leave out mappings that no sample hits."""
    used = None
    if used_mappings:
        reader.file.rewindable()
        places = (place for hit in Samples(reader).each() for place in hit.places)
        used = {place.mapping.number for place in places if place.mapping}
    with closing(Writer(reader.header.order, DEFAULT_LEVEL if compress == "zstd" else None)) as writer:
        mappings = 0
        for item in reader.items():
            if item.kind in (kinds.MMAP, kinds.MMAP2):
                mappings += 1
                if used is not None and mappings - 1 not in used:
                    continue
            if reader.piped and item.kind == kinds.TRACING_DATA:
                size = int.from_bytes(item.data[6:8], "little" if reader.header.order == "<" else "big")
                reader.header.features[features.TRACING_DATA] = item.data[size:]
            elif not (reader.piped and item.kind in _FOLDED):
                writer.add(item.kind, item.data)
        if compress == "gzip":
            import gzip

            with gzip.GzipFile("", "wb", 6, output, mtime=0) as wrapped:
                writer.finish(reader.header, cast(BinaryIO, wrapped))
        else:
            writer.finish(reader.header, output)
