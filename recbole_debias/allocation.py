"""Telling a failed allocation from other errors: each library reports it in its own way."""

import errno

# torch raises a plain `RuntimeError`, or a subclass of it, with one of these in its message.
_TORCH_SAYS = ("DefaultCPUAllocator", "out of memory", "ALLOC_FAILED", "bad_alloc", "Cannot allocate memory")


def is_out_of_memory(error: BaseException) -> bool:
    """The errors of NumPy, numba and Arrow are `MemoryError`s."""
    if isinstance(error, RuntimeError):
        return any(words in str(error) for words in _TORCH_SAYS)
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)


def out_of_memory_message(error: BaseException) -> str:
    detail = str(error).strip().partition("\n")[0]
    advice = "Lower embedding_size or train_batch_size, or use less data (user_sample)."
    if "CUDA" in detail:
        advice += " --use_gpu=false trains in the main memory."
    return f"Ran out of memory. {advice}" + (f" ({detail})" if detail else "")
