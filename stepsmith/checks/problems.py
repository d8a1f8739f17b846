"""A problem is a sentence for a person. These are the kinds that code has to tell apart."""

from typing import Self


class CannotFail(str):
    """It would let a wrong test pass."""


class Undefined(str):
    name: str

    @classmethod
    def of(cls, name: str) -> Self:
        problem = cls(f"`{name}` is not defined")
        problem.name = name
        return problem


class Hazard(str):
    call: str

    @classmethod
    def of(cls, call: str, effect: str) -> Self:
        problem = cls(f"`{call}` {effect}, which no example and no step calls for")
        problem.call = call
        return problem
