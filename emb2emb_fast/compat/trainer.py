"""In place of `emb2emb.trainer`."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.compat import fgim
from emb2emb_fast.compat._saving import SavesMore
from emb2emb_fast.compat._switches import as_published, searching
from emb2emb_fast.errors import InputError
from emb2emb_fast.text.records import read_texts

MODE_EMB2EMB = "mapping"
MODE_SEQ2SEQ = "seq2seq"
MODE_FINETUNEDECODER = "finetune_decoder"
MODE_SEQ2SEQFREEZE = "seq2seq_freeze"

_FROZEN = {
    MODE_EMB2EMB: ("encoder", "decoder"),
    MODE_SEQ2SEQ: (),
    MODE_FINETUNEDECODER: ("encoder", "mapping"),
    MODE_SEQ2SEQFREEZE: ("encoder", "decoder"),
}


class Emb2Emb(SavesMore):
    """An encoder, a mapping and a decoder. A call gives the loss in training, and texts in eval mode.

    With the adversarial term it gives four losses: the total, the task's, the adversarial one and the
    discriminator's own. The discriminator has its own optimizer, and is not among the parameters.
    `real_data` is "input", a list of texts, or the path of a file of them.
    """

    def __init__(
        self,
        encoder: nn.Module,
        decoder: nn.Module,
        mapping: nn.Module,
        loss_fn: Callable[[Tensor, Tensor], Tensor],
        mode: str,
        use_adversarial_term: bool = False,
        adversarial_lambda: float = 0.0,
        device: str | torch.device | None = None,
        critic_lr: float = 0.001,
        embedding_dim: int = 512,
        critic_hidden_units: int = 512,
        critic_hidden_layers: int = 1,
        real_data: str | Sequence[str] = "input",
        fast_gradient_iterative_modification: bool = False,
        binary_classifier: nn.Module | None = None,
        fgim_decay: float = 1.0,
        fgim_weights: Sequence[float] = (10.0, 100.0, 1000.0, 10000.0),
        fgim_loss_f: Callable[..., Tensor] | None = None,
        fgim_criterion_f: Callable[[Tensor], Tensor] | None = None,
        fgim_start_at_y: bool = False,
        fgim_max_steps: int = 30,
    ) -> None:
        super().__init__()
        self.encoder, self.decoder, self.mapping, self.loss_fn = encoder, decoder, mapping, loss_fn
        self.change_mode(mode)
        for name in _FROZEN[mode]:
            getattr(self, name).requires_grad_(False)
        self.fast_gradient_iterative_modification = fast_gradient_iterative_modification
        self.binary_classifier, self.fgim_loss_f, self.fgim_criterion_f = (
            binary_classifier,
            fgim_loss_f,
            fgim_criterion_f,
        )
        self.fgim_weights, self.fgim_decay = fgim_weights, fgim_decay
        self.fgim_start_at_y, self.fgim_max_steps = fgim_start_at_y, fgim_max_steps
        self.total_time_fgim = self.total_emb2emb_time = self.total_inference_time = 0.0
        self.track_input_output_distance = False

        self.use_adversarial_term, self.adversarial_lambda = use_adversarial_term, adversarial_lambda
        self.real_data = read_texts(real_data) if isinstance(real_data, str) and real_data != "input" else real_data
        self.critic: list[nn.Module] = []  # nn.Module does not look inside a list
        if use_adversarial_term:
            sizes = embedding_dim, *[critic_hidden_units] * (critic_hidden_layers + 1), 2
            layers = [layer for below, above in pairwise(sizes) for layer in (nn.Linear(below, above), nn.ReLU())]
            self.critic.append(nn.Sequential(*layers[:-1]).to(device))
            self.critic_optimizer = torch.optim.Adam(self._get_critic().parameters(), critic_lr)

    def change_mode(self, new_mode: str) -> None:
        if new_mode not in _FROZEN:
            raise InputError(f"unknown mode {new_mode!r}; choose from {', '.join(_FROZEN)}")
        self.mode = new_mode

    def forward(self, Sx_batch: Sequence[str], Sy_batch: Sequence[str] | None = None) -> Any:
        if not self.training:
            with self._timed("total_inference_time"):
                return self.decoder(self._refine(*self.compute_emb2emb(Sx_batch)))
        moved, source = self.compute_emb2emb(Sx_batch)
        if self.mode == MODE_EMB2EMB:
            target = self.encoder(Sy_batch)
            if self.track_input_output_distance:
                print(self.loss_fn(source, target))
            return self.compute_loss(moved, target)
        if self.use_adversarial_term:
            raise InputError(f"the adversarial term needs the mode {MODE_EMB2EMB!r}")
        logits, tokens = self.decoder(moved, target_batch=Sy_batch)
        return self.loss_fn(logits.flatten(0, -2), tokens.flatten())

    def compute_emb2emb(self, Sx_batch: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The mapped vectors, and the encoder's."""
        source = self.encoder(Sx_batch)
        with self._timed("total_emb2emb_time"):
            return self.mapping(source), source

    def compute_loss(self, output_embeddings: Tensor, Y_embeddings: Tensor) -> Any:
        """Inside FGIM the mean becomes a sum, so that a row's step does not depend on the batch's size."""
        corrected = not as_published.get()
        rows = len(output_embeddings) if corrected and searching.get() else 1
        task = self.loss_fn(output_embeddings, Y_embeddings)
        if not self.use_adversarial_term:
            return rows * task
        real = Y_embeddings
        if self.real_data != "input":
            real = self.encoder(random.choices(self.real_data, k=len(real)))
        own = self._critic_loss(torch.cat([real, output_embeddings]).detach(), len(real))
        if own.requires_grad and not (corrected and (searching.get() or not self.training)):
            self.critic_optimizer.zero_grad()
            own.backward()
            self.critic_optimizer.step()
        caught = self._critic_loss(output_embeddings, 0)
        return rows * (task - self.adversarial_lambda * caught), task, caught, own.detach()

    def _get_critic(self) -> nn.Module:
        return self.critic[0]

    def _critic_loss(self, vectors: Tensor, real: int) -> Tensor:
        """The first `real` of the vectors are the encoder's."""
        labels = torch.arange(len(vectors), device=vectors.device) < real
        return F.cross_entropy(self._get_critic()(vectors), labels.long())

    def _refine(self, moved: Tensor, source: Tensor) -> Tensor:
        if not self.fast_gradient_iterative_modification:
            return moved
        if (loss := self.fgim_loss_f) is None or self.fgim_criterion_f is None:
            raise InputError("FGIM needs both fgim_loss_f and fgim_criterion_f")
        with torch.inference_mode(False), self._timed("total_time_fgim"):
            source = source.clone()

            return fgim.fast_gradient_iterative_modification(
                source if self.fgim_start_at_y else moved,
                loss if isinstance(getattr(loss, "func", loss), fgim._BinaryLoss) else lambda x: loss(x, source),
                self.fgim_criterion_f,
                self.fgim_weights,
                self.fgim_decay,
                self.fgim_max_steps,
            )

    @contextmanager
    def _timed(self, total: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if not self.training:
            setattr(self, total, getattr(self, total) + time.perf_counter() - start)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        for critic in self.critic:
            critic._apply(fn)
        return super()._apply(fn, recurse)

    def _extras(self) -> dict[str, Tensor]:
        return {f"critic.{name}": weight for critic in self.critic for name, weight in critic.named_parameters()}
