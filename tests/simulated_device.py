"""A second device for machines that have none. It refuses what CUDA refuses, and computes with the CPU's operators.

Its tensors are torch's own, on the backend that torch keeps for outsiders, so views, autograd and `.numpy()` behave as
on any device. Each of its storages lies over the memory of a CPU storage. `install` cannot be undone, so it belongs in
a process of its own. It leans on torch's insides, and runs on torch 2.16.
"""

import functools

import torch
from torch._C import DispatchKey
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

NAME = "simulated"
aten = torch.ops.aten
_CPU_GENERATOR = torch.Generator
_generators = {}  # Those of the device, by address. An operator gets another Python object for the same generator.
_libraries = []  # Operators stay registered for as long as their library lives.

# These read no numbers, so the CPU's kernels work on any device.
_ONLY_METADATA = {"as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "is_set_to"}
_TAKE_CPU_INDICES = {"index", "_index_put_impl_"}


def _is_simulated(value):
    return isinstance(value, torch.Tensor) and not value.is_cpu


def _point_at(tensor, host):
    """Make a simulated tensor show the memory of a CPU tensor."""
    memory = host.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), tensor.device, memory.nbytes())
    storage.host = memory
    place = host.storage_offset(), host.shape, host.stride()
    return aten.set_.source_Storage_storage_offset._op_dk(DispatchKey.CPU, tensor, storage, *place)


def _as_host(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not _is_simulated(value):
        return value
    place = value.storage_offset(), value.shape, value.stride()
    return torch.empty(0, dtype=value.dtype).set_(value.untyped_storage().host, *place)


def _each(function, value):
    return [function(one) for one in value] if isinstance(value, list | tuple) else function(value)


def _on_the_cpu(operator, name):
    """The device's kernel for an operator."""
    arguments = operator._schema.arguments
    names = [argument.name for argument in arguments]
    written = {argument.name for argument in arguments if argument.is_write}

    def refuse_mixing(argument, value):
        """CUDA takes a CPU tensor only as a single number that is read, or as an index in square brackets."""
        if isinstance(value, torch.Tensor) and value.is_cpu:
            is_index = name in _TAKE_CPU_INDICES and argument == "indices"
            if argument in written or (value.ndim and not is_index):
                raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got {NAME} and cpu.")
        elif isinstance(value, _CPU_GENERATOR) and value._cdata not in _generators:
            raise RuntimeError(f"Expected a '{NAME}' device type for generator but found 'cpu'.")

    def kernel(*args, **kwargs):
        originals = {}

        def to_host(argument, value):
            refuse_mixing(argument, value)
            host = _as_host(value)
            originals[id(host)] = value
            return host

        def to_device(result):
            if not isinstance(result, torch.Tensor):
                return result
            if id(result) in originals:  # It was written to, and may have been resized.
                return _point_at(originals[id(result)], result)
            return _point_at(torch._C._acc.create_empty_tensor((0,), result.dtype), result)

        args = [_each(functools.partial(to_host, key), value) for key, value in zip(names, args, strict=False)]
        kwargs = {key: _each(functools.partial(to_host, key), value) for key, value in kwargs.items()}
        with torch._C._DisableAutocast():  # The CPU's does not reach another device.
            results = operator(*args, **kwargs)
        return (
            tuple(_each(to_device, one) for one in results) if isinstance(results, tuple) else _each(to_device, results)
        )

    return kernel


def _copy(source, target, non_blocking=False):
    _as_host(target).copy_(_as_host(source))
    return target


class _Generator(_CPU_GENERATOR):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        if torch.device(device).type == NAME:
            _generators[generator._cdata] = generator
        return generator


def _sparse_csr_tensor(starts, columns, values, size, plain=torch.sparse_csr_tensor):
    """The device has no sparse layouts, so it holds such a matrix in full."""
    if not any(map(_is_simulated, (starts, columns, values))):
        return plain(starts, columns, values, size)
    if not all(map(_is_simulated, (starts, columns, values))):
        raise RuntimeError("Expected all tensors of a sparse matrix to be on the same device.")
    return plain(starts.cpu(), columns.cpu(), values.cpu(), size).to_dense().to(values.device)


class _Module(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        """RecBole's trainer enters `autocast`, even to turn it off."""
        return [torch.bfloat16]


def install():
    """Returns the new device."""
    _setup_privateuseone_for_python_backend(NAME, _Module())
    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    library.impl("_copy_from", _copy, "PrivateUse1")
    for full_name in torch._C._dispatch_get_registrations_for_dispatch_key("CPU"):
        namespace, _, short_name = full_name.partition("::")
        name, _, overload = short_name.partition(".")
        if namespace != "aten":
            continue
        operator = getattr(getattr(aten, name), overload or "default")
        if name in _ONLY_METADATA:
            library.impl(operator, functools.partial(operator._op_dk, DispatchKey.CPU), "PrivateUse1")
        else:
            library.impl(operator, _on_the_cpu(operator, name), "PrivateUse1")
    torch.__future__.set_swap_module_params_on_conversion(True)  # As on CUDA, `to` keeps the parameter objects.
    torch.Generator, torch.sparse_csr_tensor = _Generator, _sparse_csr_tensor
    return torch.device(NAME, 0)
