import numpy as np
import pytest
import torch

import emb2emb_fast as ef


def by_layers(net, y):
    for inner, outer in zip(net.mapping_in, net.mapping_out, strict=True):
        y = y + outer(torch.selu(inner(y)))
    return y


def test_keys_and_values_are_the_papers():
    net, y = ef.OffsetNet(12, 2), torch.randn(5, 12)
    assert set(net.state_dict()) == {
        f"mapping_{side}.{n}.{kind}" for side in ("in", "out") for n in "01" for kind in ("weight", "bias")
    }
    torch.testing.assert_close(net(y), by_layers(net, y))
    np.testing.assert_array_equal(net(y.numpy()), net(y).detach())


def test_hooks_on_its_layers_run():
    net, y = ef.OffsetNet(12), torch.randn(5, 12)
    net.mapping_out[0].register_forward_hook(lambda module, inputs, output: 0 * output)
    assert torch.equal(net(y), y)


def test_trains_under_autocast():
    net, y = ef.OffsetNet(12), torch.randn(5, 12)
    with torch.autocast("cpu"):
        got = torch.autograd.grad(ef.cosine_loss(net(y), -y), list(net.parameters()))
    torch.testing.assert_close(got, torch.autograd.grad(ef.cosine_loss(by_layers(net, y), -y), list(net.parameters())))


def test_wrong_sizes_are_named():
    with pytest.raises(ef.InputError, match=r"\[\.\.\., 12\], got \[5, 11\]"):
        ef.OffsetNet(12)(torch.ones(5, 11))
    with pytest.raises(ef.InputError, match="n_layers"):
        ef.OffsetNet(12, 0)
