"""Diagnostics and test results in the formats that CI systems read. A spec's text stays text."""
