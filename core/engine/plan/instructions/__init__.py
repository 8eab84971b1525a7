"""The instruction set that each back end implements.

A view is dense unless its instruction says otherwise. No instruction's output is empty.
"""
