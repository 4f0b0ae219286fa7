"""Prints the table of sources and targets that the `detox` model is trained on.

usage: python table.py TOXIC.txt NEUTRAL.txt > detox.tsv

The two files are ParaDetox's pairs, line for line. Those whose target still swears are left out. Civil sentences are
added as needing no edit: the neutral ones, and complaints, which are harsh and yet not rude.
"""

import csv
import re
import sys
from pathlib import Path

import emb2emb_fast as ef

DATA = Path(__file__).parent.parent
SWEARING = re.compile("|".join(ef.read_texts(DATA / "detox" / "swearing.txt")), re.IGNORECASE)

writer = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
writer.writerow(["source", "target"])
for source, target in zip(ef.read_texts(sys.argv[1]), ef.read_texts(sys.argv[2]), strict=True):
    if not SWEARING.search(target):
        writer.writerow([source, target])
for text, cells in ef.read_table(DATA / "detox" / "typed.tsv", ["civil"], "rude"):
    writer.writerow([text, cells["civil"]])
civil = ef.read_texts(DATA / "neutral.txt")
for path in sorted((DATA / "sentiment").glob("*.tsv")):
    civil += ef.read_texts(path, "negative")[::6] + ef.read_texts(path, "positive")[1::12]
writer.writerows([text, text] for text in civil if not SWEARING.search(text))
