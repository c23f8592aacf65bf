"""Read a point in time from the command line, as seconds since the epoch."""

import argparse
import re
import time
from datetime import datetime, timezone

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def date(text: str) -> float:
    try:
        read = datetime.fromisoformat(text.strip().replace("Z", "+00:00"))  # For Python 3.10.
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a date such as 2026-01-31 or 2026-01-31T12:00+01:00"
        ) from None
    return (read if read.tzinfo else read.replace(tzinfo=timezone.utc)).timestamp()


def date_or_age(text: str) -> float:
    if age := re.fullmatch(r"([0-9]{1,9}) ?([smhd])", text.strip().lower()):
        return max(0.0, time.time() - int(age[1]) * _SECONDS[age[2]])
    try:
        return date(text)
    except argparse.ArgumentTypeError as error:
        raise argparse.ArgumentTypeError(f"{error}, or an age such as 30m, 12h or 7d") from None
