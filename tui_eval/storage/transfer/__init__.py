"""Copy, stage and merge runs and grades between databases."""
