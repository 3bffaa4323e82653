"""Scores, statistics, the pick and the gate. No I/O."""
