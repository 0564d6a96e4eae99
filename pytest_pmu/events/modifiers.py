"""Checks and encodes the modifiers that follow an event, such as the `upp` of `cycles:upp`."""

from pytest_pmu.events.syntax import Word

LETTERS = "ukhIGHpPSDWe"
_LEVELS = {"u": "exclude_user", "k": "exclude_kernel", "h": "exclude_hv"}
_SIDES = {"H": "exclude_host", "G": "exclude_guest"}
_FLAGS = {"I": "exclude_idle", "D": "pinned", "e": "exclusive"}
_RETIREMENT_LATENCY = "R"
_LEADER_ONLY = "De"
_MAX_PRECISION = 3


def are_modifiers(text: str) -> bool:
    return bool(text) and not text.strip(LETTERS + _RETIREMENT_LATENCY)


def combine(own: Word, group: Word, *, leader: bool) -> str:
    """An event's modifiers together with its group's. Raises SpecError for a wrong or repeated one."""
    for word in (own, group):
        for index, letter in enumerate(word.text):
            here = word.part(index, index + 1)
            if letter == _RETIREMENT_LATENCY:
                raise here.error(
                    "the modifier 'R' asks for a sampled latency, which is not supported. Use perf for it."
                )
            if letter not in LETTERS:
                raise here.error(
                    f"unknown modifier {letter!r}. The modifiers are u (user), k (kernel), h (hypervisor), "
                    "I, G, H, p, P, S, D, W and e, and their case matters."
                )
            if letter != "p" and letter in word.text[:index]:
                raise here.error(f"the modifier {letter!r} is given twice.")
    inherited = (letter for letter in group.text if leader or letter not in _LEADER_ONLY)
    letters = own.text + "".join(letter for letter in inherited if letter == "p" or letter not in own.text)
    if letters.count("p") > _MAX_PRECISION:
        raise (group if "p" in group.text else own).error("too many 'p' modifiers: the most precise is ppp.")
    return letters


def attr_fields(letters: str) -> dict[str, int]:
    """The perf_event_attr fields that perf sets for these modifiers."""
    fields = {field: 1 for letter, field in _FLAGS.items() if letter in letters}
    for choices in (_LEVELS, _SIDES):
        if any(letter in letters for letter in choices):
            fields.update({field: 1 for letter, field in choices.items() if letter not in letters})
    # perf leaves guests out by default, and again for `u` and `p`, but for no other modifier.
    if "G" not in letters and (not letters or "u" in letters or "p" in letters):
        fields["exclude_guest"] = 1
    if "p" in letters:
        fields["precise_ip"] = letters.count("p")
    return fields
