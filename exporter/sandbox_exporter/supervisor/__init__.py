"""`run`: one main process under limits, from its admission to its record."""
