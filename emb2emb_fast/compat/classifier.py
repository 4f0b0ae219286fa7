"""In place of the authors' `classifier`."""

import torch
from torch import Tensor, nn


class BinaryClassifier(nn.Module):
    """One ReLU layer, and a logit [B, 1]. Dropout and noise apply in training."""

    def __init__(
        self, input_size: int, hidden_size: int, dropout: float = 0.0, gaussian_noise_std: float = 0.0
    ) -> None:
        super().__init__()
        hidden = nn.Dropout(dropout), nn.Linear(input_size, hidden_size), nn.ReLU()
        self.classifier = nn.Sequential(*hidden, nn.Dropout(dropout), nn.Linear(hidden_size, 1))
        self.gaussian_noise_std = gaussian_noise_std

    def forward(self, inputs: Tensor) -> Tensor:
        noisy = self.training and self.gaussian_noise_std > 0
        return self.classifier(inputs.add(torch.randn_like(inputs), alpha=self.gaussian_noise_std) if noisy else inputs)
