"""Prints the table of sources and targets that the `detox` model is trained on.

usage: python table.py TOXIC.txt NEUTRAL.txt [MORE.tsv ...] > detox.tsv

The two files are ParaDetox's pairs, line for line. Its writers also mended spelling and cut what was not rude, so each
target keeps only the edits that take a rude word away. Civil sentences are added as needing no edit: neutral ones, and
complaints, which are harsh and yet not rude. Further tables, with the columns source and target, are added as they
are, and take the place of ParaDetox's targets for the same sources.
"""

import csv
import re
import sys
from collections import Counter
from difflib import SequenceMatcher
from pathlib import Path

import emb2emb_fast as ef

DATA = Path(__file__).parent.parent
SWEARING = re.compile("|".join(ef.read_texts(DATA / "detox" / "swearing.txt")), re.IGNORECASE)
WORD = re.compile(r"\w+(?: ?['’]\w+)*|[^\w\s]+")
RUDE_SHARE = 0.6  # of a word's uses, that the writers removed
MOST_BYSTANDERS = 2  # other words that an edit may take along


def key(word: str) -> str:
    return re.sub("[ '’]", "", word.lower())


def smallest(source: list[str], target: list[str], rude: set[str]) -> list[str] | None:
    """The source with the target's edits of rude words alone; None if there is none, or one goes too far."""
    words: list[str] = []
    matcher = SequenceMatcher(None, [*map(key, source)], [*map(key, target)], autojunk=False)
    for tag, a, b, c, d in matcher.get_opcodes():
        gone = [key(word) for word in source[a:b] if word[0].isalnum()]
        if tag == "equal" or not rude.intersection(gone):
            words += source[a:b]
        elif sum(word not in rude for word in gone) > MOST_BYSTANDERS:
            return None
        else:
            words += [word.lower() for word in target[c:d]]
            if b == len(source) and not source[-1][0].isalnum() and words and words[-1][0].isalnum():
                words.append(source[-1])
    return words if words and words != source else None


def main(toxic: str, neutral: str, *more: str) -> None:
    pairs = [[*map(WORD.findall, sides)] for sides in zip(ef.read_texts(toxic), ef.read_texts(neutral), strict=True)]
    seen = Counter(word for source, _ in pairs for word in {*map(key, source)})
    removed = Counter(word for source, target in pairs for word in {*map(key, source)} - {*map(key, target)})
    rude = {word for word in seen if removed[word] > max(RUDE_SHARE * seen[word], 1) or SWEARING.search(word)}

    tables = [ef.read_table(name, ["target"], "source") for name in (DATA / "detox" / "typed.tsv", *more)]
    texts = dict.fromkeys((source, cells["target"]) for table in tables for source, cells in table)
    taken = {tuple(WORD.findall(source)) for source, _ in texts}
    rows = [(source, smallest(source, target, rude)) for source, target in pairs if tuple(source) not in taken]
    texts |= dict.fromkeys((" ".join(source), " ".join(target)) for source, target in rows if target)
    civil = ef.read_texts(DATA / "neutral.txt")
    for path in sorted((DATA / "sentiment").glob("*.tsv")):
        civil += ef.read_texts(path, "negative")[::4] + ef.read_texts(path, "positive")[1::12]
    texts |= dict.fromkeys((text, text) for text in civil)

    writer = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    writer.writerow(["source", "target"])
    writer.writerows(pair for pair in texts if not SWEARING.search(pair[1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
