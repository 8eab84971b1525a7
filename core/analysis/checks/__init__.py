"""The checks.

Each takes an AnalysisContext and yields findings, judging primitives and not node types.
"""
