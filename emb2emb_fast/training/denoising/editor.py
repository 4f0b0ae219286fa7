"""Training the OffsetNet and the adapter, on the decoder's likelihood of each target."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.autoencoders.denoiser.output import ABSENT, Choices
from emb2emb_fast.autoencoders.denoiser.ragged import Ragged, packed_tokens
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.training.denoising.lessons import Lesson, Lessons, batches_by_length, written_tokens
from emb2emb_fast.training.loop import Run

_RATE = 1e-3
_BATCH = 24
_MOST_WRITTEN, _COMMONEST = 12_000, 1500  # tokens
_HALF_DONE = 6  # one lesson in so many comes once more, from a source that is partly right already


class EditorLoss:
    def __init__(self, model: DenoisingModel, lessons: list[Lesson]) -> None:
        """Its softmax is only over what the lessons write and the commonest tokens. The rest seldom come near."""
        self._model = model
        written = [token for token, _ in written_tokens(lessons).most_common(_MOST_WRITTEN)]
        commonest = model.autoencoder.ordinary_tokens()[:_COMMONEST]
        self._decoder = model.trainable_decoder(sorted({*written, *commonest, model.autoencoder.end}))

    def __call__(self, lessons: list[Lesson]) -> Tensor:
        """For each token."""
        model, (stack, output, opening, end) = self._model, self._decoder
        latents = model.autoencoder.latents([lesson.source for lesson in lessons])
        z = model.move(latents, [lesson.style for lesson in lessons])
        memory = stack.memory(z, Ragged([len(own) for own in latents], model.device))
        tokens, layout = packed_tokens([(*opening, *lesson.target) for lesson in lessons], model.device)

        choices = Choices(output, [lesson.source for lesson in lessons])
        wanted = [
            [*[ABSENT] * (len(opening) - 1), *(choices.column(row, token) for token in (*lesson.target, end))]
            for row, lesson in enumerate(lessons)
        ]
        logits = choices.logits(stack.decode(tokens, layout, memory), layout)
        return F.cross_entropy(logits, packed_tokens(wanted, model.device)[0], ignore_index=ABSENT)


def train_editor(run: Run, model: DenoisingModel, lessons: Lessons, epochs: float) -> float:
    """Returns the epochs that there was time for."""
    rows = list(lessons.edits)
    for lesson in lessons.edits[::_HALF_DONE]:
        if (source := lessons.half_done(lesson)) and source != lesson.target:
            rows.append(lesson._replace(source=source))
    lengths = torch.tensor([len(lesson.target) for lesson in rows])
    loss = EditorLoss(model, rows)
    return run.fit(
        "editor",
        lambda batch: loss([rows[at] for at in batch.tolist()]),
        lambda: batches_by_length(lengths, _BATCH),
        epochs,
        {nn.ModuleList([model.mapping, model.adapter]): _RATE},
    ).epochs
