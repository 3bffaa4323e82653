"""The queues that a `GradingSession` works through: a run, a comparison, or the disagreements."""
