"""Check a reply against its case. `registry` lists the kinds of check that a suite can use."""
