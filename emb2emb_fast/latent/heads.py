"""`ef.head`: another library's classifier as a module over z, which says what its outputs mean."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.outputs import Output

_SKLEARN_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "identity": nn.Identity,
    "logistic": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
}


class Head(nn.Sequential):
    """Maps z [B, d] to outputs [B, A]. `labels` names the classes, in the order in which FGIM numbers them."""

    def __init__(self, *layers: nn.Module, output: Output = "logits", labels: list[Any] | None = None) -> None:
        super().__init__(*layers)
        self.output: Output = output
        self.labels = labels


def head(model: Any) -> Head:
    """The head of a `model` from another library, as a module over z that FGIM takes. Its `labels` name the classes.

    For a fitted scikit-learn estimator, z is its input, and the weights are copied. For a transformers sequence
    classifier, z is the last hidden state of the token that it classifies by, and the weights are shared.

    Example:
        >>> from sklearn.linear_model import LogisticRegression
        >>> estimator = LogisticRegression().fit([[0, 1], [1, 0]], ["no", "yes"])
        >>> moved = ef.FGIM(ef.head(estimator), weights="auto")(torch.tensor([[0.0, 1.0]]), target=1)
        >>> estimator.predict(moved).tolist()
        ['yes']
    """
    if isinstance(model, Head):
        return model
    if isinstance(model, nn.Module) and hasattr(model, "base_model_prefix"):
        return _of_transformers(model)
    if hasattr(model, "get_params") and hasattr(model, "fit"):
        return _of_sklearn(model)
    raise InputError(
        f"ef.head takes a scikit-learn estimator or a transformers sequence classifier, got {type(model).__name__};"
        " a module or a function over z can go to FGIM as it is"
    )


def _linear(weight: Any, bias: Any) -> nn.Linear:
    """From arrays [A, d] and [A], without drawing on the random generator."""
    matrix = torch.atleast_2d(torch.tensor(weight, dtype=torch.float32)).contiguous()
    layer = nn.Linear(matrix.shape[1], matrix.shape[0], device="meta")
    layer.weight = nn.Parameter(matrix, requires_grad=False)
    layer.bias = nn.Parameter(torch.tensor(bias, dtype=torch.float32).expand(len(matrix)).clone(), requires_grad=False)
    return layer


class _Standardize(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Any, scale: Any) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))

    def forward(self, z: Tensor) -> Tensor:
        return (z - self.mean) / self.scale


def _of_sklearn(model: Any) -> Head:
    from sklearn import base, exceptions, linear_model, neural_network, pipeline, preprocessing
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except exceptions.NotFittedError:
        raise InputError(f"the {type(model).__name__} must be fitted first") from None
    *steps, last = [step for _, step in model.steps] if isinstance(model, pipeline.Pipeline) else [model]
    layers: list[nn.Module] = []
    for step in steps:
        if not isinstance(step, preprocessing.StandardScaler):
            raise InputError(f"of a Pipeline's steps, ef.head takes only StandardScaler, got {type(step).__name__}")
        layers.append(_Standardize(step.mean_ if step.with_mean else 0.0, step.scale_ if step.with_std else 1.0))

    linear_regressors = linear_model.LinearRegression, linear_model.Ridge, linear_model.RidgeCV, linear_model.ElasticNet
    if isinstance(last, (linear_model.LogisticRegression, *linear_regressors)):
        layers.append(_linear(last.coef_, last.intercept_))
        one_against_rest = getattr(last, "multi_class", None) == "ovr" or getattr(last, "solver", None) == "liblinear"
        is_softmax = base.is_classifier(last) and len(last.classes_) > 2 and not one_against_rest
    elif isinstance(last, (neural_network.MLPClassifier, neural_network.MLPRegressor)):
        if last.out_activation_ not in ("identity", "logistic", "softmax"):
            raise InputError(f"ef.head cannot take an MLP whose output passes through {last.out_activation_}")
        for weight, bias in zip(last.coefs_, last.intercepts_, strict=True):
            layers += _linear(weight.T, bias), _SKLEARN_ACTIVATIONS[last.activation]()
        layers.pop()
        is_softmax = last.out_activation_ == "softmax"
    else:
        raise InputError(
            f"from scikit-learn, ef.head takes logistic and linear regression and MLPs, got {type(last).__name__}"
        )
    if base.is_regressor(last):
        return Head(*layers, output="value")
    return Head(*layers, output="softmax" if is_softmax else "logits", labels=last.classes_.tolist())


class _AsSequence(nn.Module):
    """For a module that takes the first token of a sequence itself."""

    def forward(self, z: Tensor) -> Tensor:
        return z[:, None]


def _of_transformers(model: Any) -> Head:
    if not type(model).__name__.endswith("ForSequenceClassification"):
        raise InputError(f"ef.head needs a model for sequence classification, got {type(model).__name__}")
    config = model.config
    labels = [config.id2label[number] for number in range(config.num_labels)]
    output: Output = "softmax"
    if config.problem_type == "multi_label_classification":
        output = "logits"
    elif config.problem_type == "regression" or config.num_labels == 1:
        output = "value"
    return Head(*_layers_after_the_encoder(model), output=output, labels=labels)


def _layers_after_the_encoder(model: Any) -> list[nn.Module]:
    parts = {name: part for name, part in model.named_children() if not isinstance(part, (nn.Dropout, nn.Identity))}
    pooler = getattr(parts.pop(model.base_model_prefix, None), "pooler", None)
    match sorted(parts):
        case ["score"]:  # decoders, which classify by the last token
            return [model.score]
        case ["classifier", "pre_classifier"]:  # DistilBERT
            return [model.pre_classifier, nn.ReLU(), model.classifier]
        case ["classifier", "pooler"]:  # DeBERTa
            return [_AsSequence(), model.pooler, model.classifier]
        case ["classifier", "head"]:  # ModernBERT
            return [model.head, model.classifier]
        case ["classifier"] if not isinstance(model.classifier, nn.Linear):  # RoBERTa, ELECTRA, MPNet
            return [_AsSequence(), model.classifier]
        case ["classifier"] if isinstance(pooler, nn.Linear):  # ALBERT
            return [pooler, nn.Tanh(), model.classifier]
        case ["classifier"] if pooler is not None:  # BERT
            return [_AsSequence(), pooler, model.classifier]
    raise InputError(f"ef.head does not know the head of {type(model).__name__}; pass FGIM a function over z instead")
