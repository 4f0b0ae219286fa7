"""An editor and a checker with no model behind them, for tests of what surrounds both."""

import emb2emb_fast as ef

BAD = {"bad", "rude", "cold"}
GOOD = ["good", "fine", "nice", "very good"]


class Swap:
    """Its k-th candidate turns each bad word into the k-th good one, whatever is protected or banned."""

    def __init__(self, words=GOOD):
        self.words, self.passages, self.read = words, [], 0

    def propose(self, passages, targets, options):
        self.passages += [passage.text for passage in passages]
        return [self._candidates(passage) for passage in passages]

    def _candidates(self, passage):
        for new in self.words:
            self.read += 1
            yield ef.Candidate(tuple(ef.Edit(w.start, w.end, new) for w in passage.words if w.form in BAD))


class WordList:
    """A bad word opposes every target, and a good one meets it. The `refused` words get a reason."""

    def __init__(self, refused=(), harmful=()):
        self.refused, self.harmful = refused, harmful

    def read(self, passages, targets):
        return [[self._reading(set(passage.forms))] * len(targets) for passage in passages]

    def check(self, passages, rewrites, targets):
        return [self._verdict(text.lower()) for text in rewrites]

    def _reading(self, forms):
        if forms & BAD:
            return ef.Reading(ef.Stance.OPPOSES, 0.1)
        return ef.Reading(ef.Stance.MEETS, 0.8) if forms & set(GOOD) else ef.Reading(ef.Stance.NEUTRAL, 0.5)

    def _verdict(self, text):
        if any(word in text for word in self.harmful):
            return ef.Verdict(0.7, "harmful", is_harmful=True)
        if any(word in text for word in self.refused):
            return ef.Verdict(0.6, "refused")
        return ef.Verdict(0.9) if any(word in text for word in GOOD) else ef.Verdict(0.2, "unchanged")


def applied(result):
    """The source under its edits, from the last to the first."""
    text = result.source
    for start, stop, replacement in reversed(result.edits):
        text = text[:start] + replacement + text[stop:]
    return text
