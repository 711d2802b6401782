"""The compiled primitives. Each runs numba on the CPU and its plain torch form on any other device.

Every output row has one writer and a fixed order of sums, so no result depends on the number of threads.

Shapes are written in brackets, as in `[rows, size]`, where `size` is the length of a vector. Vectors are float32 and
ids are int64 unless a docstring says otherwise. Item 0 is RecBole's padding. Compiled loops do not check their indices.
"""
