"""Sorting, searching, order statistics and distinct values."""
