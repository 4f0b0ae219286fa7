"""English's "a" and "an", which an edit of the next word may leave wrong."""

import re
from itertools import pairwise

from emb2emb_fast.text.drafts import Draft
from emb2emb_fast.text.passages import Passage

_VOWEL_SOUND = re.compile(r"hour|honest|honor|honour|heir|uni[mnd]|(?!one\b|once\b|eu|uni|u[bfkrst][aeiou])[aeiou]")


def with_fitting_articles(passage: Passage, draft: Draft) -> list[int | str]:
    """An article stays as it is where it still stands before its own next word, or is protected."""
    forms = [item if isinstance(item, str) else passage.words[item].form for item in draft]
    mended = list(draft)
    for at, (item, following) in enumerate(pairwise(draft)):
        is_settled = isinstance(item, int) and (following == item + 1 or passage.protected[item])
        if forms[at] in ("a", "an") and forms[at + 1][:1].isalpha() and not is_settled:
            article = "an" if _VOWEL_SOUND.match(forms[at + 1]) else "a"
            mended[at] = item if article == forms[at] else article
    return mended
