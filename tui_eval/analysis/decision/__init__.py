"""Choose among the models of one run: the pick, its claims and the advice."""
