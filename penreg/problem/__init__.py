"""What is fitted: rows in memory, their moments, or Dask partitions; and the smooth objective that each gives."""
