"""For the rivals on a GPU."""

import torch


def graphed(function):
    """A replay of `function`, which must change only tensors that outlive it. On a CPU, the function itself."""
    if torch.get_default_device().type != "cuda":
        return function
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            function()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        function()
    return graph.replay
