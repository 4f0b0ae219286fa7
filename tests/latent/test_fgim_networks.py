"""How FGIM reads a network: what is fused, what its outputs mean, and that no success is false."""

import pickle
import warnings

import pytest
import torch
from fgim_oracle import Definition, assert_follows, assert_searches_by_definition, network
from heads import HEADS, random_head
from torch import nn
from torch.nn import functional as F

import emb2emb_fast as ef
from emb2emb_fast.latent import tracing


class Custom(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.a, self.b, self.c, self.run = nn.Linear(10, 10), nn.Linear(10, 2), nn.Linear(10, 1), forward

    def forward(self, x):
        return self.run(self, x)


class Backwards(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.tanh()

    @staticmethod
    def backward(ctx, upstream):
        return upstream


def in_place(m, x):
    hidden = m.a(x)
    hidden += x
    hidden *= 2
    return m.c(hidden.tanh_())


def scripted(*layers):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return torch.jit.script(nn.Sequential(*layers))


@pytest.fixture
def z():
    return torch.randn(8, 10)


FUSED = {
    "a logit difference": lambda m, x: (y := m.b(m.a(x).relu()))[:, 1] - y[:, 0],
    "diff": lambda m, x: m.b(F.gelu(m.a(x))).diff(),
    "a temperature": lambda m, x: 1 - m.c(torch.tanh(m.a(x))) / 0.3,
    "matmul": lambda m, x: F.silu(x @ m.a.weight + m.a.bias) @ m.c.weight[0],
    "a weighted sum": lambda m, x: (m.a(x).sigmoid() * m.c.weight * 9).sum(-1),
    "a view": lambda m, x: m.c(m.a(x.view(x.size(0), -1).contiguous()).relu()).flatten(),
    "in place": in_place,
    "an activation first": lambda m, x: m.c(F.leaky_relu(x, 0.2)),
    "a branch on the type": lambda m, x: m.c(m.a(9 * F.normalize(x) if isinstance(x, torch.Tensor) else x).relu()),
    "its own length": lambda m, x: 9 * m.c(x / x.norm(dim=-1, keepdim=True)),
    "cosine_similarity": lambda m, x: 9 * F.cosine_similarity(x[:, None], m.b.weight, dim=-1).diff(),
    "some of the columns": lambda m, x: m.a(x)[:, 2:7].tanh().mean(1) * 9,
}
UNFUSED = {
    "calls mish": lambda m, x: m.c(F.mish(m.a(x))),
    "multiplies two": lambda m, x: m.c(m.a(x) * x.sigmoid()),
    "calls cat": lambda m, x: m.c(torch.cat([x[:, 5:], x[:, :5]], 1)),
    "calls max": lambda m, x: m.c(x) if x.max() > -100 else -m.c(x),
    "differ|followed": lambda m, x: m.c(Backwards.apply(m.a(x))),
}


@pytest.mark.parametrize("name", FUSED)
def test_what_is_fused(z, name):
    classifier = Custom(FUSED[name])
    assert ef.FGIM(classifier).why(z) == "The cpu back end serves, with a fused kernel."
    assert_searches_by_definition(classifier, z, 1, weights=(0.3, 2), max_steps=8)


@pytest.mark.parametrize("reason", UNFUSED)
def test_a_fallback_says_why(z, reason):
    classifier = Custom(UNFUSED[reason])
    assert any(word in ef.FGIM(classifier).why(z) for word in reason.split("|"))
    assert ef.FGIM(classifier).backend_for(z) == "reference"
    assert_searches_by_definition(classifier, z, 1, weights=(0.3, 2), max_steps=8)


@pytest.mark.parametrize("name", HEADS)
def test_the_usual_heads_are_fused_even_while_they_train(z, name):
    assert ef.FGIM(random_head(name, 10, 20, 1).train()).backend_for(z) == "cpu"


def test_batch_norm_and_a_logit_difference_are_folded_away(z):
    head = random_head("BatchNorm", 10, 20, 2)
    layers = tracing.trace(lambda x: head(x).diff(), z, ()).graph.layers
    assert [(type(layer).__name__, layer.width) for layer in layers] == [
        ("Linear", 20),
        ("Activation", 20),
        ("Linear", 1),
    ]


def test_a_parametrized_weight_is_fused(z):
    classifier = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(10, 8)), nn.ReLU(), nn.Linear(8, 1))
    assert ef.FGIM(classifier).backend_for(z) == "cpu"
    assert_searches_by_definition(classifier, z, 0, weights=(1, 10))


def test_a_swapped_function_is_noticed(z):
    classifier = Custom(lambda m, x: m.c(m.act(m.a(x))))
    classifier.act = F.relu
    fgim = ef.FGIM(classifier, weights=(1, 3))
    fgim(z)
    classifier.act = torch.tanh
    assert_follows(fgim.search(z), Definition(classifier, z, 1, weights=(1, 3)))


