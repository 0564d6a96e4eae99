"""`struct perf_event_attr`, to and from a mapping of the kernel's field names."""

import struct
from collections.abc import Mapping

from pytest_pmu.errors import PmuError

# In the structure's order. The bit fields share the word called "flags".
_WORDS = {
    "type": "I",
    "size": "I",
    "config": "Q",
    "sample_period": "Q",
    "sample_type": "Q",
    "read_format": "Q",
    "flags": "Q",
    "wakeup_events": "I",
    "bp_type": "I",
    "config1": "Q",
    "config2": "Q",
    "branch_sample_type": "Q",
    "sample_regs_user": "Q",
    "sample_stack_user": "I",
    "clockid": "i",
    "sample_regs_intr": "Q",
    "aux_watermark": "I",
    "sample_max_stack": "H",
    "__reserved_2": "H",
    "aux_sample_size": "I",
    "aux_action": "I",
    "sig_data": "Q",
    "config3": "Q",
}
_UNIONS = {
    "sample_freq": "sample_period",
    "wakeup_watermark": "wakeup_events",
}
# The position and width of each bit field that we set or read.
_BITS = {
    "disabled": (0, 1),
    "inherit": (1, 1),
    "pinned": (2, 1),
    "exclusive": (3, 1),
    "exclude_user": (4, 1),
    "exclude_kernel": (5, 1),
    "exclude_hv": (6, 1),
    "exclude_idle": (7, 1),
    "mmap": (8, 1),
    "comm": (9, 1),
    "freq": (10, 1),
    "inherit_stat": (11, 1),
    "enable_on_exec": (12, 1),
    "task": (13, 1),
    "watermark": (14, 1),
    "precise_ip": (15, 2),
    "sample_id_all": (18, 1),
    "exclude_host": (19, 1),
    "exclude_guest": (20, 1),
    "exclude_callchain_kernel": (21, 1),
    "mmap2": (23, 1),
    "comm_exec": (24, 1),
    "use_clockid": (25, 1),
    "inherit_thread": (35, 1),
    "remove_on_exec": (36, 1),
}
_LAYOUT = struct.Struct("<" + "".join(_WORDS.values()))
_SIZE_WITHOUT_CONFIG3 = 128


def pack_attr(fields: Mapping[str, int]) -> bytes:
    """The little-endian structure; an absent field is 0.

    It is 128 bytes long, which older versions of perf can read, unless `config3` or `size` says otherwise.
    """
    words = dict.fromkeys(_WORDS, 0)
    for name, value in fields.items():
        if name in _BITS:
            shift, width = _BITS[name]
            if not 0 <= value < 1 << width:
                raise PmuError(f"{name}={value} is out of range: the most is {(1 << width) - 1}.")
            words["flags"] |= value << shift
        else:
            words[_UNIONS.get(name, name)] |= value
    size = words["size"] = words["size"] or (_LAYOUT.size if words["config3"] else _SIZE_WITHOUT_CONFIG3)
    try:
        return _LAYOUT.pack(*words.values())[:size].ljust(size, b"\0")
    except struct.error as error:
        raise PmuError(f"an event's setting does not fit its field in perf_event_attr: {error}.") from None


def unpack_attr(data: bytes) -> dict[str, int]:
    """The fields of a structure from any kernel version. Missing ones are 0, and unknown ones are ignored.

    A union appears under its first name, but `sample_freq` replaces `sample_period` if `freq` is set.
    """
    fields = dict(zip(_WORDS, _LAYOUT.unpack(data[: _LAYOUT.size].ljust(_LAYOUT.size, b"\0")), strict=True))
    flags = fields.pop("flags")
    del fields["__reserved_2"]
    for name, (shift, width) in _BITS.items():
        fields[name] = flags >> shift & (1 << width) - 1
    if fields["freq"]:
        fields["sample_freq"], fields["sample_period"] = fields["sample_period"], 0
    return fields
