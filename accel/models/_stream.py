"""`Stream` belongs to the core, and is public here."""

from accel.core.streams import Stream

__all__ = ["Stream"]
