from typing_extensions import disjoint_base

@disjoint_base
class Gate:
    _last: int
    _next: int
    def advance(self, cycle: int, /) -> None:
        """It exists on subclasses only."""
