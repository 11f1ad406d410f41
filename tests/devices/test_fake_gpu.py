"""The fake GPU catches what it is there to catch."""

import pytest
import torch
import torch.nn.functional as F
from fake_gpu import PACK


@pytest.mark.parametrize(
    "code",
    [
        "x + torch.ones(6)",
        "torch.cat([x, x.cpu()])",
        "x.cpu()[x > 0]",
        "x.cpu().add_(x)",
        "x.numpy()",
        "torch.rand(2, device=x.device, generator=torch.Generator())",
        "x.half() @ x",
        "with torch.autocast('cuda', torch.bfloat16): torch.addcmul(x.half(), x, x)",
    ],
)
def test_it_refuses_what_cuda_refuses(use_gpu, code):
    use_gpu()
    with pytest.raises(RuntimeError):
        exec(code, {"torch": torch, "x": torch.ones(1, 1, 6, 6, device="cuda")})


@pytest.mark.parametrize(
    ("code", "lack"),
    [
        ("x.double()", "float64"),
        ("F.adaptive_avg_pool2d(x, 4)", "uneven adaptive pooling"),
        ("F.interpolate(x, (4, 4), mode='area')", "uneven adaptive pooling"),
        ("F.interpolate(x, (3, 3), mode='bilinear', antialias=True)", "_aa"),
        ("F.grid_sample(x, x[..., :2], 'bilinear', 'border', False)", "border padding"),
        ("torch.linalg.solve(x, x)", "linalg"),
        ("torch.mode(x)", "mode"),
        ("F.adaptive_avg_pool2d(x, 3).norm().cpu().double()", None),
    ],
)
@pytest.mark.parametrize("inference", [False, True])
def test_it_notes_what_mps_lacks_in_the_packs_code(use_gpu, code, lack, inference):
    gpu = use_gpu()
    with torch.inference_mode(inference):
        names = {"torch": torch, "F": F, "x": torch.eye(6, device="cuda")[None, None]}
        exec(compile(code, f"{PACK}/example.py", "exec"), names)
    if lack:
        assert lack in gpu.not_on_mps.pop()
    gpu.not_on_mps.difference_update([each for each in gpu.not_on_mps if lack])


def test_its_gradients_are_torchs(use_gpu):
    def gradient(device):
        x = torch.arange(6.0).to(device).requires_grad_()
        first, second = x.chunk(2)
        (first[:, None] * second.sin() + x[0]).square().sum().backward()
        return x.grad.cpu()

    expected = gradient("cpu")
    use_gpu()
    torch.testing.assert_close(gradient("cuda"), expected)
