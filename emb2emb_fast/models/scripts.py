"""Passages as a transducer reads them, and the steps that turn each into a given rewrite."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.models.styles import TransducerModel
from emb2emb_fast.models.transducer import COPY, DROP, WRITE, Sources, Words
from emb2emb_fast.text.tokenizer import END

END_MARK = ""  # its place in every table is 0, and it also pads
NO_STEP = -1

Forms = Sequence[str]


class Scripts(NamedTuple):
    """The last step of each copies the end mark."""

    actions: Tensor  # [B, S], padded with NO_STEP
    taken: Tensor  # [B, S]: the word that each step copies, drops or writes
    written: Tensor  # [B, at most S]: the rewrite's words


class StepScores(NamedTuple):
    """Log probabilities [B, S]; 0 where there is none."""

    actions: Tensor
    words: Tensor


class Read(NamedTuple):
    sources: Sources
    fluency: Tensor  # [B, T]: each word's log probability in the target style
    logits: Tensor  # [B]: the text classifier's log-odds of the target


class WordTable:
    """Numbers the words of some passages."""

    def __init__(self, model: TransducerModel, passages: Iterable[Forms]) -> None:
        self._model = model
        forms = list(dict.fromkeys(chain([END_MARK], *passages)))
        self._places = {form: place for place, form in enumerate(forms)}
        self._pieces = {form: model.vocabulary.pieces(form) if form else (END,) for form in forms}
        pieces = padded(list(self._pieces.values()), model.device)
        counts = (pieces > 0).sum(1, keepdim=True)
        known = model.vocabulary.words
        rarity = [known.surprisal(form) / 4 - 2 if form else 0.0 for form in forms]
        self.rarity = torch.tensor(rarity, device=model.device)
        alone = model.text_classifier(model.tokens([[form] if form else [] for form in forms])).float()
        self.odds = alone - alone[0]  # [W, styles]: what each word adds to an empty text's log-odds

        means = [(table[pieces] * (pieces > 0)[..., None]).sum(1) / counts for table in model.embeddings()]
        self.words = Words(
            features=torch.cat([*means, self.rarity[:, None]], 1),
            own=torch.tensor([model.own_words.get(form, 0) for form in forms], device=model.device),
            first_piece=pieces[:, 0],
            last_piece=pieces.gather(1, counts - 1)[:, 0],
        )

    def places(self, passages: Sequence[Forms]) -> Tensor:
        """[B, T], each row with its end mark."""
        return padded([[*map(self._places.__getitem__, forms), 0] for forms in passages], self._model.device)

    def read(self, passages: Sequence[Forms], style: int) -> Read:
        """The cues are what the text classifier and the language model make of each word, alone and in its place."""
        model, words = self._model, self.places(passages)
        tokens = model.tokens(passages)
        owners = [[at for at, form in enumerate([*forms, END_MARK]) for _ in self._pieces[form]] for forms in passages]
        index = padded(owners, model.device)

        def by_word(values: Tensor) -> Tensor:
            return values.new_zeros(words.shape).scatter_add_(1, index, values * (tokens > 0))

        rivals = [other for other in range(len(model.styles)) if other != style]
        fluency = by_word(model.language_model.log_probabilities(tokens, style))
        elsewhere = torch.stack([by_word(model.language_model.log_probabilities(tokens, other)) for other in rivals])
        logits = model.text_classifier(tokens)[:, style].float()
        cues = [
            self.odds[words, style] / 3,
            by_word(model.text_classifier.saliency(tokens)[..., style].float()) / 2,
            (fluency - elsewhere.mean(0)) / 1.5,
            fluency.clamp(min=-16) / 4 + 1,
            (logits[:, None] / 3).tanh().expand_as(fluency),
        ]
        lengths = torch.tensor([len(forms) + 1 for forms in passages], device=model.device)
        return Read(Sources(words, lengths, torch.stack(cues, 2), torch.full_like(lengths, style)), fluency, logits)

    def scripts(self, sources: Sequence[Forms], rewrites: Sequence[Forms]) -> Scripts:
        steps = [*map(_steps, sources, rewrites)]
        actions = padded([[action for action, _ in own] for own in steps], self._model.device, NO_STEP)
        return Scripts(actions, self.places([[form for _, form in own[:-1]] for own in steps]), self.places(rewrites))


def step_scores(model: TransducerModel, words: Words, sources: Sources, scripts: Scripts) -> tuple[StepScores, Tensor]:
    """How likely the transducer is to take each step; and its `drop_logits`."""
    network, actions = model.transducer, scripts.actions
    encoded = network.encode(words, sources)
    pointers = count_before(actions != WRITE).minimum(sources.lengths[:, None] - 1)
    last_actions = F.pad(actions[:, :-1].clamp(min=COPY), (1, 0), value=COPY)
    edit_starts = (pointers * (last_actions == COPY)).cummax(1).values

    def at(table: Tensor, places: Tensor) -> Tensor:
        return table.take_along_dim(places[..., None], 1)

    with torch.no_grad():
        contexts = model.language_model(words.last_piece[scripts.written], sources.styles)
        context = at(contexts, count_before(actions != DROP).clamp(max=contexts.shape[1] - 1))
        fit = model.fit(context, words.first_piece[sources.words.gather(1, pointers)])
    last_words = network.vectors(words, F.pad(scripts.taken[:, :-1], (1, 0)))
    states = network.decoder(network.decoder_input(last_actions, last_words, at(encoded.for_decoder, pointers)))[0]
    dropped = at(encoded.before, pointers) - at(encoded.before, edit_starts)
    hidden = network.hidden(states, context, fit, at(encoded.for_head, pointers), dropped, pointers - edit_starts)

    of_actions = network.actions(hidden).log_softmax(2).gather(2, actions.clamp(min=COPY)[..., None])[..., 0]
    writes = actions == WRITE
    logits = network.word_logits(hidden[writes], context[writes], model.own_embeddings)
    of_words = -F.cross_entropy(logits, words.own[scripts.taken[writes]], reduction="none")
    scores = StepScores(of_actions * (actions != NO_STEP), torch.zeros_like(fit).masked_scatter(writes, of_words))
    return scores, encoded.drop_logits


def count_before(flags: Tensor) -> Tensor:
    return flags.cumsum(1) - flags.long()


def padded(rows: Sequence[Sequence[int]], device: torch.device, padding: int = 0) -> Tensor:
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    table = np.full((len(rows), lengths.max()), padding, np.int64)
    table[np.arange(table.shape[1]) < lengths[:, None]] = np.fromiter(chain.from_iterable(rows), np.int64)
    return torch.from_numpy(table).to(device)


def _steps(source: Forms, rewrite: Forms) -> list[tuple[int, str]]:
    steps = []
    for tag, a, b, c, d in SequenceMatcher(None, source, rewrite, autojunk=False).get_opcodes():
        if tag == "equal":
            steps += [(COPY, form) for form in source[a:b]]
        else:
            steps += [*((DROP, form) for form in source[a:b]), *((WRITE, form) for form in rewrite[c:d])]
    return [*steps, (COPY, END_MARK)]