def test_a_function_does_not_train_the_modules_inside_it(backend, z):
    head = nn.Sequential(nn.Linear(10, 30), nn.BatchNorm1d(30), nn.ReLU(), nn.Dropout(), nn.Linear(30, 2))
    before = {name: tensor.clone() for name, tensor in head.state_dict().items()}
    result = ef.FGIM(lambda x: head(x).diff()).search(z)
    torch.testing.assert_close(dict(head.state_dict()), before)
    assert head.training
    assert result.success.all()
    assert (head.eval()(result.z).diff().sigmoid() > 0.9).all()


@pytest.mark.parametrize("weights", [(1, 10, 100), "auto"])
@pytest.mark.parametrize("ending", [None, nn.Softmax(1), nn.LogSoftmax(1)])
@pytest.mark.parametrize("classes", [2, 5])
def test_a_softmax_reaches_its_class(backend, weights, ending, classes):
    head, z = random_head("ReLU", 10, 30, classes), torch.randn(50, 10)
    head[-1].bias.data += 3  # every logit is high, which means nothing under a softmax
    wanted = torch.randint(classes, (50,))
    output = {"output": "softmax"} if ending is None else {}
    fgim = ef.FGIM(nn.Sequential(head, ending or nn.Identity()), weights=weights, **output)
    result = fgim.search(z, wanted)
    assert result.success.float().mean() > 0.9
    assert (head(result.z).softmax(1)[range(50), wanted][result.success] > 0.9).all()
    one_hot = F.one_hot(wanted, classes).float()
    assert torch.equal(fgim(z, one_hot), result.z)
    assert torch.equal(fgim(z, one_hot.where(one_hot == 1, torch.nan)), result.z)


@pytest.mark.parametrize("ending", [nn.Softmax(1), nn.LogSoftmax(1)])
def test_a_softmax_inside_torchscript_is_recognised(z, ending):
    head = random_head("GELU", 10, 30, 4)
    result = ef.FGIM(scripted(head, ending), weights="auto").search(z, 3)
    assert result.success.all()
    torch.testing.assert_close(head(result.z).softmax(1)[:, 3], torch.full((8,), 0.9), atol=0.01, rtol=0)


PROBABILITIES = {
    "one column of a softmax": lambda head: lambda x: head(x).softmax(1)[:, 1],
    "a clamped sigmoid": lambda head: lambda x: head(x)[:, 0].sigmoid().clamp(1e-6, 1 - 1e-6),
    "a mean of sigmoids": lambda head: lambda x: head(x).sigmoid().mean(1),
    "TorchScript": lambda head: scripted(head, nn.Linear(2, 1), nn.Sigmoid()),
}


@pytest.mark.parametrize("name", PROBABILITIES)
def test_probabilities_get_no_second_sigmoid(z, name):
    classifier = PROBABILITIES[name](nn.Linear(10, 2))
    results = [ef.FGIM(classifier, weights="auto", output="probability").search(z)]
    try:
        results.append(ef.FGIM(classifier, weights="auto").search(z))
    except ef.InputError as error:
        assert 'output="probability"' in str(error)
    for result in results:
        assert result.success.all()
        torch.testing.assert_close(classifier(result.z).flatten(), result.confidence)
        assert (result.confidence > 0.9).all()


def test_log_probabilities_get_a_message(z):
    head = nn.Linear(10, 2)
    with pytest.raises(ef.InputError, match="output="):
        ef.FGIM(lambda x: head(x).log_softmax(1)[:, 1])(z)


@pytest.mark.parametrize("target", [0.25, 0.75, -40])
@pytest.mark.parametrize("ending", [nn.Identity(), nn.Sigmoid()])
def test_a_regressor_reaches_its_value(backend, z, target, ending):
    regressor = nn.Sequential(nn.Linear(10, 1), ending)
    result = ef.FGIM(regressor, weights="auto", output="value", tolerance=0.01).search(z, target)
    assert torch.equal(result.success, (regressor(result.z)[:, 0] - target).abs() < 0.01)
    assert result.success.all() != (target < 0 and isinstance(ending, nn.Sigmoid))


def test_successes_hold_under_autocast(backend):
    classifier, z = network(64, 64, 1), torch.randn(2000, 64)
    with torch.autocast("cpu"):
        result = ef.FGIM(classifier).search(z)
        logits = classifier(result.z)
    assert (logits.double().sigmoid() > 0.9).all()
    assert result.success.all()
    logits.sum().backward()
    assert classifier[0].weight.grad.any()


def test_a_classifier_built_under_inference_mode(backend, z):
    with torch.inference_mode():
        classifier = random_head("LayerNorm", 10, 20, 1)
    assert ef.FGIM(classifier, weights="auto").search(z).success.all()


