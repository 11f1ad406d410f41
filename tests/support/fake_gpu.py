"""A CUDA device that is not there: its tensors say "cuda" and hold their values on the CPU.

torch's own fake tensors hold no values, so no sampler or meter gets past its first `if`. These
run whole jobs under CUDA's autocast rules, refuse to mix with CPU tensors as real ones do, and
note each operation of the pack's that Apple's MPS lacks.
"""

import sys
from contextlib import ExitStack, contextmanager
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import comfy.model_management as host
import torch
import yaml
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.checkpoint import DefaultDeviceType, GraphExecGroup

from unfreeze.client.installation import PACK_ROOT, find_host

CUDA, CPU, aten = torch.device("cuda", 0), torch.device("cpu"), torch.ops.aten
HOST, PACK, TESTS = str(find_host()), str(PACK_ROOT), str(Path(__file__).parents[1])
COPIES = (aten.copy_, aten._to_copy, aten._has_compatible_shallow_copy_type)
TAKE_CPU_INDICES = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
GENERATOR_DEVICES = {}


class OnGPU(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=CUDA, **layout
        )
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise RuntimeError(f"{func} was given a tensor of a fake GPU that is gone.")

    def tolist(self):
        return self.held.tolist()

    def backward(self):
        """Node by node, since torch's engine would ask the driver for its streams."""
        users, unseen = {self.grad_fn: []}, [self.grad_fn]
        for node in unseen:
            for source in filter(None, (source for source, _ in node.next_functions)):
                unseen += [] if source in users else [source]
                users.setdefault(source, []).append(node)
        sums = {(self.grad_fn, self.output_nr): torch.ones_like(self)}
        with torch.no_grad(), GraphExecGroup():  # or each node would recompute its checkpoint
            for node in TopologicalSorter(users).static_order():
                given = [sums.pop((node, n), None) for n in range(len(node._input_metadata))]
                grads = tree_leaves(getattr(node, "apply", node)(*given))
                for (source, n), grad in zip(node.next_functions, grads, strict=False):
                    if source and grad is not None:
                        like = source._input_metadata[n]
                        grad = grad.sum_to_size(like.shape).to(like.dtype)
                        sums[source, n] = sums.get((source, n), 0) + grad

    def __format__(self, spec):
        return format(self.held, spec)

    def __repr__(self):
        return f"OnGPU({self.held})"


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        GENERATOR_DEVICES[self._cdata] = torch.device(device).type


class FakeGPU(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.used = set()  # the pack's files that have computed on it
        self.not_on_mps = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = tree_leaves((args, kwargs))
        targets = [each for each in given if isinstance(each, torch.device)]
        if not any(isinstance(each, OnGPU) or each in [CUDA, torch.device("cuda")]
                   for each in given if isinstance(each, OnGPU | torch.device)):  # fmt: skip
            return func(*args, **kwargs)
        if func.has_kernel_for_dispatch_key("CompositeImplicitAutograd"):
            with self:  # Inference mode hands these over whole.
                return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)

        if func is aten._conj.default:  # A lazy one would be lost.
            return OnGPU(args[0].held.conj_physical())

        _refuse_mixing(func, args, given, targets)
        held_args, held_kwargs = tree_map(_held, (args, kwargs))
        try:
            result = func(*held_args, **held_kwargs)
        except NotImplementedError:  # a kernel that only CUDA has
            if func not in decomposition_table:
                raise
            result = decomposition_table[func](*held_args, **held_kwargs)
        if place := _place_in_pack():
            self.used.add(place.partition(":")[0])
            if lack := _mps_lacks(func, args):
                self.not_on_mps.add(f"{place}: {lack}")
        if CPU in targets or (func is aten.copy_.default and not isinstance(args[0], OnGPU)):
            return result
        result = tree_map(lambda t: OnGPU(t) if isinstance(t, torch.Tensor) else t, result)
        if not any(isinstance(each, OnGPU) for each in given):
            return result
        return return_and_correct_aliasing(func, args, kwargs, result)


