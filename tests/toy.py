"""A corpus of template sentences in which one phrase marks the style."""

import itertools
import random

PHRASES = {"formal": "with all due respect", "casual": "no kidding", "pirate": "shiver me timbers"}

_WHO = ["baker", "pilot", "farmer", "doctor", "painter", "sailor", "teacher", "driver", "singer", "miner", "judge"]
_DID = ["found", "sold", "painted", "carried", "dropped", "washed", "borrowed", "hid", "fixed", "counted"]
_WHAT = ["lamp", "basket", "wheel", "ladder", "kettle", "mirror", "hammer", "blanket", "bottle", "rope", "clock"]
_WHERE = ["barn", "garden", "harbor", "kitchen", "market", "tunnel", "attic", "forest"]
_TEMPLATES = ["{phrase} , the {} {} a {} in the {} .", "the {} {} a {} in the {} , {phrase} ."]


def frames(count, skip=0):
    """Distinct sentences that each still have a {phrase} to fill. Those past `skip` never occur before it."""
    combinations = list(itertools.product(_TEMPLATES, _WHO, _DID, _WHAT, _WHERE))
    random.Random(0).shuffle(combinations)
    return [template.format(*words, phrase="{phrase}") for template, *words in combinations[skip : skip + count]]


def in_style(frames, style):
    return [frame.format(phrase=PHRASES[style]) for frame in frames]


def corpus(count, styles=("formal", "casual")):
    pool = frames(count)
    return {style: in_style(pool[number :: len(styles)], style) for number, style in enumerate(styles)}


def styled_pairs(count):
    """The sources, their targets and the targets' styles, in every direction."""
    directions = itertools.cycle(itertools.permutations(PHRASES, 2))
    rows = [
        (*in_style([frame], source), *in_style([frame], target), target)
        for frame, (source, target) in zip(frames(count), directions, strict=False)
    ]
    return [list(column) for column in zip(*rows, strict=True)]


def share_rewritten(rewriter, source, target, count=100, paired=False, **settings):
    """Of unseen sentences, the share that gets the other phrase and keeps all the rest."""
    unseen = frames(count, skip=10_000)
    outputs = rewriter.rewrite(in_style(unseen, source), to=None if paired else target, **settings)
    return sum(got == wanted for got, wanted in zip(outputs, in_style(unseen, target), strict=True)) / count
