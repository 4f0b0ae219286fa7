"""Prints the table that `emb2emb train --pairs source target --pair-styles style` reads.

usage: python table.py [MORE.tsv ...] > sentiment.tsv

It holds each pair here in both directions, and each neutral sentence as needing no edit for either style. A
plain sentence also comes with its two opinions, for when an edit is asked for all the same. Further tables,
 with the columns source, target and style, are added as they are.
"""

import csv
import itertools
import re
import sys
from pathlib import Path

import emb2emb_fast as ef

FOLDER = Path(__file__).parent
STYLES = "negative", "positive"
NUMBER = re.compile(r"\d+")
APOSTROPHES = itertools.cycle(["'", "", " "])

writer = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
writer.writerow(["source", "target", "style"])
for path in sorted(FOLDER.glob("*.tsv")):
    for negative, cells in ef.read_table(path, ["positive"], "negative"):
        positive = cells["positive"]
        if NUMBER.findall(negative) != NUMBER.findall(positive):  # a rewrite may not change one
            continue
        if negative.islower() and positive.islower():  # people who type so also leave out apostrophes
            apostrophe = next(APOSTROPHES)
            negative, positive = negative.replace("'", apostrophe), positive.replace("'", apostrophe)
        writer.writerows([[negative, positive, "positive"], [positive, negative, "negative"]])
for text in ef.read_texts(FOLDER.parent / "neutral.txt"):
    writer.writerows([text, text, style] for style in STYLES)
for plain, cells in ef.read_table(FOLDER / "plain" / "opinions.tsv", STYLES, "plain"):
    writer.writerows([plain, text, style] for style in STYLES for text in (plain, cells[style]))
for name in sys.argv[1:]:
    for source, cells in ef.read_table(name, ["target", "style"], "source"):
        writer.writerow([source, cells["target"], cells["style"]])
