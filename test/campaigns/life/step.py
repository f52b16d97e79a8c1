"""What a history is made of, and the lists of what can be drawn and done."""

import json
from dataclasses import dataclass

ACTIONS = {}
DRAWS = {}


class Violation(Exception):
    """A broken promise. A shorter history shows the same fault if it has the same kind."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


@dataclass(frozen=True)
class Step:
    action: str
    arguments: dict

    def run(self, world):
        ACTIONS[self.action](world, **self.arguments)

    def __str__(self):
        return json.dumps({self.action: self.arguments}, ensure_ascii=False)

    @classmethod
    def parse(cls, line):
        (item,) = json.loads(line).items()
        return cls(*item)


def action(function):
    """Turns function(world, **arguments) into a maker of steps that takes the same arguments."""
    assert function.__name__ not in ACTIONS
    ACTIONS[function.__name__] = function
    return lambda **arguments: Step(function.__name__, arguments)


def draw(weight):
    """Lists function(rng, world), which returns a step, or None if none fits the database."""

    def register(function):
        DRAWS[function] = weight
        return function

    return register


def one_of(rng, candidates):
    candidates = list(candidates)
    return rng.choice(candidates) if candidates else None


def some_options(rng, **choices):
    """Takes (chance, value, ...) for each name."""
    return {
        name: rng.choice(values)
        for name, (chance, *values) in choices.items()
        if rng.random() < chance
    }
