"""How long work reports its progress."""


class Progress:
    """Receives the progress of a command. This base class shows nothing, so subclass it to show a bar or a log.

    A command runs in stages. It calls `start` once for each stage, and then `advance` as the work gets done.
    `advance` may be called from several threads.
    """

    def start(self, label: str, total: float) -> None:
        """Begin a stage, and end the one before it.

        Args:
            label: What the stage does, in words for the user.
            total: How many units of work the stage has.
        """

    def advance(self, amount: float) -> None:
        """Note that `amount` more units of the current stage are done."""
