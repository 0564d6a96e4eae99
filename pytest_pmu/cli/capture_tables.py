"""The documents that `capture` prints as JSON, and the same as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_pmu.profiles.functions import beyond_sampling_noise, by_function, paired
from pytest_pmu.report.text import printable
from pytest_pmu.stacks import Frame, Profile

Document = dict[str, Any]


def stats_document(parts: Sequence[Document]) -> Document:
    """The statistics of one capture, or the sum of several with each listed under "captures"."""
    if len(parts) == 1:
        return parts[0]
    records: Counter[str] = Counter()
    events: dict[str, Counter[str]] = {}
    for part in parts:
        records.update(part["records"])
        for event in part["events"]:
            figures = events.setdefault(event["name"], Counter())
            figures.update(samples=event["samples"], period=event["period"])
    kinds = [(each := part["compression"]) and (each["type"], each["level"]) for part in parts]
    compression = None
    if kinds[0] and len(set(kinds)) == 1:
        ratio = round(sum(part["compression"]["ratio"] for part in parts) / len(parts), 1)
        compression = {**parts[0]["compression"], "ratio": ratio}
    return {
        "records": dict(records),
        "events": [{"name": name, **figures} for name, figures in events.items()],
        **{key: sum(part[key] for part in parts) for key in ("total", "lost", "throttled", "unattributed")},
        "compression": compression,
        "captures": list(parts),
    }


def stats_lines(parts: Sequence[Document]) -> Iterator[str]:
    for part in parts:
        facts = dict(part["header"])
        if packing := part["compression"]:
            level = "" if packing["level"] is None else f", level {packing['level']}"
            facts["compression"] = f"{packing['type']}{level}, ratio {packing['ratio']}"
        facts |= {key: f"{part[key]:,}" for key in ("lost", "throttled")}
        facts |= {"unattributed": f"{part['unattributed']:,}"} if part["unattributed"] else {}
        yield part["name"]
        yield from _table("<<", [[f"  {key}", value] for key, value in facts.items()])
        events = [[f"  {e['name']}", f"{e['samples']:,}", f"{e['period']:,}"] for e in part["events"]]
        yield from _table("<>>", [["  event", "samples", "period"], *events])
        records = [[f"  {name}", f"{n:,}"] for name, n in {**part["records"], "TOTAL": part["total"]}.items()]
        yield from _table("<>", [["  record", "count"], *records])


def top_document(profiles: Sequence[Profile], limit: int | None) -> Document:
    return {
        "events": [_totals(profile) for profile in profiles],
        "functions": [
            {**_function(row.frame, profile.event), "samples": row.samples, "period": row.cost}
            for profile in profiles
            for row in by_function(profile)[:limit]
        ],
    }


def top_lines(document: Document) -> Iterator[str]:
    for event in document["events"]:
        yield f"{event['name']}: {event['samples']:,} samples, period {event['period']:,}"
        rows = [["share", "samples", "period", "place", "function"]]
        for row in (row for row in document["functions"] if row["event"] == event["name"]):
            share = row["period"] / (event["period"] or 1)
            rows.append([f"{share:.2%}", f"{row['samples']:,}", f"{row['period']:,}", *_where(row)])
        yield from _table(">>><<", rows if rows[1:] else [])


def diff_document(pairs: Sequence[tuple[Profile, Profile]], limit: int | None) -> Document:
    events, functions = [], []
    for base, new in pairs:
        was, now = sum(base.costs.values()), sum(new.costs.values())
        events.append({"name": new.event, "base": was, "new": now, "delta": now - was})
        for before, after in paired(base, new)[:limit]:
            significant = beyond_sampling_noise(before.cost, after.cost, before.samples + after.samples)
            costs = {"base": before.cost, "new": after.cost, "delta": after.cost - before.cost}
            functions.append({**_function(after.frame, new.event), **costs, "significant": significant})
    return {"events": events, "functions": functions}


def diff_lines(document: Document) -> Iterator[str]:
    for event in document["events"]:
        yield f"{event['name']}: {event['base']:,} → {event['new']:,} ({event['delta']:+,})"
        rows = [["change", "", "base", "new", "place", "function"]]
        for row in (row for row in document["functions"] if row["event"] == event["name"]):
            mark = "" if row["significant"] else "~"
            rows.append([f"{row['delta']:+,}", mark, f"{row['base']:,}", f"{row['new']:,}", *_where(row)])
        yield from _table("><>><<", rows if rows[1:] else [])
    if not all(row["significant"] for row in document["functions"]):
        yield "~ within the noise of so few samples"


def _totals(profile: Profile) -> Document:
    samples = sum((profile.samples or {}).values())
    return {"name": profile.event, "samples": samples, "period": sum(profile.costs.values())}


def _function(frame: Frame, event: str) -> Document:
    place = {"object": frame.object, "file": frame.file or None, "line": frame.line or None}
    return {"function": frame.function, **place, "event": event}


def _where(row: Document) -> tuple[str, str]:
    source = f"{row['file']}:{row['line']}" if row["line"] else row["file"]
    return " ".join(filter(None, (row["object"], source))), row["function"]


def _table(alignments: str, rows: list[list[str]]) -> Iterator[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, alignments, widths, strict=True)).rstrip()
    yield ""
