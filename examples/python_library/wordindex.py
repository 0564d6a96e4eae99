"""A small search index."""


def tokenize(text):
    words = []
    for word in text.split():
        word = word.strip(".,;:!?").lower()
        if word:
            words.append(word)
    return words


def build_index(words):
    index = {}
    for position, word in enumerate(words):
        index.setdefault(word, []).append(position)
    return index


def find_phrase(index, phrase):
    """The positions at which the phrase starts."""
    first, *rest = tokenize(phrase)
    starts = index.get(first, [])
    for offset, word in enumerate(rest, 1):
        positions = set(index.get(word, ()))
        starts = [start for start in starts if start + offset in positions]
    return starts


def count_lines_with(word, path):
    count = 0
    with open(path, encoding="utf-8") as file:
        for line in file:
            count += word in line
    return count
