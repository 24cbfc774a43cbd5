"""How much time the user allows for fitting."""

from typing import Literal

Effort = Literal["quick", "normal", "thorough"]
