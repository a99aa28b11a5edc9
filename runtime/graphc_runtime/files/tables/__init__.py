"""Reads the columns of CSV and Parquet files, a block of rows at a time, and writes such files."""
