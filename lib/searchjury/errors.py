"""The errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class SearchjuryError(Exception):
    """The work could not be done; the message says why and what to do."""

    exit_status = 1


class InputError(SearchjuryError, ValueError):
    """A file or a frame cannot be used as it is."""


class UsageError(SearchjuryError, ValueError):
    """An argument or a setting is wrong."""

    exit_status = 2


class GateClosed(SearchjuryError):
    """A data-quality or regression gate closed."""

    exit_status = 3


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """Return the error for a name that is not among the known ones, with the nearest of them."""
    by_folded = {choice.casefold(): choice for choice in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return UsageError(f'unknown {kind} "{name}"; did you mean "{by_folded[nearest[0]]}"?')
    choices = list(by_folded.values())
    listed = ", ".join(choices if len(choices) <= 60 else [*choices[:10], "…"])
    return UsageError(f'unknown {kind} "{name}"; choose from {listed}')
