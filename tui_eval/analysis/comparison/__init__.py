"""Compare two runs case by case, for the gate and for History."""
