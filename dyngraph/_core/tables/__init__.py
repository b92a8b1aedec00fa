"""Formulas and updates as data, and the generator that turns them into C++ and stubs."""
