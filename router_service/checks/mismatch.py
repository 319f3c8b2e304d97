"""How every check says no."""

MAX_CORRECTION_CHARS = 2_000


class Mismatch(Exception):
    """`problem` holds none of the checked text, so it may be logged. `correction` is for its author."""

    def __init__(self, problem: str, correction: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.correction = (correction or problem)[:MAX_CORRECTION_CHARS]
