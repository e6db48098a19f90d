"""A small fault that the tests must catch. Each file of faults/ lists some as FAULTS, and names as
FOLDER the folder in which their paths start."""
from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    path: str
    old: str  # occurs exactly once
    new: str
    # Such as "ucx_test:Suite.Name", with the program of a uctud_add_gtest(). Only these run, and
    # each must fail. Without any, the library's simulated tests, search and soak run.
    tests: tuple[str, ...] = ()
    founding: bool = False  # then all of the latter run, and all that fail are listed


def behaviour(name: str, path: str, old: str, new: str, test: str) -> Fault:
    """One that `test` of behaviour_test must catch."""
    return Fault(name, path, old, new, (f"behaviour_test:{test}",))
