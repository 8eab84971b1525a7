"""Reads text tables, workbooks and Parquet files, with polars."""
