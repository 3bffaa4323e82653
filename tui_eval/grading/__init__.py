"""The queue of replies to grade, and a synchronous state machine for keys."""
