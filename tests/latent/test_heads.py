"""ef.head gives what the model itself gives."""

import numpy as np
import pytest
import torch
from sklearn import ensemble, linear_model, neural_network, pipeline, preprocessing

import emb2emb_fast as ef

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = 3 * np.random.default_rng(0).normal(size=(150, 12)) + 5


def mlp(activation):
    return neural_network.MLPClassifier((20, 9), activation, learning_rate_init=0.02, max_iter=150, random_state=0)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "make",
    [
        linear_model.LogisticRegression,
        lambda: mlp("relu"),
        lambda: pipeline.make_pipeline(preprocessing.StandardScaler(), mlp("tanh")),
        lambda: pipeline.make_pipeline(preprocessing.StandardScaler(), mlp("logistic")),
    ],
)
def test_scikit_learn_agrees_with_each_success(make, classes):
    model = make().fit(X, np.array(list("abcd"))[X[:, :classes].argmax(1)])
    head = ef.head(model)
    fgim = ef.FGIM(head, 0.8, "auto")
    result = fgim.search(X, head.labels.index("b"))
    assert result.success.mean() > 0.9
    np.testing.assert_allclose(model.predict_proba(result.z)[:, 1], result.confidence, atol=1e-4)
    assert set(model.predict(result.z[result.success])) == {"b"}
    assert fgim.backend_for(X.astype("float32")) == "cpu"


@pytest.mark.parametrize(
    "model", [linear_model.Ridge(), neural_network.MLPRegressor(hidden_layer_sizes=(9,), random_state=0)]
)
def test_a_scikit_learn_regressor(model):
    moved = ef.FGIM(ef.head(model.fit(X, X[:, 0])), weights="auto", tolerance=0.05)(X, 7)
    assert (abs(model.predict(moved) - 7) < 0.05).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (linear_model.LogisticRegression(), "fitted"),
        (ensemble.RandomForestClassifier(2).fit(X, X[:, 0] > 5), "RandomForestClassifier"),
        (torch.nn.Linear(2, 1), "as it is"),
    ],
)
def test_other_models_are_refused(model, message):
    with pytest.raises(ef.InputError, match=message):
        ef.head(model)


def test_a_bare_estimator_is_sent_to_head():
    with pytest.raises(ef.InputError, match=r"ef\.head"):
        ef.FGIM(linear_model.LogisticRegression())


def tiny(kind):
    transformers = pytest.importorskip("transformers", reason="needs the 'hf' extra")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    sizes |= {"pooler_hidden_size": 16, "embedding_size": 16, "initializer_range": 0.5}
    tokens = {"vocab_size": 30, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(kind, num_labels=3, **sizes, **tokens)
    return transformers.AutoModelForSequenceClassification.from_config(config).eval()


@pytest.mark.parametrize(
    "kind", ["bert", "distilbert", "roberta", "electra", "albert", "deberta-v2", "modernbert", "gpt2"]
)
def test_the_head_of_a_transformers_classifier(kind):
    model, tokens = tiny(kind), torch.randint(3, 30, (9, 5))
    z = model.base_model(tokens).last_hidden_state[:, -1 if kind == "gpt2" else 0].detach()
    head = ef.head(model)
    torch.testing.assert_close(head(z), model(tokens).logits)
    fgim = ef.FGIM(head, 0.5, "auto")
    assert fgim.backend_for(z) == "cpu"
    result = fgim.search(z, "other")
    assert result.success.any()
    assert (head(result.z).argmax(1) != head(z).argmax(1))[result.success].all()


def test_a_head_that_wants_a_sequence_is_sent_to_head():
    with pytest.raises(ef.InputError, match=r"ef\.head"):
        ef.FGIM(tiny("roberta").classifier, output="softmax")(torch.randn(4, 16))
