import subprocess
import sys

import pytest
import torch
from fgim_oracle import network

import emb2emb_fast as ef


def test_the_kernels_are_built_and_are_the_default():
    assert ef.instruction_sets()[-1] == "baseline"
    assert ef.FGIM(network(4, 4, 1)).backend_for(torch.ones(1, 4)) == "cpu"


def test_forcing_nests_and_ends():
    fgim, z = ef.FGIM(network(4, 4, 1)), torch.ones(1, 4)
    with ef.use_backend("reference"):
        with ef.use_backend("cpu"):
            assert fgim.backend_for(z) == "cpu"
        assert fgim.backend_for(z) == "reference"
    assert fgim.backend_for(z) == "cpu"


def test_a_forced_back_end_that_cannot_serve_raises():
    with ef.use_backend("cpu"):
        with pytest.raises(ef.BackendError, match="float64"):
            ef.cosine_loss(*torch.ones(2, 3, 4).double())
        with pytest.raises(ef.BackendError, match="calls cos"):
            ef.FGIM(lambda x: x.cos().sum(1))(torch.ones(1, 4))


@pytest.mark.parametrize(("arguments", "error"), [(("cpu", "mmx"), ef.BackendError), (("abacus",), ef.InputError)])
def test_a_missing_back_end_raises(arguments, error):
    with pytest.raises(error, match=arguments[-1]), ef.use_backend(*arguments):
        pass


@pytest.mark.parametrize(
    ("error", "warning"),
    [
        ("ModuleNotFoundError()", "without its C++ kernels"),
        ("ImportError('GLIBCXX_3.4.30 not found')", "cannot load its cpu kernels: GLIBCXX_3.4.30 not found"),
    ],
)
def test_without_the_extension_the_reference_serves_with_one_warning(bundled, error, warning):
    script = f"""
import sys, warnings

class Refusing:
    def find_spec(self, name, *_):
        if name == "emb2emb_fast._C":
            raise {error}

sys.meta_path.insert(0, Refusing())
warnings.simplefilter("always")
import emb2emb_fast as ef
print(ef.Rewriter.load().rewrite(["The food was awful."], to="positive")[0])
print(ef.info().get("load_failures"))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    text, failures = run.stdout.splitlines()
    assert text == bundled.rewrite(["The food was awful."], to="positive")[0]
    assert run.stderr.count(warning) == 1
    assert ("GLIBCXX" in failures) == ("GLIBCXX" in error)
