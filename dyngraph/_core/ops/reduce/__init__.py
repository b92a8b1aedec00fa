"""Reductions, statistics and scans."""
