"""The code behind bench/compare."""
