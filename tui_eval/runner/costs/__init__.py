"""Cost estimates, budgets and repricing."""
