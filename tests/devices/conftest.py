from contextlib import ExitStack

import pytest
import torch
from fake_gpu import fake_gpu


@pytest.fixture
def use_gpu():
    """Call it to go on with a fake GPU. The test then fails if it does what MPS cannot."""
    if not torch.backends.cuda.is_built() or torch.cuda.is_available():
        pytest.skip("The fake GPU needs a CUDA build of torch, and no real GPU.")
    gpus = []
    with ExitStack() as stack:

        def use(**card):
            gpus.append(stack.enter_context(fake_gpu(**card)))
            return gpus[-1]

        yield use
    assert sorted(lack for gpu in gpus for lack in gpu.not_on_mps) == []
