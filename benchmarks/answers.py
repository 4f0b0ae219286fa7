"""Checks on FGIM's answers, which come before any timing."""


def assert_agrees(result, z, rival):
    """The same successes, at the same points to 1% of the move. In float32 a few rows meet a tie, and part ways."""
    ends, success = rival()
    close = (result.z - ends).norm(dim=1) <= 0.01 * (ends - z).norm(dim=1)
    assert (result.success == success).float().mean() >= 0.99
    assert close[success].float().mean() >= 0.93


def assert_successes_hold(result, classifier, target, threshold):
    gap = (classifier(result.z).double().sigmoid() - target.reshape(len(target), -1)).abs().amax(1)
    assert (gap[result.success] < 1 - threshold).all()