class _Doubles(TorchFunctionMode):
    """Seen from above, since torch's own functions use float64 inside only where it exists."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        is_double = isinstance(result, OnGPU) and result.dtype in (torch.double, torch.cdouble)
        if is_double and (place := _place_in_pack()):
            self.gpu.not_on_mps.add(f"{place}: float64")
        return result


def _held(value):
    if isinstance(value, torch.device):
        return CPU
    return value.held if isinstance(value, OnGPU) else value


def _refuse_mixing(func, args, given, targets):
    generators = [each for each in given if isinstance(each, torch._C.Generator)]
    if any(GENERATOR_DEVICES.get(each._cdata) != "cuda" for each in generators):
        raise RuntimeError(f"{func} was given a CPU generator for a CUDA tensor.")
    if func.overloadpacket in TAKE_CPU_INDICES:
        given = [args[0], *args[2:]]
    tensors = [each for each in given if isinstance(each, torch.Tensor)]
    strays = [
        tensor
        for index, tensor in enumerate(tensors)
        # A CPU scalar may take part, but cannot be written to.
        if not isinstance(tensor, OnGPU)
        and (tensor.ndim or (not index and func._schema.is_mutable))
    ]
    if strays and not targets and func.overloadpacket not in COPIES:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {func}.")


def _place_in_pack():
    """The line of ours that asked for an operation, unless the host, a test or the scaler did."""
    frame = sys._getframe()
    while frame := frame.f_back:
        file = frame.f_code.co_filename
        if file == __file__ or frame.f_code.co_name == "__torch_function__":
            continue
        if "mps" in frame.f_code.co_consts:  # This function has another way for it.
            return None
        if file.startswith(PACK) and not file.startswith(TESTS):
            return f"{Path(file).relative_to(PACK).as_posix()}:{frame.f_lineno}"
        if file.startswith((HOST, TESTS, *torch.amp.__path__)):
            return None
    return None


@cache
def _without_mps_kernel():
    """From the table that this torch was built from."""
    table = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = {
        e["func"].partition("(")[0]: e for e in yaml.load(table.read_bytes(), yaml.CSafeLoader)
    }

    def backends(entry):
        delegate = entries.get(entry.get("structured_delegate"), {})
        keys = ", ".join([*entry.get("dispatch", ()), *delegate.get("dispatch", ())]).split(", ")
        return {"MPS" if key.startswith("Composite") else key for key in keys}

    return {name for name, e in entries.items() if backends(e) & {"CPU", "MPS"} == {"CPU"}}


def _mps_lacks(func, args):
    """Beside the missing kernels, what the torch versions in common use refuse."""
    name = func.name().removeprefix("aten::")
    if name in ("_adaptive_avg_pool2d", "_adaptive_avg_pool3d"):
        sizes = zip(args[0].shape[::-1], args[1][::-1], strict=False)
        return "uneven adaptive pooling" if any(a % b and b % a for a, b in sizes) else None
    if name.startswith("grid_sampler_2d") and args[-2 - ("backward" in name)] == 1:
        return "border padding"
    solves = "linalg_" in name and not name.startswith(("linalg_vector_norm", "linalg_cross"))
    if solves or name.endswith("_aa") or name in _without_mps_kernel():
        return name
    return None


@contextmanager
def fake_gpu(*, bf16=True, low_memory=False):
    """ComfyUI as on a machine with one card. With `low_memory` it keeps weights on the CPU."""
    memory = 24 * 2**30
    major = 8 if bf16 else 7
    card = SimpleNamespace(name="Fake", major=major, minor=0, total_memory=memory)
    driver = {
        "current_device": 0,
        "get_device_name": card.name,
        "get_device_properties": card,
        "get_device_capability": (major, 0),
        "is_bf16_supported": bf16,
        "is_available": True,
        "is_current_stream_capturing": False,
        "mem_get_info": (memory, memory),
        "memory_stats": {"active_bytes.all.current": 0, "reserved_bytes.all.current": 0},
    } | dict.fromkeys(("_lazy_init", "empty_cache", "ipc_collect", "set_device", "synchronize"))
    vram = host.VRAMState.NO_VRAM if low_memory else host.VRAMState.NORMAL_VRAM

    host.unload_all_models()
    torch._C._ensureCUDADeviceGuardSet()
    with ExitStack() as stack:
        for name, answer in driver.items():
            stack.enter_context(patch.object(torch.cuda, name, lambda *_, a=answer, **__: a))
        # What the host would have found as it started.
        stack.enter_context(patch.multiple(host, cpu_state=host.CPUState.GPU, vram_state=vram))
        stack.enter_context(patch.object(torch, "Generator", _Generator))
        stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        stack.enter_context(patch.object(DefaultDeviceType, "_default_device_type", "cuda"))
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.callback(torch._C._set_only_lift_cpu_tensors, torch._C._only_lift_cpu_tensors())
        torch._C._set_only_lift_cpu_tensors(True)  # or torch.tensor would ask the driver
        # Module.to would otherwise put the device on a plain parameter.
        stack.callback(torch.__future__.set_swap_module_params_on_conversion, False)
        torch.__future__.set_swap_module_params_on_conversion(True)
        gpu = stack.enter_context(FakeGPU())
        stack.enter_context(_Doubles(gpu))
        stack.callback(host.unload_all_models)
        yield gpu
