"""More regressions for culprits.py, written once the ranking was settled. It is never tuned to these."""

from functools import partial

from culprit_cases import add_case

CASES = {}
_case = partial(add_case, CASES)

# fmt: off
_case("strftime_for_a_key", "leaf", "day_key", """
    from datetime import date
    DAYS = [date.fromordinal(738000 + number) for number in NUMBERS[:25]]
    def day_key(day):
        if day.year < 1970:
            raise ValueError(day)
        return «day.isoformat()¦day.strftime("%Y-%m-%d")»
    def work():
        return set(map(day_key, DAYS))
""")
_case("decimal_money", "leaf", "with_tax", """
    from decimal import Decimal
    def with_tax(cents):
        rate = 120
        gross = «cents * rate // 100¦int(Decimal(cents) * rate / 100)»
        return max(gross, 1)
    def work():
        return list(map(with_tax, NUMBERS[:50]))
""")
_case("any_of_a_list", "leaf", "has_large", """
    def has_large(numbers):
        limit = 900
        found = any(«number > limit for number in numbers¦[number > limit for number in numbers]»)
        return found
    def work():
        has_large(NUMBERS)
""")
_case("keys_as_a_list", "leaf", "known", """
    INDEX = dict.fromkeys(WORDS[:60])
    def known(words):
        count = 0
        for word in words:
            if word in «INDEX¦list(INDEX)»:
                count += 1
        return count
    def work():
        known(WORDS[40:70])
""")
_case("list_grown_by_plus", "leaf", "flatten", """
    ROWS = [NUMBERS[start:start + 4] for start in range(0, 240, 4)]
    def flatten(rows):
        flat = []
        for row in rows:
            «flat += row¦flat = flat + row»
        return tuple(flat)
    def work():
        flatten(ROWS)
""")
_case("import_inside", "leaf", "slug", """
    import string
    def slug(word):
        «¦from string import digits»
        return word.strip(string.digits)
    def work():
        return [slug(word) for word in WORDS[:40]]
""")
_case("renamed_and_slowed", "two edits", "average", """
    def average(numbers):
        «n¦count» = len(numbers)
        total = «sum(numbers)¦sum(float(number) for number in numbers)»
        rounded = round(total)
        return rounded / «n¦count»
    def work():
        average(NUMBERS[:200])
""")
_case("message_and_loop_bound", "two edits", "poll", """
    def ready(number):
        return number % 97 == 96
    def poll():
        if not NUMBERS:
            raise ValueError(«"empty"¦"there is nothing to poll"»)
        hits = 0
        for number in NUMBERS[:«100¦250»]:
            hits += ready(number)
        return hits
    def work():
        poll()
""")
_case("two_functions_edited", "two edits", "encode", """
    def label(word):
        return «"<" + word + ">"¦"[" + word + "]"»
    def encode(word):
        data = word.encode(«¦"utf-16"»)
        return len(data)
    def work():
        return [(label(word), encode(word)) for word in WORDS[:100]]
""")
_case("batch_made_smaller", "data", "send_all", """
    def send(batch):
        return len(repr(batch[:2])) + len(batch)
    def send_all(numbers):
        size = «50¦10»
        sent = 0
        for start in range(0, len(numbers), size):
            sent += send(numbers[start:start + size])
        return sent
    def work():
        send_all(NUMBERS)
""")
_case("cache_made_smaller", "data", "fingerprint", """
    from functools import lru_cache
    @lru_cache(maxsize=«64¦8»)
    def fingerprint(word):
        return sum(map(ord, word))
    def work():
        return [fingerprint(word) for word in WORDS[:16] * 3]
""")
_case("flag_turned_on", "data", "load", """
    def parse(word, strict):
        if strict:
            assert word.isascii() and word.count("-") == 1
        return word[:3]
    def load(words):
        options = {"strict": «False¦True»}
        parsed = [parse(word, **options) for word in words]
        return len(parsed)
    def work():
        load(WORDS[:120])
""")
_case("memo_never_hit", "data", "ways", """
    def ways(steps, memo):
        if steps < 2:
            return 1
        if steps not in memo«¦ or steps < 9»:
            memo[steps] = ways(steps - 1, memo) + ways(steps - 2, memo)
        return memo[steps]
    def work():
        ways(40, {})
""")
_case("fast_path_narrowed", "branch", "escape", """
    def escape(word):
        if «"<" not in word¦word.isalnum()»:
            return word
        word = word.replace("&", "&amp;")
        word = word.replace("<", "&lt;")
        return word.replace(">", "&gt;")
    def work():
        return list(map(escape, WORDS[:100]))
""")
_case("new_branch", "branch", "convert", """
    def convert(value):
        if value is None:
            return ""
    «¦    elif isinstance(value, int):
            return format(value, ",")»
        return value
    def work():
        return [convert(value) for value in NUMBERS[:100]]
""")
_case("skips_fewer", "branch", "index_words", """
    def index_words(words):
        index = {}
        for position, word in enumerate(words):
            if word[0] in «"012345678"¦"01234"»:
                continue
            head, _, tail = word.partition("-")
            index.setdefault(tail, []).append((position, head))
        return index
    def work():
        index_words(WORDS[:200])
""")
_case("chained_call_added", "statement", "clean", """
    def clean(text):
        return (
            text.strip()
            «¦.swapcase()»
            .replace("-", "_")
            .split()
        )
    def work():
        clean(TEXT[:2000])
""")
_case("key_of_a_long_sort", "statement", "ranked", """
    def ranked(words):
        ordered = sorted(
            words,
            key=«len¦lambda word: (len(word), word[-1])»,
            reverse=True,
        )
        return ordered[:10]
    def work():
        ranked(WORDS[:100])
""")
_case("setattr_tracks_changes", "method", "Record.__setattr__", """
    class Record:
        def __setattr__(self, name, value):
            «¦self.__dict__.setdefault("dirty", set()).add(name)»
            object.__setattr__(self, name, value)
    def work():
        record = Record()
        for number in NUMBERS[:100]:
            record.value = number
""")
_case("classmethod_copies", "method", "Settings.get", """
    class Settings:
        DEFAULTS = dict.fromkeys(WORDS[:20], 1)
        @classmethod
        def get(cls, name, overrides):
            merged = «overrides or cls.DEFAULTS¦{**cls.DEFAULTS, **overrides}»
            return merged.get(name)
    def work():
        return [Settings.get(word, {}) for word in WORDS[:50]]
""")
_case("iterator_class", "method", "Pages.__next__", """
    class Pages:
        def __init__(self, items):
            self.items, self.at = items, 0
        def __iter__(self):
            return self
        def __next__(self):
            if self.at >= len(self.items):
                raise StopIteration
            self.at += 10
            return «self.items[self.at - 10:self.at]¦self.items[:self.at][-10:]»
    def work():
        return sum(map(len, Pages(NUMBERS)))
""")
_case("generator_made_eager", "generator", "preview", """
    from itertools import islice
    def cleaned(words):
        for word in words:
            yield word.title()
    def preview(words):
        stream = «cleaned(words)¦list(cleaned(words))»
        return list(islice(stream, 5))
    def work():
        preview(WORDS[:100])
""")
_case("query_for_each_row", "third party", "names_of", """
    import sqlite3
    DATABASE = sqlite3.connect(":memory:")
    DATABASE.execute("create table items (id integer primary key, name)")
    DATABASE.executemany("insert into items values (?, ?)", enumerate(WORDS[:10]))
    def names_of():
        rows = DATABASE.execute("select id, name from items").fetchall()
        names = []
        for number, name in rows:
            «¦(name,) = DATABASE.execute("select name from items where id = ?", [number]).fetchone()»
            names.append(name)
        return names
    def work():
        names_of()
""")
_case("rows_as_dicts", "third party", "read_table", """
    import csv
    LINES = [f"{word},{number}" for word, number in zip(WORDS[:30], NUMBERS)]
    def read_table():
        reader = csv.«reader¦DictReader»(LINES)
        count = 0
        for row in reader:
            count += len(row)
        return count
    def work():
        read_table()
""")
_case("closure_in_a_callback", "caller", "subscribe.<locals>.notify", """
    def subscribe(listeners):
        def notify(event):
            for listener in «listeners¦sorted(listeners, key=repr)»:
                listener(event)
        return notify
    NOTIFY = subscribe([abs, bool, float])
    def work():
        for number in NUMBERS[:10]:
            NOTIFY(number)
""")
# fmt: on
