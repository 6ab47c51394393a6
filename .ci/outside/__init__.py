"""Checks the catalogue's formulas against sources that share nothing with the oracle."""