def test_a_forward_under_no_grad_is_fused_or_gets_a_message(z):
    def under_no_grad(activation):
        return Custom(torch.no_grad()(lambda m, x: m.c(activation(m.a(x)))))

    assert ef.FGIM(under_no_grad(F.gelu), weights="auto").search(z).success.all()
    with pytest.raises(ef.InputError, match="no_grad"):
        ef.FGIM(under_no_grad(F.mish))(z)


def test_a_network_that_cuts_z_off_gets_a_message(z):
    with pytest.raises(ef.InputError, match="no gradient"):
        ef.FGIM(Custom(lambda m, x: m.c(x.detach())))(z)


def test_a_lazy_layer(z):
    assert ef.FGIM(nn.LazyLinear(1), weights="auto").search(z).success.all()


def test_the_widest_tolerance_asks_only_for_the_leading_class(backend, z):
    head = nn.Linear(10, 4)
    assert (head(ef.FGIM(head, weights="auto", output="softmax", tolerance=1)(z, 3)).argmax(1) == 3).all()


@pytest.mark.parametrize("weights", [(1, 10, 100), "auto"])
def test_a_sequence_with_its_mask(weights):
    head, z = random_head("GELU", 6, 20, 1), torch.randn(30, 7, 6)
    mask = torch.arange(7) < torch.randint(1, 8, (30, 1))

    def classifier(x, mask):
        return head((x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))

    frozen = torch.arange(6) == 0
    result = ef.FGIM(classifier, weights=weights, frozen=frozen).search(z, 1, context={"mask": mask})
    assert result.success.all()
    assert (classifier(result.z, mask).sigmoid() > 0.9).all()
    assert torch.equal(result.z[~mask], z[~mask])
    assert torch.equal(result.z[..., 0], z[..., 0])
    torch.testing.assert_close(result.distance, (result.z - z).flatten(1).norm(dim=1))


def test_long_moves_are_mentioned_once():
    head, z = nn.Linear(384, 1), F.normalize(torch.randn(9, 384))
    fgim = ef.FGIM(head)
    with pytest.warns(UserWarning, match='"auto"') as caught:
        fgim.search(z), fgim.search(z)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ef.FGIM(head, weights=[1, 10, 100, 1000])(z), ef.FGIM(head)(100 * z)


def test_the_result_still_unpacks_into_five(z):
    result = pickle.loads(pickle.dumps(ef.FGIM(network(10, 1)).search(z)))
    moved, _, _, _, _ = result
    torch.testing.assert_close(result.distance, (moved - z).norm(dim=1))


def test_a_smooth_softmax_search_compiles_whole(z):
    fgim = ef.FGIM(random_head("GELU", 10, 20, 3), weights="auto", output="softmax")

    def search(z, target):
        result = fgim.search(z, target)
        return result.z, result.distance

    for target in (2, "other", torch.arange(8) % 3):
        torch.testing.assert_close(
            torch.compile(search, fullgraph=True, backend="aot_eager")(z, target), search(z, target)
        )


@pytest.mark.parametrize(
    ("settings", "target", "message"),
    [
        ({}, 1, 'output="softmax"'),
        ({}, "other", 'output="softmax"'),
        ({"output": "softmax"}, 3, "class from 0 to 2, got 3"),
        ({"output": "softmax"}, 0.5, "class from 0 to 2, got 0.5"),
        ({"output": "softmax"}, [[0.5, 0.5, 0]], "mark one class"),
        ({"output": "softmax"}, [0, 1], r"shape \[8\]"),
        ({"output": "probability"}, [[1, 0, 0]], "leave 0..1"),
        ({"output": "value"}, [[torch.inf, 0, 0]], "finite"),
        ({"output": "classes"}, 1, "output must"),
        ({"weights": "fast"}, 1, "weights must"),
        ({"norm": 1}, 1, "norm must"),
        ({"radius": -1}, 1, "radius must"),
        ({"radius": torch.ones(8)}, 1, "radius must be one number"),
        ({"output": "softmax", "bounds": ("low", 1)}, 1, "bounds must hold numbers"),
        ({"output": "softmax", "frozen": [1, 2]}, 1, "mask"),
        ({"output": "softmax", "frozen": [True] * 9}, 1, r"frozen must broadcast to z's shape \[8, 10\]"),
        ({"output": "softmax", "bounds": (1, 0)}, 1, "lower limit"),
        ({"bounds": 1}, 1, "pair"),
        ({"bounds": (0, 1), "sphere": True}, 1, "sphere"),
    ],
)
def test_what_does_not_fit_is_named(z, settings, target, message):
    with pytest.raises(ef.InputError, match=message):
        ef.FGIM(network(10, 3), **settings)(z, target)
