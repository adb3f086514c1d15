"""Several like targets that share the work of one job, here or on a Dask cluster."""
