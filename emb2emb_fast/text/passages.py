"""Reading a text as passages short enough for one vector, with what no editor may touch in each."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.edits import Edit
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.invisible import visible_text
from emb2emb_fast.text.limits import check_texts
from emb2emb_fast.text.markup import Kind, Span, find_markup
from emb2emb_fast.text.protection import is_prose, occurrences, protected_words, sealed_gaps
from emb2emb_fast.text.rules import TextRules
from emb2emb_fast.text.sentences import cut_at_pauses, sentence_starts, unwrapped
from emb2emb_fast.text.words import Word, has_letters, split_words, word_forms

NO_WORDS = "there are no words to edit"
UNKNOWN_SCRIPT = "the model does not know this script"
UNKNOWN_LANGUAGE = "the model does not know this language, or most of these words"

ITEM = "\ufffc"  # the form of a link or a placeholder, so that no model reads a style into "bad.org"

Phrase = tuple[str, ...]  # its words' forms


@dataclass(frozen=True)
class Passage:
    """A sentence, or a part of a long one. A mark, such as a tag, is a word with an empty form.

    Attributes:
        text: As the user wrote it.
        words: Each has a lower-cased `form`, and a `start` and an `end` in `text`.
        protected: For each word, whether it must survive letter for letter.
        sealed: For the gap before each word, and after the last, whether nothing may go there.
        start: Its offset in the whole text.
        sentence: The number of its sentence there.
        opens_sentence: Whether it is that sentence's first part.
        closes_sentence: Whether it is the last.
        obstacle: Why it cannot be edited at all.
    """

    text: str
    words: list[Word]
    protected: list[bool]
    sealed: list[bool]
    start: int = 0
    sentence: int = 0
    opens_sentence: bool = True
    closes_sentence: bool = True
    obstacle: str | None = None

    @classmethod
    def unprotected(cls, text: str) -> "Passage":
        """The whole of a text that has no space around it."""
        words = split_words(text)
        return cls(text, words, [False] * len(words), [False] * (len(words) + 1))

    @property
    def is_sentence(self) -> bool:
        return self.opens_sentence and self.closes_sentence

    @cached_property
    def forms(self) -> list[str]:
        """The words as a model reads them: in lower case, and without the marks."""
        return [word.form for word in self.words if word.form]

    @property
    def prose(self) -> str:
        """The text without its marks."""
        return _blanked(self.text, (Span(start, end, Kind.MARK) for form, start, end in self.words if not form), "")

    def allows(self, edits: Iterable[Edit]) -> bool:
        """Whether they leave every protected word and every sealed gap alone."""
        spans = [(word.start, word.end) for word, flag in zip(self.words, self.protected, strict=True) if flag]
        if not spans:
            return True
        ends, starts = [0, *(word.end for word in self.words)], [*(word.start for word in self.words), len(self.text)]
        gaps = [(end, start) for end, start, flag in zip(ends, starts, self.sealed, strict=True) if flag]
        return not any(
            any(edit.start < stop and start < edit.stop for start, stop in spans)
            or any(start <= edit.start and edit.stop <= stop for start, stop in gaps)
            for edit in edits
        )


@dataclass(frozen=True)
class Reader:
    """Splits text by one model's rules. Unless it is to `protect`, it sees no markup, names or numbers."""

    rules: TextRules
    known: Frequencies
    keep: Sequence[Phrase] = ()
    protect: bool = True

    def forms(self, text: str) -> list[str]:
        """The words of a text, as `Passage.forms` gives them."""
        if spans := self._markup(text):
            return [word.form for word in self._words(text, spans) if word.form]
        return [part for form in word_forms(text) for part in self.rules.compounds.get(form, (form,))]

    def words(self, text: str) -> list[Word]:
        """As `Passage.words` gives them."""
        return self._words(text, self._markup(text))

    def prose(self, text: str) -> str:
        """The text without its marks."""
        return _blanked(text, (span for span in self._markup(text) if span.kind is not Kind.ITEM), "")

    def phrases(self, given: Iterable[str] | None, name: str) -> list[Phrase]:
        """The words and phrases in a user's argument. One string is one phrase."""
        texts = check_texts([given] if isinstance(given, str) else () if given is None else given, name)
        phrases = [tuple(self.forms(visible_text(text, self.known).text)) for text in texts]
        if () in phrases:
            raise InputError(f"item {phrases.index(())} of {name} holds no word")
        return phrases

    def passages(self, text: str) -> list[Passage]:
        """Every word of the text is in exactly one."""
        spans = self._markup(text)
        words = self._words(text, spans)
        forms = [word.form for word in words]
        kept = {at for phrase in self.keep for places in occurrences(phrase, forms) for at in places}

        passages: list[Passage] = []
        for number, (first, last) in enumerate(pairwise(self._sentence_cuts(text, spans, words))):
            own = words[first:last]
            found = protected_words(text, own, self.rules, self.known) if self.protect else [False] * len(own)
            protected = [flag or at in kept for at, flag in enumerate(found, first)]
            sealed = sealed_gaps(own, protected)
            obstacle = self._obstacle(own, found)
            for a, b in pairwise(cut_at_pauses(own, self.rules.passage_words)):
                start = own[a].start
                passages.append(
                    Passage(
                        text=text[start : own[b - 1].end],
                        words=[Word(word.form, word.start - start, word.end - start) for word in own[a:b]],
                        protected=protected[a:b],
                        sealed=sealed[a : b + 1],
                        start=start,
                        sentence=number,
                        opens_sentence=a == 0,
                        closes_sentence=b == len(own),
                        obstacle=obstacle,
                    )
                )
        return passages

    def _markup(self, text: str) -> list[Span]:
        return find_markup(text, self.known) if self.protect else []

    def _words(self, text: str, spans: Sequence[Span]) -> list[Word]:
        words: list[Word] = []
        position = 0
        for start, stop, kind in spans:
            words += self._prose_words(text[position:start], position)
            words.append(Word(ITEM if kind is Kind.ITEM else "", start, stop))
            position = stop
        return [*words, *self._prose_words(text[position:], position)]

    def _prose_words(self, text: str, offset: int) -> Iterator[Word]:
        for word in split_words(text, offset):
            if parts := self.rules.compounds.get(word.form):
                middle = min(word.start + len(parts[0]), word.end)
                yield from (Word(parts[0], word.start, middle), Word(parts[1], middle, word.end))
            else:
                yield word

    def _sentence_cuts(self, text: str, spans: Sequence[Span], words: Sequence[Word]) -> list[int]:
        """The number of each sentence's first word, and then the number of words."""
        lines = unwrapped(text)
        starts = sentence_starts(_blanked(lines, spans, " "), self.rules.language)
        starts += [end for span in spans if span.kind is Kind.BREAK for end in (span.start, span.stop)]
        offsets = [word.start for word in words]
        breaks = {span.start for span in spans if span.kind is Kind.BREAK}

        def opens(at: int) -> bool:
            """Whether the mark before word `at` belongs to that word's sentence, as <b> and a bullet do."""
            mark = words[at - 1]
            if mark.form or mark.start in breaks or "\n" in lines[mark.end : words[at].start]:
                return False
            is_closing = text.startswith(("</", "]"), mark.start)
            return not is_closing and (at == 1 or words[at - 2].end < mark.start or words[at - 2].start in breaks)

        cuts = {0, len(words)}
        for start in starts:
            at = bisect_left(offsets, start)
            while 0 < at < len(words) and at not in cuts and words[at].start not in breaks and opens(at):
                at -= 1
            cuts.add(at)
        return sorted(cuts)

    def _obstacle(self, words: Sequence[Word], protected: Sequence[bool]) -> str | None:
        if not self.protect:
            return None
        prose = [word.form for word in words if is_prose(word.form)]
        if not prose:
            return NO_WORDS
        if not self.known.knows_script(prose):
            return UNKNOWN_SCRIPT
        free = [word.form for word, flag in zip(words, protected, strict=True) if not flag and has_letters(word.form)]
        return None if self.known.knows_language(free) else UNKNOWN_LANGUAGE


def _blanked(text: str, spans: Iterable[Span], filler: str) -> str:
    """With `filler` for each character of a mark, and letters for each item, whose dots would end a sentence."""
    pieces: list[str] = []
    position = 0
    for start, stop, kind in spans:
        pieces += text[position:start], ("X" if kind is Kind.ITEM else filler) * (stop - start)
        position = stop
    return "".join(pieces) + text[position:]
