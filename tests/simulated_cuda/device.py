"""Tensors that claim to be on cuda:0 and compute on the CPU, under CUDA's device and autocast rules.

It changes torch for good, so it is for a process of its own, which must have loaded ``backend.cpp`` before torch.
It says nothing about real kernels, cuDNN, NCCL or speed.
"""

import sys
import traceback
from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)

_READ_BY_THE_HOST = {aten._local_scalar_dense, aten.item, aten.is_nonzero, aten.equal, aten.nonzero, aten.masked_select}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_waits = []


def _wait():
    """Note the innermost function of the project in which the host waits for the device."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] in ("crowdped", "v2f", "gbs_e2e"):
            _waits.append(f"{module}.{frame.f_code.co_name}")
            return


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, strides=host.stride(), storage_offset=host.storage_offset(), dtype=host.dtype, device=CUDA
        )
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})

    # With these two, Module.to swaps a parameter's contents, as it does for a real device.
    def __tensor_flatten__(self):
        return ["host"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return DeviceTensor(inner["host"])

    def __deepcopy__(self, memo):
        twin = memo[id(self)] = self.detach().clone().requires_grad_(self.requires_grad)
        twin._is_param = getattr(self, "_is_param", False)
        return twin

    def tolist(self):
        _wait()
        return self.host.tolist()


class _Dispatch(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})


def _on_device(tensor):
    return isinstance(tensor, DeviceTensor)


def _check_copy(source, to_device, non_blocking):
    if source.numel() and _on_device(source) != to_device and not (to_device and non_blocking):
        _wait()


def _check_rules(operator, args, kwargs, tensors, to_device):
    """Raise what CUDA would, and note where it would wait."""
    kind = operator.overloadpacket
    if kind is aten._to_copy:
        _check_copy(args[0], to_device, kwargs.get("non_blocking"))
    elif kind is aten.copy_:
        _check_copy(args[1], _on_device(args[0]), any(args[2:]))
    elif kind in _INDEXING:
        if not _on_device(args[0]) or (len(args) > 2 and args[2].dim() and not _on_device(args[2])):
            raise RuntimeError(f"{operator} got a CPU tensor with indices or a target on the device")
        if any(index is not None and (index.dtype == torch.bool or not _on_device(index)) for index in args[1]):
            _wait()
    elif operator.namespace == "mkldnn":
        raise RuntimeError(f"{operator} is for the CPU")
    elif kind in _READ_BY_THE_HOST:
        _wait()
    elif "device" not in kwargs and any(tensor.dim() and not _on_device(tensor) for tensor in tensors):
        raise RuntimeError(f"{operator} got tensors on two devices")


def _dispatch(operator, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    from_device = any(map(_on_device, tensors))
    to_device = from_device if kwargs.get("device") is None else torch.device(kwargs["device"]).type == "cuda"
    if not from_device and not to_device:
        return operator(*args, **kwargs)
    if operator.overloadpacket not in _READ_BY_THE_HOST and operator._can_decompose():
        with _Dispatch():  # inference mode hands over composite operators whole
            return operator.decompose(*args, **kwargs)
    _check_rules(operator, args, kwargs, tensors, to_device)

    host_args, host_kwargs = tree_map_only(DeviceTensor, lambda tensor: tensor.host, (args, kwargs))
    if kwargs.get("device") is not None:
        host_kwargs["device"] = torch.device("cpu")
    with torch._C._DisableAutocast():
        result = operator(*host_args, **host_kwargs)
    if torch.Tag.inplace_view in operator.tags:
        return return_and_correct_aliasing(operator, args, kwargs, DeviceTensor(result))
    if operator._schema.is_mutable and isinstance(result, torch.Tensor):
        return kwargs.get("out", args[0])
    if not to_device:
        return result
    # A view is an inference tensor only if its base is.
    with torch.inference_mode(args[0].is_inference() if operator.is_view else torch.is_inference_mode_enabled()):
        return tree_map_only(torch.Tensor, DeviceTensor, result)


def _through_the_host(factory):
    def make(*args, device=None, **kwargs):
        return factory(*args, **kwargs).to(device) if device else factory(*args, **kwargs)

    return make


@contextmanager
def simulated_gpu(capability):
    """Gives the list that fills with the functions that wait for the device. NMS is not counted."""
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": capability,
        "is_bf16_supported": capability >= (8, 0),
        "is_current_stream_capturing": False,
        "_lazy_init": None,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    with _Dispatch():
        yield _waits


torch.autograd.set_multithreading_enabled(False)  # its device thread would not be under the dispatch mode
torch.tensor, torch.as_tensor = _through_the_host(torch.tensor), _through_the_host(torch.as_tensor)
