"""Cogway's benchmarks, each measured beside a peer in the same run."""
