"""How long to wait for an answer before asking again (M15)."""

LONGEST = 16
"""A pause grows to at most this many times `resend_after`."""


class Pauses:
    """The pauses for one peer. They allow for its recent answer times, and double with each try."""

    def __init__(self, resend_after: float) -> None:
        self._shortest = self._first = resend_after
        self._answer_times: tuple[float, ...] = ()

    def answered_in(self, seconds: float) -> None:
        self._answer_times = (*self._answer_times[-7:], seconds)
        # A slow peer delays every answer and a loss delays only some, so the quickest one counts.
        self._first = max(self._shortest, 2 * min(self._answer_times))

    def after(self, repeats: int) -> float:
        """Return the pause after a question that has been repeated so many times."""
        return min(self._first * 2.0 ** min(repeats, LONGEST), LONGEST * self._shortest)
