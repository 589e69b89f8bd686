"""The order of an answer's series, in which column 10 follows column 9."""

import re
from decimal import Decimal

# A decimal number, or failing that the digits of one part of a version or an address. A hyphen
# after a letter or a digit is no minus: gpu-9 is before gpu-10.
_NUMBER = re.compile(r"""(
    (?:(?<![^\W_])-)? (?<![.0-9]) [0-9]+ (?:\.[0-9]+)? (?:[eE][-+]?[0-9]{1,3}(?![^\W_]))?
        (?!\.?[0-9])
    | [0-9]+)""", re.VERBOSE)


def by_value(text: str) -> tuple[list[str | Decimal], str]:
    """A key to sort by. Text and numbers alternate in it, so text is never compared with a
    number."""
    parts = _NUMBER.split(text)
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], text
