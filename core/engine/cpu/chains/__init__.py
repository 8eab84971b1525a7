"""Compiles chains of formulas, each into one loop of LLVM's vector instructions."""
