"""The compiled primitives. Each runs numba on the CPU and its plain torch form on any other device.

Every output row has one writer and a fixed order of sums, so no result depends on the number of threads.
"""
