"""How long work tells of its progress. The base class tells nobody."""


class Progress:
    """Subclass it to show progress. `advance` may be called from several threads."""

    def start(self, label: str, total: float) -> None:
        """A stage of `total` units begins, and the one before it is over."""

    def advance(self, amount: float) -> None:
        """So many more units of the stage are done."""
