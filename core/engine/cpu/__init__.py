"""The CPU back end: a plan becomes bytecode of calls to precompiled kernels."""
