"""CSV, TSV, Excel and Parquet tables."""
