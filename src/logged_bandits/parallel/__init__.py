"""Running independent tasks on threads or Dask workers, and showing their progress."""
